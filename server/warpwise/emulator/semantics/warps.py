"""Instructions in which the lanes of a warp act together."""

from collections.abc import Callable, Mapping

import numpy as np

from warpwise.domain.errors import UnsupportedError
from warpwise.emulator.instruction import Operand
from warpwise.emulator.machine import Machine, Step
from warpwise.emulator.semantics.operation import Compute, Operation, Reader, Semantics
from warpwise.emulator.threads import WARP, ballot
from warpwise.emulator.values import Array

_REDUCERS: Mapping[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def refuse_split_warps(op: Operation, machine: Machine, named: Array) -> None:
    """CUDA lets the named lanes run a like instruction in another branch. Ours meet only at one instruction."""
    program, name = machine.program, op.instruction.name
    for index, lanes in machine.pending.items():
        if machine.lanes.where(named & lanes.warps.repeat(WARP) != 0) and any(
            other.name == name for other in program.in_other_branch(program.blocks[index], machine.block)
        ):
            raise UnsupportedError(f"the emulator does not run a `{name}` whose lanes are in two branches")


def present_members(op: Operation, mask_operand: Operand) -> Reader:
    """For each lane, the lanes that its member mask names and that are here. One that is elsewhere is a fault."""
    op.has("sync")
    read = op.reader(mask_operand, "b32")

    def members(machine: Machine) -> Array:
        named, lanes = read(machine), machine.lanes
        elsewhere = machine.absent()
        if elsewhere is not None and (absent := lanes.where(named & ballot(elsewhere).repeat(WARP) != 0)):
            refuse_split_warps(op, machine, named)
            what = f"names lanes in its `{op.opcode}` mask that do not take part"
            machine.environment.fault(op.instruction, "absent_lane", absent.index[0], what)
        if unnamed := lanes.where(named >> machine.threads.lane_in_warp & 1 == 0):
            what = f"is missing from its own `{op.opcode}` mask"
            machine.environment.fault(op.instruction, "absent_lane", unnamed.index[0], what)
        present: Array = named & lanes.warps.repeat(WARP)
        return present

    return members


def _shuffle(op: Operation) -> Step:
    mode = op.required(("up", "down", "bfly", "idx"))
    read_value = op.reader(op.operands[1], "b32")
    read_lane, read_control = (op.reader(operand, "s32") for operand in op.operands[2:4])
    members = present_members(op, op.operands[4])
    writers = [op.writer(target) for target in op.items(0)]

    def step(machine: Machine) -> None:
        threads = machine.threads
        own = threads.lane_in_warp.view(np.int32)
        source, in_range = _shuffle_source(mode, own, read_lane(machine) & 31, read_control(machine))
        values = np.broadcast_to(read_value(machine), threads.width).take(threads.lane - own + source)
        if undefined := machine.lanes.where(members(machine) >> source.view(np.uint32) & 1 == 0):
            lane = undefined.index[0]
            what = f"shuffles from lane {source[lane]}, which does not take part"
            byte = machine.environment.undefined(op.instruction, "absent_lane", lane, what)
            values = np.where(undefined.mask, np.uint32(byte * 0x01010101), values)
        for write, result in zip(writers, (values, in_range), strict=False):
            write(machine, result)

    return step


def _shuffle_source(mode: str, own: Array, amount: Array, control: Array) -> tuple[Array, Array]:
    segment = control >> 8 & 31
    bound = own & segment | control & 31 & ~segment
    match mode:
        case "up":
            source = own - amount
        case "down":
            source = own + amount
        case "bfly":
            source = own ^ amount
        case _:
            source = own & segment | amount & ~segment
    in_range = source >= bound if mode == "up" else source <= bound
    return np.where(in_range, source, own), in_range


def _vote(op: Operation) -> Step:
    outcomes: dict[str, Compute] = {
        "ballot": lambda votes, _members: votes,
        "any": lambda votes, _members: votes != 0,
        "all": np.equal,
        "uni": lambda votes, members: (votes == 0) | (votes == members),
    }
    outcome = outcomes[op.required(outcomes)]
    read, members, write = (
        op.reader(op.operands[1], "pred"),
        present_members(op, op.operands[2]),
        op.writer(op.operands[0]),
    )

    def step(machine: Machine) -> None:
        present = members(machine)
        votes = ballot(np.broadcast_to(read(machine), machine.threads.width)).repeat(WARP) & present
        write(machine, outcome(votes, present))

    return step


def _peer_values(op: Operation) -> Callable[[Machine], Array]:
    """For each lane, a row of its whole warp's values."""
    read = op.reader(op.operands[1], op.type)
    return lambda machine: machine.threads.by_warp(read(machine)).repeat(WARP, axis=0)


def _match(op: Operation) -> Step:
    wants_all = op.required(("any", "all")) == "all"
    read, peers, members = op.reader(op.operands[1], op.type), _peer_values(op), present_members(op, op.operands[2])
    writers = [op.writer(target) for target in op.items(0)]

    def step(machine: Machine) -> None:
        present = members(machine)
        equal = ballot((peers(machine) == read(machine)[:, None]).ravel()) & present
        agree = equal == present
        for write, result in zip(writers, (equal * agree, agree) if wants_all else (equal,), strict=False):
            write(machine, result)

    return step


def _reduce(op: Operation) -> Step:
    name = op.required(_REDUCERS)
    if op.dtype.kind == "f":
        raise op.unsupported()
    peers, members, write = _peer_values(op), present_members(op, op.operands[2]), op.writer(op.operands[0])
    limits = np.iinfo(op.dtype)
    neutral = op.dtype.type({"min": limits.max, "max": limits.min, "and": limits.max}.get(name, 0))

    def step(machine: Machine) -> None:
        counted = members(machine)[:, None] >> np.arange(WARP, dtype=np.uint32) & 1
        write(machine, _REDUCERS[name].reduce(np.where(counted, peers(machine), neutral), axis=1, dtype=op.dtype))

    return step


def _active_mask(op: Operation) -> Step:
    write = op.writer(op.operands[0])
    return lambda machine: write(machine, machine.lanes.warps.repeat(WARP))


WARP_SEMANTICS: Mapping[str, Semantics] = {
    "shfl": _shuffle,
    "vote": _vote,
    "match": _match,
    "redux": _reduce,
    "activemask": _active_mask,
}
