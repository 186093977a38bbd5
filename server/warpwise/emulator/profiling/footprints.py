"""Which accesses to a buffer are the first to touch their bytes, and which could hit in a cache."""

from dataclasses import dataclass

import numpy as np

from warpwise.domain.profile import SECTOR_BYTES, Novelty
from warpwise.emulator.profiling.weights import Trip, Weights
from warpwise.emulator.threads import WARP
from warpwise.emulator.values import Array

_BURST_BYTES, _PAGE_BYTES = 64, 256
_MAX_RECORDED_LANES = 1 << 22
_STUDIED_LANES = 512
_OFFSET_BITS = 40


@dataclass(frozen=True)
class _Record:
    site: int
    lanes: Array
    offsets: Array
    size_bytes: int
    trips: tuple[Trip, ...]
    in_pass: int


@dataclass(frozen=True)
class _Touches:
    """One item for each lane of each record, in the order of execution."""

    sites: Array
    lanes: Array
    offsets: Array
    sizes: Array
    passes: Array
    weights: Array
    inner_weights: Array
    """Counting only the trips of the innermost loop."""


class Footprint:
    """The loads of one buffer, or its stores and atomics. Only the few blocks that use it most are studied."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._records: list[_Record] = []
        self._recorded_lanes = 0
        self._sites: dict[object, int] = {}
        self._sectors = np.zeros(len(weights.of_warp))
        self._dropped_sectors = np.zeros(len(weights.of_warp))

    def add(self, site: object, lanes: Array, offsets: Array, size_bytes: int, sectors: Array) -> None:
        """`sectors` has the number that each warp touches."""
        weights = self._weights
        number = self._sites.setdefault(site, len(self._sites))
        self._sectors += sectors * weights.repeats
        if any(trip.novelty is None for trip in weights.trips):
            return
        if self._recorded_lanes > _MAX_RECORDED_LANES:
            self._dropped_sectors += sectors * weights.repeats
            return
        self._recorded_lanes += len(lanes)
        offsets = offsets if len(offsets) == len(lanes) else offsets.repeat(len(lanes))
        self._records.append(_Record(number, lanes, offsets, size_bytes, weights.trips, weights.passes))

    def study(self) -> tuple[dict[object, Novelty], float]:
        """Each site's novelty, and the most bytes that a block touches in one pass."""
        weights, per_block = self._weights, self._weights.threads.per_block
        sectors = (self._sectors - self._dropped_sectors).reshape(len(weights.of_block), -1).sum(axis=1)
        blocks = np.argsort(-sectors * weights.of_block, kind="stable")[: max(_STUDIED_LANES // per_block, 1)]
        touches = self._touches(blocks)
        if touches is None:
            return {}, 0.0
        block = touches.lanes // per_block
        whole = _Order(touches, block)
        by_pass = _Order(touches, block + touches.passes * len(sectors)) if touches.passes.any() else whole
        by_warp = _Order(touches, touches.lanes // WARP + touches.passes * len(self._sectors))
        columns = [order.new_bytes(SECTOR_BYTES, touches.weights) for order in (by_warp, by_pass)]
        columns += [whole.new_bytes(unit, touches.weights) for unit in (SECTOR_BYTES, 1, _BURST_BYTES, _PAGE_BYTES)]
        scale = float(self._sectors @ weights.of_warp) / sectors[blocks].sum()
        table = scale * np.stack([np.bincount(touches.sites, column, len(self._sites)) for column in columns], axis=1)
        passes = np.bincount(touches.passes, by_pass.new_bytes(SECTOR_BYTES, touches.inner_weights))
        novelties = {site: Novelty(*table[number].tolist()) for site, number in self._sites.items()}
        return novelties, float(passes.max()) / np.count_nonzero(sectors[blocks])

    def _touches(self, blocks: Array) -> _Touches | None:
        threads = self._weights.threads
        is_studied = np.isin(threads.block, blocks)
        positions: dict[int, Array] = {}
        kept, lanes, offsets, weights, inner_weights = [], [], [], [], []
        for record in self._records:
            if id(record.lanes) not in positions:
                positions[id(record.lanes)] = np.flatnonzero(is_studied[record.lanes])
            chosen = positions[id(record.lanes)]
            if not len(chosen):
                continue
            kept.append((record.site, record.size_bytes, record.in_pass))
            lanes.append(record.lanes[chosen])
            offsets.append(record.offsets[chosen])
            inner_weights.append(_novelty(record.trips[-1:], lanes[-1]))
            weights.append(inner_weights[-1] * _novelty(record.trips[:-1], lanes[-1]))
        if not kept:
            return None
        sites, sizes, passes = np.array(kept).T
        passes = np.unique(passes, return_inverse=True)[1]
        counts = [len(each) for each in lanes]
        return _Touches(
            sites=sites.repeat(counts),
            lanes=np.concatenate(lanes),
            offsets=np.concatenate(offsets) & (1 << _OFFSET_BITS) - 1,
            sizes=sizes.repeat(counts),
            passes=passes.repeat(counts),
            weights=np.concatenate(weights),
            inner_weights=np.concatenate(inner_weights),
        )


def _novelty(trips: tuple[Trip, ...], lanes: Array) -> Array:
    product = np.ones(len(lanes))
    for trip in trips:
        if isinstance(trip.novelty, np.ndarray):
            product *= trip.novelty[lanes]
    return product


class _Order:
    """The distinct addresses that each group touches, in order, each with the first touch of it."""

    def __init__(self, touches: _Touches, groups: Array) -> None:
        keys = groups << _OFFSET_BITS | touches.offsets
        order = np.argsort(keys)
        starts = _run_starts(keys[order])
        self._keys = keys[order[starts]]
        self._firsts = np.minimum.reduceat(order, starts)
        self._sizes = touches.sizes[self._firsts]
        self._gaps = np.maximum(np.diff(self._keys, prepend=-(1 << _OFFSET_BITS)), self._sizes)
        self._count = len(keys)

    def new_bytes(self, unit: int, weights: Array) -> Array:
        """For each touch, in whole units and for all the trips that it stands for.

        A walk in steps under a unit finds a new unit in some trips and none in others, and one trip stands for all.
        So the count of units is held between the bytes themselves and those bytes with the gaps between them.
        """
        weights = weights[self._firsts]
        exact = self._sizes * weights
        with_gaps = np.maximum(np.minimum(self._gaps, unit), self._sizes) * weights
        starts = _run_starts(self._keys // unit)
        is_first = self._firsts == np.minimum.reduceat(self._firsts, starts).repeat(np.diff(starts, append=len(exact)))
        whole = is_first * weights * unit
        chosen = exact if whole.sum() < exact.sum() else with_gaps if whole.sum() > with_gaps.sum() else whole
        by_touch = np.zeros(self._count)
        by_touch[self._firsts] = chosen
        return by_touch


def _run_starts(values: Array) -> Array:
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
