"""The sizes that a workload allows, and small ones that stand in for the others."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import ceil, lcm
from random import Random
from typing import overload

from warpwise.domain.errors import InputError, StepLimitError
from warpwise.domain.launch import Launch, Size
from warpwise.domain.sequence import Work, widest_launches
from warpwise.verify.launched import AnyWorkload
from warpwise.workload.context import refusal_of
from warpwise.workload.workload import Workload

SMALL = 3
# What the other sizes are while one is varied: odd, whole vectors, and as little as can be.
_COMPANIONS = ((SMALL, SMALL, SMALL), (4, 8, 4), (2, 5, 1))
_REPAIR_TRIES = 200
_TRIES_PER_MOVED_NAME = 30


@overload
def launch_at(workload: Workload, size: Size) -> Launch | None: ...
@overload
def launch_at(workload: AnyWorkload, size: Size) -> Work | None: ...
def launch_at(workload: AnyWorkload, size: Size) -> Work | None:
    work = _launch_at(workload, tuple(size.items()))
    if isinstance(work, StepLimitError):
        raise work.with_traceback(None)
    return work


@lru_cache(maxsize=1024)
def _launch_at(workload: AnyWorkload, size: tuple[tuple[str, int | float], ...]) -> Work | StepLimitError | None:
    try:
        return workload.launch(dict(size))
    except StepLimitError as error:
        # A sequence that is too long takes the longest to find out.
        return error.with_traceback(None)


@overload
def valid_launch(workload: Workload, size: Size) -> Launch | None: ...
@overload
def valid_launch(workload: AnyWorkload, size: Size) -> Work | None: ...
def valid_launch(workload: AnyWorkload, size: Size) -> Work | None:
    """None if the size is outside what this workload is for."""
    try:
        launch = launch_at(workload, size) if workload.allows(size) else None
    except (InputError, StepLimitError):
        return None
    return launch if launch and not launch_problem(workload, launch) else None


def launch_problem(workload: AnyWorkload, work: Work) -> str | None:
    """Why the device would refuse it."""
    if isinstance(work, Launch):
        return refusal_of(work, workload.compiled(work), workload.device)
    for (line, _), launches in work.sites.items():
        for launch in {(each.grid, each.block, each.shared_bytes): each for each in launches}.values():
            if problem := launch_problem(workload, launch):
                return f"on line {line}, {problem}"
    return None


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class Sizes:
    def __init__(self, workload: AnyWorkload, floor: Mapping[str, int] | None = None) -> None:
        self._workload = workload
        self._first = workload.sizes[0]
        self.names = [name for name, value in self._first.items() if isinstance(value, int)]
        self.floor = floor or dict.fromkeys(self.names, SMALL)
        """Values at which the kernel works. One above SMALL may be a tile that the size has to be a multiple of."""

    def stated_values(self, name: str) -> list[int]:
        return sorted({int(size[name]) for size in self._workload.sizes if name in size})

    def near(self, wanted: Mapping[str, int], keep: str | None = None) -> Size | None:
        """The size with these values, or a nearby one that `requires` allows. `keep` is the last name to give way."""
        random = Random(0)
        for attempt in range(_REPAIR_TRIES if self.names else 1):
            size = {**self._first, **wanted}
            movable = [name for name in self.names if name != keep or attempt > _REPAIR_TRIES // 2] or self.names
            for name in random.sample(movable, min(len(movable), ceil(attempt / _TRIES_PER_MOVED_NAME))):
                size[name] = self._nearby(name, wanted[name], random)
            if self._allows(size):
                return size
        return None

    def alone(self, name: str, value: int, turn: int = 0) -> Size | None:
        """One size at `value`, and the others small. Each turn has other small values."""
        companions = _COMPANIONS[turn % len(_COMPANIONS)]
        small = {
            other: companions[position % len(companions)] if self.floor[other] == SMALL else self.floor[other]
            for position, other in enumerate(self.names)
        }
        return self.near({**small, name: value}, keep=name)

    def in_whole_tiles(self, size: Size) -> Size:
        """For a kernel that takes it for granted that its tiles divide its sizes."""
        tiled = {name: round_up(int(size[name]), floor) for name, floor in self.floor.items() if floor > SMALL}
        return {**size, **tiled}

    def like(self, size: Size) -> Iterator[Size]:
        """The size itself, and then ever smaller ones that leave the same remainders by tiles and blocks."""
        launch = valid_launch(self._workload, size)
        launches = widest_launches(launch).values() if launch else ()
        unit = lcm(*(extent for each in launches for extent in each.block if extent <= 128))
        previous = size
        yield size
        for modulus in (lcm(unit, 1 << power) for power in (10, 8, 6, 5)):
            shrunk = {**size, **{name: min(size[name], 2 * modulus + size[name] % modulus) for name in self.names}}
            if shrunk != previous and valid_launch(self._workload, shrunk):
                previous = shrunk
                yield shrunk

    def _allows(self, size: Size) -> bool:
        try:
            return self._workload.allows(size)
        except InputError:
            return False

    def _nearby(self, name: str, value: int, random: Random) -> int:
        multiple = 2 ** random.randint(1, 10) if random.random() < 0.3 else random.choice((2, 3, 4, 8, 16, 32))
        stated = self.stated_values(name)
        nearest_stated = min(stated, key=lambda each: abs(each - value))
        return random.choice((value + 1, round_up(value, multiple), 1 << value.bit_length(), nearest_stated, stated[0]))
