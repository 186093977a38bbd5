"""`wmma`. PTX leaves open which lane holds which element of a fragment, so ours hold the matrix row by row."""

import re
from collections.abc import Iterator
from math import prod

import numpy as np

from warpwise.emulator.instruction import Operand
from warpwise.emulator.machine import Access, Machine, Step
from warpwise.emulator.semantics.operation import Operation, Reader, Writer
from warpwise.emulator.semantics.transfers import columns, describe_access
from warpwise.emulator.semantics.warps import present_members
from warpwise.emulator.threads import WARP
from warpwise.emulator.values import PTX_DTYPES, UNSIGNED, Array, bits_of, decode, encode

ALL_LANES = 0xFFFFFFFF
_WIDEST_ACCESS = 16
_TF32_BITS = 0xFFFFE000


def warp_matrix(op: Operation) -> Step:
    action = op.required(("load", "store", "mma"))
    op.has("aligned")
    shape = op.required(modifier for modifier in op.unread if re.fullmatch(r"m\d+n\d+k\d+", modifier))
    m, n, k = map(int, re.findall(r"\d+", shape))
    shapes = {"a": (m, k), "b": (k, n), "c": (m, n), "d": (m, n)}
    check_warp = present_members(op, ALL_LANES)
    step = _multiply(op, shapes) if action == "mma" else _transfer(op, shapes[op.required(shapes)], action == "load")

    def whole_warp(machine: Machine) -> None:
        check_warp(machine)
        step(machine)

    return whole_warp


def _fragment_reader(op: Operation, registers: tuple[Operand, ...], ptx_type: str, shape: tuple[int, int]) -> Reader:
    readers = [op.reader(register, "b64" if ptx_type == "f64" else "b32") for register in registers]

    def read(machine: Machine) -> Array:
        held = columns([np.broadcast_to(reader(machine), machine.threads.width) for reader in readers])
        elements = np.ascontiguousarray(held).view(PTX_DTYPES[ptx_type]).reshape(len(held) // WARP, -1)
        return elements[:, : prod(shape)].reshape(-1, *shape)

    return read


def _fragment_writer(op: Operation, registers: tuple[Operand, ...]) -> Writer:
    writers = [op.writer(register) for register in registers]

    def write(machine: Machine, matrices: Array) -> None:
        words = np.ascontiguousarray(matrices).reshape(len(matrices), -1).view(UNSIGNED[max(4, matrices.itemsize)])
        # Some fragments have room for the matrix several times over.
        held = np.tile(words, len(writers) * WARP // words.shape[1]).reshape(-1, len(writers))
        for writer, column in zip(writers, held.T, strict=True):
            writer(machine, column)

    return write


def _transfer(op: Operation, shape: tuple[int, int], is_load: bool) -> Step:
    by_column = op.required(("row", "col")) == "col"
    lines, line_length = shape[::-1] if by_column else shape
    size, per_lane = op.dtype.itemsize, prod(shape) // WARP
    is_shared = describe_access(op, UNSIGNED[size]).is_shared
    access = Access(op.instruction, is_shared, UNSIGNED[size], min(per_lane, _WIDEST_ACCESS // size))
    base = op.address_reader(op.operands[is_load], is_shared)
    stride = op.reader(op.operands[2] if len(op.operands) > 2 else line_length, "s32")

    def pieces(machine: Machine) -> Iterator[tuple[int, Array]]:
        lanes = machine.lanes
        first = lanes.pick(machine.threads.lane_in_warp).astype(np.int64) * per_lane
        for start in range(0, per_lane, access.elements):
            line, place = np.divmod(first + start, line_length)
            yield start, base(machine) + (line * lanes.pick(stride(machine)) + place) * size

    if is_load:
        write = _fragment_writer(op, op.items(0))

        def load(machine: Machine) -> None:
            lanes = machine.lanes
            loaded = [machine.environment.load(access, lanes, addresses) for _, addresses in pieces(machine)]
            held = lanes.spread(np.broadcast_to(np.concatenate(loaded, axis=1), (lanes.count, per_lane)))
            matrices = held.reshape(-1, lines, line_length)
            write(machine, matrices.swapaxes(1, 2) if by_column else matrices)

        return load
    read = _fragment_reader(op, op.items(1), op.type, shape)

    def store(machine: Machine) -> None:
        matrices = bits_of(read(machine))
        held = machine.lanes.pick((matrices.swapaxes(1, 2) if by_column else matrices).reshape(-1, per_lane))
        for start, addresses in pieces(machine):
            machine.environment.store(access, machine.lanes, addresses, held[:, start : start + access.elements])

    return store


def _multiply(op: Operation, shapes: dict[str, tuple[int, int]]) -> Step:
    op.ignore("row", "col", "rn")
    if len(op.types) not in (2, 4):
        raise op.unsupported()
    result_type, *operand_types = op.types if len(op.types) == 4 else (op.types[0], "f16", "f16", op.types[1])
    readers = [
        (_fragment_reader(op, op.items(position), ptx_type, shapes[name]), ptx_type)
        for position, (name, ptx_type) in enumerate(zip("abc", operand_types, strict=True), 1)
    ]
    write = _fragment_writer(op, op.items(0))

    def step(machine: Machine) -> None:
        a, b, c = (as_doubles(read(machine), ptx_type) for read, ptx_type in readers)
        total = a @ b + c
        write(machine, encode(total.astype(np.int64) if result_type == "s32" else total, result_type))

    return step


def as_doubles(stored: Array, ptx_type: str) -> Array:
    if ptx_type == "tf32":
        stored = (bits_of(stored) & _TF32_BITS).view(np.float32)
    return decode(stored, ptx_type).astype(np.float64)
