"""Integer arithmetic."""

from collections.abc import Mapping

import numpy as np

from warpwise.emulator.instruction import CARRY
from warpwise.emulator.machine import Machine, Step
from warpwise.emulator.semantics.operation import Compute, Operation, Semantics
from warpwise.emulator.values import PTX_DTYPES, Array, bits_of, join_bits, split_bits


def _elementwise(function: Compute) -> Semantics:
    def build(op: Operation) -> Step:
        if not op.type.endswith("x2"):
            return op.apply(function)
        half = PTX_DTYPES[op.type.removesuffix("x2")]

        def pairwise(*operands: Array) -> Array:
            halves = zip(*(split_bits(operand, 2) for operand in operands), strict=True)
            return join_bits([function(*(piece.view(half) for piece in pieces)) for pieces in halves])

        return op.apply(pairwise)

    return build


def _add_or_subtract(op: Operation) -> Step:
    function = np.subtract if op.opcode.startswith("sub") else np.add
    if "cc" in op.unread or op.opcode.endswith("c"):
        return _with_carry(op, lambda first: first)
    if op.has("sat"):
        return op.apply(lambda a, b: saturate(function(a.astype(np.int64), b), op.type))
    return _elementwise(function)(op)


def _with_carry(op: Operation, first_term: Compute) -> Step:
    """Adds or subtracts the last operand, to or from `first_term` of the others, through the carry flag."""
    readers = [op.reader(operand, op.type) for operand in op.operands[1:]]
    write, sets_carry = op.writer(op.operands[0]), op.has("cc")

    def step(machine: Machine) -> None:
        *leading, last = (read(machine) for read in readers)
        a, b = bits_of(first_term(*leading)), bits_of(last)
        carry = machine.registers[CARRY] if op.opcode.endswith("c") else np.zeros(1, np.bool_)
        if op.opcode.startswith("sub"):
            result, overflow = a - b - carry, (a < b) | (a == b) & carry
        else:
            result = a + b + carry
            overflow = (result < a) | (result == a) & carry
        write(machine, result)
        if sets_carry:
            machine.write(CARRY, overflow)

    return step


def saturate(values: Array, ptx_type: str) -> Array:
    own, target = np.iinfo(values.dtype), np.iinfo(PTX_DTYPES[ptx_type])
    return np.clip(values, max(own.min, target.min), min(own.max, target.max)).astype(PTX_DTYPES[ptx_type])


def _high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        high: Array = (a.astype(f"{a.dtype.kind}8") * b >> 8 * a.itemsize).astype(a.dtype)
        return high
    (a_high, a_low), (b_high, b_low) = np.divmod(bits_of(a), 1 << 32), np.divmod(bits_of(b), 1 << 32)
    middle = a_high * b_low + (a_low * b_low >> 32)
    high = (a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)).view(a.dtype)
    return np.asarray(high - np.where(a < 0, b, 0) - np.where(b < 0, a, 0))


def _product_24(a: Array, b: Array, shift: int) -> Array:
    product: Array = ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift).astype(a.dtype)
    return product


def _multiply(op: Operation) -> Step:
    part = op.required(("lo", "hi", "wide"))
    result_type = f"{op.type[0]}{2 * op.bits}" if part == "wide" else op.type
    result_dtype = PTX_DTYPES[result_type]
    products: dict[str, Compute] = {
        "lo": np.multiply,
        "hi": _high_product,
        "wide": lambda a, b: a.astype(result_dtype) * b.astype(result_dtype),
    }
    if op.opcode.endswith("24"):
        products = {"lo": lambda a, b: _product_24(a, b, 0), "hi": lambda a, b: _product_24(a, b, 16)}
    product = products[part]
    if op.opcode.startswith("mul"):
        return op.apply(product)
    if "cc" in op.unread or op.opcode == "madc":
        return _with_carry(op, product)
    return op.apply(lambda a, b, c: product(a, b) + c, op.type, op.type, result_type)


def _quotient(a: Array, b: Array) -> Array:
    """Truncated, as in C. The hardware gives all ones for a zero divisor."""
    quotient: Array = a // b
    if a.dtype.kind == "i" and np.count_nonzero((a | b) < 0):
        quotient = quotient + ((quotient * b != a) & ((a < 0) != (b < 0)))
    return quotient if np.count_nonzero(b) == b.size else np.where(b == 0, ~np.zeros(1, a.dtype), quotient)


def _remainder(a: Array, b: Array) -> Array:
    remainder: Array = a - _quotient(a, b) * b
    return remainder if np.count_nonzero(b) == b.size else np.where(b == 0, ~np.zeros(1, a.dtype), remainder)


def _extreme(op: Operation) -> Step:
    function = np.minimum if op.opcode == "min" else np.maximum
    return _elementwise((lambda a, b: np.maximum(function(a, b), 0)) if op.has("relu") else function)(op)


def _dot_product(op: Operation) -> Step:
    parts = 4 if op.opcode == "dp4a" else 2
    start = 2 if op.option(("lo", "hi")) == "hi" else 0
    a_type, b_type = PTX_DTYPES[f"{op.types[0][0]}{32 // parts}"], PTX_DTYPES[f"{op.types[1][0]}8"]

    def compute(a: Array, b: Array, total: Array) -> Array:
        for left, right in zip(split_bits(a, parts), split_bits(b, 4)[start:], strict=False):
            total = total + left.view(a_type).astype(np.int32) * right.view(b_type)
        return total

    return op.apply(compute, "b32", "b32", "s32")


INTEGER_SEMANTICS: Mapping[str, Semantics] = {
    **dict.fromkeys(("add", "addc", "sub", "subc"), _add_or_subtract),
    **dict.fromkeys(("mul", "mul24", "mad", "mad24", "madc"), _multiply),
    **dict.fromkeys(("min", "max"), _extreme),
    **dict.fromkeys(("dp2a", "dp4a"), _dot_product),
    "div": _elementwise(_quotient),
    "rem": _elementwise(_remainder),
    "abs": _elementwise(np.abs),
    "neg": _elementwise(np.negative),
    "sad": _elementwise(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c),
}
