"""Sizes at the edges of the tiles, blocks and vectors that two kernels use."""

from collections.abc import Iterator, Sequence
from itertools import cycle, zip_longest

from warpwise.domain.launch import Launch, Size
from warpwise.domain.sequence import Work, widest_launches
from warpwise.verify.constants import size_constants
from warpwise.verify.launched import AnyWorkload, Launched
from warpwise.verify.sizes import Sizes, valid_launch

_PRIMES = (3, 5, 7, 11, 13, 17, 19, 23)
_VECTOR_EDGES = (1, 2, 4, 9, 8, 7, 6, 16, 33, 31, 32)
_PROBES = (3 << 12, 3 << 18)
_LARGEST_TILE = 1 << 14
_MOST_CONSTANTS = 6
_LARGEST_LOOP_TILE = 64
_SHORTEST_LOOP = 40


class Tiles:
    def __init__(self, sizes: Sizes, workloads: Sequence[AnyWorkload]) -> None:
        """The original's workload comes first."""
        self._sizes = sizes
        self._constants = _likely_tiles(workloads)
        self._spans = {name: max(self._span(name, each) for each in workloads) for name in sizes.names}
        in_loops = min(max(self._constants, default=16), _LARGEST_LOOP_TILE if len(sizes.names) > 1 else 1024)
        self._tiles = {name: span if span > 1 else in_loops for name, span in self._spans.items()}
        """For each size, how much of it one block covers; for one that a loop covers, a likely tile."""

    def assorted(self) -> Iterator[Size | None]:
        """Ones, primes that are not square either way round, whole vectors, and one whole tile."""
        names = self._sizes.names
        primes = [prime for prime, _ in zip(cycle(_PRIMES), names)]
        for values in ([1] * len(names), primes, primes[::-1], [4 * prime for prime in primes], [16] * len(names)):
            yield self._sizes.near(dict(zip(names, values, strict=True)))
        yield self._sizes.near(self._tiles)

    def past_one_tile(self) -> Iterator[Size | None]:
        return (self._sizes.alone(name, tile + 1, turn=2) for name, tile in self._tiles.items())

    def edges(self) -> Iterator[Size | None]:
        """The likeliest to show a fault come first, and the names take turns."""
        rounds = zip_longest(*map(self._edges, self._sizes.names))
        for turn, values in enumerate(rounds):
            for name, value in zip(self._sizes.names, values, strict=True):
                yield self._sizes.alone(name, value, turn) if value else None

    def past_two_tiles(self, extras: tuple[int, ...]) -> Iterator[Size]:
        """Over two tiles in every dimension, and then ever smaller sizes, for when that is too much to run."""
        values = {name: 2 * tile + extra for (name, tile), extra in zip(self._tiles.items(), cycle(extras))}
        while True:
            if size := self._sizes.near(values):
                yield size
            if max(values.values(), default=0) <= 8:
                return
            name = max(values, key=lambda name: self._slack(name, values[name]))
            values[name] = values[name] // 8 * 4 + values[name] % 4

    def _slack(self, name: str, value: int) -> tuple[bool, bool, bool, int]:
        """Long loops are cut first, then third blocks, and second blocks last."""
        is_split = self._spans[name] > 1
        is_long_loop = not is_split and value > _SHORTEST_LOOP
        return value > 8, is_long_loop, not is_split or value >= 2 * self._spans[name], value

    def _edges(self, name: str) -> list[int]:
        tile = self._tiles[name]
        near_tiles = [tile - 1, tile + 4, 2 * tile + 1, tile + 2]
        near_constants = [value + step for step in (1, 0, -1) for value in self._constants]
        stated = [value for value in self._sizes.stated_values(name) if value <= 32]
        residues = [tile + residue for residue in (3, 5, 6, 7, 8, *self._constants) if residue < tile]
        ordered = zip_longest(near_tiles + stated, _VECTOR_EDGES, near_constants)
        return list(dict.fromkeys([value for values in ordered for value in values if value] + residues))

    def _span(self, name: str, workload: AnyWorkload) -> int:
        """How much of the size one block covers, or 0 if the grid does not grow with it."""
        lowest = (self._sizes.alone(name, value) for value in (1, self._sizes.floor[name]))
        few = next(filter(None, (valid_launch(workload, size) for size in lowest if size)), None)
        span = 0
        for probe in _PROBES:
            size = self._sizes.alone(name, probe)
            many = valid_launch(workload, size) if size else None
            if not (size and few and many):
                break
            growth = _growth(few, many)
            span = round(size[name] / growth) if growth > 1 else 0
            if growth > 3:
                break
        return span


def _growth(few: Work, many: Work) -> float:
    """Of the axis of a grid that grows least, among the launches that grow: its blocks cover the most."""
    if isinstance(few, Launch) and isinstance(many, Launch):
        return max(after / before for before, after in zip(few.grid, many.grid, strict=True))
    first = {site: launch.grid for site, launch in widest_launches(few).items()}
    grids = ((first.get(site, (1, 1, 1)), launch.grid) for site, launch in widest_launches(many).items())
    growths = (max(after / before for before, after in zip(*pair, strict=True)) for pair in grids)
    return min((each for each in growths if each > 1), default=1)


def _likely_tiles(workloads: Sequence[AnyWorkload]) -> list[int]:
    """Block sizes, and the numbers that the code compares indices with. The candidate's come first."""
    found: list[int] = []
    for workload in reversed(workloads):
        work = valid_launch(workload, workloads[0].sizes[0])
        for _, program, launch in Launched(workload, work).parts if work else ():
            found += (launch.threads_per_block, launch.block[0])
            # The compiler writes `i >= 64` as `i > 63`.
            compared = [int(each.value) for each in size_constants(program)]
            found += (value + (value % 4 == 3) for value in compared)
    plausible = [value for value in dict.fromkeys(found) if 8 < value <= _LARGEST_TILE]
    return [*plausible[: _MOST_CONSTANTS - 1], max(plausible)] if plausible else []
