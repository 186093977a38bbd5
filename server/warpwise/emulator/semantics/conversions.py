"""`cvt`: conversions between every pair of types."""

import numpy as np

from warpwise.emulator.machine import Step
from warpwise.emulator.rounding import FORMATS, TO_INTEGER, exact_sum, round_to
from warpwise.emulator.semantics.floats import ROUNDING_MODES, flush_subnormals, result_clamp
from warpwise.emulator.semantics.integers import saturate
from warpwise.emulator.semantics.operation import Compute, Operation
from warpwise.emulator.values import PTX_DTYPES, Array, decode, encode, is_float, join_bits

_INTEGER_MODES = ("rni", "rzi", "rmi", "rpi")


def convert(op: Operation) -> Step:
    if len(op.types) != 2:
        raise op.unsupported()
    target, source = op.types
    if not is_float(target):
        return op.apply(_float_to_integer(op) if is_float(source) else _integer_to_integer(op))
    to_float = _to_float(op, target.removesuffix("x2"))
    if target.endswith("x2"):
        return op.apply(lambda high, low: join_bits([to_float(low), to_float(high)]))
    return op.apply(to_float)


def _integer_to_integer(op: Operation) -> Compute:
    target = op.types[0]
    return (lambda a: saturate(a, target)) if op.has("sat") else lambda a: a.astype(PTX_DTYPES[target])


def _source_numbers(op: Operation) -> Compute:
    if op.has("ftz") and op.type == "f32":
        return lambda a: flush_subnormals(a, "f32")
    return lambda a: decode(a, op.type)


def _float_to_integer(op: Operation) -> Compute:
    dtype = PTX_DTYPES[op.types[0]]
    limits = np.iinfo(dtype)
    to_integer, numbers = TO_INTEGER[op.required(_INTEGER_MODES)[:2]], _source_numbers(op)
    op.has("sat")
    top_bit = limits.min or limits.max // 2 + 1
    for_nan = top_bit if op.type == "f64" or dtype.itemsize == 8 else 0

    def compute(a: Array) -> Array:
        whole = to_integer(numbers(a).astype(np.float64))
        converted = np.where(whole >= float(limits.max), limits.max, np.maximum(whole, limits.min).astype(dtype))
        return np.where(np.isnan(whole), for_nan, converted)

    return compute


def _to_float(op: Operation, target: str) -> Compute:
    mode = op.option((*ROUNDING_MODES, "rna", *_INTEGER_MODES)) or "rn"
    flushes_result = "ftz" in op.unread and target == "f32"
    numbers, clamp = _source_numbers(op), result_clamp(op)
    largest = FORMATS[target].largest if op.has("satfinite") else None

    def compute(a: Array) -> Array:
        values = numbers(a)
        if mode in _INTEGER_MODES:
            values = TO_INTEGER[mode[:2]](values)
        elif mode != "rn" or target in ("bf16", "tf32"):
            values = _round(values, target, mode)
        if flushes_result:
            values = flush_subnormals(values, target)
        if largest is not None:
            values = np.clip(values, -largest, largest)
        return encode(clamp(values) if clamp else values, target)

    return compute


def _round(values: Array, target: str, mode: str) -> Array:
    if values.dtype.kind == "f" or values.itemsize < 8:
        return round_to(values.astype(np.float64), target, mode)
    low = values & 0xFFFFFFFF
    value, residual = exact_sum((values - low).astype(np.float64), low.astype(np.float64))
    return round_to(value, target, mode, residual)
