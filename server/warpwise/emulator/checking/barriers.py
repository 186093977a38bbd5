"""Holds threads at block barriers until the rest have arrived."""

from dataclasses import dataclass

import numpy as np

from warpwise.emulator.checking.memory import CheckedMemory
from warpwise.emulator.flow import Block
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.machine import Arrival, Machine
from warpwise.emulator.threads import WARP, Lanes
from warpwise.emulator.values import Array


@dataclass
class _Waiting:
    block: Block
    instruction: Instruction
    barrier: int
    expected: int | None
    lanes: Lanes

    @property
    def is_parked(self) -> bool:
        return "arrive" not in self.instruction.modifiers

    @property
    def is_aligned(self) -> bool:
        """`__syncthreads`: every thread of the block must run this very instruction."""
        return self.expected is None and (self.instruction.opcode == "bar" or "aligned" in self.instruction.modifiers)


class Barriers:
    def __init__(self, machine: Machine, memory: CheckedMemory) -> None:
        self._machine = machine
        self._memory = memory
        self._waiting: list[_Waiting] = []

    def arrive(self, block: Block, arrival: Arrival) -> None:
        machine = self._machine
        if arrival.expected is None and not machine.pending and not self._waiting:
            self._memory.synchronize_block(machine.lanes, whole_block=True, whole_batch=True)
            machine.leave(block, machine.lanes)
            return
        expected = None if arrival.expected is None else int(machine.lanes.pick(arrival.expected)[0])
        for barrier in np.unique(machine.lanes.pick(arrival.barrier)):
            if lanes := machine.lanes.where(arrival.barrier == barrier):
                waiting = _Waiting(block, arrival.instruction, int(barrier), expected, lanes)
                self._check_none_went_round(waiting)
                self._waiting.append(waiting)
                if not waiting.is_parked:
                    machine.leave(block, lanes)
        self._release()

    def release_or_fault(self) -> bool:
        """For when no thread can run. False once every thread has ended."""
        self._release()
        if not self._machine.pending:
            for stuck in self._waiting:
                if stuck.is_parked:
                    self._fault(stuck, stuck.lanes.mask, "waits at a barrier that the other threads never reach")
        return bool(self._machine.pending)

    def _release(self) -> None:
        self._park()
        for barrier in dict.fromkeys(waiting.barrier for waiting in self._waiting):
            group = [waiting for waiting in self._waiting if waiting.barrier == barrier]
            arrived = Lanes(np.logical_or.reduce([waiting.lanes.mask for waiting in group]))
            if released := arrived.where(self._complete_blocks(arrived, group[0].expected)):
                self._check_same_instruction(group, released)
                self._memory.synchronize_block(released, whole_block=group[0].expected is None, whole_batch=False)
                for waiting in group:
                    if waiting.is_parked:
                        self._machine.send(waiting.block.next, waiting.lanes.where(released.mask))
                    waiting.lanes = Lanes(waiting.lanes.mask & ~released.mask)
                self._waiting = [waiting for waiting in self._waiting if waiting.lanes.count]
                self._park()

    def _park(self) -> None:
        self._machine.parked = [(waiting.block, waiting.lanes) for waiting in self._waiting if waiting.is_parked]

    def _complete_blocks(self, arrived: Lanes, expected: int | None) -> Array:
        threads = self._machine.threads
        if expected is not None:
            complete: Array = threads.per_block_sum((arrived.warps != 0).repeat(WARP)) >= expected
            return np.asarray(complete[threads.block])
        alive = self._machine.elsewhere()
        return arrived.mask if alive is None else ~self._in_blocks_of(alive & ~arrived.mask)

    def _in_blocks_of(self, mask: Array) -> Array:
        threads = self._machine.threads
        return np.asarray((threads.per_block_sum(mask) > 0)[threads.block])

    def _check_none_went_round(self, waiting: _Waiting) -> None:
        """A thread that ends counts as arrived. One that skips the barrier and carries on beyond it does not."""
        program = self._machine.program
        for index, lanes in self._machine.pending.items() if waiting.is_aligned else ():
            diverged = waiting.lanes.mask & self._in_blocks_of(lanes.mask)
            if diverged.any() and index > waiting.block.index and program.reaches(waiting.block, program.blocks[index]):
                self._fault(waiting, diverged, "waits at a barrier that other threads of its block skip")

    def _check_same_instruction(self, group: list[_Waiting], released: Lanes) -> None:
        for position, first in enumerate(group):
            for second in group[position + 1 :]:
                diverged = first.lanes.mask & released.mask & self._in_blocks_of(second.lanes.mask)
                if first.is_aligned and first.block is not second.block and diverged.any():
                    what = f"waits here while other threads of its block wait on line {second.instruction.line}"
                    self._fault(first, diverged, what)

    def _fault(self, waiting: _Waiting, mask: Array, what: str) -> None:
        self._memory.fault(waiting.instruction, "divergent_barrier", int(mask.argmax()), what)
