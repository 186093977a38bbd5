"""Reading and making the tokens of launches."""

from collections.abc import Sequence

from warpwise.source.tokens import Token, after_angles, after_group, text_at, tokenize

OPENING, CLOSING = "<<<", ">>>"
SPELLED = "spelled"
"""The kind of a `<<<` that the file does not have in that place."""

_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_SPACED_CLOSINGS = ([">>", ">"], [">", ">>"], [">", ">", ">"])


def made(text: str, place: Token) -> list[Token]:
    return placed(tokenize(text), place)


def placed(tokens: Sequence[Token], place: Token) -> list[Token]:
    return [
        place._replace(kind=SPELLED if token.text == OPENING else token.kind, text=token.text, spaced=token.spaced)
        for token in tokens
    ]


def joined_chevrons(tokens: Sequence[Token]) -> list[Token]:
    """With `<< <` and its `>> >` as one token each."""
    result: list[Token] = []
    index, is_open = 0, False
    while index < len(tokens):
        token, length = tokens[index], 1
        if token.text == "<<" and text_at(tokens, index + 1) == "<" and text_at(tokens, index - 1) != "operator":
            token, length = token._replace(text=OPENING), 2
        elif is_open and token.text.startswith(">"):
            for parts in _SPACED_CLOSINGS:
                if [text_at(tokens, index + at) for at in range(len(parts) + 1)] == [*parts, "("]:
                    token, length = token._replace(text=CLOSING), len(parts)
        is_open = token.text == OPENING or (is_open and token.text not in (CLOSING, ";"))
        result.append(token)
        index += length
    return result


def plain_dimensions(tokens: Sequence[Token]) -> list[Token]:
    """With `dim3(x, y)` for a launch's `{x, y}`, which the grammar cannot read."""
    result: list[Token] = []
    index, is_open = 0, False
    while index < len(tokens):
        token = tokens[index]
        end = after_group(tokens, index) if is_open and token.text in ("(", "{") else index + 1
        if is_open and token.text == "{" and tokens[index - 1].text in (OPENING, ","):
            result += [*made("dim3(", token), *tokens[index + 1 : end - 1], *made(")", token)]
        else:
            result += tokens[index:end]
        is_open = token.text == OPENING or (is_open and token.text not in (CLOSING, ";"))
        index = end
    return result


def split_list(tokens: Sequence[Token]) -> list[list[Token]]:
    """At the commas that are outside all brackets."""
    parts: list[list[Token]] = [[]]
    index = 0
    while index < len(tokens):
        text, end = tokens[index].text, index + 1
        if text in ("(", "[", "{"):
            end = after_group(tokens, index)
        elif text == "<" and index and tokens[index - 1].kind == "name":
            end = after_angles(tokens, index)
        if text == ",":
            parts.append([])
        else:
            parts[-1] += tokens[index:end]
        index = end
    return parts if tokens else []


def joined_list(parts: Sequence[Sequence[Token]], place: Token) -> list[Token]:
    return [token for part in parts for token in (*made(",", place), *part)][1:]


def without_casts(tokens: Sequence[Token]) -> list[Token]:
    """The `&x` of `(void*)(&x)`."""
    while tokens:
        if tokens[0].text in _CASTS and text_at(tokens, 1) == "<":
            tokens = tokens[after_angles(tokens, 1) :]
        elif tokens[0].text == "(":
            end = after_group(tokens, 0)
            tokens = tokens[end:] or tokens[1:-1]
        else:
            break
    return list(tokens)


def function_named(tokens: Sequence[Token]) -> list[Token]:
    """The `kernel<T>` of `(void*)&kernel<T>`."""
    tokens = without_casts(tokens)
    return without_casts(tokens[1:]) if text_at(tokens, 0) in ("&", "*") else tokens
