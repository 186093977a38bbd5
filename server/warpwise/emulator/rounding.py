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
_BITS_BELOW_FLOAT = np.array((1 << 29) - 1, np.uint64)
_FLOAT_TIE = np.array(1 << 28, np.uint64)
_ALL_BUT_TOP_DIGITS = np.array((1 << 48) - 1, np.uint64)
# These round a double to its top 26 bits.
_HALF_OF_LOW_BITS = np.array(1 << 26, np.uint64)
_HIGH_BITS = np.array((1 << 64) - (1 << 27), np.uint64)


def round_to(value: Doubles, ptx_type: str, mode: str, residual: Doubles | None = None) -> Doubles:
    """The number of `ptx_type` that `value + residual` rounds to, as a float64."""
    if ptx_type == "f64":
        return value if residual is None or mode == "rn" else _round_directed(value, residual, mode)
    if residual is not None:
        value = round_to_odd(value, residual)
    if ptx_type == "f32" and mode in ("rz", "rm", "rp"):
        nearest = value.astype(np.float32)
        return _round_directed(nearest, value - nearest, mode).astype(np.float64)
    layout = FORMATS[ptx_type]
    quantum = np.maximum(np.frexp(value)[1], 2 - layout.max_exponent) - layout.precision
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(value, -quantum)), quantum)
    overflowed = (np.abs(rounded) > layout.largest) & np.isfinite(value)
    limit = np.where(_rounds_inwards(value, mode), layout.largest, np.inf)
    return np.where(overflowed, np.copysign(limit, value), rounded)


def _rounds_inwards(value: Doubles, mode: str) -> Doubles:
    return (value > 0) & (mode in ("rz", "rm")) | (value < 0) & (mode in ("rz", "rp"))


def round_to_odd(value: Doubles, residual: Doubles) -> Doubles:
    """Marks an inexact value in its last bit, so that rounding it a second time cannot go wrong."""
    nudge, is_beyond = (np.abs(residual) > 0) & (value.view(np.int64) & 1 == 0), _lies_beyond(value, residual)
    return _step(value, nudge & is_beyond, nudge & ~is_beyond)


def _round_directed(value: Doubles, residual: Doubles, mode: str) -> Doubles:
    is_beyond = _lies_beyond(value, residual)
    moves = residual < 0 if mode == "rm" else residual > 0 if mode == "rp" else (np.abs(residual) > 0) & ~is_beyond
    return _step(value, moves & is_beyond, moves & ~is_beyond)


def _lies_beyond(value: Doubles, residual: Doubles) -> Doubles:
    same_sign: Doubles = np.signbit(value) == np.signbit(residual)
    return same_sign


def _step(value: Doubles, outwards: Doubles, inwards: Doubles) -> Doubles:
    """Moves each value to its neighbour further from zero, or nearer to it."""
    stepped: Doubles = value.view(f"i{value.itemsize}") + outwards - inwards
    return stepped.view(value.dtype)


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
    """The residual is worked out on the fractions alone, where it can neither overflow nor underflow."""
    (a_fraction, a_exponent), (b_fraction, b_exponent) = np.frexp(a), np.frexp(b)
    product, (scaled, residual) = a * b, _two_product(a_fraction, b_fraction)
    return _finish(product, scaled - np.ldexp(product, -a_exponent - b_exponent) + residual, a, b)


def _two_sum(a: Doubles, b: Doubles) -> Inexact:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _two_product(a: Doubles, b: Doubles) -> Inexact:
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(value: Doubles) -> Inexact:
    high = ((value.view(np.uint64) + _HALF_OF_LOW_BITS) & _HIGH_BITS).view(np.float64)
    return high, value - high


def single_fma(a: Doubles, b: Doubles, c: Doubles) -> Doubles:
    """Of floats, as a double that rounds to the right float. Only a tie can make the second rounding go wrong."""
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total: Doubles = product + addend
    if np.count_nonzero(total.view(np.uint64) & _BITS_BELOW_FLOAT == _FLOAT_TIE):
        return round_to_odd(*_two_sum(product, addend))
    return total


def nearest_fma(a: Doubles, b: Doubles, c: Doubles) -> Doubles:
    """A third of the work of `exact_fma`."""
    product, product_residual = _two_product(a, b)
    total, total_residual = _two_sum(product, c)
    tail = total_residual + product_residual
    if np.count_nonzero(np.logical_and(tail.view(np.uint64) & _ALL_BUT_TOP_DIGITS == 0, product_residual)):
        # So short a tail may be a tie that only its own rounding made.
        tail = round_to_odd(*_two_sum(total_residual, product_residual))
    return np.where(np.abs(tail) > 0, total + tail, total)


def exact_fma(a: Doubles, b: Doubles, c: Doubles) -> Inexact:
    product, product_residual = _finish(*_two_product(a, b), a, b)
    total, total_residual = exact_sum(product, c)
    tail, tail_residual = exact_sum(total_residual, product_residual)
    tail = np.where(np.isfinite(total), round_to_odd(tail, tail_residual), 0.0)
    value, residual = exact_sum(total, tail)
    # Adding a zero tail would lose the sign of a zero total.
    value = np.where(tail == 0, total, value)
    overflowed = np.isinf(value) & np.isfinite(a) & np.isfinite(b)
    return np.where(overflowed & np.isinf(c), c, value), np.where(overflowed & np.isfinite(c), -value, residual)


def exact_quotient(a: Doubles, b: Doubles) -> Inexact:
    (a_fraction, a_exponent), (b_fraction, b_exponent) = np.frexp(a), np.frexp(b)
    quotient = a / b
    product, residual = _two_product(np.ldexp(quotient, b_exponent - a_exponent), b_fraction)
    return _finish(quotient, ((a_fraction - product) - residual) * np.sign(b), a, np.where(b == 0, np.nan, b))


def exact_root(a: Doubles) -> Inexact:
    root = np.sqrt(a)
    fraction, exponent = np.frexp(root)
    square, residual = _two_product(fraction, fraction)
    return _finish(root, (np.ldexp(a, -2 * exponent) - square) - residual, a)
