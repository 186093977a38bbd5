"""One checked launch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import TYPE_BYTES, Launch
from warpwise.domain.verdict import Fault
from warpwise.emulator.budget import StepBudget, steps_for
from warpwise.emulator.checking.barriers import Barriers
from warpwise.emulator.checking.memory import CheckedMemory, FaultError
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
# Read as a float, these are NaN, a huge positive number and a huge negative one.
_HOSTILE_FILLERS = (0xFF, 0x7E, 0xFE)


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
    executed: frozenset[Instruction]
    steps: float


def execute(program: Program, launch: Launch, contents: Mapping[str, Array], step_limit: float) -> Execution:
    """Runs the whole grid. Every buffer has its count, and its `contents` unless it has no fill."""
    if launch.blocks * padded_block_size(launch) > MAX_THREADS:
        raise StepLimitError(f"a grid of over {MAX_THREADS:,} threads is too large to emulate", program.path)
    execution, undefined_reads = _run(program, launch, contents, step_limit, {})
    if execution.fault or not undefined_reads:
        return execution

    def shows(filler: Mapping[Instruction, int]) -> bool:
        try:
            other, _ = _run(program, launch, contents, 2 * execution.steps, filler)
        except StepLimitError:
            return True
        return other.fault is not None or any(
            other.buffers[name].tobytes() != values.tobytes() for name, values in execution.buffers.items()
        )

    # An undefined value is a fault only if it reaches a result, which shows when other garbage gives other results.
    for byte in _HOSTILE_FILLERS:
        suspects = list(undefined_reads)
        if shows(dict.fromkeys(suspects, byte)):
            while half := len(suspects) // 2:
                suspects = suspects[:half] if shows(dict.fromkeys(suspects[:half], byte)) else suspects[half:]
            return replace(execution, fault=undefined_reads[suspects[0]])
    return replace(execution, steps=execution.steps * (1 + len(_HOSTILE_FILLERS)))


def _run(
    program: Program,
    launch: Launch,
    contents: Mapping[str, Array],
    step_limit: float,
    filler: Mapping[Instruction, int],
) -> tuple[Execution, dict[Instruction, Fault]]:
    layout = Layout(program, launch)
    batch = _blocks_per_batch(layout, launch)
    memory = CheckedMemory(layout, Threads(launch, np.arange(1)), contents, filler)
    budget = StepBudget(step_limit)
    visited: dict[int, int] = {}
    fault = None
    try:
        with np.errstate(all="ignore"):
            for first in range(0, launch.blocks, batch):
                threads = Threads(launch, np.arange(first, min(first + batch, launch.blocks)))
                memory.begin(threads)
                _run_batch(Machine(program, threads, memory), memory, budget, visited)
    except FaultError as error:
        fault = error.fault
    executed = frozenset(instruction for index in visited for instruction in program.blocks[index].instructions)
    return Execution(*_results(memory), memory.prints, fault, executed, budget.spent), memory.undefined_reads


def _blocks_per_batch(layout: Layout, launch: Launch) -> int:
    lanes = padded_block_size(launch)
    copies = {"shared": 1, "local": lanes}
    private_bytes = sum(copies.get(region.space, 0) * (region.size_bytes or 0) for region in layout.regions.values())
    return max(1, min(_BATCH_LANES // lanes, _BATCH_PRIVATE_BYTES // (private_bytes + 1)))


def _run_batch(machine: Machine, memory: CheckedMemory, budget: StepBudget, block_steps: dict[int, int]) -> None:
    program, barriers = machine.program, Barriers(machine, memory)
    steps = steps_of(program)
    while machine.pending or barriers.release_or_fault():
        block = program.blocks[min(machine.pending)]
        if block.index not in block_steps:
            block_steps[block.index] = steps_for(block.instructions)
        budget.charge(program, block, block_steps[block.index], machine.threads.width)
        machine.enter(block)
        steps.run(block.instructions, machine)
        arrival, machine.arrival = machine.arrival, None
        if arrival:
            barriers.arrive(block, arrival)
        else:
            machine.leave(block, machine.lanes)


def _results(memory: CheckedMemory) -> tuple[dict[str, Array], dict[str, Array], dict[str, int]]:
    buffers, unwritten, extents = {}, {}, {}
    for storage in memory.storage.values():
        if buffer := storage.region.buffer:
            size = TYPE_BYTES[buffer.type]
            buffers[buffer.name] = storage.data[: storage.size].view(PTX_DTYPES[PTX_TYPES[buffer.type]])
            extents[buffer.name] = -(-storage.extent // size)
            if storage.undefined is not None:
                unwritten[buffer.name] = storage.undefined[: storage.size].view(f"u{size}") != 0
    return buffers, unwritten, extents
