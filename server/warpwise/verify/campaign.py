"""The trials for one launch, within a budget of emulated steps. A million steps take about three seconds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.launch import Size
from warpwise.domain.sequence import launches_in
from warpwise.verify.constants import new_constants
from warpwise.verify.data import DataKind
from warpwise.verify.faults import find_fault, sequence_fault
from warpwise.verify.pairing import Pairing
from warpwise.verify.paths import Paths
from warpwise.verify.runner import Runner
from warpwise.verify.runs import run_alone
from warpwise.verify.scalars import is_out_of_domain, scalar_trials
from warpwise.verify.sizes import SMALL, Sizes, valid_launch
from warpwise.verify.tiles import Tiles
from warpwise.verify.trials import Result, Trial
from warpwise.workload.workload import Workload

# These are for both kernels together. They grow, up to _MOST_EFFORT times, for kernels that cost much at any size.
_SMALL_TRIAL, _ALL_SMALL_TRIALS = 6_000, 60_000
_EDGE_TRIAL = 30_000
_HOME_TRIAL = 35_000
_TILE_TRIALS = (((3, 5, 7), 80_000), ((4, 8, 4), 30_000), ((0, 0, 0), 12_000))
_DATA_TRIAL = 4_000
_ALL_STRETCHES = 70_000
_TYPICAL_SMALLEST_TRIAL, _MOST_EFFORT = 2_000, 3

_SERIAL_EFFORT = 2
_FIRST_TRIAL, _ONLY_TRIAL = 150_000, 1_000_000
_LONGEST_STAGE = 350_000
_FLOORS = (SMALL, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 96, 160, 384, 640, 4096)
_RUNGS = (11, 37, 223, 1339, 8035, 48_211, 289_267)
_LARGEST_STRETCH = 1 << 24
_OTHER_DATA: tuple[DataKind, ...] = ("signs", "negative", "ties", "large", "tiny")
_FEW_ELEMENTS = 200
_HUGE_CONSTANTS = (100, 1e6)


class Campaign:
    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        self.runner = Runner(pairing)
        self.doubts: list[str] = []
        self._home_sizes: list[Size] = []
        self._effort = 1.0

    def run(self) -> Iterator[Result]:
        yield from self._smallest()
        if self.runner.kept:
            smallest = self.runner.kept[0].steps
            self._effort = min(max(smallest / _TYPICAL_SMALLEST_TRIAL, 1), max(_MOST_EFFORT, smallest / _SMALL_TRIAL))
            if self._is_serial:
                self._effort = max(self._effort, _SERIAL_EFFORT)
        for stage in (self._ladders, self._at_home, self._small, self._over_tiles, self._other_data, self._stretched):
            yield from self._within_budget(stage())
        if self._is_serial:
            self._without_original()
        paths = Paths(self.runner)
        yield from paths.run()
        self.doubts += paths.doubts

    def check_original(self) -> None:
        """Raises UnsupportedError if the original has a fault on its own workload."""
        original = self.pairing.original
        if fault := find_fault(original) if isinstance(original, Workload) else sequence_fault(original):
            guess = " (this rests on guessed sizes or data; a spec can settle it)" * fault.guessed
            raise UnsupportedError(f"the original has a fault of its own: {fault}{guess}")

    def is_on_workloads_terms(self, result: Result) -> bool:
        """On the workload's data, and at a size that is like one of its own, or nowhere smaller than they are."""
        sizes, size = self.runner.sizes, result.trial.size
        is_full_size = all(size[name] >= sizes.stated_values(name)[0] for name in sizes.names)
        return result.trial.data == "stated" and (is_full_size or size in self._home_sizes)

    def _within_budget(self, results: Iterator[Result]) -> Iterator[Result]:
        end = self.runner.spent + _LONGEST_STAGE
        for result in results:
            yield result
            if self.runner.spent > end:
                return

    @cached_property
    def _tiles(self) -> Tiles:
        return Tiles(self.runner.sizes, (self.pairing.original, *self.pairing.rivals))

    @property
    def _is_serial(self) -> bool:
        """The original is one thread at any size."""
        original = self.pairing.original
        work = None if isinstance(original, Workload) else valid_launch(original, original.sizes[0])
        return work is not None and all(each.blocks * each.threads_per_block == 1 for each, _ in launches_in(work))

    def _without_original(self) -> None:
        """One thread cannot keep up with several blocks in each dimension, and can have no race. The candidate can."""
        runner, rival = self.runner, self.pairing.rivals[0]
        for extras, allowance in _TILE_TRIALS[:2]:
            for size in takewhile(lambda size: size not in runner.compared, self._tiles.past_two_tiles(extras)):
                if runner.estimate_alone(size) <= allowance and (run := run_alone(rival, size, 2 * allowance)):
                    runner.note_alone(size, run, ("race", "divergent_barrier", "absent_lane", "misaligned"))
                    break

    def _smallest(self) -> Iterator[Result]:
        """Finds the floor. A kernel that takes whole tiles for granted does nothing, or strays, below it."""
        runner, names = self.runner, self.runner.sizes.names
        for value in _FLOORS if names else ():
            floor = dict.fromkeys(names, value)
            result = runner.at(runner.sizes.near(floor), _FIRST_TRIAL, names)
            yield from filter(None, [result])
            if result and result.original.wrote_something:
                yield from self._lower_floor(floor)
                return
        for size in (self.pairing.original.check, self.pairing.original.sizes[0]):
            if size is not None and not runner.kept:
                yield from runner.first(runner.sizes.like(size), _ONLY_TRIAL)

    def _lower_floor(self, floor: dict[str, int]) -> Iterator[Result]:
        runner = self.runner
        for name in [name for name, value in floor.items() if value > SMALL]:
            if result := runner.at(runner.sizes.near({**floor, name: SMALL}), _FIRST_TRIAL, [name]):
                floor[name] = SMALL if result.original.wrote_something else floor[name]
                yield result
        runner.sizes = Sizes(self.pairing.original, floor)

    def _ladders(self) -> Iterator[Result]:
        """Each size grows alone for as long as that is cheap, which also shows what larger trials will cost."""
        runner, allowance = self.runner, _SMALL_TRIAL * self._effort
        for name in runner.sizes.names:
            rungs = [value for value in _RUNGS if value > runner.sizes.floor[name]]
            for value in rungs:
                size = runner.sizes.alone(name, value)
                if size is None or size[name] < value:
                    break
                result = runner.at(size, _FIRST_TRIAL if value == rungs[0] else allowance, [name])
                yield from filter(None, [result])
                if runner.estimate(runner.sizes.in_whole_tiles(size)) > allowance:
                    break

    def _at_home(self) -> Iterator[Result]:
        original, runner = self.pairing.original, self.runner
        for stated, allowance in ((original.check, 2 * _HOME_TRIAL), (original.sizes[0], _HOME_TRIAL)):
            if stated is not None:
                alike = list(runner.sizes.like(stated))
                self._home_sizes += alike
                yield from runner.first(alike, allowance * self._effort)

    def _small(self) -> Iterator[Result]:
        runner, effort = self.runner, self._effort
        yield from runner.each(self._tiles.assorted(), 2 * _SMALL_TRIAL * effort)
        yield from runner.each(self._tiles.past_one_tile(), _EDGE_TRIAL * effort)
        yield from runner.each(self._tiles.edges(), _SMALL_TRIAL * effort, _ALL_SMALL_TRIALS * effort)

    def _over_tiles(self) -> Iterator[Result]:
        for extras, allowance in _TILE_TRIALS:
            yield from self.runner.first(self._tiles.past_two_tiles(extras), allowance * self._effort)

    def _other_data(self) -> Iterator[Result]:
        runner = self.runner
        cheapest = sorted(runner.kept, key=lambda result: result.steps)[:1]
        cheap = [result for result in runner.kept if result.steps <= _DATA_TRIAL * self._effort] or cheapest
        if not cheap:
            return
        widest = max(cheap, key=lambda result: (_reach(result), result.original.elements))
        # A few elements can all be negative, or all tie, where many never would.
        few = min(cheap, key=lambda result: abs(result.original.elements - _FEW_ELEMENTS))
        trials = [(trial, widest) for trial in scalar_trials(self.pairing, widest)]
        trials += [(replace(widest.trial, data=kind, seed=1), widest) for kind in _kinds_of_data(widest)]
        if few is not widest:
            trials += [(Trial(few.trial.size, kind, 2), few) for kind in ("negative", "ties", "large")]
        for trial, base in trials:
            result = runner.attempt(trial, 4 * base.steps + _SMALL_TRIAL)
            if result and not is_out_of_domain(result, base):
                yield result

    def _stretched(self) -> Iterator[Result]:
        """Each size in turn at its largest stated value that fits, and then as large as fits, with the others small."""
        runner, sizes = self.runner, self.runner.sizes
        for name in sizes.names:
            allowance = _ALL_STRETCHES * self._effort / len(sizes.names)
            stated = sizes.stated_values(name)
            yield from runner.first((sizes.alone(name, value) for value in reversed(stated)), allowance)
            largest = max((int(size[name]) for size in runner.compared), default=_LARGEST_STRETCH)
            longer = [largest * factor + 1 for factor in (64, 16, 4) if largest * factor <= _LARGEST_STRETCH]
            yield from runner.first((sizes.alone(name, value) for value in longer if largest < stated[-1]), allowance)


def _reach(result: Result) -> int:
    return len(result.candidate.execution.thread_runs) if result.candidate else 0


def _kinds_of_data(result: Result) -> tuple[DataKind, ...]:
    """Huge values only where the candidate compares its data with a number that large ones would not reach."""
    programs = result.candidate.programs.values() if result.candidate else ()
    constants = [each for program in programs for each in new_constants(result.original.programs.values(), program)]
    low, high = _HUGE_CONSTANTS
    has_far_branch = any(isinstance(each.value, float) and low < abs(each.value) <= high for each in constants)
    return (*_OTHER_DATA, "huge") if has_far_branch else _OTHER_DATA
