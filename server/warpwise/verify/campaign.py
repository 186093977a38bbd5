"""All the trials for one launch, cheapest first, within a budget of emulated steps."""

from collections.abc import Iterable, Iterator
from math import log

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import Size
from warpwise.verify.data import DATA_NAMES
from warpwise.verify.faults import fault_of, home_runs
from warpwise.verify.sizes import Sizes, valid_launch
from warpwise.verify.trials import Pairing, Result, Trial, wrote_something

# On one laptop core, a million steps take two to three seconds.
_SMALL_TRIAL, _ALL_SMALL_TRIALS = 25_000, 250_000
_TILES_TRIAL, _LATER_TILES_TRIAL = 500_000, 60_000
_DATA_TRIAL = 12_000
_ALL_STRETCHES = 200_000
_SECOND_TRIP_TRIAL = 500_000
_ONLY_TRIAL = 2_500_000
_ALL_DATA_TRIALS = 1_500_000
_HUGE = 1 << 26


class Campaign:
    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        self.sizes = Sizes(pairing.original, pairing.rivals)
        self.results: list[Result] = []
        """Those small enough to keep and run again."""
        self._steps: dict[tuple[object, ...], float] = {}
        self._too_large: list[tuple[Size, float]] = []
        self._spent = 0.0

    def run(self) -> Iterator[Result]:
        """Raises UnsupportedError if the original has a fault of its own."""
        stages = (self._at_home, self._small, self._over_tiles, self._other_data, self._stretched, self._second_trips)
        for stage in stages:
            self._spent = 0
            yield from stage()

    def attempt(self, trial: Trial, step_limit: float) -> Result | None:
        if any(limit >= step_limit and _covers(trial.size, size) for size, limit in self._too_large):
            return None
        try:
            result = self.pairing.run(trial, step_limit)
        except StepLimitError:
            self._too_large.append((trial.size, step_limit))
            self._spent += step_limit
            return None
        return self._keep(result) if result else None

    def _keep(self, result: Result) -> Result:
        self._spent += result.steps
        self._steps[tuple(result.trial.size.values())] = result.steps
        if result.steps <= _TILES_TRIAL // 4 or not self.results:
            self.results.append(result)
        return result

    def _new_sizes(self, sizes: Iterable[Size | None], step_limit: float) -> Iterator[Result]:
        for size in sizes:
            if size is not None and tuple(size.values()) not in self._steps:
                yield from filter(None, [self.attempt(Trial(size), step_limit)])

    def _at_home(self) -> Iterator[Result]:
        for home in home_runs(self.pairing.original):
            if fault := fault_of(home, self.pairing.original):
                guess = " (this rests on guessed sizes or data; a spec can settle it)" * fault.guessed
                raise UnsupportedError(f"the original has a fault of its own: {fault}{guess}")
            try:
                yield self._keep(self.pairing.against(Trial(home.size), home.run, _SMALL_TRIAL, {}))
            except StepLimitError:
                continue

    def _small(self) -> Iterator[Result]:
        for result in self._new_sizes(self.sizes.small(), _SMALL_TRIAL):
            yield result
            if self._spent > _ALL_SMALL_TRIALS:
                return

    def _over_tiles(self) -> Iterator[Result]:
        limit = _TILES_TRIAL
        for ladder in self.sizes.over_two_tiles():
            affordable = (size for size in ladder if self._expected_steps(size) <= limit)
            for result in self._new_sizes(affordable, limit):
                yield result
                limit = _LATER_TILES_TRIAL
                break
        if not any(wrote_something(result.original) for result in self.results):
            yield from self._new_sizes(self.pairing.original.sizes[:1], _ONLY_TRIAL)

    def _expected_steps(self, size: Size) -> float:
        """A cheap lower bound, which spares most runs that would only hit their limit."""
        launch = valid_launch(self.pairing.original, size)
        return launch.blocks * launch.threads_per_block / 8 if launch else 0

    def _other_data(self) -> Iterator[Result]:
        useful = [result for result in self.results if wrote_something(result.original)]
        cheap = [result for result in useful if result.steps <= _DATA_TRIAL] or sorted(
            useful, key=lambda each: each.steps
        )[:1]
        if not cheap:
            return
        widest = max(cheap, key=lambda result: (_reach(result), sum(result.original.execution.thread_runs.values())))
        # A few elements can all be negative, or all tie, where many never would.
        few = min(cheap, key=lambda result: abs(sum(map(len, result.original.contents.values())) - 200))
        for base in dict.fromkeys(map(id, (widest, few))):
            result = widest if base == id(widest) else few
            for kind in list(DATA_NAMES)[1:]:
                if self._spent <= _ALL_DATA_TRIALS:
                    yield from filter(None, [self.attempt(Trial(result.trial.size, kind, 1), 4 * result.steps)])

    def _stretched(self) -> Iterator[Result]:
        """Each size in turn as large as its share of the budget allows, and the others small."""
        for name in self.sizes.names:
            allowance = _ALL_STRETCHES / len(self.sizes.names)
            stated = self.sizes.stated_values(name)
            known: list[tuple[int, float]] = []
            for start in (37, 301):
                size = self.sizes.alone(name, min(start, stated[-1]))
                yield from self._new_sizes([size], allowance)
                if size and (steps := self._steps.get(tuple(size.values()))):
                    known.append((int(size[name]), steps))
            while len(known) > 1 and (value := _next_value(known, stated, allowance)):
                size = self.sizes.alone(name, value)
                result = self.attempt(Trial(size), 2 * allowance) if size and size[name] > known[-1][0] else None
                if result is None:
                    break
                known.append((int(result.trial.size[name]), result.steps))
                yield result

    def _second_trips(self) -> Iterator[Result]:
        """Where the grid stops growing with a size, threads go round again."""
        for name in self.sizes.names:
            for workload in (self.pairing.original, *self.pairing.rivals):
                sizes = [self.sizes.alone(name, value) for value in (_HUGE // 2, _HUGE)]
                half, whole = (valid_launch(workload, size) if size else None for size in sizes)
                if (
                    half
                    and whole
                    and half.blocks == whole.blocks
                    and whole.blocks > 32
                    and self._spent < _SECOND_TRIP_TRIAL
                ):
                    span = max((span for span, _ in self.sizes.coverage[name]), default=0)
                    # With a fixed grid, a thread may take a vector of 16 bytes at each trip.
                    per_trip = whole.blocks * span if span else 4 * whole.blocks * whole.threads_per_block
                    size = self.sizes.alone(name, per_trip + per_trip // 8 + 3)
                    yield from self._new_sizes([size], _SECOND_TRIP_TRIAL)


def _covers(size: Size, other: Size) -> bool:
    return all(size.get(name, value) >= value for name, value in other.items())


def _reach(result: Result) -> int:
    return len(result.candidate.execution.thread_runs) if result.candidate else 0


def _next_value(known: list[tuple[int, float]], stated: list[int], allowance: float) -> int | None:
    """The largest stated value that should fit, else a step towards one. Cost is taken to follow a power law."""
    (low, low_steps), (high, high_steps) = known[-2:]
    if high <= low or high >= stated[-1]:
        return None
    power = max(log(high_steps / low_steps) / log(high / low), 0.05)
    # A flat start says little of what follows, so no step is longer than this.
    reach = high * min(max(64.0, allowance / high_steps), (allowance / high_steps) ** (1 / power))
    if fitting := [value for value in stated if high < value <= reach]:
        return fitting[-1]
    return int(reach) | 1 if reach > 3 * high else None
