"""Loads, stores, address conversions and asynchronous copies."""

from collections.abc import Mapping

import numpy as np

from warpwise.emulator.layout import SLOT_BITS, narrow_to_shared, widen_shared
from warpwise.emulator.machine import Access, AsyncCopy, Machine, Step
from warpwise.emulator.semantics.operation import Operation, Semantics
from warpwise.emulator.threads import Lanes
from warpwise.emulator.values import UNSIGNED, Array, DType, bits_of

_SPACES = ("global", "shared", "shared::cta", "local", "const", "param", "param::entry")
_CACHE_HINTS = ("nc", "ca", "cg", "cs", "cv", "lu", "wb", "wt", "volatile", "weak")
SCOPES = ("cta", "gpu", "sys")
ORDERS = ("relaxed", "acquire", "release", "acq_rel")


def describe_access(op: Operation, dtype: DType, is_atomic: bool = False) -> Access:
    space = op.option(_SPACES) or "generic"
    elements = int((op.option(("v2", "v4", "v8")) or "v1")[1:])
    # A volatile global is how threads signal each other. A volatile shared one relies on lockstep, which is a race.
    order = op.option(ORDERS)
    is_ordered = order is not None or (space == "global" and op.has("volatile"))
    releases = order in ("release", "acq_rel")
    op.option(SCOPES)
    while op.option(_CACHE_HINTS):
        pass
    op.ignore("L1::", "L2::")
    return Access(op.instruction, space.startswith("shared"), dtype, elements, is_atomic or is_ordered, releases)


def columns(arrays: list[Array]) -> Array:
    return arrays[0][:, None] if len(arrays) == 1 else np.stack(np.broadcast_arrays(*arrays), axis=1)


def _load(op: Operation) -> Step:
    access, dtype = describe_access(op, UNSIGNED[op.dtype.itemsize]), op.dtype
    addresses = op.address_reader(op.operands[1], access.is_shared)
    writers = [op.writer(target) for target in op.items(0)]

    def step(machine: Machine) -> None:
        loaded = machine.environment.load(access, machine.lanes, addresses(machine))
        for element, write in enumerate(writers):
            write(machine, machine.lanes.spread(loaded[:, element]).view(dtype))

    return step


def _store(op: Operation) -> Step:
    access = describe_access(op, UNSIGNED[op.dtype.itemsize])
    addresses = op.address_reader(op.operands[0], access.is_shared)
    readers = [op.reader(source, op.type) for source in op.items(1)]

    def step(machine: Machine) -> None:
        values = columns([bits_of(machine.lanes.pick(read(machine))) for read in readers])
        machine.environment.store(access, machine.lanes, addresses(machine), values)

    return step


def _convert_address(op: Operation) -> Step:
    from_generic = op.has("to")
    if not op.required(_SPACES).startswith("shared"):
        return op.apply(lambda addresses: addresses)
    convert = narrow_to_shared if from_generic else widen_shared
    return op.apply(lambda addresses: convert(addresses).astype(op.dtype))


def _is_in_space(op: Operation) -> Step:
    space = op.required(_SPACES).partition("::")[0]
    read, write = op.reader(op.operands[1], "u64"), op.writer(op.operands[0])

    def step(machine: Machine) -> None:
        slots = [slot for slot, region in machine.environment.layout.regions.items() if region.space == space]
        write(machine, np.isin(read(machine) >> SLOT_BITS, slots))

    return step


def _copy_async(op: Operation) -> Step:
    op.required(("async",))
    action = op.option(("commit_group", "wait_group", "wait_all"))
    if action is None:
        return _start_copy(op)
    allowed = op.operands[0] if action == "wait_group" and isinstance(op.operands[0], int) else 0

    def step(machine: Machine) -> None:
        if action != "wait_group":
            machine.committed_groups = machine.committed_groups + machine.lanes.mask
        if action != "commit_group":
            machine.copies = [copy for copy in machine.copies if _still_in_flight(machine, copy, allowed)]

    return step


def _start_copy(op: Operation) -> Step:
    """The destination holds nothing until the wait, so a missing wait shows as an uninitialised read."""
    op.required(("ca", "cg"))
    op.ignore("shared", "global", "L2::")
    size = op.operands[2]
    if not isinstance(size, int):
        raise op.unsupported()
    to_shared = Access(op.instruction, True, UNSIGNED[1], size)
    target, source = op.address_reader(op.operands[0], True), op.address_reader(op.operands[1], False)
    extent = op.operands[3] if len(op.operands) > 3 else size
    is_switch = isinstance(extent, str) and op.program.register_types.get(extent) == "pred"
    read_extent = op.reader(extent, "pred" if is_switch else "u32")

    def step(machine: Machine) -> None:
        lanes, extents = machine.lanes, read_extent(machine)
        extents = np.where(extents, 0, size) if is_switch else np.minimum(extents, size)
        values = _load_prefixes(machine, op, lanes.spread(source(machine)), extents, size)
        machine.environment.store(to_shared, lanes, target(machine), None)
        machine.copies.append(
            AsyncCopy(to_shared, lanes, lanes.spread(target(machine)), values, machine.committed_groups)
        )

    return step


def _load_prefixes(machine: Machine, op: Operation, addresses: Array, extents: Array, size: int) -> Array:
    """The first `extents` bytes at each address, then zeros up to `size`."""
    values = np.zeros((machine.threads.width, size), np.uint8)
    if whole := machine.lanes.where(extents == size):
        access = Access(op.instruction, False, UNSIGNED[1], size)
        values[whole.index] = machine.environment.load(access, whole, whole.pick(addresses))
    one_byte = Access(op.instruction, False, UNSIGNED[1])
    for byte in range(size):
        if not (partial := machine.lanes.where((extents > byte) & (extents < size))):
            break
        values[partial.index, byte] = machine.environment.load(one_byte, partial, partial.pick(addresses) + byte)[:, 0]
    return values


def _still_in_flight(machine: Machine, copy: AsyncCopy, groups_allowed: int) -> bool:
    due = copy.lanes.where(machine.lanes.mask & (copy.group < machine.committed_groups - groups_allowed))
    if due:
        machine.environment.store(copy.access, due, due.pick(copy.addresses), due.pick(copy.values))
        copy.lanes = Lanes(copy.lanes.mask & ~due.mask)
    return copy.lanes.count > 0


TRANSFER_SEMANTICS: Mapping[str, Semantics] = {
    "ld": _load,
    "ldu": _load,
    "st": _store,
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    "cp": _copy_async,
}
