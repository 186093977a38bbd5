"""Two runs on the same data, element by element."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import FLOAT_TYPES, Buffer
from warpwise.emulator.checking.execution import Disturbance, Execution
from warpwise.emulator.values import Array, bits_of, to_numbers
from warpwise.verify.data import DataKind
from warpwise.verify.precision import default_tolerance, float_operations, lowered_precision, lowered_tolerance
from warpwise.verify.runs import Run

Cause = Literal["wrong", "original_rounding", "candidate_rounding", "atomic_order"]

# On data far from the workload's, an error under this share of the largest value is put down to rounding.
_EXTREME_TOLERANCE = 0.01
_DIRECTED = (Disturbance(rounding="rp"), Disturbance(rounding="rm"))
_REVERSED = Disturbance(reverses_atomics=True)


@dataclass(frozen=True)
class Difference:
    message: str
    cause: Cause = "wrong"


class Comparison:
    def __init__(
        self, original: Run, candidate: Run, tolerance: float | None, data: DataKind, allow_lower: bool
    ) -> None:
        self._original = original
        self._candidate = candidate
        self._stated_tolerance = tolerance
        self._data = data
        self._allow_lower = allow_lower
        self._outcomes: dict[tuple[int, int], Execution | None] = {}
        self.lowered = lowered_precision(original.execution.thread_runs, candidate.execution.thread_runs)

    @cached_property
    def is_exact(self) -> bool:
        return not any(self._unequal(buffer).any() for buffer in self._original.launch.buffers.values())

    def difference(self) -> Difference | None:
        """The worst one: any that rounding does not explain comes first."""
        if self._original.execution.prints != self._candidate.execution.prints:
            return Difference("it does not call `printf` as the original does")
        with np.errstate(all="ignore"):
            found = [each for buffer in self._original.launch.buffers.values() if (each := self._in_buffer(buffer))]
        return min(found, key=lambda each: each.cause != "wrong", default=None)

    def _results(self, buffer: Buffer) -> tuple[Array, Array]:
        """A buffer that the candidate is not given stays as it was."""
        expected = self._original.execution.buffers[buffer.name]
        return expected, self._candidate.execution.buffers.get(buffer.name, self._original.contents[buffer.name])

    def _unequal(self, buffer: Buffer) -> Array:
        expected, actual = self._results(buffer)
        return np.asarray(bits_of(expected) != bits_of(actual))

    def _in_buffer(self, buffer: Buffer) -> Difference | None:
        if missed := self._written_differently(buffer):
            return missed
        unequal = self._unequal(buffer)
        if not unequal.any():
            return None
        if buffer.role == "in":
            return Difference(f"it changes the input `{buffer.name}[{unequal.argmax() - buffer.offset}]`")
        expected, actual = (to_numbers(values, buffer.type) for values in self._results(buffer))
        gap = _gap(expected, actual)
        if buffer.type in FLOAT_TYPES:
            gap -= self._allowance(buffer, expected)
            if self._data != "stated":
                # Data outside the workload's may be outside what the kernel is meant for.
                gap[~np.isfinite(expected)] = 0
        if not (gap > 0).any():
            return None
        cause, gap = self._explain(buffer, gap)
        index = int(np.argmax(gap > 0))
        element = f"`{buffer.name}[{index - buffer.offset}]`"
        return Difference(f"{element} is {actual[index]!s} where the original gives {expected[index]!s}", cause)

    def _written_differently(self, buffer: Buffer) -> Difference | None:
        expected = self._original.execution.unwritten.get(buffer.name)
        if expected is None:
            return None
        actual = self._candidate.execution.unwritten.get(buffer.name, np.ones_like(expected))
        for index in np.flatnonzero(expected != actual)[:1]:
            element = f"`{buffer.name}[{index - buffer.offset}]`"
            if expected[index]:
                return Difference(f"it writes {element}, which the original leaves alone")
            value = to_numbers(self._results(buffer)[0], buffer.type)[index]
            return Difference(f"it never writes {element}, where the original gives {value!s}")
        return None

    def _allowance(self, buffer: Buffer, expected: Array) -> float:
        """Scaled by the values that the original computed, so that untouched elements cannot loosen it."""
        stored, initial = self._results(buffer)[0], self._original.contents[buffer.name]
        computed = expected[(bits_of(stored) != bits_of(initial)) & np.isfinite(expected)]
        work = float_operations(self._original.execution.thread_runs.items()) / max(len(computed), 1)
        tolerance = default_tolerance(buffer, work) if self._stated_tolerance is None else self._stated_tolerance
        if self.lowered and self._allow_lower:
            tolerance = max(tolerance, lowered_tolerance(self.lowered[0], work))
        return tolerance * float(np.abs(computed).max(initial=0))

    def _explain(self, buffer: Buffer, gap: Array) -> tuple[Cause, Array]:
        """Runs each kernel with its rounding forced up and down, to see how far rounding alone moves each element."""
        has_atomics = any(item.opcode in ("atom", "red") for item in self._original.execution.thread_runs)
        sources: Mapping[Cause, tuple[Run, tuple[Disturbance, ...]]] = {
            "original_rounding": (self._original, _DIRECTED),
            "candidate_rounding": (self._candidate, _DIRECTED),
            "atomic_order": (self._original, (_REVERSED,) * has_atomics),
        }
        for cause, (run, disturbances) in sources.items():
            remaining = np.nan_to_num(gap - self._spread(buffer, run, disturbances), nan=0, posinf=np.inf)
            if not (remaining > 0).any():
                return cause, gap
            gap = remaining
        if self._data in ("large", "huge", "tiny") and buffer.type in FLOAT_TYPES:
            expected = to_numbers(self._results(buffer)[0], buffer.type)
            if gap.max() <= _EXTREME_TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0):
                return "candidate_rounding", gap
        return "wrong", gap

    def _spread(self, buffer: Buffer, run: Run, disturbances: tuple[Disturbance, ...]) -> Array:
        spread = np.zeros(buffer.count or 0)
        for disturbance in disturbances if buffer.name in run.execution.buffers else ():
            if outcome := self._disturbed(run, disturbance):
                values = (to_numbers(each.buffers[buffer.name], buffer.type) for each in (run.execution, outcome))
                spread = np.maximum(spread, _gap(*values))
        return spread

    def _disturbed(self, run: Run, disturbance: Disturbance) -> Execution | None:
        key = id(run), id(disturbance)
        if key not in self._outcomes:
            try:
                outcome = run.disturbed(disturbance)
                self._outcomes[key] = None if outcome.fault else outcome
            except StepLimitError:
                self._outcomes[key] = None
        return self._outcomes[key]


def _gap(first: Array, second: Array) -> Array:
    """Infinite where only one is finite, or where they are different infinities."""
    if first.dtype.kind != "f":
        return np.asarray(bits_of(np.maximum(first, second) - np.minimum(first, second)), np.float64)
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(same, 0, np.nan_to_num(np.abs(first.astype(np.float64) - second), nan=np.inf, posinf=np.inf))
