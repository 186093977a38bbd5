"""Generated data on the device, quickly and with little host memory."""

from dataclasses import replace

from warpwise.domain.errors import InputError
from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Buffer
from warpwise.gpu.driver import Driver
from warpwise.workload.data import generate

# A prime, so that no row length or tile size lines up with the repeats.
PIECE_ELEMENTS = 1_048_573
_FEW_VALUES = PIECE_ELEMENTS // 16
_ORDERED_KINDS = ("sorted", "offsets", "permutation")
_MOST_ORDERED_ELEMENTS = 1 << 28


def size_bytes(buffer: Buffer) -> int:
    if buffer.count is None:
        raise InputError(f"the size of `{buffer.name}` is not known: give its `count` in a spec")
    return buffer.count * TYPE_BYTES[buffer.type]


def fill(driver: Driver, address: int, buffer: Buffer) -> None:
    """The same data every time. A buffer with no fill gets all bits set, so that what is never written shows."""
    count, element_bytes = buffer.count or 0, TYPE_BYTES[buffer.type]
    is_ordered = buffer.fill is not None and buffer.fill.kind in _ORDERED_KINDS
    if is_ordered and count > _MOST_ORDERED_ELEMENTS:
        raise InputError(f"`{buffer.name}` has {count:,} elements, and its fill allows {_MOST_ORDERED_ELEMENTS:,}")
    done = 0
    while done < count:
        if done and _may_repeat(buffer):
            length = min(done, count - done)
            driver.copy(address + done * element_bytes, address, length * element_bytes)
        else:
            length = count if is_ordered else min(PIECE_ELEMENTS, count - done)
            driver.upload(address + done * element_bytes, generate(replace(buffer, count=length), seed=done))
        done += length


def _may_repeat(buffer: Buffer) -> bool:
    """Integers from a wide range may be indices, and repeated ones would find their targets in L2."""
    fill = buffer.fill
    if fill is None or fill.kind in ("zeros", "constant"):
        return True
    return (buffer.type in FLOAT_TYPES and fill.kind == "uniform") or fill.high - fill.low <= _FEW_VALUES
