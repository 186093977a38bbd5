"""Trials for what a candidate does only at some sizes: other launches, thresholds, second trips, unreached code."""

from collections.abc import Hashable, Iterator
from math import prod

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.launch import Launch, Scalar, Size
from warpwise.verify.capacities import outgrowing_sizes
from warpwise.verify.constants import Constant, new_constants, size_constants
from warpwise.verify.host_code import HostCode
from warpwise.verify.pairing import Launched
from warpwise.verify.runner import Runner
from warpwise.verify.scanning import far_size, least_size
from warpwise.verify.sizes import valid_launch
from warpwise.verify.trials import NARROW_GRID, Result, Trial
from warpwise.verify.unreached import unmet_goals, unreached_accesses
from warpwise.workload.workload import Workload

# A needed trial is the only one that could show a path. A wanted one adds to what others have shown.
_NEEDED_TRIAL, _ALL_NEEDED_TRIALS = 1_500_000, 2_000_000
_WANTED_TRIAL = 60_000
_LARGE_TRIAL = 150_000
_MOST_ROUTES = 8
_MOST_THREADS_PER_BLOCK = 1024
_WARP = 32
_PAST_SIXTEEN_BITS = tuple((1 << power) + 515 for power in (18, 16, 15))
_SCAN = tuple(4**power + extra for power in range(3, 14) for extra in (0, 3))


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
        has_choices = len(rivals) > 1 or rivals[0].kernel.template_parameters or HostCode(rivals[0]).has_branches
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
        is_new_code = rival is not None and self._runner.reached.isdisjoint(rival.program.instructions())
        yield from self._runner.each([least], self._needed if is_new_code else _LARGE_TRIAL)
        # A path's tails show only just past where it starts.
        ragged = ({**least, name: least[name] + extra} for extra in (1, 4, 35) for name in self._sizes.names)
        on_route = (other for other in ragged if self._route(other) == route)
        yield from self._runner.each(on_route, min(self._needed, _LARGE_TRIAL), _LARGE_TRIAL)
        if is_new_code and least not in self._runner.compared and self._runner.estimate(least) > _LARGE_TRIAL:
            self.doubts.append(
                f"the candidate is launched in another way {Trial(least)}, which is too large to emulate"
            )

    def _route(self, size: Size) -> Hashable:
        try:
            rival = self._pairing.rival_at(size) if valid_launch(self._pairing.original, size) else None
        except UnsupportedError:
            return None
        if rival is None:
            return None
        flags = tuple(leaf for leaf in rival.launch.leaves() if isinstance(leaf, Scalar) and leaf.type == "bool")
        return rival.workload, rival.launch.kernel, rival.launch.block, flags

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
        found = {(number, tuple(self._sizes.names)) for number in in_host}
        found |= {(number, (name,)) for number in in_host for name in self._sizes.names if self._reaches(name, number)}
        original = self._runner.kept[0].original.program
        for size, rival in self._rivals_run():
            for constant in set(new_constants(original, rival.program)) & set(size_constants(rival.program)):
                found.add((int(constant.value), self._names_behind(constant, size, rival)))
        return sorted((value, names) for value, names in found if value > _MOST_THREADS_PER_BLOCK and names)

    def _reaches(self, name: str, value: int) -> bool:
        return self._sizes.stated_values(name)[-1] > value

    def _rivals_run(self) -> list[tuple[Size, Launched]]:
        """Each of the candidate's programs that has run, and a size at which it did."""
        rivals = ((size, self._pairing.rival_at(size)) for size in reversed(self._runner.compared))
        return list({rival.program: (size, rival) for size, rival in rivals if rival}.values())

    def _names_behind(self, constant: Constant, size: Size, rival: Launched) -> tuple[str, ...]:
        def changes_operand(name: str) -> bool:
            grown = (self._sizes.alone(name, 2 * int(size[name]) + extra) for extra in (_WARP, _WARP + 1))
            launches = (valid_launch(rival.workload, {**size, name: each[name]}) for each in grown if each)
            operands = [_scalars(launch, constant) for launch in launches if launch]
            return any(each != _scalars(rival.launch, constant) for each in operands)

        return tuple(filter(changes_operand, self._sizes.names)) or tuple(self._sizes.names)

    def _capacities(self) -> Iterator[Result]:
        for _, rival in self._rivals_run():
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
            original_axis = _capped_axis(self._pairing.original, size, name)
            axis = _capped_axis(rival.workload, size, name)
            if axis is not None:
                yield from self._second_trip(name, size, rival.workload, axis, axis == original_axis)
            elif original_axis is not None:
                sizes = self._past_cap(name, size, self._pairing.original, original_axis)
                yield from self._runner.first(sizes, _WANTED_TRIAL)

    def _second_trip(self, name: str, far: Size, rival: Workload, axis: int, is_same_cap: bool) -> Iterator[Result]:
        """A few blocks stand in for a large grid. Only the real one can fail, since a stride may be built in."""
        sizes = self._past_cap(name, far, rival, axis)
        for value in (NARROW_GRID * 4096 * 2 + 1037, 1037, 101):
            size = self._sizes.alone(name, value)
            trial = Trial(self._sizes.in_whole_tiles(size or far), narrowed_axis=axis, narrows_both=is_same_cap)
            if size and (narrowed := self._runner.attempt(trial, _WANTED_TRIAL)):
                if narrowed.comparison and not narrowed.is_wrong:
                    yield narrowed
                    yield from self._runner.first(sizes, _WANTED_TRIAL)
                    return
                break
        yield from self._runner.first(sizes, self._needed)
        if sizes and not any(size in self._runner.compared for size in sizes):
            self.doubts.append(f"the candidate's threads make a second trip only {Trial(sizes[-1])}, too large to run")

    def _past_cap(self, name: str, far: Size, workload: Workload, axis: int) -> list[Size]:
        """Largest first. At each trip a thread may take a vector or an element, or share one with its warp or block."""
        capped = valid_launch(workload, far)
        if capped is None:
            return []

        def is_capped(size: Size) -> bool:
            launch = valid_launch(workload, size)
            return launch is not None and launch.grid[axis] == capped.grid[axis]

        first = int(least_size(far, [name], is_capped, keeps_remainders=False)[name])
        blocks = capped.grid[axis]
        threads = blocks * capped.block[axis]
        per_trip = sorted({max(first, each) for each in (4 * threads, threads, threads // _WARP, blocks)}, reverse=True)
        sizes = (self._sizes.alone(name, value + value // 8 + 3) for value in per_trip)
        return [self._sizes.in_whole_tiles(size) for size in sizes if size]

    def _unreached_code(self) -> Iterator[Result]:
        for _, rival in self._rivals_run():
            yield from unreached_accesses(self._runner, rival)
            yield from unmet_goals(self._runner, rival, self._needed)


def _scalars(launch: Launch, constant: Constant) -> list[Scalar]:
    arguments = [launch.arguments[position] for position in sorted(constant.parameters)]
    return [argument for argument in arguments if isinstance(argument, Scalar)]


def _capped_axis(workload: Workload, far: Size, name: str) -> int | None:
    """An axis of the grid that is long, and yet the same at half the size."""
    whole, half = (valid_launch(workload, {**far, name: int(far[name]) // divisor}) for divisor in (1, 2))
    if whole is None or half is None:
        return None
    if whole.grid != half.grid:
        return None
    return next((axis for axis, extent in enumerate(whole.grid) if extent > _WARP), None)
