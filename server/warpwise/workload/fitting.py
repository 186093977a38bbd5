"""Searching for assumed values at which the host reaches the launch, with a shape that a GPU takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import NamedTuple

from warpwise.domain.device import Device
from warpwise.domain.launch import Dim3
from warpwise.workload.arrival import Arrival
from warpwise.workload.defaults import Defaults
from warpwise.workload.limits import limit_broken
from warpwise.workload.values import Number, Root, Roots, Value

MAX_ASSUMED_THREADS = 1 << 25
MAX_ASSUMED_BYTES = 1 << 28
_MAX_SINGLE_CHANGES = 48
_MAX_STEPS, _FEWEST_TRIES = 20_000, 4
_SINGLE_VALUES = (1024, 128, 32, 4, 1, 1 << 14)
_ONE = (1, 1, 1)


class Attempt(NamedTuple):
    values: Mapping[Root, int | float]
    arrival: Arrival
    failures: list[Roots]
    """For each reason that there is no launch, the roots that it comes from."""
    excesses: int
    """Of the allocations and the grid, those that are larger than we would assume."""

    @property
    def badness(self) -> tuple[int, int]:
        return len(self.failures), self.excesses


@dataclass(frozen=True)
class Fitting:
    arrive: Callable[[Mapping[Root, int | float]], Arrival]
    diversions: Callable[[Arrival], list[Roots]]
    device: Device
    defaults: Defaults

    def best(self, first: Arrival) -> Attempt:
        """All the values shrink together. If that does not help, those at fault change one at a time."""
        tries = max(_MAX_STEPS // (first.steps + 1), _FEWEST_TRIES)
        attempts = []
        for values in islice(self._shrinking(), tries):
            attempts.append(self._attempt({root: first.wishes.get(root, value) for root, value in values.items()}))
            # No other values will mend what none of them has a part in.
            if attempts[-1].badness == (0, 0) or any(roots.isdisjoint(values) for roots in attempts[-1].failures):
                break
        return self._repaired(min(attempts, key=lambda attempt: attempt.badness), min(tries, _MAX_SINGLE_CHANGES))

    def _shrinking(self) -> Iterator[Mapping[Root, int | float]]:
        defaults, seen = self.defaults, []
        for block_side in (defaults.block_side, 4):
            for shift in range(defaults.extent.bit_length() - 1):
                if (values := defaults.values(defaults.extent >> shift, block_side)) not in seen:
                    seen.append(values)
                    yield values

    def _repaired(self, best: Attempt, tries: int) -> Attempt:
        tried: set[tuple[Root, int]] = set()
        while len(tried) < tries:
            suspects = [root for roots in best.failures for root in sorted(roots & best.values.keys(), key=str)]
            changes = ((root, value) for value in _SINGLE_VALUES for root in suspects if root.type != "bool")
            if (change := next((each for each in changes if each not in tried), None)) is None:
                break
            tried.add(change)
            attempt = self._attempt({**best.values, change[0]: change[1]})
            is_mendable = all(roots & best.values.keys() for roots in attempt.failures)
            best = attempt if is_mendable and len(attempt.failures) < len(best.failures) else best
        return best

    def _attempt(self, values: Mapping[Root, int | float]) -> Attempt:
        arrival = self.arrive(values)
        failures, excesses = self.diversions(arrival), 0
        for purpose, value in arrival.uses():
            if not isinstance(value, Number):
                is_failure = (
                    value.problem or purpose in ("grid", "block", "shared") or (value.needs and purpose != "allocation")
                )
                failures += [frozenset(values)] if is_failure else []
            elif purpose == "allocation":
                excesses += not 0 < value.value <= MAX_ASSUMED_BYTES
        grid, block, shared = (_numbers(each) for each in (arrival.grid, arrival.block, (arrival.shared_bytes,)))
        if grid and block and shared:
            failures += self._broken_limits(grid, block, shared[0])
            excesses += prod(each.value for each in (*grid, *block)) > MAX_ASSUMED_THREADS
        return Attempt(values, arrival, failures, excesses)

    def _broken_limits(self, grid: list[Number], block: list[Number], shared: Number) -> list[Roots]:
        parts = (
            (grid, limit_broken(_dim3(grid), _ONE, 0, self.device)),
            (block, limit_broken(_ONE, _dim3(block), 0, self.device)),
            ([shared], limit_broken(_ONE, _ONE, int(shared.value), self.device)),
        )
        return [frozenset(root for each in part for root in each.sources) for part, problem in parts if problem]


def _numbers(values: tuple[Value, ...]) -> list[Number]:
    """Empty unless all are known."""
    numbers = [value for value in values if isinstance(value, Number)]
    return numbers if len(numbers) == len(values) else []


def _dim3(extents: list[Number]) -> Dim3:
    x, y, z = (int(each.value) for each in extents)
    return x, y, z
