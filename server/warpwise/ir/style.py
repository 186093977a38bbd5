"""How a file's author lays code out and names things."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from warpwise.source.tokens import Token, text_at

_KEYWORDS = ("if", "for", "while")


@dataclass(frozen=True)
class Style:
    indent: str = "    "
    brace_below: bool = False
    space_after_keyword: bool = True
    star_by_name: bool = False
    """`float *p`."""
    steps_after: bool = False
    """`i++`."""
    static_casts: bool = False
    camel_case: bool = False
    constants_with_k: bool = False
    """`kTileSize`, and not `TILE_SIZE`."""
    const_locals: bool = False

    def variable(self, words: str) -> str:
        first, *rest = words.split()
        return (
            first + "".join(each[0].upper() + each[1:] for each in rest) if self.camel_case else "_".join(words.split())
        )

    def constant(self, words: str) -> str:
        parts = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", words).split()
        return "k" + "".join(map(str.capitalize, parts)) if self.constants_with_k else "_".join(parts).upper()


def style_of(function: Sequence[Token], file: Sequence[Token], indent: str) -> Style:
    """By majority in the function, or in the file for what one function seldom shows."""
    pairs = list(pairwise(function))
    braces = [after.line > token.line for token, after in pairs if token.text in (")", "else") and after.text == "{"]
    variables = {
        token.text
        for token, after in pairs
        if token.kind == "name" and token.text[0].islower() and after.text not in ("(", ".", "<")
    }
    variables = {name for name in variables if not name.endswith("_t")}
    steps = [text_at(function, at + 1) in (")", ";") for at, token in enumerate(function) if token.text == "++"]
    body = next((at for at, token in enumerate(function) if token.text == "{"), 0)
    locals = [text_at(function, at - 3) == "const" for at in range(body, len(function)) if _initialises(function, at)]
    return Style(
        indent=indent,
        brace_below=_mostly(braces[1:]),
        space_after_keyword=not _mostly([not after.spaced for token, after in pairs if token.text in _KEYWORDS]),
        star_by_name=_mostly([token.spaced and not after.spaced for token, after in pairs[:body] if token.text == "*"]),
        steps_after=_mostly(steps),
        static_casts=any(token.text == "static_cast" for token in file),
        camel_case=sum(name != name.lower() for name in variables) > sum("_" in name for name in variables),
        constants_with_k=any(token.text[0] == "k" and token.text[1:2].isupper() for token in file),
        const_locals=_mostly(locals),
    )


def _initialises(tokens: Sequence[Token], at: int) -> bool:
    is_declaration = tokens[at].text == "=" and tokens[at - 1].kind == tokens[at - 2].kind == "name"
    return is_declaration and text_at(tokens, at - 3) != "("


def _mostly(votes: Sequence[bool]) -> bool:
    return 2 * sum(votes) > len(votes)
