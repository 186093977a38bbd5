"""Values for a buffer that is never allocated: each is a function of its index, shaped by the fill."""

from functools import lru_cache

import numpy as np

from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer, Fill
from warpwise.emulator.layout import Region
from warpwise.emulator.values import Array, to_stored

_GAP_PERIOD = 4096
_COUNT_IF_UNKNOWN = 1 << 20
_TABLE_BYTES, _TARGET_BYTES, _TARGETS, _SMALL = 1 << 32, 1 << 22, 4096, 16


def synthetic_bytes(region: Region, buffer: Buffer, offsets: Array, size_bytes: int) -> Array:
    """A row of `size_bytes` bytes for each offset."""
    element_bytes = TYPE_BYTES[buffer.type]
    first, skipped = np.divmod(offsets, element_bytes)
    indices = first[:, None] + np.arange(-(-size_bytes // element_bytes))
    fill = buffer.fill
    values = (
        _words(region, fill, indices) if fill and fill.kind == "pointers" else _values(buffer, indices, region.slot)
    )
    rows = to_stored(values, buffer.type).view(np.uint8)
    if size_bytes >= element_bytes:
        return rows
    return np.take_along_axis(rows, np.minimum(skipped[:, None] + np.arange(size_bytes), element_bytes - 1), axis=1)


def _words(region: Region, fill: Fill, indices: Array) -> Array:
    """Each pointer leads to memory of its own, far behind the table. All else is a small number."""
    is_pointer = (int(fill.low) >> indices % int(fill.high) & 1).astype(bool) & (indices < _TABLE_BYTES // 8)
    targets = region.base() + _TABLE_BYTES + indices % _TARGETS * _TARGET_BYTES
    return np.where(is_pointer, targets, (_scattered(indices, region.slot) * _SMALL).astype(np.int64))


def _values(buffer: Buffer, indices: Array, salt: int) -> Array:
    fill, count = buffer.fill, buffer.count or _COUNT_IF_UNKNOWN
    if fill is None or fill.kind in ("zeros", "constant"):
        return np.full(indices.shape, fill.low if fill and fill.kind == "constant" else 0)
    if fill.kind == "offsets" and not fill.high:
        return np.asarray(np.floor(_height(indices.clip(0)) * _GAP_PERIOD * fill.low))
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
    last = max(count - 1, 1)
    return np.asarray(_height(indices.clip(0, last)) / _height(np.array([last])))


def _height(indices: Array) -> Array:
    periods, rest = np.divmod(indices, _GAP_PERIOD)
    return np.asarray(periods + _gap_sums()[rest])


@lru_cache(maxsize=1)
def _gap_sums() -> Array:
    gaps = np.random.default_rng(0).exponential(size=_GAP_PERIOD)
    return np.asarray((np.cumsum(gaps) - gaps) / gaps.sum())
