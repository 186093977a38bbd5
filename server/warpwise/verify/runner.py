"""Runs those trials that fit their allowance of emulated steps, and remembers what came of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import Size
from warpwise.domain.verdict import FaultKind
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.program import Program
from warpwise.verify.costs import Costs
from warpwise.verify.goals import Goal, met_in_run
from warpwise.verify.pairing import Pairing
from warpwise.verify.runs import Run, memory_steps
from warpwise.verify.sizes import Sizes, valid_launch
from warpwise.verify.trials import Result, Trial, run_candidate, run_original
from warpwise.workload.workload import Workload

# Making the launches and the data, and comparing the results.
_STEPS_PER_TRIAL = 1000
# An estimate may be this many times too low before the run is given up.
_SLACK = 2
_OVERRUN = 4
_KEPT_MEMORY_STEPS = 1024


class Runner:
    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        self.sizes = Sizes(pairing.original)
        self.spent = 0.0
        self.compared: list[Size] = []
        """The sizes at which both kernels have run, on the workload's data."""
        self.kept: list[Result] = []
        """The results at those sizes that are small, and in which the original wrote something."""
        self.reached: set[Instruction] = set()
        """The candidate's instructions that have run."""
        self.met: dict[Program, set[Goal]] = defaultdict(set)
        self.lone_faults: list[str] = []
        """Of the candidate, at sizes too large for the original to run."""
        self.has_seen_original_fault = False
        self._costs = Costs(), Costs()
        self._unusable: list[Size] = []
        self._too_large: list[tuple[Size, float]] = []

    def estimate(self, size: Size) -> float:
        """For both kernels. Infinite if the original is not launched at this size."""
        launch = valid_launch(self.pairing.original, size)
        if launch is None:
            return inf
        try:
            rival = self.pairing.rival_at(size)
        except StepLimitError:
            return inf
        can_run = rival and not self.pairing.problem_at(size, launch)
        for_candidate = self._costs[1].estimate(size, rival.launch) if rival and can_run else 0
        return self._costs[0].estimate(size, launch) + for_candidate

    def estimate_alone(self, size: Size) -> float:
        """For the candidate."""
        launch = valid_launch(self.pairing.rivals[0], size)
        return self._costs[1].estimate(size, launch) if launch else inf

    def each(self, sizes: Iterable[Size | None], allowance: float, total: float = inf) -> Iterator[Result]:
        """Those that are new and fit the allowance, until `total` is spent."""
        end = self.spent + total
        for size in sizes:
            if self.spent > end:
                return
            if result := self.at(size, allowance):
                yield result

    def first(self, sizes: Iterable[Size | None], allowance: float) -> Iterator[Result]:
        """The first that fits the allowance, unless that one has been run."""
        ceiling = inf
        for size in sizes:
            if size in self.compared:
                return
            if size is None or (ceiling < inf and self.estimate(size) > ceiling):
                continue
            overruns = len(self._too_large)
            if result := self.at(size, allowance):
                yield result
                return
            if len(self._too_large) > overruns and not isinstance(self.pairing.original, Workload):
                # A nest of loops in one thread may grow faster than was foreseen. The next size would overrun too.
                ceiling = self.estimate(size) / _OVERRUN

    def at(self, size: Size | None, allowance: float, varied: Sequence[str] = ()) -> Result | None:
        """A new size, or the next one in whole tiles if the original cannot take it. Only `varied` are not small."""
        if size is None or size in self.compared:
            return None
        if size in self._unusable or valid_launch(self.pairing.original, size) is None:
            tiled = self.sizes.in_whole_tiles(size)
            return self.at(tiled, allowance, varied) if tiled != size else None
        if self.estimate(size) > allowance:
            return None
        result = self.attempt(Trial(size), _SLACK * allowance)
        if result:
            self._remember(result, varied)
        return result or (self.at(size, allowance, varied) if size in self._unusable else None)

    def attempt(self, trial: Trial, step_limit: float) -> Result | None:
        """None if the trial is too large, or outside what the original is meant for."""
        if any(limit >= step_limit and _covers(trial.size, size) for size, limit in self._too_large):
            return None
        try:
            original = run_original(self.pairing, trial, step_limit)
            if original is None or original.execution.fault:
                self._note_unusable(trial, original)
                return None
            result = run_candidate(self.pairing, trial, original, step_limit)
        except StepLimitError:
            self.spent += step_limit
            if trial == Trial(trial.size):
                self._too_large.append((trial.size, step_limit))
            return None
        self.spent += result.steps + _STEPS_PER_TRIAL
        if result.candidate:
            self.reached.update(result.candidate.execution.thread_runs)
            self.note_goals(result.candidate)
        return result

    def note_goals(self, run: Run) -> None:
        for program in run.programs.values():
            self.met[program] |= met_in_run(program, run.execution.thread_runs)

    def note_alone(self, size: Size, run: Run, telling: Collection[FaultKind]) -> None:
        """A run of the candidate at a size too large for the original, and the faults that the original cannot have."""
        self.spent += run.steps
        self.note_goals(run)
        if (fault := run.execution.fault) and fault.kind in telling:
            self.lone_faults.append(f"{Trial(size)}, {fault}")

    def with_seed(self, result: Result, seed: int) -> Result | None:
        return self.attempt(replace(result.trial, seed=seed), 4 * result.steps)

    def _note_unusable(self, trial: Trial, original: Run | None) -> None:
        self.spent += _STEPS_PER_TRIAL + (original.steps if original else 0)
        if trial == Trial(trial.size):
            self._unusable.append(trial.size)
            self.has_seen_original_fault |= original is not None

    def _remember(self, result: Result, varied: Sequence[str]) -> None:
        size = result.trial.size
        self.compared.append(size)
        for costs, run in zip(self._costs, (result.original, result.candidate), strict=True):
            if run and not run.execution.fault:
                costs.learn(size, run, varied)
        is_small = memory_steps(result.original.launch) <= _KEPT_MEMORY_STEPS
        if result.original.wrote_something and (is_small or not self.kept):
            self.kept.append(result)


def _covers(size: Size, other: Size) -> bool:
    return all(size.get(name, value) >= value for name, value in other.items())
