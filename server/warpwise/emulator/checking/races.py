"""Finds two accesses to one place, by different threads, that nothing puts in order.

The emulator runs threads in lockstep, which hides a missing barrier, so races are found from each cell's history and
not from the results.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from warpwise.emulator.checking.ordering import Ordering
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.values import Array

AccessKind: TypeAlias = Literal["read", "write", "atomic"]
_CONFLICTS: dict[AccessKind, tuple[AccessKind, ...]] = {
    "read": ("write", "atomic"),
    "write": ("read", "write", "atomic"),
    "atomic": ("read", "write"),
}
_NOBODY = np.iinfo(np.int32).max
_MAX_DEFERRED_LANES = 1 << 22


@dataclass(frozen=True)
class Race:
    position: int
    """Among the lanes of the later access."""
    other_thread: int
    other_kind: AccessKind
    other_site: Instruction


@dataclass(frozen=True)
class _Touch:
    time: int
    lanes: Array
    index: Array
    size_bytes: int


class _History:
    """For each cell, the lowest and highest thread among the accesses that are still unordered, and the last time.

    Barriers order whole runs of thread numbers, so a thread that sees both ends sees those between.
    """

    def __init__(self, cells: int) -> None:
        self.lowest = np.full(cells, _NOBODY, np.int32)
        self.highest = np.full(cells, -1, np.int32)
        self.time = np.zeros(cells, np.int32)

    def refine(self, factor: int) -> None:
        self.lowest, self.highest, self.time = (part.repeat(factor) for part in (self.lowest, self.highest, self.time))

    def unordered(self, ordering: Ordering, cells: Array, lanes: Array) -> Array:
        """The positions whose lane does not see all of its cell's history."""
        highest, own = self.highest.take(cells), ordering.threads.ids.take(lanes)
        suspects = np.flatnonzero((highest >= 0) & ((highest != own) | (self.lowest.take(cells) != own)))
        if not len(suspects):
            return suspects
        cells, lanes = cells[suspects], lanes[suspects]
        times = self.time[cells]
        seen = ordering.sees(lanes, highest[suspects], times) & ordering.sees(lanes, self.lowest[cells], times)
        return suspects[~seen]

    def record(self, ordering: Ordering, cells: Array, lanes: Array, time: int, unordered: Array) -> None:
        # What a lane has seen is replaced by its own access: whoever sees that sees the rest too.
        replaced = np.delete(cells, unordered) if len(unordered) else cells
        self.lowest[replaced], self.highest[replaced] = _NOBODY, -1
        own = ordering.threads.ids.take(lanes)
        np.minimum.at(self.lowest, cells, own)
        np.maximum.at(self.highest, cells, own)
        self.time[cells] = time


class RaceTracker:
    """Watches one region. Its cells are as wide as the narrowest access so far."""

    def __init__(self, ordering: Ordering, size_bytes: int, defers_reads: bool) -> None:
        self._ordering = ordering
        self._size_bytes = size_bytes
        self._defers_reads = defers_reads
        self.forget()

    def forget(self) -> None:
        """For when every access so far is in order with every later one."""
        self._cell_bytes = 0
        self._histories: dict[AccessKind, _History] = {}
        self._deferred: list[_Touch] = []
        self._deferred_lanes = 0

    def access(
        self, kind: AccessKind, site: Instruction, lanes: Array, index: Array, size_bytes: int, changes: Array | None
    ) -> Race | None:
        """`index` counts in units of `size_bytes`. `changes` says which lanes of a write alter their cell."""
        touch = _Touch(self._ordering.tick(site), lanes, index, size_bytes)
        if kind == "read" and self._defers_reads and self._deferred_lanes < _MAX_DEFERRED_LANES:
            # Most reads of shared memory meet the next barrier before any write, and then need no history.
            race = self._find(kind, site, touch, None) if self._histories.keys() - {"read"} else None
            self._deferred.append(touch)
            self._deferred_lanes += len(lanes)
            return race
        for deferred in self._deferred:
            self._record("read", deferred)
        self._deferred, self._deferred_lanes = [], 0
        race = self._find(kind, site, touch, changes)
        self._record(kind, touch)
        return race

    def _cells(self, touch: _Touch) -> tuple[Array, Array, int]:
        if touch.size_bytes < self._cell_bytes:
            for history in self._histories.values():
                history.refine(self._cell_bytes // touch.size_bytes)
        self._cell_bytes = min(self._cell_bytes or touch.size_bytes, touch.size_bytes)
        span = touch.size_bytes // self._cell_bytes
        if span == 1:
            return touch.index, touch.lanes, 1
        return (touch.index[:, None] * span + np.arange(span)).ravel(), touch.lanes.repeat(span), span

    def _record(self, kind: AccessKind, touch: _Touch) -> None:
        cells, lanes, _ = self._cells(touch)
        history = self._histories.get(kind)
        unordered = history.unordered(self._ordering, cells, lanes) if history else cells[:0]
        history = self._histories[kind] = history or _History(self._size_bytes // self._cell_bytes)
        history.record(self._ordering, cells, lanes, touch.time, unordered)

    def _find(self, kind: AccessKind, site: Instruction, touch: _Touch, changes: Array | None) -> Race | None:
        cells, lanes, span = self._cells(touch)
        for other_kind in _CONFLICTS[kind]:
            if (history := self._histories.get(other_kind)) is None:
                continue
            positions = history.unordered(self._ordering, cells, lanes)
            own = self._ordering.threads.ids[lanes[positions]]
            lowest, highest = history.lowest[cells[positions]], history.highest[cells[positions]]
            if changes is not None:
                harmful = changes[positions // span]
            elif (kind, other_kind) == ("read", "write"):
                # Unordered writers all stored one value, which each of them may read back.
                harmful = (own < lowest) | (own > highest)
            else:
                harmful = np.ones(len(positions), np.bool_)
            for first in np.flatnonzero(harmful)[:1]:
                other_site = self._ordering.sites[history.time[cells[positions[first]]]]
                if not _is_swap_loop(kind, site, other_kind, other_site):
                    other = lowest[first] if lowest[first] != own[first] else highest[first]
                    return Race(int(positions[first] // span), int(other), other_kind, other_site)
        return None


def _is_swap_loop(kind: AccessKind, site: Instruction, other_kind: AccessKind, other_site: Instruction) -> bool:
    """A compare-and-swap loop starts from a plain read, which may be stale without harm."""
    return "read" in (kind, other_kind) and "cas" in site.modifiers + other_site.modifiers
