"""Inputs that show up the shortcuts a wrong rewrite takes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from warpwise.domain.launch import FLOAT_TYPES, Buffer, Fill, Scalar
from warpwise.emulator.values import Array, to_numbers, to_stored
from warpwise.workload.data import generate

DataKind: TypeAlias = Literal["stated", "scalars", "signs", "negative", "ties", "large", "tiny"]

DATA_NAMES: Mapping[DataKind, str] = {
    "stated": "the workload's data",
    "scalars": "other scalars",
    "signs": "mixed signs",
    "negative": "negative data",
    "ties": "ties and zeros",
    "large": "large magnitudes",
    "tiny": "tiny magnitudes",
}
# 256 makes `exp` overflow and leaves squares finite; 2**-12 makes an epsilon matter.
_SCALES: Mapping[DataKind, float] = {"large": 256.0, "tiny": 2.0**-12}
_GUESSED_INTEGER_RANGE = 120


def contents_of(buffer: Buffer, kind: DataKind, seed: int) -> Array:
    """Only random values vary: zeros, constants, offsets and permutations are promises that callers keep."""
    fill = buffer.fill
    if fill is None or fill.kind not in ("uniform", "randint", "sorted"):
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
        return to_stored(fill.low + step * levels, buffer.type)
    return to_stored(to_numbers(stored, buffer.type) * _SCALES[kind], buffer.type) if kind in _SCALES else stored


def _integers(buffer: Buffer, fill: Fill, kind: DataKind, seed: int) -> Array:
    """They may be indices, so a stated range is kept. A guessed one is widened, and dropped if the original faults."""
    if buffer.guessed and buffer.type != "bool" and kind in ("signs", "negative", "large"):
        low = 0 if kind == "large" else -_GUESSED_INTEGER_RANGE
        high = {"signs": _GUESSED_INTEGER_RANGE, "negative": 0}.get(kind, 1 << 16)
        return generate(replace(buffer, fill=Fill(fill.kind, low, high)), seed)
    values = generate(buffer, seed)
    if kind != "ties" or not len(values):
        return values
    ends = np.sort(to_stored([int(fill.low), max(int(fill.low), int(fill.high) - 1)], buffer.type))
    return np.asarray(np.where(values < np.median(values), ends[0], ends[1]))


def other_value(scalar: Scalar, position: int) -> int | float:
    """Nearby, of the same sign, never 0 or 1, and unlike its neighbours."""
    if scalar.type == "bool":
        return int(not scalar.value)
    if scalar.type not in FLOAT_TYPES:
        return scalar.value + (2 + position if scalar.value >= 0 else -2 - position)
    factor = 0.83 - 0.03 * (position % 8)
    return float(np.float32(scalar.value * factor if scalar.value else factor / 2))
