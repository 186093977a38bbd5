"""One launch's profile."""

from collections.abc import Iterable

import numpy as np

from warpwise.domain.launch import Launch
from warpwise.domain.profile import Profile, Runs
from warpwise.emulator.budget import StepBudget
from warpwise.emulator.layout import Layout
from warpwise.emulator.machine import Machine
from warpwise.emulator.profiling.loops import Loop
from warpwise.emulator.profiling.memory import CountingMemory
from warpwise.emulator.profiling.plan import plan_of
from warpwise.emulator.profiling.sampler import Sampler
from warpwise.emulator.profiling.weights import Weights
from warpwise.emulator.program import Program
from warpwise.emulator.threads import padded_block_size
from warpwise.emulator.values import Array

_STEP_LIMIT = 600_000
_SAMPLED_LANES = 4096
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 32
# Where the sampled blocks' work varies by more than this, and a run is quick, more blocks are sampled.
_UNEVEN = 0.25
_MORE_BLOCKS = 4
_GUMBEL_SCALE = 0.78


def profile_launch(program: Program, launch: Launch) -> Profile:
    """Takes about as long at any size. Buffers need no count."""
    blocks = min(max(_SAMPLED_LANES // padded_block_size(launch), _FEWEST_BLOCKS), _MOST_BLOCKS)
    sample = _Sample(program, launch, blocks)
    is_quick = sample.budget.spent < _STEP_LIMIT / _MORE_BLOCKS**3
    if launch.blocks > blocks and is_quick and sample.unevenness() > _UNEVEN:
        sample = _Sample(program, launch, blocks * _MORE_BLOCKS)
    return sample.profile()


class _Sample:
    def __init__(self, program: Program, launch: Launch, blocks: int) -> None:
        self.budget = StepBudget(_STEP_LIMIT)
        self._program, self._plan, self._weights = program, plan_of(program), Weights(launch, blocks)
        self._memory = CountingMemory(Layout(program, launch), self._weights, self._plan)
        self._sampler = Sampler(Machine(program, self._weights.threads, self._memory), self._weights, self.budget)
        with np.errstate(all="ignore"):
            self._sampler.run()
        work = sum(self._plan.costs[index] * runs for index, runs in self._sampler.runs.items())
        self._work = self._by_block(np.asarray(work))

    def unevenness(self) -> float:
        return self._spread(self._work.sum(axis=1))

    def profile(self) -> Profile:
        plan, ran = self._plan, self._sampler.runs
        sites, buffers = self._memory.traffic()
        on_data = [loop for index, loop in plan.loops.items() if loop.depends_on_data and index in ran]
        unknown = {item.name for item in plan.unknown if plan.places[item][0] in ran}
        if any(plan.places[item][0] in ran for item in plan.grid_barrier):
            unknown.add("grid.sync()")
        return Profile(
            runs=tuple(self._runs(index) if index in ran else Runs() for index in range(len(self._program.blocks))),
            sites=sites,
            buffers=buffers,
            slowest_block=self._slowest(self._work.sum(axis=1), bool(on_data)),
            slowest_warp=self._slowest(self._work.max(axis=1), bool(on_data)),
            data_dependent_lines=_lines(on_data),
            unfinished_lines=_lines(self._sampler.unfinished),
            unknown_instructions=tuple(sorted(unknown)),
            steering_buffers=tuple(sorted(self._memory.steering_buffers)),
            stray_access=self._memory.stray_access,
        )

    def _relative(self, by_block: Array) -> Array:
        return np.asarray(by_block / np.average(by_block, weights=self._weights.of_block))

    def _spread(self, by_block: Array) -> float:
        """The standard deviation over the mean."""
        return float(np.sqrt(np.average((self._relative(by_block) - 1) ** 2, weights=self._weights.of_block)))

    def _slowest(self, by_block: Array, depends_on_data: bool) -> float:
        """Where data sets the work, the blocks that were not sampled hold a longer tail, taken to be Gumbel's."""
        unseen = np.log(self._weights.of_block.mean()) * _GUMBEL_SCALE * self._spread(by_block)
        return float(self._relative(by_block).max() + depends_on_data * unseen)

    def _by_block(self, by_warp: Array) -> Array:
        return by_warp.reshape(len(self._weights.of_block), -1)

    def _runs(self, index: int) -> Runs:
        sampler, weights = self._sampler, self._weights
        return Runs(
            warps=float(weights.of_warp @ sampler.runs[index]),
            threads=float(weights.of_warp @ sampler.thread_runs[index]),
            busiest_warps=float(weights.of_block @ self._by_block(sampler.runs[index]).max(axis=1)),
            entries=float(weights.of_warp @ sampler.entries[index]) if index in sampler.entries else 0.0,
        )


def _lines(loops: Iterable[Loop]) -> tuple[int, ...]:
    return tuple(sorted({loop.latch.line for loop in loops if loop.latch.line}))
