"""The time that one warp takes on its own, by walking its instructions as the scheduler does.

The assembler writes into each instruction how long to stall and which pending results to wait for, so the walk sees
exactly which loads overlap.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from math import log2

from warpwise.domain.profile import Runs
from warpwise.forecast.caches import Misses
from warpwise.forecast.machine_code.decoding import Operation, Unit
from warpwise.forecast.machine_code.listing import Stretch

# In cycles. The three for memory are those of the pointer-chasing probe; each includes the levels before it.
_L1, _L2, _DRAM = 35, 290, 660
_SHORT: Mapping[Unit, int] = {
    "shared_load": 25, "shared_atomic": 35, "shuffle": 25, "constant": 30, "special": 20, "wide_special": 35,
    "fp64": 40, "match": 100, "tensor": 30,
}  # fmt: skip
_OTHER = 20
# Loads issued this close together are one round trip.
_BURST = 150
# No more of a warp's loads than this are looked back on.
_MOST_PENDING = 48


@dataclass(frozen=True)
class _Pending:
    issued: float
    operation: Operation
    runs: float


def chain_cycles(
    stretches: Mapping[Stretch, Runs], misses: Mapping[int, Misses], local_misses: Misses
) -> dict[tuple[str, int], float]:
    """By demand and line of the PTX, for the slowest warp of each block, summed over the blocks."""
    warp = _Warp(misses, local_misses)
    for stretch, counts in _in_order(stretches):
        warp.run(stretch, stretches[stretch].busiest_warps, counts)
    return warp.cycles


def _in_order(stretches: Mapping[Stretch, Runs]) -> Iterator[tuple[Stretch, bool]]:
    """A loop is walked once before it counts, so that what a trip fetches for the next one is pending."""
    for loops, group in groupby(stretches, key=lambda stretch: stretch.loops):
        body = list(group)
        yield from ((stretch, False) for stretch in (body if loops else ()))
        yield from ((stretch, True) for stretch in body)


class _Warp:
    def __init__(self, misses: Mapping[int, Misses], local_misses: Misses) -> None:
        self.cycles: dict[tuple[str, int], float] = defaultdict(float)
        self._misses, self._local_misses = misses, local_misses
        self._now = 0.0
        self._loads: list[_Pending] = []
        self._others: dict[int, _Pending] = {}

    def run(self, stretch: Stretch, runs: float, counts: bool) -> None:
        for operation in stretch.operations:
            if operation.awaits:
                self._wait(operation.awaits, runs * counts)
            if operation.unit in ("load", "local_load", "atomic"):
                self._loads = [*self._loads[-_MOST_PENDING:], _Pending(self._now, operation, runs)]
            elif operation.sets is not None:
                self._others[operation.sets] = _Pending(self._now, operation, runs)
            self._spend("stalls", operation.origin, max(operation.stall, 1), runs * counts)

    def _wait(self, scoreboards: int, runs: float) -> None:
        awaited = [load for load in self._loads if _is_among(load.operation.sets, scoreboards)]
        if awaited:
            self._wait_for_loads(awaited[-1], runs)
        for scoreboard in [each for each in self._others if _is_among(each, scoreboards)]:
            pending = self._others.pop(scoreboard)
            remaining = pending.issued + _SHORT.get(pending.operation.unit, _OTHER) - self._now
            self._spend("short_waits", pending.operation.origin, max(remaining, 0), min(runs, pending.runs))

    def _wait_for_loads(self, last: _Pending, runs: float) -> None:
        """Loads return in order, so the wait is for the slowest of all that went before."""
        burst = [load for load in self._loads if load.issued <= last.issued + _BURST]
        self._loads = self._loads[len(burst) :]
        missed = [self._misses_of(load.operation) for load in burst]
        from_l2 = 1.0 if last.operation.unit == "atomic" else min(sum(each.l2 for each in missed), 1.0)
        from_dram = min(sum(each.dram for each in missed), 1.0)
        from_others = min(sum(each.other_blocks for each in missed), 1 - from_dram)
        l1, l2, dram = (max(last.issued + latency - self._now, 0.0) for latency in (_L1, _L2, _DRAM))
        origin, runs = last.operation.origin, min(runs, max(load.runs for load in burst))
        self._spend("short_waits", origin, l1, runs)
        self._spend("l2_waits", origin, from_l2 * (l2 - l1), runs)
        self._spend("dram_waits", origin, from_dram * (dram - l2), runs)
        self._spend("shared_dram_waits", origin, from_others * (dram - l2), runs)
        # The slowest of many trips to DRAM takes longer than a typical one.
        at_once = sum(each.dram_sectors for each in missed) / from_dram if from_dram else 1.0
        self.cycles["wide_dram_waits", origin] += log2(max(at_once, 1.0)) * from_dram * (dram - l2) * runs

    def _misses_of(self, operation: Operation) -> Misses:
        return self._local_misses if operation.unit == "local_load" else self._misses.get(operation.origin, Misses())

    def _spend(self, name: str, origin: int, cycles: float, runs: float) -> None:
        self._now += cycles
        self.cycles[name, origin] += cycles * runs


def _is_among(scoreboard: int | None, scoreboards: int) -> bool:
    return scoreboard is not None and bool(scoreboards >> scoreboard & 1)
