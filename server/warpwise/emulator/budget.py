"""A limit on emulation that does not depend on the machine's speed, so that results repeat."""

from functools import lru_cache

from warpwise.domain.errors import StepLimitError
from warpwise.emulator.flow import MEMORY_OPCODES, WARP_OPCODES, Block
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.program import Program

# A step is one simple instruction on this many lanes. Setting an instruction up costs as much again.
_LANES_PER_STEP = 4096
_MEMORY_STEPS = 16
_BLOCK_STEPS = 4


class StepBudget:
    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0.0

    def charge(self, program: Program, block: Block, steps: int, width: int) -> None:
        self.spent += steps * (1 + width / _LANES_PER_STEP)
        if self.spent > self.limit:
            line = _innermost_loop_line(program, block)
            cause = (
                "the kernel runs too long to emulate" if line is None else "this loop does not end, or runs too long"
            )
            raise StepLimitError(cause, program.path, line or block.line)


def steps_for(instructions: list[Instruction]) -> int:
    return _BLOCK_STEPS + sum(_steps(instruction.opcode, instruction.modifiers) for instruction in instructions)


@lru_cache(maxsize=1024)
def _steps(opcode: str, modifiers: tuple[str, ...]) -> int:
    if opcode in MEMORY_OPCODES or opcode in WARP_OPCODES:
        return _MEMORY_STEPS
    if opcode == "fma":
        return 24 if "f64" in modifiers else 4
    return 6 if opcode in ("div", "rem") else 1


def _innermost_loop_line(program: Program, block: Block) -> int | None:
    for header in reversed(program.blocks[: block.index + 1]):
        if header.latch and header.latch.index >= block.index:
            return header.latch.line
    return None
