"""How many distinct bytes of a buffer each block touches."""

from dataclasses import dataclass
from math import prod

import numpy as np

from warpwise.emulator.profiling.weights import Trip, Weights
from warpwise.emulator.values import Array

SECTOR = 32
_MAX_RECORDED_LANES = 1 << 20
_POSITION_BITS, _BLOCK_BITS = 22, 5


@dataclass(frozen=True)
class _Record:
    lanes: Array
    offsets: Array
    size_bytes: int
    trips: tuple[Trip, ...]


class Footprint:
    """The loads of one buffer, or its stores."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._records: list[_Record] = []
        self._recorded_lanes = 0
        self._dropped_lanes = 0

    def add(self, lanes: Array, offsets: Array, size_bytes: int) -> None:
        if any(trip.novelty is None for trip in self._weights.trips):
            return
        if self._recorded_lanes > _MAX_RECORDED_LANES:
            self._dropped_lanes += len(lanes)
            return
        self._recorded_lanes += len(lanes)
        self._records.append(_Record(lanes, np.broadcast_to(offsets, lanes.shape), size_bytes, self._weights.trips))

    def total_bytes(self) -> float:
        """A walk in steps under a sector may find no new sector in a given trip, so bytes are counted as well."""
        if not self._records:
            return 0.0
        lanes = np.concatenate([record.lanes for record in self._records])
        offsets = np.concatenate([record.offsets for record in self._records])
        sizes = np.concatenate([np.full(len(record.lanes), record.size_bytes) for record in self._records])
        blocks = self._weights.threads.block[lanes]
        weights = np.concatenate([_novelty(record) for record in self._records]) * self._weights.of_block[blocks]
        by_sector = SECTOR * weights[_first_touches(offsets // SECTOR, blocks)].sum()
        by_byte = (weights * sizes)[_first_touches(offsets, blocks)].sum()
        return float(max(by_sector, by_byte) * (1 + self._dropped_lanes / self._recorded_lanes))


def _novelty(record: _Record) -> Array:
    factors = [trip.novelty[record.lanes] for trip in record.trips if isinstance(trip.novelty, np.ndarray)]
    return np.asarray(prod(factors, start=np.ones(len(record.lanes))))


def _first_touches(places: Array, blocks: Array) -> Array:
    """The position of each block's first access to each place. One sort of packed keys is far quicker than `unique`."""
    keys = np.sort((places << _BLOCK_BITS | blocks) << _POSITION_BITS | np.arange(len(places)))
    touched = keys >> _POSITION_BITS
    return np.asarray(keys[np.concatenate([[True], touched[1:] != touched[:-1]])] & (1 << _POSITION_BITS) - 1)
