"""How the hardware splits one warp's access. Each function gives a number for each warp."""

import numpy as np

from warpwise.emulator.threads import WARP, Lanes
from warpwise.emulator.values import Array

_ABSENT = np.uint32(0xFFFFFFFF)
_BANK_BYTES = 4


def sorted_by_warp(units: Array, lanes: Lanes) -> tuple[Array, Array]:
    """Each warp's units in order, absent lanes last, and which of them differ from the one before."""
    rows = np.full(lanes.mask.size, _ABSENT)
    rows[slice(None) if lanes.is_full else lanes.index] = units & 0x7FFFFFFF
    rows = np.sort(rows.reshape(-1, WARP), axis=1)
    return rows, _is_new(rows) & (rows != _ABSENT)


def _is_new(rows: Array) -> Array:
    flat = rows.ravel()
    is_new = np.empty(flat.shape, np.bool_)
    np.not_equal(flat[1:], flat[:-1], out=is_new[1:])
    is_new[::WARP] = True
    return is_new.reshape(rows.shape)


def _count(flags: Array) -> Array:
    return np.asarray(np.bitwise_count(np.packbits(flags.ravel()).view(np.uint32)).astype(np.int64))


def global_transactions(offsets: Array, size_bytes: int, lanes: Lanes) -> tuple[Array, Array, Array]:
    """The sectors and the lines touched, and the sectors that would do if the same bytes lay side by side."""
    rows, is_new = sorted_by_warp(offsets // size_bytes, lanes)
    sectors = _count(is_new & _is_new(rows // max(1, 32 // size_bytes)))
    lines = _count(is_new & _is_new(rows // (128 // size_bytes)))
    return sectors, lines, -(-_count(is_new) * size_bytes // 32)


def shared_wavefronts(offsets: Array, size_bytes: int, lanes: Lanes, broadcasts: bool) -> Array:
    """The passes that the busiest bank needs. Lanes on one word share a pass, except in an atomic."""
    unit_bytes = max(size_bytes, _BANK_BYTES)
    banks = WARP * _BANK_BYTES // unit_bytes
    rows, is_new = sorted_by_warp(offsets // unit_bytes, lanes)
    slots = (rows % banks + np.arange(len(rows), dtype=np.uint32)[:, None] * banks)[
        is_new if broadcasts else rows != _ABSENT
    ]
    return np.asarray(np.bincount(slots, minlength=len(rows) * banks).reshape(-1, banks).max(axis=1))
