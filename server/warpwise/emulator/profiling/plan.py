"""What a profile works out once for a program, whatever the launch."""

from functools import lru_cache

from warpwise.domain.errors import UnsupportedError
from warpwise.emulator.budget import steps_for
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.profiling.dataflow import (
    TEXTURE_OPCODES,
    Dataflow,
    address_registers,
    grid_barrier_in,
    touches_memory,
)
from warpwise.emulator.profiling.loops import Loop
from warpwise.emulator.program import Program
from warpwise.emulator.semantics.table import build_step

_ACCESS_COST = 16
# What counting adds to the steps of running.
_BLOCK_STEPS, _ACCESS_STEPS = 4, 24
_DISPENSABLE = (*TEXTURE_OPCODES, "sust", "sured", "mbarrier")
_CLOCKS = ("%clock", "%globaltimer")


class Plan:
    def __init__(self, program: Program) -> None:
        self.dataflow = Dataflow(program)
        self.loops = {
            block.index: Loop(block, block.latch, program, self.dataflow) for block in program.blocks if block.latch
        }
        self.places = {
            instruction: (block.index, position)
            for block in program.blocks
            for position, instruction in enumerate(block.instructions)
        }
        accesses = set(filter(touches_memory, self.places))
        self.gathers = {item for item in accesses if not self.dataflow.loaded.isdisjoint(address_registers(item))}
        """The accesses whose addresses depend on loaded values."""
        optional = [item for item in self.places if item not in self.dataflow.steering or _is_dispensable(item)]
        self.unknown = _unknown(program, optional) | {item for item in self.places if _reads_clock(item)}
        """The instructions that the emulator cannot run, and that a profile can do without. A texture's contents
        are a guess in any case, a wait for an `mbarrier` ends at once, and a clock stands still.
        """
        self.grid_barrier = grid_barrier_in(program)
        polls = self.grid_barrier & accesses
        self.grid_waits = {
            loop for loop in self.loops.values() if loop.is_straight and polls.intersection(loop.header.instructions)
        }
        """The loops in which a block waits for the others at `grid.sync()`. A profile passes over them."""
        needed = (self.dataflow.steering | accesses) - self.unknown - self.grid_barrier
        copies: dict[Instruction, list[Instruction]] = {}
        for loop in self.loops.values():
            for test in loop.exit_tests:
                copies.setdefault(test.comparison, []).extend(test.copies())
        self.to_run = [
            [step for item in block.instructions if item in needed for step in (*copies.get(item, ()), item)]
            for block in program.blocks
        ]
        counted = {item for item in accesses if "param" not in item.modifiers}
        self.steps = [
            steps_for(each) + _BLOCK_STEPS + _ACCESS_STEPS * len(counted.intersection(each)) for each in self.to_run
        ]
        self.costs = [
            1 + sum(_ACCESS_COST if item in counted else 1 for item in block.instructions) for block in program.blocks
        ]
        """Roughly what each block costs a GPU, to compare one warp's work with another's."""


@lru_cache(maxsize=16)
def plan_of(program: Program) -> Plan:
    return Plan(program)


def _is_dispensable(instruction: Instruction) -> bool:
    return instruction.opcode in _DISPENSABLE or "mbarrier" in instruction.modifiers


def _reads_clock(instruction: Instruction) -> bool:
    return any(name.startswith(_CLOCKS) for name in instruction.reads())


def _unknown(program: Program, instructions: list[Instruction]) -> set[Instruction]:
    names = set()
    for name, example in {instruction.name: instruction for instruction in instructions}.items():
        try:
            build_step(example, program)
        except UnsupportedError:
            names.add(name)
    return {instruction for instruction in instructions if instruction.name in names} if names else set()
