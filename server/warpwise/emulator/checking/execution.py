"""One checked launch."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Protocol

import numpy as np

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import TYPE_BYTES, Launch
from warpwise.domain.verdict import Fault
from warpwise.emulator.budget import StepBudget, steps_for
from warpwise.emulator.checking.barriers import Barriers
from warpwise.emulator.checking.memory import CheckedMemory, FaultError
from warpwise.emulator.checking.scheduler import Scheduler
from warpwise.emulator.flow import Block
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.layout import Layout
from warpwise.emulator.machine import Machine
from warpwise.emulator.program import Program
from warpwise.emulator.semantics.table import steps_of
from warpwise.emulator.threads import Threads, padded_block_size
from warpwise.emulator.values import PTX_DTYPES, PTX_TYPES, Array

MAX_THREADS = 1 << 26
_BATCH_LANES = 16_384
_BATCH_PRIVATE_BYTES = 16 << 20
_BATCH_STEPS = 40
# Read as a float, these are NaN, a huge positive number and a huge negative one.
_HOSTILE_FILLERS = (0xFF, 0x7E, 0xFE)


@dataclass(frozen=True)
class Disturbance:
    """A change to the arithmetic or the scheduling, to learn how much the results hang on it."""

    rounding: str = "rn"
    reverses_atomics: bool = False
    filler: Mapping[Instruction, int] = field(default_factory=dict)


UNDISTURBED = Disturbance()


@dataclass(frozen=True)
class Execution:
    buffers: Mapping[str, Array]
    unwritten: Mapping[str, Array]
    """For each buffer that began with nothing in it, the elements that still hold nothing."""
    extents: Mapping[str, int]
    """For each buffer, the elements up to the highest that was addressed."""
    prints: Mapping[bytes, int]
    """How often each `printf` format was used."""
    fault: Fault | None
    """The first one, which ended the run."""
    thread_runs: Mapping[Instruction, int]
    steps: float
    culprits: tuple[Instruction, ...]
    """The instruction that has the fault, and in a race the other one."""


def execute(
    program: Program,
    launch: Launch,
    contents: Mapping[str, Array],
    step_limit: float,
    disturbance: Disturbance = UNDISTURBED,
) -> Execution:
    """Runs the whole grid. Every buffer has its count, and its `contents` unless it has no fill."""
    return with_garbage_traced(partial(LaunchRun, program, launch, contents), step_limit, disturbance)


class _Traced(Protocol):
    @property
    def undefined_reads(self) -> Mapping[Instruction, Fault]: ...

    def finish(self) -> Execution: ...


def with_garbage_traced(
    begin: Callable[[float, Disturbance], _Traced], step_limit: float, disturbance: Disturbance
) -> Execution:
    run = begin(step_limit, disturbance)
    execution = run.finish()
    if execution.fault or not run.undefined_reads or disturbance is not UNDISTURBED:
        return execution

    def shows(suspects: list[Instruction], byte: int) -> bool:
        garbage = Disturbance(filler=dict.fromkeys(suspects, byte))
        try:
            other = begin(2 * execution.steps, garbage).finish()
        except StepLimitError:
            return True
        return other.fault is not None or any(
            other.buffers[name].tobytes() != values.tobytes() for name, values in execution.buffers.items()
        )

    # An undefined value is a fault only if it reaches a result, which shows when other garbage gives other results.
    for byte in _HOSTILE_FILLERS:
        suspects = list(run.undefined_reads)
        if shows(suspects, byte):
            while half := len(suspects) // 2:
                suspects = suspects[:half] if shows(suspects[:half], byte) else suspects[half:]
            return replace(execution, fault=run.undefined_reads[suspects[0]], culprits=(suspects[0],))
    return replace(execution, steps=execution.steps * (1 + len(_HOSTILE_FILLERS)))


@lru_cache(maxsize=4096)
def _steps_in(block: Block) -> int:
    return steps_for(block.instructions)


class LaunchRun:
    def __init__(
        self,
        program: Program,
        launch: Launch,
        contents: Mapping[str, Array],
        limit: float,
        disturbance: Disturbance,
        undefined: Mapping[str, Array] | None = None,
    ) -> None:
        """`undefined` is as in `CheckedMemory`."""
        lanes = launch.blocks * padded_block_size(launch)
        if lanes > MAX_THREADS or lanes / _BATCH_LANES * _BATCH_STEPS > limit:
            raise StepLimitError(f"a grid of {lanes:,} threads is too large to emulate", program.path)
        self._program = program
        self._launch = launch
        self._disturbance = disturbance
        self._budget = StepBudget(limit)
        self._thread_runs: Counter[int] = Counter()
        threads = Threads(launch, np.arange(1))
        self.memory = CheckedMemory(
            Layout(program, launch), threads, contents, disturbance.filler, disturbance.reverses_atomics, undefined
        )
        self.undefined_reads = self.memory.undefined_reads

    def finish(self) -> Execution:
        blocks, batch = self._launch.blocks, self._blocks_per_batch()
        try:
            with np.errstate(all="ignore"):
                for first in range(0, blocks, batch)[:: -1 if self._disturbance.reverses_atomics else 1]:
                    self._run_batch(Threads(self._launch, np.arange(first, min(first + batch, blocks))))
        except FaultError as error:
            return self._results(error.fault)
        return self._results(None)

    def _blocks_per_batch(self) -> int:
        lanes = padded_block_size(self._launch)
        copies = {"shared": 1, "local": lanes}
        regions = self.memory.layout.regions.values()
        private_bytes = sum(copies.get(region.space, 0) * (region.size_bytes or 0) for region in regions)
        return max(1, min(_BATCH_LANES // lanes, _BATCH_PRIVATE_BYTES // (private_bytes + 1)))

    def _run_batch(self, threads: Threads) -> None:
        program, steps = self._program, steps_of(self._program, self._disturbance.rounding)
        self._budget.charge(program, program.blocks[0], _BATCH_STEPS, threads.width)
        self.memory.begin(threads)
        machine = Machine(program, threads, self.memory)
        barriers, scheduler = Barriers(machine, self.memory), Scheduler(machine)
        while machine.pending or barriers.release_or_fault():
            block = scheduler.next_block()
            self._budget.charge(program, block, _steps_in(block), threads.width)
            machine.enter(block)
            self._thread_runs[block.index] += machine.lanes.count
            steps.run(block.instructions, machine)
            arrival, machine.arrival = machine.arrival, None
            if arrival:
                barriers.arrive(block, arrival)
            else:
                machine.leave(block, machine.lanes)

    def _results(self, fault: Fault | None) -> Execution:
        buffers, unwritten, extents = {}, {}, {}
        for storage in self.memory.storage.values():
            if buffer := storage.region.buffer:
                size = TYPE_BYTES[buffer.type]
                buffers[buffer.name] = storage.data[: storage.size].view(PTX_DTYPES[PTX_TYPES[buffer.type]])
                extents[buffer.name] = -(-storage.extent // size)
                if storage.undefined is not None:
                    unwritten[buffer.name] = storage.undefined[: storage.size].view(f"u{size}") != 0
        blocks = self._program.blocks
        runs = {item: count for index, count in self._thread_runs.items() for item in blocks[index].instructions}
        return Execution(
            buffers, unwritten, extents, self.memory.prints, fault, runs, self._budget.spent, self.memory.culprits
        )
