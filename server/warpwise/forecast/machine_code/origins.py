"""Which instructions, basic blocks and loops of the emulator's program each line of the PTX became."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from warpwise.emulator.program import Program

_NAME = "ptx"
_HEADING = re.compile(r"\.(?:entry|func)\b")


@dataclass
class Origin:
    """A function that is called from several places is in the program several times."""

    opcode: str
    modifiers: tuple[str, ...]
    source_line: int | None
    loops: tuple[int, ...]
    """The first block of each loop around it in its own function, from the outermost in."""
    blocks: list[int] = field(default_factory=list)
    places: list[tuple[int, int]] = field(default_factory=list)


def origins_of(program: Program, ptx_lines: Sequence[str], symbol: str) -> dict[int, Origin]:
    """Instructions know only their source lines, so this loads a twin program whose source is the PTX itself."""
    twin = Program(_numbered(ptx_lines), symbol, _NAME)
    functions = list(accumulate((bool(_HEADING.search(line)) for line in ptx_lines), initial=0))
    around: dict[tuple[int, int], tuple[int, ...]] = defaultdict(tuple)
    for header in twin.blocks:
        if header.latch:
            for index in range(header.index, header.latch.index):
                around[index, functions[header.latch.line or 0]] += (header.index,)
    origins: dict[int, Origin] = {}
    for block, numbered in zip(program.blocks, twin.blocks, strict=True):
        for position, (item, its_twin) in enumerate(zip(block.instructions, numbered.instructions, strict=True)):
            line = its_twin.line or 0
            origin = Origin(item.opcode, item.modifiers, item.line, around[block.index, functions[line]])
            origin = origins.setdefault(line, origin)
            origin.places.append((block.index, position))
            origin.blocks += [block.index] * (block.index not in origin.blocks)
    latches = {block.latch for block in program.blocks}
    for block, numbered in zip(program.blocks, twin.blocks, strict=True):
        if numbered.line and block not in latches:
            origin = Origin("bra", (), block.line, around[block.index, functions[numbered.line]])
            origin = origins.setdefault(numbered.line, origin)
            origin.blocks += [block.index] * (origin.opcode == "bra")
    return origins


def _numbered(ptx_lines: Sequence[str]) -> str:
    text, starts_statement = [f'.file 1 "{_NAME}"'], False
    for number, line in enumerate(ptx_lines, 1):
        if line := line.partition("//")[0].strip():
            text.append(f".loc 1 {number} 0\n{line}" if starts_statement and line[0] != "." else line)
            starts_statement = line[-1] in ";{}:"
    return "\n".join(text)
