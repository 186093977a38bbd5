"""Where NVRTC reads less than nvcc does: small changes that keep a slice's meaning, and what no change can mend."""

from collections.abc import Sequence, Set

from warpwise.source.declarations import Declaration
from warpwise.source.tokens import Token, spell, text_at, tokenize
from warpwise.source.unit import Unit

_NOT_PLAIN_NUMBERS = frozenset({
    "__device__", "__constant__", "__managed__", "constexpr", "extern", "template", "int", "*", "&", "[", "{", "::",
})  # fmt: skip
_BEFORE_OPERANDS = frozenset({"return", "=", "(", ",", "{", "?", ":", "+", "-", "*", "/", "+=", "-=", "*="})
_CPP20_WORDS = frozenset({"concept", "consteval", "constinit"})


def with_constexpr(unit: Unit, kept: Set[Declaration], tokens: list[Token]) -> list[Token]:
    """nvcc folds a host's `const float half = 1 / two;`, and NVRTC only if it is constexpr."""
    numbers = (
        unit.expanded[each.start : each.end]
        for each in kept
        if each.head.kind == "variable" and not each.head.uninitialised
        if each.head.words.isdisjoint(_NOT_PLAIN_NUMBERS)
    )
    keywords = {next((token for token in number if token.text == "const"), None) for number in numbers} - {None}
    return (
        [token._replace(text="constexpr") if token in keywords else token for token in tokens] if keywords else tokens
    )


def without_compound_literals(tokens: Sequence[Token]) -> list[Token]:
    """With `float2{x, y}` for GNU's `(float2){x, y}`."""
    dropped: set[int] = set()
    for index, token in enumerate(tokens):
        if token.text == "{" and text_at(tokens, index - 1) == ")" and text_at(tokens, index - 3) == "(":
            is_macro_body = text_at(tokens, index - 5) == "define" and tokens[index - 3].spaced
            if tokens[index - 2].kind == "name" and (is_macro_body or text_at(tokens, index - 4) in _BEFORE_OPERANDS):
                is_operator = "operator" in (text_at(tokens, index - 5), text_at(tokens, index - 6))
                dropped |= set() if is_operator else {index - 3, index - 1}
    return [
        _in_directive(token)
        if token.kind == "directive"
        else token._replace(spaced=True)
        if at - 1 in dropped
        else token
        for at, token in enumerate(tokens)
        if at not in dropped
    ]


def _in_directive(directive: Token) -> Token:
    if "{" not in directive.text:
        return directive
    return directive._replace(text=spell(without_compound_literals(tokenize(directive.text))))


def needs_cpp20(tokens: Sequence[Token]) -> bool:
    """nvcc takes designated initialisers in any standard."""
    return any(
        (token.text in _CPP20_WORDS and text_at(tokens, index + 2) in ("=", "(") and tokens[index + 1].kind == "name")
        or (token.text == "." and text_at(tokens, index - 1) in ("{", ",") and text_at(tokens, index + 2) == "=")
        for index, token in enumerate(tokens)
    )


def obstacle_in(unit: Unit, tokens: Sequence[Token], names: Set[str]) -> str | None:
    """A reason and a remedy, for the code that the `tokens` are and that uses the `names`."""
    if any(token.text == "<<<" for token in tokens):
        return "it launches kernels itself, which warpwise cannot run; the kernels that it launches are analysed alone"
    for declaration in unit.declarations:
        head = declaration.head
        if (
            head.kind == "variable"
            and head.words & {"texture", "surface"}
            and head.names
            and head.names[-1].text in names
        ):
            return f"{head.names[-1].text} is a texture reference, which CUDA 12 removed; pass a cudaTextureObject_t"
    return None
