"""Chooses the block to run next, so that threads which spin let the ones they wait for go on."""

from functools import lru_cache

from warpwise.emulator.flow import Block
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.machine import Machine
from warpwise.emulator.program import Program

# Rounds in which only spinning threads ran, after which we take it that they wait for a thread that we hold back.
_PATIENCE = 64


class Scheduler:
    """The lowest waiting block runs, which reconverges threads, except while some of them spin."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._spin_loops = _spin_loops(machine.program)
        self._last_counts: dict[int, int] = {}
        self._asleep: set[int] = set()
        self._idle_rounds = 0

    def next_block(self) -> Block:
        pending, blocks = self._machine.pending, self._machine.program.blocks
        if not self._spin_loops:
            return blocks[min(pending)]
        while True:
            index = self._choose()
            if index not in self._spin_loops:
                return blocks[index]
            if self._last_counts.pop(index, None) != pending[index].count:
                self._last_counts[index] = pending[index].count
                return blocks[index]
            # A whole trip let no thread out.
            self._asleep.add(index)

    def _choose(self) -> int:
        pending, blocks = self._machine.pending, self._machine.program.blocks
        if not self._asleep:
            return min(pending)
        awake = sorted(pending.keys() - self._asleep)
        for index in awake:
            if not self._must_wait(blocks[index]) or self._idle_rounds >= _PATIENCE:
                if not self._is_in_spin_loop(index):
                    self._idle_rounds = 0
                return index
        self._idle_rounds = self._idle_rounds + 1 if awake else 0
        self._asleep.clear()
        return min(pending)

    def _must_wait(self, block: Block) -> bool:
        """Threads may run ahead of the spinning ones, but not where those are expected, nor round a loop past them."""
        return block.is_collective or (
            block.next is not None and any(block.next.index <= latch < block.index for latch in self._asleep)
        )

    def _is_in_spin_loop(self, index: int) -> bool:
        return any(header <= index <= latch for latch, header in self._spin_loops.items())


@lru_cache(maxsize=16)
def _spin_loops(program: Program) -> dict[int, int]:
    """By its latch's index, the header of each innermost loop that branches on what another thread may change."""
    loops: dict[int, int] = {}
    for header in reversed(program.blocks):
        is_innermost = header.latch and not any(latch < header.latch.index for latch in loops)
        if header.latch and is_innermost and _branches_on_poll(program.blocks[header.index : header.latch.index]):
            loops[header.latch.index] = header.index
    return loops


def _branches_on_poll(loop: list[Block]) -> bool:
    instructions = [instruction for block in loop for instruction in block.instructions]
    polled = {register for instruction in instructions if _polls(instruction) for register in instruction.writes()}
    # Twice round, since a value may be tested on the trip after it was read.
    for instruction in 2 * instructions if polled else ():
        if not polled.isdisjoint(instruction.reads()):
            polled.update(instruction.writes())
    return any(block.predicate in polled for block in loop)


def _polls(instruction: Instruction) -> bool:
    is_ordered = not {"volatile", "relaxed", "acquire"}.isdisjoint(instruction.modifiers)
    return instruction.opcode == "atom" or (instruction.opcode == "ld" and is_ordered)
