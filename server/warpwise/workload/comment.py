"""The `// warpwise: n=4096 grid=(n+255)/256 block=256` comments above a kernel."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from warpwise.domain.errors import InputError
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.tokens import after_group, spell, tokenize
from warpwise.workload.formula import Formula, evaluate, names_in

SHAPE_KEYS = ("grid", "block", "shared_bytes")
_MARK = re.compile(r"\s*//+\s*warpwise:(.*)")
_ASSIGNMENT = re.compile(r"(?<![\w.\]])([A-Za-z_](?:[\w.]|\[\d+\])*)\s*=(?!=)")
_SUFFIXED = re.compile(r"(?<![\w.])(\d*\.?\d+\.?(?:[eE][-+]?\d+)?)(?:[fF]|[uUlL]{1,3})\b")
"""A number as C writes it, such as `0.5f` or `1ull`."""
_BOOLEANS = {"true": 1, "false": 0}


@dataclass
class Comment:
    values: dict[str, int | float] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    shape: dict[str, tuple[Formula, ...]] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    """Where each name is given."""


def read_comment(source: SourceFile, kernel: Kernel) -> Comment:
    """`source` is the file that holds the kernel."""
    return comment_above(source, kernel.span[0], kernel.line)


def comment_above(source: SourceFile, start_byte: int, name_line: int) -> Comment:
    """Of the function whose definition starts at that byte, and has its name on that line."""
    comment = Comment()
    for line, text in sorted(_marked_lines(source, start_byte, name_line)):
        try:
            for name, value in _assignments(text):
                if name in comment.lines:
                    raise InputError(f"{name} is given twice")
                _add(comment, name, value)
                comment.lines[name] = line
        except InputError as error:
            raise InputError(f"in the warpwise comment, {error.message}", source.path, line) from None
    return comment


def _marked_lines(source: SourceFile, start_byte: int, name_line: int) -> Iterator[tuple[int, str]]:
    lines = source.text.removeprefix("\ufeff").split("\n")
    first = source.data.count(b"\n", 0, start_byte)
    for index in reversed(range(name_line - 1)):
        text = lines[index].strip()
        if mark := _MARK.match(text):
            yield index + 1, mark[1].partition("//")[0]
        elif index < first and text and not text.startswith(("//", "/*", "*")):
            return


def _assignments(text: str) -> list[tuple[str, str]]:
    before, *pieces = _ASSIGNMENT.split(text)
    if before.strip() or not pieces:
        raise InputError(f"`{text.strip()}` should be NAME=VALUE pairs")
    values = []
    following = ""
    # From the right, so that `M=N=1024` gives both the value.
    for name, value in reversed(list(zip(pieces[::2], pieces[1::2], strict=True))):
        following = value.strip().rstrip(",;") or ("" if value else following)
        if not following:
            raise InputError(f"{name} has no value")
        values.append((name, following))
    return values[::-1]


def _add(comment: Comment, name: str, text: str) -> None:
    text = _SUFFIXED.sub(r"\1", text)
    if name in SHAPE_KEYS:
        formulas = _dimensions(text)
        if len(formulas) > (1 if name == "shared_bytes" else 3):
            raise InputError(f"{name} has too many dimensions")
        for formula in formulas:
            names_in(formula)
        comment.shape[name] = formulas
    elif re.fullmatch(r"[A-Za-z_][\w:]*( [a-z ]+|<.*>)?\**", text) and text not in comment.values | _BOOLEANS:
        comment.types[name] = text
    else:
        comment.values[name] = evaluate(text, {**_BOOLEANS, **comment.values}, whole=True)


def _dimensions(text: str) -> tuple[str, ...]:
    """`x,y`, with or without brackets around it."""
    tokens = tokenize(text.removeprefix("dim3"))
    depth, commas = 0, []
    for index, token in enumerate(tokens):
        depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
        if token.text == "," and depth == 0:
            commas.append(index)
    enclosed = len(tokens) > 2 and tokens[0].text in ("(", "[", "{") and after_group(tokens, 0) == len(tokens)
    if enclosed:
        return _dimensions(spell(tokens[1:-1]))
    bounds = zip([-1, *commas], [*commas, len(tokens)], strict=True)
    return tuple(spell(tokens[start + 1 : end]) for start, end in bounds)
