"""A candidate's results against the original's, element by element, a piece at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer
from warpwise.emulator.rounding import FORMATS
from warpwise.emulator.values import PTX_DTYPES, PTX_TYPES, Array, bits_of, to_numbers
from warpwise.gpu.filling import size_bytes
from warpwise.gpu.stage import Stage, Subject
from warpwise.gpu.stopwatch import Stopwatch

PIECE_ELEMENTS = 1 << 20
_RERUNS = 3
# A few runs show only some of what the order of atomics can do.
_UNREST_MARGIN = 4
# An allowance past this share of the largest value would let anything pass.
_LOOSEST = 0.1
_LONGEST_SUM = 1 << 26
_FLOAT_ARITHMETIC = re.compile(r"\b(?:add|sub|mul|fma|div)[.\w]*\.f32\b")


@dataclass(frozen=True)
class _Gap:
    """The widest in a buffer. It is infinite between integers, and where only one side is finite or was written."""

    size: float = 0.0
    message: str = ""


class Reference:
    """What the original, which has just run, left in memory. The copy stays on the device."""

    def __init__(self, stage: Stage, original: Subject, buffers: Sequence[Buffer], tolerance: float | None) -> None:
        self._stage = stage
        self._original = original
        self._driver = original.driver
        self._buffers = [buffer for buffer in buffers if buffer.count]
        self._tolerance = tolerance
        self._kept = {buffer.name: stage.allocate(size_bytes(buffer)) for buffer in self._buffers}
        for buffer in self._buffers:
            self._driver.copy(self._kept[buffer.name], original.addresses[buffer.name], size_bytes(buffer))

    def judge(self, candidate: Subject, stopwatch: Stopwatch) -> tuple[str | None, tuple[str, ...]]:
        """A difference if there is one, and the buffers that the original's own unrest leaves in doubt."""
        self._stage.refill(candidate, inputs_too=False)
        candidate.timed(stopwatch.run)
        gaps = {buffer: gap for buffer in self._buffers if (gap := self._gap(buffer, candidate)).size}
        largest = {buffer: self._largest(buffer) for buffer in gaps}
        suspects = [buffer for buffer, gap in gaps.items() if gap.size > self._relative(buffer) * largest[buffer]]
        unchecked = []
        for buffer, unrest in self._unrest(suspects, stopwatch).items():
            if unrest * _UNREST_MARGIN > _LOOSEST * largest[buffer]:
                unchecked.append(buffer.name)
            elif gaps[buffer].size > self._relative(buffer) * largest[buffer] + unrest * _UNREST_MARGIN:
                return gaps[buffer].message, tuple(unchecked)
        return None, tuple(unchecked)

    def _unrest(self, buffers: Sequence[Buffer], stopwatch: Stopwatch) -> dict[Buffer, float]:
        """How far the original lands from itself."""
        unrest = dict.fromkeys(buffers, 0.0)
        for rerun in range(_RERUNS if buffers else 0):
            self._stage.refill(self._original, inputs_too=rerun == 0)
            self._original.timed(stopwatch.run)
            unrest = {buffer: max(size, self._gap(buffer, self._original).size) for buffer, size in unrest.items()}
        return unrest

    def _relative(self, buffer: Buffer) -> float:
        """Without a stated tolerance: the rounding of a sum as long as the largest buffer."""
        if buffer.type not in FLOAT_TYPES or buffer.role == "in":
            return 0.0
        if self._tolerance is not None:
            return self._tolerance
        stored = FORMATS[PTX_TYPES[buffer.type]].epsilon
        terms = min(max(each.count or 0 for each in self._buffers), _LONGEST_SUM)
        # Halves are computed in float, and doubles may hold a sum of floats.
        is_all_double = buffer.type == "double" and not _FLOAT_ARITHMETIC.search(self._original.ptx)
        computed = FORMATS["f64" if is_all_double else "f32"].epsilon
        return 2 * stored + computed * (32 + 4 * sqrt(terms))

    def _largest(self, buffer: Buffer) -> float:
        if buffer.type not in FLOAT_TYPES:
            return 0.0
        pieces = (np.abs(to_numbers(piece, buffer.type)) for piece in self._pieces(buffer, self._kept[buffer.name]))
        return max(float(piece.max(initial=0, where=np.isfinite(piece))) for piece in pieces)

    def _gap(self, buffer: Buffer, subject: Subject) -> _Gap:
        widest = _Gap()
        sides = (self._pieces(buffer, address) for address in (self._kept[buffer.name], subject.addresses[buffer.name]))
        for number, (expected, actual) in enumerate(zip(*sides, strict=True)):
            if np.array_equal(bits_of(expected), bits_of(actual)):
                continue
            sizes = _gap_sizes(buffer, expected, actual)
            at = int(sizes.argmax())
            if sizes[at] > widest.size:
                message = _describe(buffer, number * PIECE_ELEMENTS + at, expected[at : at + 1], actual[at : at + 1])
                widest = _Gap(float(sizes[at]), message)
            if widest.size == inf:
                break
        return widest

    def _pieces(self, buffer: Buffer, address: int) -> Iterator[Array]:
        count = buffer.count or 0
        for first in range(0, count, PIECE_ELEMENTS):
            piece = np.empty(min(PIECE_ELEMENTS, count - first), PTX_DTYPES[PTX_TYPES[buffer.type]])
            self._driver.download(address + first * TYPE_BYTES[buffer.type], piece)
            yield piece


def _gap_sizes(buffer: Buffer, expected: Array, actual: Array) -> Array:
    if buffer.type not in FLOAT_TYPES:
        return np.where(expected == actual, 0, inf)
    with np.errstate(all="ignore"):
        old, new = (to_numbers(side, buffer.type).astype(np.float64) for side in (expected, actual))
        same = (old == new) | (np.isnan(old) & np.isnan(new) & (_is_poison(expected) == _is_poison(actual)))
        return np.where(same, 0, np.nan_to_num(np.abs(old - new), nan=inf, posinf=inf))


def _is_poison(stored: Array) -> Array:
    return np.asarray(~bits_of(stored) == 0)


def _describe(buffer: Buffer, index: int, expected: Array, actual: Array) -> str:
    element = f"`{buffer.name}[{index - buffer.offset}]`"
    old, new = (to_numbers(side, buffer.type)[0] for side in (expected, actual))
    if buffer.role == "in":
        return f"it changes the input {element}"
    # Among integers, all bits set is also a value that a kernel may well write.
    if buffer.fill is None and buffer.type in FLOAT_TYPES:
        if _is_poison(actual)[0]:
            return f"it never writes {element}, where the original gives {old!s}"
        if _is_poison(expected)[0]:
            return f"it writes {element}, which the original leaves alone"
    return f"{element} is {new!s} where the original gives {old!s}"
