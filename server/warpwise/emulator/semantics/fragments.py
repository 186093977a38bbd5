"""`mma.sync` and `ldmatrix`, for which the PTX ISA says which lane holds which element.

Each register holds a tile of 8 rows: four lanes to a row, and as many elements to a lane as fit its 32 bits.
"""

import re

import numpy as np

from warpwise.emulator.machine import Access, Machine, Step
from warpwise.emulator.semantics.matrices import ALL_LANES, as_doubles
from warpwise.emulator.semantics.operation import Operation, Reader
from warpwise.emulator.semantics.transfers import columns, describe_access
from warpwise.emulator.semantics.warps import present_members
from warpwise.emulator.threads import WARP
from warpwise.emulator.values import PTX_DTYPES, UNSIGNED, Array, encode

_ROWS = 8
_LANES_PER_ROW = 4


def multiply_fragments(op: Operation) -> Step:
    shape = op.required(modifier for modifier in op.unread if re.fullmatch(r"m(8|16)n8k\d+", modifier))
    m, _, k = map(int, re.findall(r"\d+", shape))
    result_type, a_type, b_type, c_type = op.types
    for modifier in ("aligned", "row", "col"):
        op.required((modifier,))
    check_warp = present_members(op, ALL_LANES)
    read_a, read_b = _matrix_reader(op, 1, a_type, m, k), _matrix_reader(op, 2, b_type, _ROWS, k)
    read_c = _matrix_reader(op, 3, c_type, m, _ROWS, per_lane=2)
    writers = [op.writer(register) for register in op.items(0)]

    def step(machine: Machine) -> None:
        check_warp(machine)
        total = read_a(machine) @ read_b(machine).swapaxes(1, 2) + read_c(machine)
        stored = encode(total.astype(np.int64) if result_type == "s32" else total, result_type)
        by_lane = stored.reshape(len(stored), m // _ROWS, WARP, 2).swapaxes(1, 2).reshape(machine.threads.width, -1)
        words = np.ascontiguousarray(by_lane).view(UNSIGNED[max(4, stored.itemsize)])
        for write, column in zip(writers, words.T, strict=True):
            write(machine, column)

    return step


def _matrix_reader(op: Operation, position: int, ptx_type: str, rows: int, length: int, per_lane: int = 0) -> Reader:
    """A matrix for each warp. Its tiles go down first, then across."""
    dtype = PTX_DTYPES[ptx_type]
    per_lane = per_lane or max(1, 4 // dtype.itemsize)
    readers = [op.reader(register, "b64" if ptx_type == "f64" else "b32") for register in op.items(position)]
    if len(readers) * max(4, dtype.itemsize) * WARP != rows * length * dtype.itemsize:
        raise op.unsupported()

    def read(machine: Machine) -> Array:
        held = columns([np.broadcast_to(reader(machine), machine.threads.width) for reader in readers])
        numbers = as_doubles(np.ascontiguousarray(held).view(dtype), ptx_type)
        tiles = numbers.reshape(len(held) // WARP, _ROWS, _LANES_PER_ROW, -1, rows // _ROWS, per_lane)
        return tiles.transpose(0, 4, 1, 3, 2, 5).reshape(-1, rows, length)

    return read


def load_matrices(op: Operation) -> Step:
    for modifier in ("aligned", "m8n8"):
        op.required((modifier,))
    op.required(("x1", "x2", "x4"))
    transposes, check_warp = op.has("trans"), present_members(op, ALL_LANES)
    access = Access(op.instruction, describe_access(op, UNSIGNED[2]).is_shared, UNSIGNED[2], _ROWS)
    read_addresses = op.address_reader(op.operands[1], access.is_shared)
    writers = [op.writer(register) for register in op.items(0)]

    def step(machine: Machine) -> None:
        check_warp(machine)
        threads = machine.threads
        addresses = machine.lanes.spread(read_addresses(machine))
        rows = np.zeros((threads.width, _ROWS), np.uint16)
        if loading := machine.lanes.where(threads.lane_in_warp < _ROWS * len(writers)):
            rows[loading.index] = machine.environment.load(access, loading, loading.pick(addresses))
        for write, tile in zip(writers, rows.reshape(-1, WARP // _ROWS, _ROWS, _ROWS).swapaxes(0, 1), strict=False):
            write(machine, np.ascontiguousarray(tile.swapaxes(1, 2) if transposes else tile).view(np.uint32).ravel())

    return step
