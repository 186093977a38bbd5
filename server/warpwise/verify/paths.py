"""Trials for what a candidate does only at some sizes: other launches, thresholds, second trips, unreached code."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice
from math import prod
from typing import NamedTuple

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.launch import Launch, Scalar, Size
from warpwise.domain.sequence import LaunchSequence, Site, widest_launches
from warpwise.verify.capacities import outgrowing_sizes
from warpwise.verify.constants import Constant, new_constants, size_constants
from warpwise.verify.data import DataKind
from warpwise.verify.host_code import HostCode
from warpwise.verify.launched import AnyWorkload, Launched, Part
from warpwise.verify.runner import Runner
from warpwise.verify.scalars import scalar_trials
from warpwise.verify.scanning import far_size, least_size
from warpwise.verify.sizes import valid_launch
from warpwise.verify.trials import Result, Trial
from warpwise.verify.unreached import has_unmet_needs, unmet_goals, unreached_accesses
from warpwise.workload.recording import NARROW_GRID
from warpwise.workload.workload import Workload

# A needed trial is the only one that could show a path. A wanted one adds to what others have shown.
_NEEDED_TRIAL, _ALL_NEEDED_TRIALS = 1_500_000, 2_000_000
_WANTED_TRIAL = 60_000
_LARGE_TRIAL = 150_000
_MOST_ROUTES = 8
_MORE_TRIPS = (5, 9, 17)
_NARROW_VALUES = (NARROW_GRID * 4096 * 2 + 1037, 1037, 101)
_TELLING_DATA: tuple[DataKind, ...] = ("ties", "negative")
_MOST_THREADS_PER_BLOCK = 1024
_WARP = 32
_PAST_SIXTEEN_BITS = tuple((1 << power) + 515 for power in (18, 16, 15))
_SCAN = tuple(4**power + extra for power in range(3, 14) for extra in (0, 3))


class _Cap(NamedTuple):
    """An axis of a grid that has stopped growing."""

    site: Site
    axis: int
    blocks: int
    threads: int


class Paths:
    def __init__(self, runner: Runner) -> None:
        self.doubts: list[str] = []
        self._runner = runner
        self._pairing = runner.pairing
        self._sizes = runner.sizes
        self._end = runner.spent + _ALL_NEEDED_TRIALS

    def run(self) -> Iterator[Result]:
        if self._runner.kept:
            for stage in (
                self._host_choices,
                self._thresholds,
                self._capacities,
                self._second_trips,
                self._unreached_code,
            ):
                yield from stage()

    @property
    def _needed(self) -> float:
        return min(_NEEDED_TRIAL, self._end - self._runner.spent)

    def _host_choices(self) -> Iterator[Result]:
        """Each launch site, instantiation, block and flag that the candidate's host code chooses at some size."""
        rivals = self._pairing.rivals
        is_plain = len(rivals) == 1 and isinstance(rivals[0], Workload) and not rivals[0].kernel.template_parameters
        has_choices = not is_plain or HostCode(rivals[0]).has_branches
        values = _SCAN if has_choices else _SCAN[-4:-2]
        scanned = (self._sizes.alone(name, value) for value in values for name in self._sizes.names)
        seen = {self._route(size) for size in self._runner.compared} | {None}
        most = len(seen) + _MOST_ROUTES
        for size in (*filter(None, scanned), *self._pairing.original.sizes):
            if (route := self._route(size)) not in seen and len(seen) < most:
                seen.add(route)
                yield from self._along(size, route)

    def _along(self, size: Size, route: Hashable) -> Iterator[Result]:
        least = least_size(size, self._sizes.names, lambda other: self._route(other) == route, keeps_remainders=True)
        rival = self._pairing.rival_at(least)
        programs = rival.programs.values() if rival else ()
        is_new_code = any(self._runner.reached.isdisjoint(each.instructions()) for each in programs)
        for result in self._runner.each([least], self._needed if is_new_code else _LARGE_TRIAL):
            yield result
            if is_new_code and not isinstance(self._pairing.original, Workload):
                yield from self._with_other_data(result)
        # A path's tails show only just past where it starts.
        ragged = ({**least, name: least[name] + extra} for extra in (1, 4, 35) for name in self._sizes.names)
        on_route = (other for other in ragged if self._route(other) == route)
        yield from self._runner.each(on_route, min(self._needed, _LARGE_TRIAL), _LARGE_TRIAL)
        if is_new_code and least not in self._runner.compared and self._runner.estimate(least) > _LARGE_TRIAL:
            self.doubts.append(
                f"the candidate is launched in another way {Trial(least)}, which is too large to emulate"
            )

    def _with_other_data(self, base: Result) -> Iterator[Result]:
        """The small trials that vary the data have not run the kernels which a sequence adds at this size."""
        trials = [replace(base.trial, data=kind, seed=1) for kind in _TELLING_DATA]
        for trial in (*trials, *islice(scalar_trials(self._pairing, base), 1)):
            if 2 * base.steps < self._needed and (result := self._runner.attempt(trial, 4 * base.steps)):
                yield result

    def _route(self, size: Size) -> Hashable:
        try:
            rival = self._pairing.rival_at(size) if valid_launch(self._pairing.original, size) else None
        except UnsupportedError:
            return None
        if rival is None:
            return None
        operations = () if isinstance(rival.launch, Launch) else rival.launch.operations
        ways = ((site, launch.block, _flags(launch)) for site, launch in widest_launches(rival.launch).items())
        return rival.workload, frozenset(ways), frozenset(each.line for each in operations)

    def _thresholds(self) -> Iterator[Result]:
        """Just past a narrow index's range, and each large number that only the candidate compares a size with."""
        if self._pairing.narrows_an_index:
            for name in self._sizes.names:
                sizes = (self._sizes.alone(name, value) for value in _PAST_SIXTEEN_BITS)
                yield from self._runner.first(sizes, self._needed / 2)
        for value, names in self._compared_numbers():
            if any(prod(size[name] for name in names) > value + 1 for size in self._runner.compared):
                continue
            others = {name: prod(self._sizes.floor[other] for other in names if other != name) for name in names}
            past = filter(None, (self._sizes.alone(name, value // others[name] + 3) for name in names))
            result = next(self._runner.first(sorted(past, key=self._runner.estimate), self._needed), None)
            if result:
                yield result
            elif any(prod(size[name] for name in names) > value for size in self._pairing.original.sizes):
                self.doubts.append(f"the candidate compares a size with {value}, and one past that is too large to run")

    def _compared_numbers(self) -> list[tuple[int, tuple[str, ...]]]:
        """Each with the sizes that it may be compared with."""
        known = HostCode(self._pairing.original).compared_numbers
        in_host = {number for rival in self._pairing.rivals for number in HostCode(rival).compared_numbers} - known
        in_host -= self._capped_grids() if in_host else set()
        found = {(number, tuple(self._sizes.names)) for number in in_host}
        found |= {(number, (name,)) for number in in_host for name in self._sizes.names if self._reaches(name, number)}
        originals = self._runner.kept[0].original.programs.values()
        for size, rival, part in self._rivals_run():
            for constant in set(new_constants(originals, part.program)) & set(size_constants(part.program)):
                found.add((int(constant.value), self._names_behind(constant, size, rival.workload, part)))
        # Tiles cover a kernel's small numbers, but not those that a host's loop compares its counter with.
        of_loops = set() if isinstance(self._pairing.original, Workload) else in_host
        return sorted((x, names) for x, names in found if (x > _MOST_THREADS_PER_BLOCK or x in of_loops) and names)

    def _capped_grids(self) -> set[int]:
        """The most blocks that a sequence's grids get. What lies past those numbers is a second trip."""
        rival, original = self._pairing.rivals[0], self._pairing.original
        caps: set[int] = set()
        for name in () if isinstance(rival, Workload) else self._sizes.names:
            far = far_size(original, self._sizes, name) or {}
            work = valid_launch(rival, far) if far else None
            for site, whole in widest_launches(work).items() if work else ():
                half = _launch_of(rival, site, {**far, name: int(far[name]) // 2})
                caps.update(a for a, b in zip(whole.grid, half.grid if half else (), strict=False) if a == b > _WARP)
        return caps

    def _reaches(self, name: str, value: int) -> bool:
        return self._sizes.stated_values(name)[-1] > value

    def _rivals_run(self) -> list[tuple[Size, Launched, Part]]:
        """Each of the candidate's programs that has run, and a size at which it did."""
        rivals = ((size, self._pairing.rival_at(size)) for size in reversed(self._runner.compared))
        return list({x.program: (size, rival, x) for size, rival in rivals if rival for x in rival.parts}.values())

    def _names_behind(self, constant: Constant, size: Size, workload: AnyWorkload, part: Part) -> tuple[str, ...]:
        def changes_operand(name: str) -> bool:
            grown = (self._sizes.alone(name, 2 * int(size[name]) + extra) for extra in (_WARP, _WARP + 1))
            launches = (_launch_of(workload, part.site, {**size, name: each[name]}) for each in grown if each)
            operands = [_scalars(launch, constant) for launch in launches if launch]
            return any(each != _scalars(part.launch, constant) for each in operands)

        return tuple(filter(changes_operand, self._sizes.names)) or tuple(self._sizes.names)

    def _capacities(self) -> Iterator[Result]:
        for rival in {frozenset(rival.programs.values()): rival for _, rival, _ in self._rivals_run()}.values():
            for name, sizes in outgrowing_sizes(self._runner, rival):
                yield from self._runner.each(sizes, self._needed, self._needed)
                if sizes and sizes[-1] not in self._runner.compared and self._runner.estimate(sizes[-1]) > self._needed:
                    self.doubts.append(
                        f"a large `{name}` outgrows an array of the candidate, at sizes too large to run"
                    )

    def _second_trips(self) -> Iterator[Result]:
        """Where a grid stops growing with a size, threads go round again."""
        for name in self._sizes.names:
            size = far_size(self._pairing.original, self._sizes, name)
            if size is None or self._route(size) is None or (rival := self._pairing.rival_at(size)) is None:
                continue
            originals, caps = _caps(self._pairing.original, size, name), _caps(rival.workload, size, name)
            for cap in caps:
                is_same_cap = any(each.axis == cap.axis for each in originals)
                yield from self._second_trip(name, size, rival.workload, cap, is_same_cap)
            for cap in () if caps else originals:
                yield from self._runner.first(self._past_cap(name, size, self._pairing.original, cap), _WANTED_TRIAL)

    def _second_trip(self, name: str, far: Size, rival: AnyWorkload, cap: _Cap, is_same_cap: bool) -> Iterator[Result]:
        """A few blocks stand in for a large grid. Only the real one can fail, since a stride may be built in."""
        sizes = self._past_cap(name, far, rival, cap)
        for value, allowance in self._narrow_trials(name, far, rival, cap):
            size = self._sizes.alone(name, value)
            trial = Trial(
                self._sizes.in_whole_tiles(size or far),
                narrowed_axis=cap.axis,
                narrows_both=is_same_cap,
                cap=cap.blocks,
            )
            if size and (narrowed := self._runner.attempt(trial, allowance)):
                if narrowed.comparison and not narrowed.is_wrong and _is_narrow(narrowed, cap):
                    yield narrowed
                    yield from self._more_trips(name, far, rival, cap, trial)
                    yield from self._runner.first(sizes, _WANTED_TRIAL)
                    return
                break
        yield from self._runner.first(sizes, self._needed)
        if sizes and not any(size in self._runner.compared for size in sizes):
            self.doubts.append(f"the candidate's threads make a second trip only {Trial(sizes[-1])}, too large to run")

    def _more_trips(self, name: str, far: Size, rival: AnyWorkload, cap: _Cap, narrowed: Trial) -> Iterator[Result]:
        """Some lines show only in an unrolled loop's body, and a one-thread original cannot go far enough for that."""
        for trips in () if isinstance(rival, Workload) else _MORE_TRIPS:
            if not has_unmet_needs(self._runner, rival, cap.site, far):
                return
            size = self._sizes.alone(name, trips * self._first_cut(name, far, rival, cap) + 37)
            trial = replace(narrowed, size=self._sizes.in_whole_tiles(size or far))
            result = self._runner.attempt(trial, self._needed) if size else None
            if result is None:
                return
            if result.is_wrong:
                self.doubts.append(f"with its grid cut to {NARROW_GRID} blocks, the candidate differs {trial}")
                return
            yield result

    def _first_cut(self, name: str, far: Size, rival: AnyWorkload, cap: _Cap) -> int:
        """The least value at which a narrowed grid is too small."""

        def is_cut(size: Size) -> bool:
            launch = _launch_of(rival, cap.site, size)
            return launch is not None and launch.grid[cap.axis] > NARROW_GRID

        return int(least_size(far, [name], is_cut, keeps_remainders=False)[name])

    def _narrow_trials(self, name: str, far: Size, rival: AnyWorkload, cap: _Cap) -> list[tuple[int, float]]:
        """Values for the size, each with its allowance. A sequence's original may be one thread, and afford few."""
        if isinstance(rival, Workload):
            return [(value, _WANTED_TRIAL) for value in _NARROW_VALUES]
        first = self._first_cut(name, far, rival, cap)
        least = first + first // 8 + 3
        larger = (value for value in _NARROW_VALUES if value > least)
        cheap = [
            x for x in larger if (size := self._sizes.alone(name, x)) and self._runner.estimate(size) < _WANTED_TRIAL
        ]
        return [*((value, _WANTED_TRIAL) for value in cheap), (least, self._needed)]

    def _past_cap(self, name: str, far: Size, workload: AnyWorkload, cap: _Cap) -> list[Size]:
        """Largest first. At each trip a thread may take a vector or an element, or share one with its warp or block."""

        def is_capped(size: Size) -> bool:
            launch = _launch_of(workload, cap.site, size)
            return launch is not None and launch.grid[cap.axis] == cap.blocks

        first = int(least_size(far, [name], is_capped, keeps_remainders=False)[name])
        blocks, threads = cap.blocks, cap.threads
        per_trip = sorted({max(first, each) for each in (4 * threads, threads, threads // _WARP, blocks)}, reverse=True)
        sizes = (self._sizes.alone(name, value + value // 8 + 3) for value in per_trip)
        return [self._sizes.in_whole_tiles(size) for size in sizes if size]

    def _unreached_code(self) -> Iterator[Result]:
        for _, rival, part in self._rivals_run():
            yield from unreached_accesses(self._runner, part)
            yield from unmet_goals(self._runner, rival.workload, part, self._needed)


def _scalars(launch: Launch, constant: Constant) -> list[Scalar]:
    arguments = [launch.arguments[position] for position in sorted(constant.parameters)]
    return [argument for argument in arguments if isinstance(argument, Scalar)]


def _flags(launch: Launch) -> tuple[Scalar, ...]:
    return tuple(leaf for leaf in launch.leaves() if isinstance(leaf, Scalar) and leaf.type == "bool")


def _launch_of(workload: AnyWorkload, site: Site, size: Size) -> Launch | None:
    """A single launch is its workload's, whatever its template arguments are at this size."""
    work = valid_launch(workload, size)
    return widest_launches(work).get(site) if isinstance(work, LaunchSequence) else work


def _caps(workload: AnyWorkload, far: Size, name: str) -> list[_Cap]:
    """For each grid, an axis that is long, and yet the same at half the size. Grids that share a cap count once."""
    work, caps = valid_launch(workload, far), {}
    for site, whole in widest_launches(work).items() if work else ():
        half = _launch_of(workload, site, {**far, name: int(far[name]) // 2})
        axis = next((axis for axis, extent in enumerate(whole.grid) if extent > _WARP), None)
        if half and whole.grid == half.grid and axis is not None:
            blocks = whole.grid[axis]
            caps[axis, blocks] = _Cap(site, axis, blocks, blocks * whole.block[axis])
    return list(caps.values())


def _is_narrow(result: Result, cap: _Cap) -> bool:
    """A sequence's grid is cut only where its host code is seen to cap it."""
    work = result.candidate.launch if result.candidate else None
    launch = widest_launches(work).get(cap.site) if isinstance(work, LaunchSequence) else work
    return launch is not None and launch.grid[cap.axis] <= NARROW_GRID
