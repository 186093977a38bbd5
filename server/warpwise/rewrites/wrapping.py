"""Breaks the long lines that an edit leaves in host code."""

from collections.abc import Iterator

from warpwise.rewrites.editing import Edit, applied, indent_step, indentation, line_end, line_start, newline
from warpwise.rewrites.variables import Code, code_of
from warpwise.source.syntax import descendants
from warpwise.source.tokens import Token, tokenize

WIDTH = 120
_BREAKS = (",", "&&", "?", ":", "/", "+", "-", "*")
"""The best first, among those that are as deep in brackets."""


def wrapped(line: str, margin: str, indent: str) -> list[str]:
    """The lines, each with the margin. Arguments line up after their bracket where there is room for that."""
    lines, text = [], margin + line
    lead = margin + 2 * indent
    while len(text) > WIDTH and (found := min(_breaks(text, len(lead)), default=None)):
        end, column = -found[2], found[3]
        rest = text[end:].lstrip()
        lines.append(text[:end])
        is_aligned = column > len(margin) and column + len(rest) <= WIDTH
        text = (margin + " " * (column - len(margin)) if is_aligned else lead) + rest
    return [*lines, text]


def _breaks(text: str, least: int) -> Iterator[tuple[int, int, int, int]]:
    """Each with its depth, its rank, where it is as a negative number, and for a comma the column of its list."""
    openings: list[int] = []
    for token in tokenize(text) if text.isascii() else ():
        if token.text in ("(", "[", "<<<"):
            openings.append(token.end)
        elif token.text in (")", "]", ">>>"):
            del openings[-1:]
        elif _may_end_line(text, token) and max(least, WIDTH // 3) < token.end <= WIDTH:
            column = openings[-1] if openings and token.text == "," else 0
            yield len(openings), _BREAKS.index(token.text), -token.end, column


def _may_end_line(text: str, token: Token) -> bool:
    return token.text in _BREAKS and text[token.end : token.end + 1] == " " and (token.spaced or token.text == ",")


def with_short_lines(original: Code, text: str) -> str:
    """A function whose author writes long lines is left so."""
    old = {line.strip() for line in original.source.text.splitlines()}
    if all(len(line) <= WIDTH or line.strip() in old for line in text.splitlines()):
        return text
    code, edits = code_of(original.source.with_text(text)), []
    for body in descendants(code.source.root, "compound_statement"):
        lines = code.text(body.byte_range).splitlines()
        is_host = body.parent and body.parent.type == "function_definition" and any("<<<" in each for each in lines)
        if not is_host or any(len(each) > WIDTH and each.strip() in old for each in lines):
            continue
        for node in descendants(body, "declaration", "expression_statement"):
            span, margin = (
                (line_start(code, node.start_byte), line_end(code, node.start_byte)),
                indentation(code, node.start_byte),
            )
            line = code.text(node.byte_range)
            if code.text(span) == margin + line and line not in old:
                edits.append(Edit(span, newline(code, span[0]).join(wrapped(line, margin, indent_step(code, body)))))
    return applied(code, edits)
