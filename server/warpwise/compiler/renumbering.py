"""Moves a compiled kernel to other line numbers."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from warpwise.domain.kernel import DeviceCode, source_files
from warpwise.source.layout import line_directive

Places: TypeAlias = tuple[tuple[str, int], ...]
"""For each line of code, its file as a `#line` has it, and its number there."""

_DIRECTIVE = re.compile(r"#line (\d+) (\".*\")")
_POSITION = re.compile(r"(\.loc\s+|inlined_at\s+)(\d+)(\s+)(\d+)")
_DEPENDS_ON_LAYOUT = re.compile(r'__LINE__|__builtin_LINE|R"')


def without_line_numbers(code: DeviceCode) -> tuple[str, Places]:
    """A text that stays the same when the code only moves, and where its lines are now.

    The number that a failed `assert` prints on a GPU stays that of the first compile. The emulator does not use it.
    """
    if _DEPENDS_ON_LAYOUT.search("\n".join((code.text, *code.defines))):
        return code.text, ()
    lines, places = [], []
    file, number = _quoted(code.path), 1
    for line in code.text.split("\n"):
        if directive := _DIRECTIVE.fullmatch(line):
            file, number = directive[2], int(directive[1])
            lines.append(file)
            continue
        if line:
            lines.append(line)
            places.append((file, number))
        number += 1
    return "\n".join(lines), tuple(places)


def renumbered(ptx: str, old: Places, new: Places) -> str:
    # NVRTC writes the working folder before a relative path.
    known, here = {file for file, _ in old}, f"{Path.cwd()}{os.sep}"
    files = {
        number: _quoted(path) if _quoted(path) in known else _quoted(path.removeprefix(here))
        for number, path in source_files(ptx).items()
    }
    moves = {place: number for place, (_, number) in zip(old, new, strict=True)}

    def moved(position: re.Match[str]) -> str:
        number = int(position[4])
        return f"{position[1]}{position[2]}{position[3]}{moves.get((files.get(position[2], ''), number), number)}"

    return _POSITION.sub(moved, ptx)


def _quoted(path: str) -> str:
    return line_directive(1, path).split(" ", 2)[2].rstrip("\n")
