"""`atom` and `red`. Lanes that meet on one address take turns."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from warpwise.emulator.machine import Machine, Step
from warpwise.emulator.semantics.floats import unpack_numbers
from warpwise.emulator.semantics.operation import Compute, Operation
from warpwise.emulator.semantics.transfers import columns, describe_access
from warpwise.emulator.values import Array, encode, join_bits

_COMBINERS: Mapping[str, Compute] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda _old, new: new,
}


def atomic(op: Operation) -> Step:
    name = op.required((*_COMBINERS, "cas"))
    op.has("noftz")
    access = describe_access(op, op.dtype, is_atomic=True)
    first = int(op.opcode == "atom")
    addresses = op.address_reader(op.operands[first], access.is_shared)
    positions = range(first + 1, first + (3 if name == "cas" else 2))
    sources = [[op.reader(item, op.type) for item in op.items(position)] for position in positions]
    is_read = not op.program.read_registers.isdisjoint(op.instruction.writes())
    writers = [op.writer(target) for target in op.items(0)] if is_read else []
    in_turn: Compute = (
        _swap_in_turn if name == "cas" else partial(_in_turn if is_read else _unseen, _combiner(name, op.type))
    )

    def step(machine: Machine) -> None:
        lanes = machine.lanes

        def update(rows: Array, index: Array, chosen: Array | None) -> Array:
            found = []
            for cells, readers in zip(rows.T, zip(*sources, strict=True), strict=True):
                operands = [np.broadcast_to(lanes.pick(read(machine)), lanes.count) for read in readers]
                found.append(in_turn(cells, index, *(item if chosen is None else item[chosen] for item in operands)))
            return columns(found)

        found = machine.environment.update(access, lanes, addresses(machine), update)
        for write, column in zip(writers, found.T, strict=False):
            write(machine, lanes.spread(column))

    return step


def _combiner(name: str, ptx_type: str) -> Compute:
    combine = _COMBINERS[name]
    if ptx_type not in ("bf16", "bf16x2", "f16x2"):
        return combine

    def on_packed(old: Array, new: Array) -> Array:
        pairs = zip(unpack_numbers(old, ptx_type), unpack_numbers(new, ptx_type), strict=True)
        return join_bits([encode(combine(a, b), ptx_type.removesuffix("x2")) for a, b in pairs])

    return on_packed


def _unseen(combine: Compute, cells: Array, index: Array, values: Array) -> Array:
    """For when nothing reads what the lanes found."""
    if not isinstance(combine, np.ufunc):
        return _in_turn(combine, cells, index, values)
    combine.at(cells, index, values)
    return values


def _in_turn(combine: Compute, cells: Array, index: Array, values: Array) -> Array:
    order = np.argsort(index, kind="stable")
    starts = np.flatnonzero(np.diff(index[order], prepend=-1))
    sizes = np.diff(starts, append=len(index))
    found = np.empty(len(index), cells.dtype)
    if isinstance(combine, np.ufunc) and len(starts) < sizes.max():
        for group in np.split(order, starts[1:]):
            cell = index[group[:1]]
            running = combine.accumulate(np.concatenate([cells[cell], values[group]]), dtype=cells.dtype)
            found[group], cells[cell] = running[:-1], running[-1]
        return found
    for turn in range(sizes.max()):
        lanes = order[starts[sizes > turn] + turn]
        found[lanes] = cells[index[lanes]]
        cells[index[lanes]] = combine(found[lanes], values[lanes])
    return found


def _swap_in_turn(cells: Array, index: Array, expected: Array, new: Array) -> Array:
    """Only a lane that finds what it expects changes a cell, so each round settles every lane up to the next one."""
    found = np.empty(len(index), cells.dtype)
    waiting = np.arange(len(index))
    while len(waiting):
        found[waiting] = cells[index[waiting]]
        matching = waiting[(found[waiting] == expected[waiting]) & (found[waiting] != new[waiting])]
        if not len(matching):
            break
        changed, first = np.unique(index[matching], return_index=True)
        winners = matching[first]
        cells[changed] = new[winners]
        rival = np.searchsorted(changed, index[waiting]).clip(max=len(changed) - 1)
        waiting = waiting[(changed[rival] == index[waiting]) & (waiting > winners[rival])]
    return found
