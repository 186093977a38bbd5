"""IEEE arithmetic under each of PTX's rounding modes, built from float64.

An operation returns its result rounded to float64 and the residual that the rounding lost. Only the residual's sign
is used, and it is enough to round correctly to any format in any mode.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Doubles: TypeAlias = NDArray[Any]
Inexact: TypeAlias = tuple[Doubles, Doubles]


@dataclass(frozen=True)
class FloatFormat:
    precision: int
    max_exponent: int

    @property
    def largest(self) -> float:
        return (2 - 2.0 ** (1 - self.precision)) * 2.0**self.max_exponent

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.max_exponent)

    @property
    def epsilon(self) -> float:
        return 2.0 ** (1 - self.precision)


FORMATS: Mapping[str, FloatFormat] = {
    "bf16": FloatFormat(8, 127),
    "f16": FloatFormat(11, 15),
    "tf32": FloatFormat(11, 127),
    "f32": FloatFormat(24, 127),
    "f64": FloatFormat(53, 1023),
}
TO_INTEGER: Mapping[str, Callable[[Doubles], Doubles]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}
_SPLITTER = 2.0**27 + 1


def round_to(value: Doubles, ptx_type: str, mode: str, residual: Doubles | None = None) -> Doubles:
    """The number of `ptx_type` that `value + residual` rounds to, as a float64."""
    if ptx_type == "f64":
        return value if residual is None or mode == "rn" else _round_double(value, residual, mode)
    if residual is not None:
        value = _round_to_odd(value, residual)
    layout = FORMATS[ptx_type]
    quantum = np.maximum(np.frexp(value)[1], 2 - layout.max_exponent) - layout.precision
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(value, -quantum)), quantum)
    overflowed = (np.abs(rounded) > layout.largest) & np.isfinite(value)
    limit = np.where(_rounds_inwards(value, mode), layout.largest, np.inf)
    return np.where(overflowed, np.copysign(limit, value), rounded)


def _rounds_inwards(value: Doubles, mode: str) -> Doubles:
    return (value > 0) & (mode in ("rz", "rm")) | (value < 0) & (mode in ("rz", "rp"))


def _round_to_odd(value: Doubles, residual: Doubles) -> Doubles:
    """Marks an inexact value in its last bit, so that rounding it a second time cannot go wrong."""
    nudge = (np.abs(residual) > 0) & (value.view(np.uint64) & 1 == 0)
    return np.where(nudge, np.nextafter(value, np.copysign(np.inf, residual)), value)


def _round_double(value: Doubles, residual: Doubles, mode: str) -> Doubles:
    down = (residual < 0) & ((mode == "rm") | (mode == "rz") & (value > 0))
    up = (residual > 0) & ((mode == "rp") | (mode == "rz") & (value < 0))
    return np.where(down | up, np.nextafter(value, np.copysign(np.inf, residual)), value)


def _finish(value: Doubles, residual: Doubles, *operands: Doubles) -> Inexact:
    """An overflow lies beyond the true value; an infinity or NaN that an operand brought in is exact."""
    if np.isfinite(residual).all():
        return value, residual
    overflowed = np.isinf(value)
    for operand in operands:
        overflowed = overflowed & np.isfinite(operand)
    return value, np.where(overflowed, -value, np.where(np.isfinite(residual), residual, 0.0))


def exact_sum(a: Doubles, b: Doubles) -> Inexact:
    return _finish(*_two_sum(a, b), a, b)


def exact_product(a: Doubles, b: Doubles) -> Inexact:
    return _finish(*_two_product(a, b), a, b)


def _two_sum(a: Doubles, b: Doubles) -> Inexact:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _two_product(a: Doubles, b: Doubles) -> Inexact:
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(value: Doubles) -> Inexact:
    scaled = value * _SPLITTER
    high = scaled - (scaled - value)
    return high, value - high


def nearest_fma(a: Doubles, b: Doubles, c: Doubles) -> Doubles:
    """A third of the work of `exact_fma`, and off by one unit only within 2**-53 of a tie."""
    product, product_residual = _two_product(a, b)
    total, total_residual = _two_sum(product, c)
    tail = total_residual + product_residual
    return np.where(np.abs(tail) > 0, total + tail, total)


def exact_fma(a: Doubles, b: Doubles, c: Doubles) -> Inexact:
    product, product_residual = exact_product(a, b)
    total, total_residual = exact_sum(product, c)
    tail, tail_residual = exact_sum(total_residual, product_residual)
    tail = np.where(np.isfinite(total), _round_to_odd(tail, tail_residual), 0.0)
    value, residual = exact_sum(total, tail)
    # Adding a zero tail would lose the sign of a zero total.
    value = np.where(tail == 0, total, value)
    overflowed = np.isinf(value) & np.isfinite(a) & np.isfinite(b)
    return np.where(overflowed & np.isinf(c), c, value), np.where(overflowed & np.isfinite(c), -value, residual)


def exact_quotient(a: Doubles, b: Doubles) -> Inexact:
    quotient = a / b
    product, residual = exact_product(quotient, b)
    return _finish(quotient, ((a - product) - residual) * np.sign(b), a, np.where(b == 0, np.nan, b))


def exact_root(a: Doubles) -> Inexact:
    root = np.sqrt(a)
    square, residual = exact_product(root, root)
    return _finish(root, (a - square) - residual, a)
