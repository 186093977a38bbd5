"""How the hardware splits each warp's access."""

import numpy as np

from warpwise.domain.profile import LINE_BYTES, SECTOR_BYTES, AccessKind, Transactions
from warpwise.emulator.threads import WARP, Lanes
from warpwise.emulator.values import Array

_ABSENT = np.uint32(0xFFFFFFFF)
_BANK_BYTES = 4
_COLUMNS = {name: column for column, name in enumerate(Transactions._fields)}


class Splitter:
    """Remembers each pattern of addresses, since unrolled code and loops repeat a few of them at other offsets."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int, int, bool, AccessKind], Array] = {}

    def split(self, offsets: Array, size_bytes: int, lanes: Lanes, is_global: bool, kind: AccessKind) -> Array:
        """The `Transactions` of each warp, as a row."""
        period = LINE_BYTES if is_global else max(size_bytes, _BANK_BYTES)
        pattern = (offsets - int(offsets[0]) // period * period).astype(np.uint32)
        key = (hash(pattern.tobytes()), hash(lanes.warps.tobytes()), size_bytes, is_global, kind)
        if key not in self._known:
            self._known[key] = _split(pattern, size_bytes, lanes, is_global, kind)
        return self._known[key]


def _split(offsets: Array, size_bytes: int, lanes: Lanes, is_global: bool, kind: AccessKind) -> Array:
    by_lane: Array = np.full(lanes.mask.size, _ABSENT)
    by_lane[slice(None) if lanes.is_full else lanes.index] = offsets & 0x7FFFFFFF
    by_lane = by_lane.reshape(-1, WARP)
    rows = np.sort(by_lane, axis=1)
    is_present = rows != _ABSENT
    is_new = _differs(rows) & is_present
    found = {
        "requests": lanes.warps != 0,
        "needed_bytes": _count(is_new) * size_bytes,
        "wavefronts": _wavefronts(rows, 1, _BANK_BYTES) if size_bytes <= _BANK_BYTES else _wide(by_lane, size_bytes),
    }
    starts_sector = _differs(rows // SECTOR_BYTES) & is_present
    if is_global:
        found["sectors"] = _count(starts_sector)
        found["lines"] = _count(_differs(rows // LINE_BYTES) & is_present)
    if is_global and kind == "load":
        positions = np.where(is_present, np.uint32(1) << rows % SECTOR_BYTES, 0)
        found["phases"] = np.bitwise_count(np.bitwise_or.reduce(positions, axis=1))
    if is_global and kind != "load":
        is_partial = _by_run(np.add, is_new.astype(np.int32), starts_sector) * size_bytes < SECTOR_BYTES
        found["partial_sectors"] = _count(is_partial & starts_sector)
    if kind == "atomic":
        meeting = _by_run(np.add, is_present.astype(np.int32), is_new)
        found["turns"] = meeting.max(axis=1)
        found["sector_turns"] = _by_run(np.maximum, meeting, starts_sector).sum(axis=1)
    table = np.zeros((len(rows), len(_COLUMNS)))
    for name, column in found.items():
        table[:, _COLUMNS[name]] = column
    return table


def _wide(by_lane: Array, size_bytes: int) -> Array:
    """A wide access is served in groups of lanes that ask for 128 bytes, or twice that if the lanes share in pairs."""
    groups = min(size_bytes // _BANK_BYTES, WARP)
    quads = by_lane.reshape(-1, 2, 2)
    if (quads[:, :, 0] == quads[:, :, 1]).all() or (quads[:, 0] == quads[:, 1]).all():
        groups //= 2
    return _wavefronts(np.sort(by_lane.reshape(-1, WARP // groups), axis=1), groups, size_bytes)


def _wavefronts(sorted_groups: Array, groups_per_warp: int, unit_bytes: int) -> Array:
    banks = LINE_BYTES // unit_bytes
    units = sorted_groups // unit_bytes
    slots = units % banks + np.arange(len(units), dtype=np.uint32)[:, None] * banks
    load = np.bincount(slots[_differs(units) & (sorted_groups != _ABSENT)], minlength=len(units) * banks)
    return np.asarray(load.reshape(-1, banks).max(axis=1).reshape(-1, groups_per_warp).sum(axis=1))


def _differs(rows: Array) -> Array:
    """Whether each item differs from the one before it in its row."""
    flat = rows.ravel()
    differs = np.empty(flat.shape, np.bool_)
    np.not_equal(flat[1:], flat[:-1], out=differs[1:])
    differs[:: rows.shape[1]] = True
    return differs.reshape(rows.shape)


def _by_run(combine: np.ufunc, values: Array, is_start: Array) -> Array:
    """Each run's values combined at its start, with zeros elsewhere."""
    starts = np.flatnonzero(is_start)
    combined = np.zeros(values.size, values.dtype)
    combined[starts] = combine.reduceat(values.ravel(), starts)
    return combined.reshape(values.shape)


def _count(flags: Array) -> Array:
    return np.asarray(np.bitwise_count(np.packbits(flags.ravel()).view(np.uint32)).astype(np.int64))
