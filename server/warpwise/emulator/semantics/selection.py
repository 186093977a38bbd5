"""Moves, comparisons and selection."""

from collections.abc import Callable, Mapping

import numpy as np

from warpwise.emulator.machine import Machine, Step
from warpwise.emulator.semantics.floats import flush_subnormals, unpack_numbers
from warpwise.emulator.semantics.operation import Compute, Operation, Semantics
from warpwise.emulator.values import PTX_DTYPES, Array, encode, is_float, join_bits, split_bits

COMPARISONS: Mapping[str, Compute] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_COMBINERS: Mapping[str, Compute] = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def _move(op: Operation) -> Step:
    targets, sources = op.items(0), op.items(1)
    if len(sources) > 1:
        readers = [op.reader(source, f"b{op.bits // len(sources)}") for source in sources]
        write = op.writer(targets[0])
        return lambda machine: write(machine, join_bits([read(machine) for read in readers]).view(op.dtype))
    read, writers = op.reader(sources[0], op.type), [op.writer(target) for target in targets]
    if len(writers) == 1:
        return lambda machine: writers[0](machine, read(machine))

    def unpack(machine: Machine) -> None:
        for write, piece in zip(writers, split_bits(read(machine), len(writers)), strict=True):
            write(machine, piece)

    return unpack


def _comparison(op: Operation, with_opposite: bool) -> Callable[[Machine], list[Array]]:
    """One truth for each packed element, or the truth and then its opposite, joined with any third operand."""
    compare, flushes = COMPARISONS[op.required(COMPARISONS)], op.has("ftz")
    combine = _COMBINERS.get(op.option(_COMBINERS) or "")
    first, second = (op.reader(operand, op.type) for operand in op.operands[1:3])
    third = op.reader(op.operands[3], "pred") if combine else None

    def numbers(stored: Array) -> list[Array]:
        unpacked = unpack_numbers(stored, op.type)
        return [flush_subnormals(piece, op.type.removesuffix("x2")) for piece in unpacked] if flushes else unpacked

    def truths(machine: Machine) -> list[Array]:
        results = list(map(compare, numbers(first(machine)), numbers(second(machine))))
        if with_opposite and len(results) == 1:
            results.append(~results[0])
        return [combine(result, third(machine)) for result in results] if combine and third else results

    return truths


def _set_predicate(op: Operation) -> Step:
    writers = [op.writer(target) for target in op.items(0)]
    if len(writers) == 1 and len(op.unread) == 1 and op.type != "bf16":
        return op.apply(COMPARISONS[op.required(COMPARISONS)])
    truths = _comparison(op, len(writers) == 2)

    def step(machine: Machine) -> None:
        for write, truth in zip(writers, truths(machine), strict=True):
            write(machine, truth)

    return step


def _set_value(op: Operation) -> Step:
    truths, write = _comparison(op, False), op.writer(op.operands[0])
    target = op.types[0]
    if is_float(target):
        true = encode(np.ones(1), target.removesuffix("x2"))
    else:
        true = ~np.zeros(1, np.uint16 if op.type.endswith("x2") else PTX_DTYPES[target])
    return lambda machine: write(machine, join_bits([true * truth for truth in truths(machine)]))


def _select(a: Array, b: Array, condition: Array) -> Array:
    return (a if condition[0] else b) if condition.size == 1 else np.where(condition, a, b)


def _select_by_sign(op: Operation) -> Step:
    return op.apply(lambda a, b, sign: _select(a, b, sign >= 0), op.types[0], op.types[0])


SELECTION_SEMANTICS: Mapping[str, Semantics] = {
    "mov": _move,
    "setp": _set_predicate,
    "set": _set_value,
    "selp": lambda op: op.apply(_select, op.type, op.type, "pred"),
    "slct": _select_by_sign,
}
