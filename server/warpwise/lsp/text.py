"""Lines and positions as the protocol counts them, and edits between two texts."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate

from lsprotocol import types

# Not `str.splitlines`, which also breaks at form feeds and U+2028.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
BOM = "\ufeff"
_CODE_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}

_Change = tuple[int, int, list[str]]
"""The lines from the first number up to the second become these."""


def split_lines(text: str) -> list[str]:
    return _LINE.findall(text)


class Text:
    def __init__(self, text: str, encoding: str) -> None:
        self.text = text
        self._codec, self._unit_bytes = _CODE_UNITS[encoding]

    @cached_property
    def _lines(self) -> list[str]:
        return split_lines(self.text)

    def _width(self, text: str) -> int:
        return len(text.encode(self._codec, "replace")) // self._unit_bytes

    def line_range(self, line: int) -> types.Range:
        """Of a line counted from 1, without its indentation."""
        index = min(max(line, 1), max(len(self._lines), 1)) - 1
        content = self._lines[index].rstrip() if self._lines else ""
        indentation = content[: len(content) - len(content.lstrip())]
        return types.Range(types.Position(index, self._width(indentation)), types.Position(index, self._width(content)))

    def line(self, number: int) -> str:
        return self._lines[number - 1] if 1 <= number <= len(self._lines) else ""

    @cached_property
    def _line_bytes(self) -> list[int]:
        return [0, *accumulate(len(line.encode("utf-8", "replace")) for line in self._lines[:-1])]

    def at_byte(self, offset: int) -> types.Position:
        index = bisect_right(self._line_bytes, offset) - 1
        before = self.line(index + 1).encode("utf-8", "replace")[: offset - self._line_bytes[index]]
        return types.Position(index, self._width(before.decode("utf-8", "ignore")))

    def first_change(self, older: "Text") -> int:
        return _shared_start(older._lines, self._lines) + 1

    def line_mapping(self, older: "Text") -> Callable[[int], int | None]:
        """From a line of the older text to where it is now, or to None if it was deleted."""
        changes = list(_changes(older._lines, self._lines))

        def mapped(line: int) -> int | None:
            shift = 0
            for start, end, lines in changes:
                if start < line <= end:
                    return shift + min(line, start + len(lines)) if lines else None
                shift += (len(lines) - (end - start)) * (end < line)
            return line + shift

        return mapped

    def edits_to(self, new_text: str) -> list[types.TextEdit]:
        return [
            types.TextEdit(types.Range(self._line_start(start), self._line_start(end)), "".join(lines))
            for start, end, lines in _changes(self._lines, split_lines(new_text))
        ]

    def _line_start(self, index: int) -> types.Position:
        is_past_open_end = index == len(self._lines) > 0 and not self.text.endswith(("\n", "\r"))
        return types.Position(index - 1, self._width(self._lines[-1])) if is_past_open_end else types.Position(index, 0)


def _changes(old: list[str], new: list[str]) -> Iterator[_Change]:
    """The lines that both start and end with are set aside first, since matching is slow for a long file."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield head + start, head + end, new[new_start:new_end]


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def is_same_code(one: str, other: str) -> bool:
    """An editor drops a file's BOM when it reads it, and may even out its line endings."""
    return one.removeprefix(BOM).replace("\r\n", "\n") == other.removeprefix(BOM).replace("\r\n", "\n")


def reverted(original: str, rewritten: str, current: str) -> str | None:
    """`current` without the change from `original` to `rewritten`. None if the user has typed inside that change."""
    base = split_lines(rewritten)
    undo, typed = list(_changes(base, split_lines(original))), list(_changes(base, split_lines(current)))
    for start, end, _ in undo:
        if any(
            (start < other_end and other_start < end) or start == end == other_start == other_end
            for other_start, other_end, _ in typed
        ):
            return None
    for start, end, lines in sorted(undo + typed, key=lambda change: change[:2], reverse=True):
        base[start:end] = lines
    return "".join(base)
