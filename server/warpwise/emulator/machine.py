"""The state that instructions act on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.verdict import FaultKind
from warpwise.emulator.flow import Block
from warpwise.emulator.instruction import Instruction, Negated
from warpwise.emulator.layout import Layout
from warpwise.emulator.program import Program
from warpwise.emulator.threads import Lanes, Threads
from warpwise.emulator.values import PTX_DTYPES, Array, DType, bits_of, reinterpret


@dataclass(frozen=True, eq=False)
class Access:
    """What is fixed about a memory instruction."""

    instruction: Instruction
    is_shared: bool
    """Its addresses are shared ones, not generic ones."""
    dtype: DType
    """Unsigned, except for an atomic update."""
    elements: int = 1
    is_atomic: bool = False
    releases: bool = False
    """It has a fence before it."""

    @cached_property
    def size_bytes(self) -> int:
        return self.dtype.itemsize * self.elements


Update = Callable[[Array, Array, Array | None], Array]
"""Updates `rows[index]` for the chosen lanes (None for all), one after another, and returns what each found."""


class Environment(Protocol):
    """Memory and the rules of synchronisation: enforced for a check, only counted for a profile.

    Addresses and values are given for the lanes that take part. Values have a column for each element.
    """

    layout: Layout

    def load(self, access: Access, lanes: Lanes, addresses: Array) -> Array: ...

    def store(self, access: Access, lanes: Lanes, addresses: Array, values: Array | None) -> None:
        """With None for `values`, the memory is undefined until it is written again."""

    def update(self, access: Access, lanes: Lanes, addresses: Array, update: Update) -> Array: ...

    def undefined(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> int:
        """Notes that a lane got a value that CUDA leaves undefined, and returns the byte to fill it with."""

    def fault(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> None: ...

    def synchronize_warps(self, lanes: Lanes, members: Array) -> None: ...

    def fence(self, lanes: Lanes) -> None: ...

    def printed(self, lanes: Lanes, format_address: int) -> None: ...


@dataclass(frozen=True)
class Arrival:
    """Threads at a block barrier."""

    instruction: Instruction
    barrier: Array
    expected: Array | None
    """The number of threads to wait for; None for all that have not ended."""


@dataclass
class AsyncCopy:
    access: Access
    lanes: Lanes
    addresses: Array
    values: Array
    group: Array
    """For each lane, how many groups it had committed before this copy."""


class Registers(dict[str, Array]):
    def __init__(self, program: Program, threads: Threads) -> None:
        self._program = program
        self._threads = threads

    def __missing__(self, name: str) -> Array:
        if ptx_type := self._program.register_types.get(name):
            # All bits set is NaN in every float type, so a variable that was never set shows in the results.
            return ~np.zeros(1, PTX_DTYPES["pred" if ptx_type == "pred" else f"u{8 * PTX_DTYPES[ptx_type].itemsize}"])
        value = self._threads.special_register(name)
        if name.startswith("%envreg"):
            raise UnsupportedError("the emulator cannot synchronise a whole grid; split the kernel at `grid.sync()`")
        if value is None:
            raise UnsupportedError(f"the emulator does not have the register `{name}`")
        self[name] = value
        return value


class Machine:
    def __init__(self, program: Program, threads: Threads, environment: Environment) -> None:
        self.program = program
        self.threads = threads
        self.environment = environment
        self.registers = Registers(program, threads)
        self.block = program.blocks[0]
        self.lanes = threads.real
        """The lanes in the block that is running."""
        self.pending: dict[int, Lanes] = {0: threads.real}
        """The lanes that wait to enter each block."""
        self.parked: list[tuple[Block, Lanes]] = []
        """The lanes that wait at the barrier which ends a block."""
        self.arrival: Arrival | None = None
        self.copies: list[AsyncCopy] = []
        self.committed_groups = np.zeros(1, np.int32)
        self._preserved = 0

    def enter(self, block: Block) -> None:
        self.block, self.lanes = block, self.pending.pop(block.index)
        live = self.program.live_registers
        # Only a register that a waiting lane will still read needs a masked write. The others stay uniform for free.
        self._preserved = 0
        for index in self.pending:
            self._preserved |= live[index]
        for barrier_block, _ in self.parked:
            self._preserved |= live[barrier_block.next.index] if barrier_block.next else 0

    def leave(self, block: Block, lanes: Lanes) -> None:
        if block.predicate is None:
            self.send(block.next, lanes)
            return
        holds = self.registers[block.predicate]
        if_true, if_false = block.taken, block.next
        if isinstance(block.condition, Negated):
            if_true, if_false = if_false, if_true
        true_lanes = lanes.where(holds)
        self.send(if_true, true_lanes)
        if if_false and true_lanes is not lanes:
            self.send(if_false, Lanes(lanes.mask ^ true_lanes.mask) if true_lanes else lanes)

    def send(self, block: Block | None, lanes: Lanes | None) -> None:
        if block is not None and lanes is not None:
            waiting = self.pending.get(block.index)
            self.pending[block.index] = Lanes(waiting.mask | lanes.mask) if waiting else lanes

    def write(self, register: str, values: Array) -> None:
        if self._preserved and self._preserved & self.program.register_bits[register]:
            self.merge(register, values, self.lanes.mask)
        else:
            self.registers[register] = values

    def merge(self, register: str, values: Array, mask: Array) -> None:
        old = self.registers[register]
        if old.size == values.size == 1 and old.itemsize == values.itemsize and bits_of(old)[0] == bits_of(values)[0]:
            self.registers[register] = values
        else:
            self.registers[register] = np.where(mask, values, reinterpret(old, values.dtype))

    def absent(self) -> Array | None:
        """The lanes of `elsewhere`, but for those that have taken a way out of the kernel."""
        blocks = self.program.blocks
        masks = [lanes.mask for _, lanes in self.parked] + [
            lanes.mask
            for index, lanes in self.pending.items()
            if not self.program.is_leaving(blocks[index], self.block)
        ]
        return np.logical_or.reduce(masks) if masks else None

    def elsewhere(self) -> Array | None:
        """The lanes that have not ended and are not in the running block."""
        masks = [lanes.mask for lanes in self.pending.values()] + [lanes.mask for _, lanes in self.parked]
        return np.logical_or.reduce(masks) if masks else None


Step = Callable[[Machine], None]
