"""Small sizes that stand in for all the others."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import ceil, lcm
from random import Random

from warpwise.domain.errors import InputError
from warpwise.domain.launch import Launch, Size
from warpwise.emulator.program import program_for
from warpwise.workload.workload import Workload

_PRIMES = (3, 5, 7, 11, 13, 17, 19, 23)
_VECTOR_EDGES = (1, 2, 4, 7, 8, 9, 16, 31, 33)
_PROBE = 3 << 12
_MAX_CONSTANT = 1 << 14
_MAX_CONSTANTS = 6
_REPAIR_TRIES = 200


def valid_launch(workload: Workload, size: Size) -> Launch | None:
    """None if the size is outside what this workload is for."""
    try:
        launch = workload.launch(size) if workload.allows(size) else None
    except InputError:
        return None
    return launch if launch and not launch_problem(workload, launch) else None


def launch_problem(workload: Workload, launch: Launch) -> str | None:
    most = program_for(workload.compiled(launch)).max_threads
    if most and launch.threads_per_block > most:
        return f"a block of {launch.threads_per_block} threads is over the kernel's launch bound of {most}"
    return workload.shape_problem(launch)


class Sizes:
    """Derived from the original's workload, and from the launches and code of it and its rivals."""

    def __init__(self, original: Workload, rivals: Sequence[Workload] = ()) -> None:
        self._original = original
        self._workloads = (original, *rivals)
        self._first = original.sizes[0]
        self.names = [name for name, value in self._first.items() if isinstance(value, int)]

    def stated_values(self, name: str) -> list[int]:
        return sorted({int(size[name]) for size in self._original.sizes if name in size})

    def allowed_near(self, values: Iterable[int], keep: str | None = None) -> Size | None:
        """The size with these values, or the nearest that `requires` allows."""
        wanted = dict(zip(self.names, values, strict=False))
        random = Random(0)
        for attempt in range(_REPAIR_TRIES if self.names else 1):
            size = {**self._first, **wanted}
            movable = [name for name in self.names if name != keep or attempt > _REPAIR_TRIES // 2] or self.names
            for name in random.sample(movable, min(len(movable), ceil(attempt / 30))):
                size[name] = self._nearby(name, wanted[name], random)
            try:
                if self._original.allows(size):
                    return size
            except InputError:
                continue
        return None

    def _nearby(self, name: str, value: int, random: Random) -> int:
        multiple = 2 ** random.randint(1, 10) if random.random() < 0.3 else random.choice((2, 3, 4, 8, 16, 32))
        stated = min(self.stated_values(name), key=lambda each: abs(each - value))
        options = (value + 1, ceil(value / multiple) * multiple, 1 << value.bit_length(), stated)
        return random.choice((*options, self.stated_values(name)[0]))

    def alone(self, name: str, value: int, turn: int = 0) -> Size | None:
        """One size at `value`, and the others small."""
        small = ((3, 2, 5), (4, 8, 4), (2, 3, 1))[turn % 3]
        others = (small[position % 3] for position in range(len(self.names)))
        return self.allowed_near(
            (value if each == name else other for each, other in zip(self.names, others, strict=True)), name
        )

    def like_the_workload(self, size: Size) -> Iterator[Size]:
        """The size itself, and then ever smaller ones that leave the same remainders by tiles and blocks."""
        yield size
        launch = valid_launch(self._original, size)
        unit = lcm(*(extent for extent in launch.block if extent <= 128)) if launch else 1
        for modulus in (lcm(unit, 1 << power) for power in (10, 8, 6, 5)):
            shrunk = {name: min(int(size[name]), 2 * modulus + int(size[name]) % modulus) for name in self.names}
            if valid_launch(self._original, {**size, **shrunk}):
                yield {**size, **shrunk}

    def small(self) -> Iterator[Size | None]:
        count = len(self.names)
        primes = [_PRIMES[position % len(_PRIMES)] for position in range(count)]
        for values in ([1] * count, primes, primes[::-1], [4 * prime for prime in primes], [16] * count):
            yield self.allowed_near(values)
        yield self.allowed_near(self.tiles[name] for name in self.names)
        edges = {name: self._edges(name) for name in self.names}
        for turn in range(max(map(len, edges.values()), default=0)):
            for name, values in edges.items():
                yield self.alone(name, values[turn], turn) if turn < len(values) else None

    def over_two_tiles(self) -> Iterator[list[Size]]:
        """Ragged, and whole tiles; each with its fallbacks for when it is too large to run."""
        for extras in ((3, 5, 7), (4, 8, 4), (0, 0, 0)):
            values = [2 * self.tiles[name] + extras[position % 3] for position, name in enumerate(self.names)]
            yield list(self._shrinking(values))

    def _shrinking(self, values: list[int]) -> Iterator[Size]:
        while True:
            if size := self.allowed_near(values):
                yield size
            if max(values, default=0) <= 8:
                return
            largest = max(range(len(values)), key=lambda at: values[at] * (1 if self._splits(self.names[at]) else 4))
            largest = largest if values[largest] > 8 else values.index(max(values))
            values[largest] = values[largest] // 8 * 4 + values[largest] % 4

    def _edges(self, name: str) -> list[int]:
        tile = self.tiles[name]
        near = [value + step for value in self._constants for step in (1, 0, -1)]
        stated = [value for value in self.stated_values(name) if value <= 32]
        return list(dict.fromkeys([tile + 1, max(tile - 1, 1), 2 * tile + 1, *stated, *_VECTOR_EDGES, *near]))

    @cached_property
    def tiles(self) -> dict[str, int]:
        """For each size, how much of it one block covers; for one that a loop covers, a likely tile."""
        in_loops = min(max(self._constants, default=16), 64 if len(self.names) > 1 else 1024)
        return {name: self._splits(name) or in_loops for name in self.names}

    def _splits(self, name: str) -> int | None:
        return max((span for span, _ in self.coverage[name] if span > 1), default=None)

    @cached_property
    def coverage(self) -> dict[str, list[tuple[int, Launch]]]:
        """For each size and workload: how much of the size one block covers (0 if all), and the launch at 1."""
        return {name: list(self._coverage(name)) for name in self.names}

    def _coverage(self, name: str) -> Iterator[tuple[int, Launch]]:
        low, high = self.alone(name, 1), self.alone(name, _PROBE)
        for workload in self._workloads if low and high else ():
            few, many = (valid_launch(workload, size or {}) for size in (low, high))
            if few and many and high:
                growth = max(after / before for before, after in zip(few.grid, many.grid, strict=True))
                yield round(high[name] / growth) if growth > 1 else 0, few

    @cached_property
    def _constants(self) -> list[int]:
        """Block sizes, and the numbers that the code compares with or steps by."""
        found: list[int] = []
        for workload in reversed(self._workloads):
            if launch := valid_launch(workload, self._first):
                found += (launch.threads_per_block, launch.block[0])
                for item in program_for(workload.compiled(launch)).instructions():
                    if item.opcode in ("setp", "min") and isinstance(value := item.operands[2], int):
                        found.append(value + value % 2)
        plausible = [value for value in dict.fromkeys(found) if 8 < value <= _MAX_CONSTANT]
        return plausible[: _MAX_CONSTANTS - 1] + [max(plausible)] * bool(plausible)
