"""The tokens of C++ text, as the preprocessor sees them."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from warpwise.source.text import decode, encode

BOM = b"\xef\xbb\xbf"
# A backslash after a high byte in a comment is the second half of a GBK or Shift JIS character, and joins no lines.
_TOKEN = re.compile(
    rb"""
    [ \t\r\f\v]*
    (?: (?P<newline> \n )
      | (?P<splice> \\[ \t\r]*\n )
      | (?P<comment> //(?:[^\n\\\x81-\xfe]++|[\x81-\xfe]\\?|\\\r?\n|\\)*+ | /\*.*?(?:\*/|\Z) )
      | (?P<literal> (?:u8|[uUL])?
            (?: R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)
              | "(?:\\\r\n|\\.|[^"\\\n])*+"? | '(?:\\.|[^'\\\n])*+'? ) )
      | (?P<name> [A-Za-z_$\x80-\xff][\w$\x80-\xff]* )
      | (?P<number> \.?\d(?:[eEpP][+-]|'\w|[\w.])* )
      | (?P<symbol> <<<|>>>|<<=|>>=|\.\.\.|->|::|\#\#|\+\+|--|<<|>>|&&|\|\||[-+*/%&|^!=<>]=|. )
      | \Z )
    """,
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    kind: str
    """`name`, `number`, `literal`, `symbol`, `comment`, or `directive` for a whole `#` line."""
    text: str
    path: str
    start: int
    end: int
    line: int
    column: int
    spaced: bool
    """White space comes before it."""


def tokenize_lines(data: bytes, path: str) -> tuple[list[list[Token]], list[Token]]:
    """The logical lines that hold any code, and the comments."""
    lines: list[list[Token]] = [[]]
    comments = []
    line = 1
    line_start = len(BOM) if data.startswith(BOM) else 0
    previous_end = -1
    # This loop is most of the time that a keystroke costs, so it avoids calls.
    ascii_text = data.decode() if data.isascii() else None
    make = tuple.__new__
    for match in _TOKEN.finditer(data, line_start):
        kind = match.lastgroup
        if kind is None:
            break
        start, end = match.span(kind)
        if kind == "newline":
            lines.append([])
            line, line_start = line + 1, end
            continue
        text = ascii_text[start:end] if ascii_text else decode(data[start:end])
        token = make(Token, (kind, text, path, start, end, line, start - line_start, start != previous_end))
        if kind == "comment":
            comments.append(token)
        elif kind != "splice":
            lines[-1].append(token)
            previous_end = end
        if "\n" in text:
            line += text.count("\n")
            line_start = data.rindex(b"\n", start, end) + 1
    return [tokens for tokens in lines if tokens], comments


def tokenize(text: str) -> list[Token]:
    return [token for line in tokenize_lines(encode(text), "")[0] for token in line]


def spell(tokens: Iterable[Token]) -> str:
    """The tokens as one line of text."""
    parts: list[str] = []
    for token in tokens:
        if parts and (token.spaced or would_join(parts[-1], token.text)):
            parts.append(" ")
        parts.append(token.text)
    return "".join(parts)


def would_join(left: str, right: str) -> bool:
    match = _TOKEN.match(encode(left + right))
    return match is not None and match.end() > len(encode(left))


def text_at(tokens: Sequence[Token], index: int) -> str:
    """Empty outside the sequence."""
    return tokens[index].text if 0 <= index < len(tokens) else ""


def after_group(tokens: Sequence[Token], opening: int) -> int:
    """The index after the bracket that closes the one at `opening`, or the length if none does."""
    opener = tokens[opening].text
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index].text == opener) - (tokens[index].text == _CLOSERS[opener])
        if depth == 0:
            return index + 1
    return len(tokens)


def after_angles(tokens: Sequence[Token], opening: int) -> int:
    """The index after the template arguments that start at `opening`, or just after the `<` if it starts none."""
    depth = 0
    index = opening
    while index < len(tokens) and tokens[index].text not in (";", "{", "}"):
        text = tokens[index].text
        if text == "<" and (depth == 0 or tokens[index - 1].kind == "name"):
            depth += 1
        elif text in (">", ">>", ">>>"):
            depth -= len(text)
        index = after_group(tokens, index) if text == "(" else index + 1
        if depth <= 0:
            return index
    return opening + 1
