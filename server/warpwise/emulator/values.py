"""How values of each type are held in NumPy arrays."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpwise.domain.launch import ValueType
from warpwise.emulator.rounding import FORMATS, round_to

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

PTX_DTYPES: Mapping[str, DType] = {
    "pred": np.dtype(np.bool_),
    **{f"{kind}{bits}": np.dtype(f"u{bits // 8}") for kind in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    "bf16": np.dtype(np.uint16),
    "tf32": np.dtype(np.float32),
    **dict.fromkeys(("f16x2", "bf16x2", "s16x2", "u16x2"), np.dtype(np.uint32)),
}
PTX_TYPES: Mapping[ValueType, str] = {
    "bool": "u8", "int8": "s8", "uint8": "u8", "int16": "s16", "uint16": "u16", "int": "s32", "unsigned": "u32",
    "int64": "s64", "uint64": "u64", "half": "f16", "bfloat16": "bf16", "float": "f32", "double": "f64",
}  # fmt: skip
UNSIGNED: Mapping[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def is_float(ptx_type: str) -> bool:
    return ptx_type.removesuffix("x2") in FORMATS


def bits_of(values: Array) -> Array:
    return values.view(UNSIGNED[values.itemsize])


def reinterpret(values: Array, dtype: DType) -> Array:
    """The same bits as another type; a narrower type takes the low bits."""
    if values.itemsize != dtype.itemsize:
        values = bits_of(values).astype(UNSIGNED[dtype.itemsize])
    return values.view(dtype)


def decode(stored: Array, ptx_type: str) -> Array:
    """Stored values as numbers that NumPy can compute with: it has no bfloat16."""
    return (stored.astype(np.uint32) << 16).view(np.float32) if ptx_type == "bf16" else stored


def encode(numbers: Array, ptx_type: str) -> Array:
    """Numbers as they are stored, rounded to nearest."""
    if ptx_type != "bf16":
        return numbers.astype(PTX_DTYPES[ptx_type], copy=False)
    rounded = round_to(numbers.astype(np.float64), "bf16", "rn").astype(np.float32)
    return (rounded.view(np.uint32) >> 16).astype(np.uint16)


def to_stored(numbers: ArrayLike, value_type: ValueType) -> Array:
    """Numbers converted as C converts them to an argument's type."""
    with np.errstate(all="ignore"):
        return encode(np.atleast_1d(numbers), PTX_TYPES[value_type])


def to_numbers(stored: Array, value_type: ValueType) -> Array:
    return decode(stored, PTX_TYPES[value_type])


def split_bits(values: Array, parts: int) -> list[Array]:
    """Each value cut into equal pieces, the low bits first."""
    pieces = np.ascontiguousarray(values).view(UNSIGNED[values.itemsize // parts]).reshape(-1, parts)
    return list(pieces.T)


def join_bits(pieces: list[Array]) -> Array:
    columns = np.stack(np.broadcast_arrays(*map(bits_of, pieces)), axis=1)
    return columns.view(UNSIGNED[columns.itemsize * len(pieces)]).reshape(-1)
