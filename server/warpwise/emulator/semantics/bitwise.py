"""Logic, shifts and bit fields."""

from collections.abc import Mapping

import numpy as np

from warpwise.emulator.machine import Step
from warpwise.emulator.semantics.operation import Compute, Operation, Semantics
from warpwise.emulator.values import Array, bits_of, join_bits


def _plain(function: Compute) -> Semantics:
    return lambda op: op.apply(function)


def _shift(op: Operation) -> Step:
    # NumPy, like PTX, shifts everything out when the amount is the width or more.
    shift = np.left_shift if op.opcode == "shl" else np.right_shift
    if isinstance(constant := op.operands[2], int) and 0 <= constant < op.bits:
        return op.apply(shift)
    return op.apply(lambda a, amount: shift(a, np.minimum(amount, op.bits).astype(a.dtype)), op.type, "u32")


def _funnel_shift(op: Operation) -> Step:
    is_left, wraps = op.required("lr") == "l", op.required(("wrap", "clamp")) == "wrap"

    def compute(low: Array, high: Array, amount: Array) -> Array:
        amount = amount & 31 if wraps else np.minimum(amount, 32)
        joined = join_bits([low, high])
        shifted: Array = joined << amount >> 32 if is_left else joined >> amount
        return shifted.astype(np.uint32)

    return op.apply(compute)


def _bit_length(values: Array) -> Array:
    smeared = bits_of(values)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> shift
    lengths: Array = np.bitwise_count(smeared).astype(np.uint32)
    return lengths


def _find_bit(op: Operation) -> Step:
    as_shift = op.has("shiftamt")

    def compute(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where(length == 0, 0xFFFFFFFF, op.bits - length if as_shift else length - 1)

    return op.apply(compute)


def _reverse(a: Array) -> Array:
    reversed_bytes = np.packbits(np.unpackbits(np.ascontiguousarray(a).view(np.uint8)), bitorder="little")
    return np.asarray(reversed_bytes.view(a.dtype).byteswap())


def _field_mask(length: Array, like: Array) -> Array:
    mask: Array = ~(~np.zeros(1, like.dtype) << length.astype(like.dtype))
    return mask


def _extract(a: Array, position: Array, length: Array) -> Array:
    position, length = position & 0xFF, length & 0xFF
    mask = _field_mask(length, bits_of(a)).view(a.dtype)
    field: Array = (a >> position.astype(a.dtype)) & mask
    if a.dtype.kind == "u":
        return field
    sign = (a >> np.minimum(position + length - 1, 8 * a.itemsize - 1).astype(a.dtype)) & 1
    return np.where((sign == 1) & (length > 0), field | ~mask, field)


def _insert(field: Array, into: Array, position: Array, length: Array) -> Array:
    shift = (position & 0xFF).astype(into.dtype)
    mask = _field_mask(length & 0xFF, into) << shift
    inserted: Array = into & ~mask | field << shift & mask
    return inserted


def _permute(a: Array, b: Array, selectors: Array) -> Array:
    source = join_bits([a, b])
    picked = []
    for position in range(4):
        selector = selectors >> 4 * position
        byte = (source >> 8 * (selector & 7)).astype(np.uint8)
        picked.append(np.where(selector & 8, (byte.view(np.int8) >> 7).view(np.uint8), byte))
    return join_bits(picked)


def _bit_mask(op: Operation) -> Step:
    wraps = op.required(("wrap", "clamp")) == "wrap"

    def compute(position: Array, length: Array) -> Array:
        position, length = (position & 31, length & 31) if wraps else (position, length)
        return np.asarray(_field_mask(length, length) << position)

    return op.apply(compute)


def _extend(op: Operation) -> Step:
    wraps = op.required(("wrap", "clamp")) == "wrap"
    start = np.zeros(1, np.uint32)
    return op.apply(lambda a, bits: _extract(a, start, bits & 31 if wraps else np.minimum(bits, 32)), op.type, "u32")


def _find_nth_set(mask: Array, base: Array, offset: Array) -> Array:
    """The position of the `offset`-th set bit, counting up from `base`, or down for a negative offset."""
    positions = np.arange(32, dtype=np.uint32)
    base, offset = base[:, None], offset[:, None]
    is_set = mask[:, None] >> positions & 1 == 1
    up, down = is_set & (positions >= base), is_set & (positions <= base)
    found = (
        up & (up.cumsum(axis=1) == offset)
        | down & (down[:, ::-1].cumsum(axis=1)[:, ::-1] == -offset)
        | up & down & (offset == 0)
    )
    return np.where(found.any(axis=1), found.argmax(axis=1), -1).astype(np.uint32)


def _lookup_logic(a: Array, b: Array, c: Array, table: Array) -> Array:
    result = np.zeros(1, np.uint32)
    for row in range(8):
        if table[0] >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


BITWISE_SEMANTICS: Mapping[str, Semantics] = {
    "and": _plain(np.bitwise_and),
    "or": _plain(np.bitwise_or),
    "xor": _plain(np.bitwise_xor),
    "not": _plain(np.invert),
    "cnot": _plain(lambda a: (a == 0).astype(a.dtype)),
    "lop3": _plain(_lookup_logic),
    "shl": _shift,
    "shr": _shift,
    "shf": _funnel_shift,
    "popc": _plain(lambda a: np.bitwise_count(a).astype(np.uint32)),
    "clz": _plain(lambda a: 8 * a.itemsize - _bit_length(a)),
    "bfind": _find_bit,
    "brev": _plain(_reverse),
    "bfe": lambda op: op.apply(_extract, op.type, "u32", "u32"),
    "bfi": lambda op: op.apply(_insert, op.type, op.type, "u32", "u32"),
    "prmt": _plain(_permute),
    "bmsk": _bit_mask,
    "szext": _extend,
    "fns": lambda op: op.apply(_find_nth_set, "u32", "u32", "s32"),
}
