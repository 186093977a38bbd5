"""A kernel's arguments as the bytes that a launch passes."""

from collections.abc import Callable

from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Argument, Buffer, Scalar
from warpwise.emulator.values import to_stored


def pack_argument(argument: Argument, address_of: Callable[[Buffer], int]) -> bytes:
    """`address_of` gives the address of a buffer's first element; `Buffer.offset` is added here."""
    if isinstance(argument, Buffer):
        return (address_of(argument) + argument.offset * TYPE_BYTES[argument.type]).to_bytes(8, "little")
    if isinstance(argument, Scalar):
        if argument.type in FLOAT_TYPES:
            return to_stored(float(argument.value), argument.type).tobytes()
        size = TYPE_BYTES[argument.type]
        return (int(argument.value) % (1 << 8 * size)).to_bytes(size, "little")
    packed = bytearray(argument.size_bytes)
    for offset, member in argument.members:
        data = pack_argument(member, address_of)
        packed[offset : offset + len(data)] = data
    return bytes(packed)
