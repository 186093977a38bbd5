"""What trials should make a candidate do: run each line, and go round each loop more than once."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from warpwise.domain.profile import Profile
from warpwise.emulator.flow import Block, is_block_barrier
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.program import Program


class Goal(NamedTuple):
    line: int
    is_repeat: bool = False
    """The loop on this line goes round again. Without that, a barrier between its trips is never put to the test."""


def all_goals(program: Program) -> set[Goal]:
    return _goals(program.blocks, list(_loops(program)))


def needed_goals(program: Program) -> set[Goal]:
    """Lines, and the repeats of loops that hold a barrier."""
    return _goals(program.blocks, [header for header in _loops(program) if _holds_barrier(program, header)])


def met_in_sample(program: Program, profile: Profile) -> set[Goal]:
    blocks = [block for block in program.blocks if profile.runs[block.index].threads]
    headers = [(header, profile.runs[header.index]) for header in _loops(program)]
    return _goals(blocks, [header for header, runs in headers if runs.warps > runs.entries])


def met_in_run(program: Program, thread_runs: Mapping[Instruction, int]) -> set[Goal]:
    """A loop has surely repeated if its first block ran more often than all the blocks that lead into it."""

    def runs(block: Block) -> int:
        if block.instructions:
            return thread_runs.get(block.instructions[0], 0)
        return entries(block)

    def entries(block: Block) -> int:
        return sum(runs(earlier) for earlier in program.blocks[: block.index] if block in earlier.successors)

    blocks = [block for block in program.blocks if block.instructions and runs(block)]
    return _goals(blocks, [header for header in blocks if header.latch and runs(header) > entries(header)])


def _loops(program: Program) -> Iterator[Block]:
    return (block for block in program.blocks if block.latch)


def _holds_barrier(program: Program, header: Block) -> bool:
    body = program.blocks[header.index : header.latch.index] if header.latch else []
    return any(is_block_barrier(item) for block in body for item in block.instructions)


def _goals(blocks: list[Block], repeated: list[Block]) -> set[Goal]:
    lines = {Goal(item.line) for block in blocks for item in block.instructions if item.line}
    return lines | {Goal(header.latch.line, True) for header in repeated if header.latch and header.latch.line}
