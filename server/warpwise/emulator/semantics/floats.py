"""Floating-point arithmetic in every width, packed pairs included."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from warpwise.emulator import rounding
from warpwise.emulator.machine import Step
from warpwise.emulator.rounding import FORMATS, Inexact, round_to
from warpwise.emulator.semantics.operation import Compute, Operation, Semantics
from warpwise.emulator.values import PTX_DTYPES, Array, decode, encode, join_bits, split_bits

ROUNDING_MODES = ("rn", "rz", "rm", "rp")


def flush_subnormals(values: Array, ptx_type: str) -> Array:
    return np.where(np.abs(values) < FORMATS[ptx_type].smallest_normal, values * 0, values)


def result_clamp(op: Operation) -> Compute | None:
    if op.has("sat"):
        return lambda values: np.where(values > 0, np.minimum(values, 1), 0).astype(values.dtype)
    if op.has("relu"):
        return lambda values: np.where(values < 0, 0, values).astype(values.dtype)
    return None


def unpack_numbers(stored: Array, ptx_type: str) -> list[Array]:
    """One array of numbers for a plain type, two for a packed pair."""
    element = ptx_type.removesuffix("x2")
    pieces = [stored] if element == ptx_type else [piece.view(PTX_DTYPES[element]) for piece in split_bits(stored, 2)]
    return [decode(piece, element) for piece in pieces]


def _on_numbers(op: Operation, function: Compute) -> Step:
    """Wraps `function` in what the type and the modifiers ask for: unpacking, flushing and clamping."""
    element = op.type.removesuffix("x2")
    flushes, clamp = op.has("ftz"), result_clamp(op)
    if op.type in ("f32", "f64") and not flushes and clamp is None:
        dtype = op.dtype
        if isinstance(function, np.ufunc):
            return op.apply(function)
        return op.apply(lambda *operands: function(*operands).astype(dtype, copy=False))

    def on_element(*numbers: Array) -> Array:
        if flushes:
            result = flush_subnormals(function(*(flush_subnormals(number, element) for number in numbers)), element)
        else:
            result = function(*numbers)
        return encode(clamp(result) if clamp else result, element)

    def compute(*operands: Array) -> Array:
        elements = zip(*(unpack_numbers(operand, op.type) for operand in operands), strict=True)
        results = [on_element(*numbers) for numbers in elements]
        return results[0] if len(results) == 1 else join_bits(results)

    return op.apply(compute)


def _rounded(nearest: Compute, exact: Callable[..., Inexact], negators: tuple[int, ...] = ()) -> Semantics:
    """An IEEE operation: `nearest` is NumPy's, and `exact` serves the other rounding modes.

    For a sum, `negators` are the factors of the operands that negate the result.
    """

    def build(op: Operation) -> Step:
        mode = op.option((*ROUNDING_MODES, "approx", "full"))
        element = op.type.removesuffix("x2")

        def directed(direction: str, *numbers: Array) -> Array:
            value, residual = exact(*(number.astype(np.float64) for number in numbers))
            return round_to(value, element, direction, residual)

        if mode == "rm" and negators:
            # The mirror image of rounding up, which also makes a sum that cancels −0.
            return _on_numbers(op, lambda *numbers: -directed("rp", *map(np.multiply, numbers, negators)))
        if mode in ("rz", "rm", "rp"):
            return _on_numbers(op, partial(directed, mode))
        if element in ("f16", "bf16"):
            return _on_numbers(op, lambda *numbers: nearest(*(number.astype(np.float64) for number in numbers)))
        return _on_numbers(op, nearest)

    return build


def _fused(op: Operation) -> Step:
    nearest = {"f64": rounding.nearest_fma, "f32": rounding.single_fma}.get(op.type, _fused_halves)
    return _rounded(nearest, rounding.exact_fma, (-1, 1, -1))(op)


def _fused_halves(a: Array, b: Array, c: Array) -> Array:
    return rounding.round_to_odd(*rounding.exact_sum(a * b, c))


def _approximate(function: Compute) -> Semantics:
    """Computed more exactly than the hardware does, whose error the PTX ISA only bounds."""

    def build(op: Operation) -> Step:
        op.required(("approx",))
        return _on_numbers(op, function)

    return build


def _through_turns(angle: Array) -> Array:
    """The hardware first scales the angle to turns in single precision, which is why large angles go wrong."""
    return np.asarray((angle * np.float32(0.5 / np.pi)).astype(np.float64) * (2 * np.pi))


def _extreme(op: Operation) -> Step:
    is_min = op.opcode == "min"
    pick = (np.minimum if is_min else np.maximum) if op.has("NaN") else (np.fmin if is_min else np.fmax)

    def compute(a: Array, b: Array) -> Array:
        picked: Array = pick(a, b)
        # −0 counts as less than +0.
        return picked if picked.all() else np.where(a == b, np.where(np.signbit(a) == is_min, a, b), picked)

    return _on_numbers(op, compute)


def _test_property(op: Operation) -> Step:
    smallest = FORMATS[op.type].smallest_normal
    tests: dict[str, Compute] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda a: ~np.isnan(a),
        "notanumber": np.isnan,
        "normal": lambda a: np.isfinite(a) & ((np.abs(a) >= smallest) | (a == 0)),
        "subnormal": lambda a: (np.abs(a) < smallest) & (a != 0),
    }
    return op.apply(tests[op.required(tests)])


FLOAT_SEMANTICS: Mapping[str, Semantics] = {
    "add": _rounded(np.add, rounding.exact_sum, (-1, -1)),
    "sub": _rounded(np.subtract, lambda a, b: rounding.exact_sum(a, -b), (-1, -1)),
    "mul": _rounded(np.multiply, rounding.exact_product),
    "div": _rounded(np.divide, rounding.exact_quotient),
    "rcp": _rounded(np.reciprocal, lambda a: rounding.exact_quotient(np.ones(1), a)),
    "sqrt": _rounded(np.sqrt, rounding.exact_root),
    "fma": _fused,
    "mad": _fused,
    "min": _extreme,
    "max": _extreme,
    "abs": lambda op: _on_numbers(op, np.abs),
    "neg": lambda op: _on_numbers(op, np.negative),
    "copysign": lambda op: _on_numbers(op, lambda sign, magnitude: np.copysign(magnitude, sign)),
    "rsqrt": _approximate(lambda a: 1 / np.sqrt(a.astype(np.float64))),
    "ex2": _approximate(np.exp2),
    "lg2": _approximate(np.log2),
    "sin": _approximate(lambda a: np.sin(_through_turns(a))),
    "cos": _approximate(lambda a: np.cos(_through_turns(a))),
    "tanh": _approximate(np.tanh),
    "testp": _test_property,
}
