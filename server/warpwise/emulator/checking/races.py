"""Finds two accesses to one place, by different threads, that nothing puts in order.

The emulator runs threads in lockstep, which hides a missing barrier, so races are found from each cell's history and
not from the results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from warpwise.emulator.checking.ordering import Ordering
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.values import Array

AccessKind: TypeAlias = Literal["read", "write", "atomic", "atomic_read"]
Changes: TypeAlias = Callable[[Array], Array]
"""Whether the lanes at these positions of a write alter their cell."""

_CONFLICTS: dict[AccessKind, tuple[AccessKind, ...]] = {
    "read": ("write", "atomic"),
    "write": ("read", "write", "atomic", "atomic_read"),
    "atomic": ("read", "write"),
    "atomic_read": ("write",),
}
_MAX_DEFERRED_LANES = 1 << 22
_TIME_BITS = 32
_TIME_MASK = (1 << _TIME_BITS) - 1
_PAST_LAST_THREAD = 1 << 30


@dataclass(frozen=True)
class Race:
    position: int
    """Among the lanes of the later access."""
    other_thread: int
    other_kind: AccessKind
    other_site: Instruction


@dataclass(slots=True)
class _Touch:
    kind: AccessKind
    time: int
    lanes: Array
    index: Array
    size_bytes: int


class _History:
    """For each cell, the lowest and highest thread among the accesses that are still unordered, each with its time.

    Barriers order whole runs of thread numbers, so a thread that sees both ends sees those between. An end is a rank
    above a time, packed so that the greater number wins and 0 is nobody.
    """

    def __init__(self, cells: int, kind: AccessKind) -> None:
        self._low = np.zeros(cells, np.int64)
        self._high = np.zeros(cells, np.int64)
        self._is_atomic = kind.startswith("atomic")

    def refine(self, factor: int) -> None:
        self._low, self._high = self._low.repeat(factor), self._high.repeat(factor)

    def ends(self, cells: Array) -> list[tuple[Array, Array]]:
        """The lowest thread and its time, then the highest and its time."""
        low, high = self._low.take(cells), self._high.take(cells)
        return [
            (_PAST_LAST_THREAD - (low >> _TIME_BITS), low & _TIME_MASK),
            ((high >> _TIME_BITS) - 1, high & _TIME_MASK),
        ]

    def unordered(self, ordering: Ordering, cells: Array, lanes: Array) -> Array:
        """The positions whose lane does not see all of its cell's history."""
        high: Array = self._high.take(cells)
        if not np.count_nonzero(high):
            return high[:0]
        own, lowest = ordering.threads.ids.take(lanes), _PAST_LAST_THREAD - (self._low.take(cells) >> _TIME_BITS)
        suspects: Array = ((high != 0) & ((high >> _TIME_BITS != own + 1) | (lowest != own))).nonzero()[0]
        if not len(suspects):
            return suspects
        low_end, high_end = self.ends(cells.take(suspects))
        lanes = lanes.take(suspects)
        seen = ordering.sees(lanes, *high_end, self._is_atomic)
        if np.count_nonzero(seen) and np.count_nonzero(low_end[0] != high_end[0]):
            seen &= ordering.sees(lanes, *low_end, self._is_atomic)
        return suspects[~seen]

    def record(self, ordering: Ordering, cells: Array, lanes: Array, time: int) -> None:
        # What a lane has seen is replaced by its own access: whoever sees that sees the rest too.
        unordered = self.unordered(ordering, cells, lanes)
        if len(unordered) < len(cells):
            replaced = np.delete(cells, unordered) if len(unordered) else cells
            self._low[replaced] = self._high[replaced] = 0
        own = ordering.threads.ids.take(lanes) << _TIME_BITS
        np.maximum.at(self._low, cells, (_PAST_LAST_THREAD << _TIME_BITS | time) - own)
        np.maximum.at(self._high, cells, own + (1 << _TIME_BITS | time))


class RaceTracker:
    """Watches one region. Its cells are as wide as the narrowest access so far."""

    def __init__(self, ordering: Ordering, size_bytes: int, defers: bool) -> None:
        """With `defers`, an access is recorded only once another could race with it: most meet a barrier first."""
        self._ordering = ordering
        self._size_bytes = size_bytes
        self._defers = defers
        self.forget()

    def forget(self) -> None:
        """For when every access so far is in order with every later one."""
        self._cell_bytes = 0
        self._histories: dict[AccessKind, _History] = {}
        self._deferred: list[_Touch] = []
        self._deferred_lanes = 0

    def access(
        self, kind: AccessKind, site: Instruction, lanes: Array, index: Array, size_bytes: int, changes: Changes | None
    ) -> Race | None:
        """`index` counts in units of `size_bytes`."""
        touch = _Touch(kind, self._ordering.tick(site), lanes, index, size_bytes)
        if self._deferred and (
            kind != self._deferred[0].kind or kind == "write" or self._deferred_lanes > _MAX_DEFERRED_LANES
        ):
            self._record_deferred()
        race = self._find(site, touch, changes) if self._histories else None
        self._deferred.append(touch)
        self._deferred_lanes += len(lanes)
        if not self._defers:
            self._record_deferred()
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

    def _record_deferred(self) -> None:
        for touch in self._deferred:
            cells, lanes, _ = self._cells(touch)
            if touch.kind not in self._histories:
                self._histories[touch.kind] = _History(self._size_bytes // self._cell_bytes, touch.kind)
            self._histories[touch.kind].record(self._ordering, cells, lanes, touch.time)
        self._deferred, self._deferred_lanes = [], 0

    def _find(self, site: Instruction, touch: _Touch, changes: Changes | None) -> Race | None:
        for other_kind in _CONFLICTS[touch.kind]:
            if (history := self._histories.get(other_kind)) is None:
                continue
            cells, lanes, span = self._cells(touch)
            positions = history.unordered(self._ordering, cells, lanes)
            if not len(positions):
                continue
            ends = history.ends(cells[positions])
            if changes is not None:
                positions = positions[changes(positions // span)]
            elif (touch.kind, other_kind) == ("read", "write"):
                # Unordered writers all stored one value, which each of them may read back.
                own = self._ordering.threads.ids[lanes[positions]]
                positions = positions[(own < ends[0][0]) | (own > ends[1][0])]
            if len(positions):
                other, other_site = self._rival(history, other_kind, cells[positions[:1]], lanes[positions[:1]])
                if not _is_swap_loop(touch.kind, site, other_kind, other_site):
                    return Race(int(positions[0] // span), other, other_kind, other_site)
        return None

    def _rival(self, history: _History, kind: AccessKind, cell: Array, lane: Array) -> tuple[int, Instruction]:
        low_end, high_end = history.ends(cell)
        thread, time = high_end if self._ordering.sees(lane, *low_end, kind.startswith("atomic"))[0] else low_end
        return int(thread[0]), self._ordering.sites[time[0]]


def _is_swap_loop(kind: AccessKind, site: Instruction, other_kind: AccessKind, other_site: Instruction) -> bool:
    """A compare-and-swap loop starts from a plain read, which may be stale without harm."""
    return "read" in (kind, other_kind) and "cas" in site.modifiers + other_site.modifiers
