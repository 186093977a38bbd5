"""Writes tokens back as text, each on the line and in the file that it came from."""

from collections.abc import Iterable

from warpwise.source.text import encode
from warpwise.source.tokens import Token


def lay_out(tokens: Iterable[Token], path: str) -> str:
    """The text starts at line 1 of `path`."""
    parts = []
    line, column, start = 1, 0, -1
    for token in tokens:
        # A header that is included twice in a row comes back to the same line.
        is_repeat, start = token.start <= start, token.start
        if token.path != path or token.line < line or is_repeat:
            parts.append("\n" + line_directive(token.line, token.path))
            path, line, column = token.path, token.line, 0
        elif token.line > line:
            parts.append("\n" * (token.line - line))
            line, column = token.line, 0
        text = _as_utf8(token.text)
        gap = max(token.column - column, token.spaced and column > 0)
        parts.append(" " * gap + text)
        line += text.count("\n")
        column += gap + len(text)
    return "".join(parts) + "\n"


def line_directive(line: int, path: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in encode(path)
    )
    return f'#line {line} "{escaped}"\n'


def _as_utf8(text: str) -> str:
    """A stray byte can only be inside a literal, where an escape means the same."""
    if text.isascii():
        return text
    return "".join(f"\\{encode(char)[0]:03o}" if "\udc80" <= char <= "\udcff" else char for char in text)
