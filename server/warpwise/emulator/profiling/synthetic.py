"""Values for a buffer that is never allocated: each is a function of its index, shaped by the fill."""

from functools import lru_cache

import numpy as np

from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer
from warpwise.emulator.layout import Region
from warpwise.emulator.values import Array, to_stored

_GAP_PERIOD = 4096
_COUNT_IF_UNKNOWN = 1 << 20


def synthetic_bytes(region: Region, buffer: Buffer, offsets: Array, size_bytes: int) -> Array:
    """A row of `size_bytes` bytes for each offset."""
    element_bytes = TYPE_BYTES[buffer.type]
    first, skipped = np.divmod(offsets, element_bytes)
    indices = first[:, None] + np.arange(-(-size_bytes // element_bytes))
    rows = to_stored(_values(buffer, indices, region.slot), buffer.type).view(np.uint8)
    if size_bytes >= element_bytes:
        return rows
    return np.take_along_axis(rows, np.minimum(skipped[:, None] + np.arange(size_bytes), element_bytes - 1), axis=1)


def _values(buffer: Buffer, indices: Array, salt: int) -> Array:
    fill, count = buffer.fill, buffer.count or _COUNT_IF_UNKNOWN
    if fill is None or fill.kind in ("zeros", "constant"):
        return np.full(indices.shape, fill.low if fill and fill.kind == "constant" else 0)
    low, high = (0, count) if fill.kind == "permutation" else (fill.low, fill.high)
    fractions = _rising(indices, count) if fill.kind in ("offsets", "sorted") else _scattered(indices, salt)
    values: Array = low + fractions * float(high - low)
    return values if buffer.type in FLOAT_TYPES and fill.kind in ("uniform", "sorted") else np.floor(values)


def _scattered(indices: Array, salt: int) -> Array:
    mixed = (indices + (salt << 40)).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> 29) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((mixed >> 11) / 2.0**53)


def _rising(indices: Array, count: int) -> Array:
    """From 0 at the first index to 1 at the last, with the uneven gaps of sorted random numbers."""

    def height(at: Array) -> Array:
        periods, rest = np.divmod(at, _GAP_PERIOD)
        return np.asarray(periods + _gap_sums()[rest])

    last = max(count - 1, 1)
    return np.asarray(height(indices.clip(0, last)) / height(np.array([last])))


@lru_cache(maxsize=1)
def _gap_sums() -> Array:
    gaps = np.random.default_rng(0).exponential(size=_GAP_PERIOD)
    return np.asarray((np.cumsum(gaps) - gaps) / gaps.sum())
