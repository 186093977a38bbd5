"""Inputs that show up the shortcuts a wrong rewrite takes."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from warpwise.domain.launch import FLOAT_TYPES, Buffer, Fill
from warpwise.emulator.values import Array, to_numbers, to_stored
from warpwise.workload.data import generate

DataKind: TypeAlias = Literal["stated", "scalars", "signs", "negative", "ties", "large", "huge", "tiny"]

DATA_NAMES: Mapping[DataKind, str] = {
    "stated": "the workload's data",
    "scalars": "other scalars",
    "signs": "mixed signs",
    "negative": "negative data",
    "ties": "ties and zeros",
    "large": "large magnitudes",
    "huge": "huge magnitudes",
    "tiny": "tiny magnitudes",
}
# 256 makes `exp` overflow and leaves squares finite; 2**-12 makes an epsilon matter.
_SCALES: Mapping[DataKind, float] = {"large": 256.0, "huge": 2.0**21, "tiny": 2.0**-12}
_PLANTED_EVERY = 11
_GUESSED_INTEGER_RANGE = 120


def varies_with(buffer: Buffer, kind: DataKind) -> bool:
    """Only random values vary: zeros, constants, offsets and permutations are promises that callers keep."""
    if buffer.fill is None or buffer.fill.kind not in ("uniform", "randint", "sorted") or kind in ("stated", "scalars"):
        return False
    if buffer.type in FLOAT_TYPES or kind == "ties":
        return True
    # Integers may be indices, so a stated range is kept. A guessed one is widened, and dropped if the original faults.
    return buffer.guessed and buffer.type != "bool" and kind in ("signs", "negative", "large")


def contents_of(buffer: Buffer, kind: DataKind, seed: int, scalars: Sequence[float]) -> Array:
    """Ties include ties with the launch's float `scalars`, which may be the ends of a range."""
    fill = buffer.fill
    if fill is None or not varies_with(buffer, kind):
        return generate(buffer, seed)
    if buffer.type not in FLOAT_TYPES:
        return _integers(buffer, fill, kind, seed)
    if kind in ("signs", "negative"):
        reach = max(abs(fill.low), abs(fill.high))
        return generate(replace(buffer, fill=Fill(fill.kind, -reach, reach if kind == "signs" else 0)), seed)
    stored = generate(buffer, seed)
    if kind == "ties":
        step = (fill.high - fill.low) / 4 or 1
        levels = np.rint((to_numbers(stored, buffer.type) - fill.low) / step)
        values = fill.low + step * levels
        for position, scalar in enumerate(each for each in scalars if fill.low <= each <= fill.high):
            values[position + zlib.crc32(buffer.name.encode(errors="replace")) % _PLANTED_EVERY :: _PLANTED_EVERY] = (
                scalar
            )
        return to_stored(np.sort(values) if fill.kind == "sorted" else values, buffer.type)
    return to_stored(to_numbers(stored, buffer.type) * _SCALES[kind], buffer.type)


def _integers(buffer: Buffer, fill: Fill, kind: DataKind, seed: int) -> Array:
    if kind != "ties":
        low = 0 if kind == "large" else -_GUESSED_INTEGER_RANGE
        high = {"signs": _GUESSED_INTEGER_RANGE, "negative": 0}.get(kind, 1 << 16)
        return generate(replace(buffer, fill=Fill(fill.kind, low, high)), seed)
    values = generate(buffer, seed)
    if not len(values):
        return values
    ends = np.sort(to_stored([int(fill.low), max(int(fill.low), int(fill.high) - 1)], buffer.type))
    return np.asarray(np.where(values < np.median(values), ends[0], ends[1]))
