"""The contents of a buffer before a launch."""

import zlib

import numpy as np

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer, Fill
from warpwise.emulator.values import PTX_DTYPES, PTX_TYPES, Array, to_stored

_STAND_INS = {
    "texture": "is a texture or a surface, so the kernel can be forecast but not run; pass a plain pointer",
    "pointers": "holds pointers, so the kernel can be forecast but not run; pass flat arrays",
}


def generate(buffer: Buffer, seed: int) -> Array:
    """Seeded by the buffer's name too, so that two buffers with one fill differ. With no fill, all bits are set."""
    if buffer.fill and buffer.fill.kind in _STAND_INS:
        raise UnsupportedError(f"`{buffer.name}` {_STAND_INS[buffer.fill.kind]}")
    if buffer.count is None:
        raise InputError(f"the size of `{buffer.name}` is not known: give its `count` in a spec")
    if buffer.fill is None:
        return np.full(buffer.count * TYPE_BYTES[buffer.type], 255, np.uint8).view(PTX_DTYPES[PTX_TYPES[buffer.type]])
    random = np.random.default_rng([seed, zlib.crc32(buffer.name.encode(errors="replace"))])
    return to_stored(_draw(buffer.fill, buffer.count, buffer.type in FLOAT_TYPES, random), buffer.type)


def _draw(fill: Fill, count: int, is_float: bool, random: np.random.Generator) -> Array:
    match fill.kind:
        case "zeros" | "constant":
            return np.full(count, fill.low if fill.kind == "constant" else 0)
        case "permutation":
            return random.permutation(count)
        case "offsets" if fill.low and not fill.high:
            gaps = random.exponential(fill.low, count).astype(np.int64)
            return np.cumsum(gaps) - gaps
        case "offsets":
            offsets = np.sort(random.integers(0, int(fill.high) + 1, count))
            offsets[:1], offsets[-1:] = 0, int(fill.high)
            return offsets
    values: Array
    if is_float and fill.kind != "randint":
        values = random.uniform(fill.low, fill.high, count)
    else:
        low = int(fill.low)
        high = max(int(fill.high), low + 1)
        values = random.integers(low, high, count, dtype=np.uint64 if high > 2**63 else np.int64)
    return np.sort(values) if fill.kind == "sorted" else values
