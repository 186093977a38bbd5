"""What one declaration declares, read from its tokens. This works where the grammar gives up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from warpwise.source.tokens import Token, after_angles, after_group, text_at

ATTRIBUTES = frozenset({
    "__attribute__", "__declspec", "__align__", "alignas", "__launch_bounds__", "__cluster_dims__", "__maxnreg__",
    "__block_size__", "__builtin_align__", "_Pragma", "__pragma",
})  # fmt: skip
CLASS_KEYS = frozenset({"struct", "class", "union", "enum"})
_NOT_CALLS = ATTRIBUTES | {"decltype", "typeof", "__typeof__", "noexcept", "throw", "requires"}
_TYPE_WORDS = CLASS_KEYS | {
    "void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "auto", "const",
    "volatile", "final", "typename", "__restrict__",
}  # fmt: skip


@dataclass
class Head:
    kind: Literal["function", "variable", "type", "using", "using namespace", "other"] = "other"
    names: list[Token] = field(default_factory=list)
    """Everything that it brings into its scope. A function's name comes first."""
    qualifiers: list[str] = field(default_factory=list)
    """Of a function: the `a` and `b` of `a::b::f`."""
    words: set[str] = field(default_factory=set)
    """The tokens outside all brackets and initialisers, such as `__device__`."""
    uninitialised: list[str] = field(default_factory=list)
    is_constant: bool = False
    is_specialisation: bool = False
    parameters: Sequence[Token] = ()
    class_body: int | None = None
    """The index of the brace that opens the members."""


def outer_tokens(tokens: Sequence[Token], start: int = 0) -> Iterator[int]:
    """The indices outside all brackets, with opening brackets but without attributes or template arguments."""
    index = start
    in_initialiser = False
    while index < len(tokens):
        text = tokens[index].text
        if text in _NOT_CALLS and text_at(tokens, index + 1) == "(":
            index = after_group(tokens, index + 1)
        elif text == "[" and text_at(tokens, index + 1) == "[":
            index = after_group(tokens, index)
        elif text == "<" and index > start and tokens[index - 1].kind == "name" and not in_initialiser:
            index = after_angles(tokens, index)
        else:
            yield index
            in_initialiser = text == "=" or (in_initialiser and text != ",")
            index = _after_token(tokens, index)


def _after_token(tokens: Sequence[Token], index: int) -> int:
    text = tokens[index].text
    if text == "operator":
        index += 2
        while text_at(tokens, index) not in ("(", ";", ""):
            index += 1
        return index
    return after_group(tokens, index) if text in ("(", "[", "{") else index + 1


def opens_parameters(tokens: Sequence[Token], index: int) -> bool:
    """Tells `f(int)` from `(*pointer)` and from `size(16)`."""
    if tokens[index].text != "(" or index + 1 == len(tokens):
        return False
    first = tokens[index + 1]
    return first.text not in ("*", "&") and first.kind not in ("number", "literal")


def read_head(tokens: Sequence[Token]) -> Head:
    outer = list(outer_tokens(tokens))
    first = tokens[0].text
    if first == "template" and text_at(tokens, 1) != "<":
        return Head()
    if first in ("using", "namespace") and all(tokens[index].text != "=" for index in outer):
        kind: Literal["using", "using namespace"] = "using namespace" if text_at(tokens, 1) == "namespace" else "using"
        return Head(kind, [token for token in tokens if token.kind == "name"][-1:])
    head = Head(is_specialisation=first == "template" and text_at(tokens, 2) == ">")
    for position, index in enumerate(outer):
        text = tokens[index].text
        if text in ("=", "{") or (text == "(" and not opens_parameters(tokens, index)):
            break
        if text == "(" and position > 0 and "typedef" not in head.words:
            return _read_function(head, tokens, outer[:position], index)
        head.words.add(text)
    _read_declarators(head, tokens, outer)
    declares_type = head.words & {"typedef", "using", "namespace"}
    head.kind = "type" if declares_type or (head.words & CLASS_KEYS and not head.uninitialised) else "variable"
    return head


def _read_function(head: Head, tokens: Sequence[Token], before: list[int], opening: int) -> Head:
    head.kind = "function"
    head.parameters = tokens[opening + 1 : after_group(tokens, opening) - 1]
    *leading, name = (tokens[index] for index in before if tokens[index].text != "~" or index == before[-1])
    head.names = [name]
    while len(leading) >= 2 and leading[-1].text == "::":
        head.qualifiers.insert(0, leading[-2].text)
        del leading[-2:]
    return head


def _read_declarators(head: Head, tokens: Sequence[Token], outer: list[int]) -> None:
    name: Token | None = None
    is_initialised = is_const = is_type_name = False
    for index in outer:
        token = tokens[index]
        text = token.text
        if text in (",", ";") and not (text == "," and is_type_name and ":" in head.words):
            if name:
                head.names.append(name)
                head.is_constant |= is_const or "constexpr" in head.words
                if not is_initialised and not is_type_name:
                    head.uninitialised.append(name.text)
            name, is_initialised = None, False
        elif is_initialised:
            continue
        elif text == "{" and is_type_name:
            head.names += [name] if name else []
            name, is_type_name = None, False
            if "enum" in head.words:
                head.names += _enumerators(tokens[index : after_group(tokens, index)])
            else:
                head.class_body = index
        elif text == "(" and text_at(tokens, index + 1) in ("*", "&"):
            name = next(filter(_is_own_name, tokens[index : after_group(tokens, index)]), name)
        elif text in ("=", "{", "("):
            is_initialised = True
        elif text in CLASS_KEYS:
            name, is_type_name = None, True
        elif text in ("const", "*"):
            is_const = text == "const"
        elif _is_own_name(token) and not (is_type_name and name and ":" in head.words):
            is_type_name &= name is None or tokens[index - 1].text == "::"
            name = token
        head.words.add(text)


def _is_own_name(token: Token) -> bool:
    return token.kind == "name" and token.text not in _TYPE_WORDS


def _enumerators(body: Sequence[Token]) -> list[Token]:
    return [token for index, token in enumerate(body) if token.kind == "name" and body[index - 1].text in ("{", ",")]
