"""Which instructions, basic blocks and loops of the emulator's program each line of the PTX became."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from warpwise.emulator.program import Program

_NAME = "ptx"


@dataclass
class Origin:
    """A function that is called from several places is in the program several times."""

    opcode: str
    modifiers: tuple[str, ...]
    source_line: int | None
    loops: tuple[int, ...]
    """The first block of each loop around it, from the outermost in."""
    blocks: list[int] = field(default_factory=list)
    places: list[tuple[int, int]] = field(default_factory=list)


def origins_of(program: Program, ptx_lines: Sequence[str], symbol: str) -> dict[int, Origin]:
    """Instructions know only their source lines, so this loads a twin program whose source is the PTX itself."""
    twin = Program(_numbered(ptx_lines), symbol, _NAME)
    loops: dict[int, tuple[int, ...]] = defaultdict(tuple)
    for header in program.blocks:
        for index in range(header.index, header.latch.index) if header.latch else ():
            loops[index] += (header.index,)
    origins: dict[int, Origin] = {}
    for block, numbered in zip(program.blocks, twin.blocks, strict=True):
        for position, (item, its_twin) in enumerate(zip(block.instructions, numbered.instructions, strict=True)):
            origin = origins.setdefault(
                its_twin.line or 0, Origin(item.opcode, item.modifiers, item.line, loops[block.index])
            )
            origin.places.append((block.index, position))
            origin.blocks += [block.index] * (block.index not in origin.blocks)
    latches = {block.latch for block in program.blocks}
    for block, numbered in zip(program.blocks, twin.blocks, strict=True):
        if numbered.line and block not in latches:
            origin = origins.setdefault(numbered.line, Origin("bra", (), block.line, loops[block.index]))
            origin.blocks += [block.index] * (origin.opcode == "bra")
    return origins


def _numbered(ptx_lines: Sequence[str]) -> str:
    text, starts_statement = [f'.file 1 "{_NAME}"'], False
    for number, line in enumerate(ptx_lines, 1):
        if line := line.partition("//")[0].strip():
            text.append(f".loc 1 {number} 0\n{line}" if starts_statement and line[0] != "." else line)
            starts_statement = line[-1] in ";{}:"
    return "\n".join(text)
