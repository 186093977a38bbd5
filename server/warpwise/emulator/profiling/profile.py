"""One launch's profile."""

from collections import defaultdict

import numpy as np

from warpwise.domain.launch import Launch
from warpwise.domain.profile import Count, Profile
from warpwise.emulator.budget import StepBudget
from warpwise.emulator.layout import Layout
from warpwise.emulator.machine import Machine
from warpwise.emulator.profiling.memory import CountingMemory
from warpwise.emulator.profiling.sampler import Sampler, plan_of
from warpwise.emulator.profiling.units import is_free, unit_of
from warpwise.emulator.profiling.weights import Weights
from warpwise.emulator.program import Program

_STEP_LIMIT = 1_500_000


def profile_launch(program: Program, launch: Launch) -> Profile:
    """Takes about as long at any size. Buffers need no count."""
    plan, weights = plan_of(program), Weights(launch)
    memory = CountingMemory(Layout(program, launch), weights, plan.dataflow)
    sampler = Sampler(Machine(program, weights.threads, memory), weights, StepBudget(_STEP_LIMIT))
    with np.errstate(all="ignore"):
        sampler.run()
    lines = _counts_by_line(program, sampler, weights, memory)
    totals: dict[Count, float] = defaultdict(float)
    for counts in lines.values():
        for name, amount in counts.items():
            totals[name] += amount
    loops = [loop for index, loop in plan.loops.items() if loop.depends_on_data and index in sampler.runs]
    return Profile(
        counts=dict(totals),
        lines={line: dict(counts) for line, counts in lines.items() if line},
        buffers=memory.traffic(),
        data_dependent_lines=tuple(sorted({loop.latch.line for loop in loops if loop.latch.line})),
        stray_access=memory.stray_access,
    )


def _counts_by_line(
    program: Program, sampler: Sampler, weights: Weights, memory: CountingMemory
) -> dict[int | None, dict[Count, float]]:
    lines: dict[int | None, dict[Count, float]] = defaultdict(lambda: defaultdict(float))
    for index, runs in sampler.runs.items():
        block = program.blocks[index]
        warps, threads = float(weights.of_warp @ runs), float(weights.of_warp @ sampler.thread_runs[index])
        issued = [(item.line, unit_of(item)) for item in block.instructions if not is_free(item)]
        for line, unit in [*issued, (block.line, "branch")] if block.predicate else issued:
            lines[line]["instructions"] += warps
            lines[line]["thread_instructions"] += threads
            if unit:
                lines[line][unit] += warps
    for instruction, counts in memory.counts.items():
        for name, amount in counts.items():
            lines[instruction.line][name] += amount
    return lines
