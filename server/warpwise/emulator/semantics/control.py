"""Barriers, fences, and calls into the CUDA runtime."""

from collections.abc import Mapping

import numpy as np

from warpwise.domain.errors import UnsupportedError
from warpwise.emulator.flatten import DEEP_CALL, INDIRECT_CALL
from warpwise.emulator.machine import Arrival, Machine, Step
from warpwise.emulator.semantics.operation import Compute, Operation, Semantics
from warpwise.emulator.semantics.transfers import ORDERS, SCOPES
from warpwise.emulator.semantics.warps import refuse_split_warps
from warpwise.emulator.threads import WARP, ballot

_BARRIER_REDUCTIONS: Mapping[str, Compute] = {
    "popc": lambda true, _all: true.astype(np.uint32),
    "and": np.equal,
    "or": lambda true, _all: true > 0,
}


def _barrier(op: Operation) -> Step:
    if op.has("warp"):
        return _warp_barrier(op)
    op.has("cta")
    op.has("aligned")
    reduces = op.required(("sync", "arrive", "red")) == "red"
    barrier, *expected = (op.reader(operand, "u32") for operand in (op.operands[1:-1] if reduces else op.operands))
    reduction = _barrier_reduction(op) if reduces else None

    def step(machine: Machine) -> None:
        if reduction:
            reduction(machine)
        machine.arrival = Arrival(op.instruction, barrier(machine), expected[0](machine) if expected else None)

    return step


def _barrier_reduction(op: Operation) -> Step:
    combine = _BARRIER_REDUCTIONS[op.required(_BARRIER_REDUCTIONS)]
    read, write = op.reader(op.operands[-1], "pred"), op.writer(op.operands[0])

    def step(machine: Machine) -> None:
        threads, mask = machine.threads, machine.lanes.mask
        write(machine, combine(threads.per_block_sum(mask & read(machine)), threads.per_block_sum(mask))[threads.block])

    return step


def _warp_barrier(op: Operation) -> Step:
    op.required(("sync",))
    named = op.reader(op.operands[0], "b32")

    def step(machine: Machine) -> None:
        refuse_split_warps(op, machine, named(machine))
        # A lane that has ended counts as arrived.
        elsewhere = machine.elsewhere()
        arrived = machine.threads.real.warps if elsewhere is None else ballot(machine.threads.real.mask & ~elsewhere)
        machine.environment.synchronize_warps(machine.lanes, named(machine) & arrived.repeat(WARP))

    return step


def _fence(op: Operation) -> Step:
    op.option((*ORDERS, "sc"))
    op.required((*SCOPES, "gl"))
    return lambda machine: machine.environment.fence(machine.lanes)


def _call(op: Operation) -> Step:
    callee = op.required(op.unread)
    if callee == "__assertfail":
        return _abort(op, "fails an assertion")
    if callee != "vprintf":
        what = {INDIRECT_CALL: "through a pointer", DEEP_CALL: "nested this deep"}.get(callee, f"to `{callee}`")
        raise UnsupportedError(f"the emulator does not run a `call` {what}", op.program.path, op.instruction.line)
    read_format = op.reader(op.operands[0], "s64")
    return lambda machine: machine.environment.printed(machine.lanes, int(machine.lanes.pick(read_format(machine))[0]))


def _abort(op: Operation, what: str) -> Step:
    return lambda machine: machine.environment.fault(op.instruction, "assertion", machine.lanes.index[0], what)


def _hint(op: Operation) -> Step:
    op.unread.clear()
    return lambda _machine: None


CONTROL_SEMANTICS: Mapping[str, Semantics] = {
    "bar": _barrier,
    "barrier": _barrier,
    "membar": _fence,
    "fence": _fence,
    "call": _call,
    "trap": lambda op: _abort(op, "traps"),
    **dict.fromkeys(("prefetch", "prefetchu", "nanosleep", "pmevent"), _hint),
}
