"""Where each buffer and variable lies in the emulated address space.

Each is a region of its own in the middle of a wide, otherwise empty slot, so an address names its region exactly and
an access that strays cannot land in a neighbour. Shared addresses are 32 bits wide and have narrower slots.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpwise.domain.errors import InputError
from warpwise.domain.launch import TYPE_BYTES, Buffer, Launch
from warpwise.emulator.instruction import Variable
from warpwise.emulator.parameters import pack_argument
from warpwise.emulator.program import Program
from warpwise.emulator.values import Array

SLOT_BITS = 40
SHARED_SLOT_BITS = 22


@dataclass(frozen=True, eq=False)
class Region:
    slot: int
    name: str
    space: str
    size_bytes: int | None
    buffer: Buffer | None = None
    initial: bytes | None = None

    def base(self, slot_bits: int = SLOT_BITS) -> int:
        return (2 * self.slot + 1) << (slot_bits - 1)


class Layout:
    def __init__(self, program: Program, launch: Launch) -> None:
        self.regions: dict[int, Region] = {}
        self.addresses: dict[str, int] = {}
        """Of each PTX symbol, in its own state space."""
        self._buffers: dict[str, Region] = {}
        shared = [variable for variable in program.variables if variable.space == "shared"]
        self._place_shared(shared, launch.shared_bytes)
        spaces = {variable.name: variable.space for variable in program.variables}
        for buffer in launch.buffers.values():
            size = None if buffer.count is None else buffer.count * TYPE_BYTES[buffer.type]
            space = spaces.get(buffer.name, "global") if buffer in launch.variables else "global"
            self._buffers[buffer.name] = self._add(buffer.name, space, size, buffer=buffer)
        self.addresses |= {buffer.name: self._buffers[buffer.name].base() for buffer in launch.variables}
        self._place_variables([variable for variable in program.variables if variable.name not in self.addresses])
        self._place_parameters(program, launch)

    def locate(self, addresses: Array, is_shared: bool) -> Iterator[tuple[Region | None, Array | None, Array]]:
        """Each region addressed, which of the addresses fall in it (None for all), and their byte offsets."""
        bits = SHARED_SLOT_BITS if is_shared else SLOT_BITS
        slots = addresses >> bits
        first = int(slots[0])
        is_uniform = bool((slots == first).all())
        for slot in [first] if is_uniform else np.unique(slots)[:64].tolist():
            chosen = None if is_uniform else np.flatnonzero(slots == slot)
            inside = addresses if chosen is None else addresses[chosen]
            region = self.regions.get(slot)
            yield region, chosen, inside - region.base(bits) if region else inside

    def _add(
        self, name: str, space: str, size: int | None, buffer: Buffer | None = None, initial: bytes | None = None
    ) -> Region:
        region = Region(len(self.regions) + 1, name, space, size, buffer, initial)
        self.regions[region.slot] = region
        return region

    def _place_shared(self, variables: list[Variable], dynamic_bytes: int) -> None:
        dynamic = None
        for variable in variables:
            if variable.size_bytes:
                region = self._add(_source_name(variable.name), "shared", variable.size_bytes)
            else:
                region = dynamic = dynamic or self._add(_source_name(variable.name), "shared", dynamic_bytes)
            self.addresses[variable.name] = region.base(SHARED_SLOT_BITS)

    def _place_variables(self, variables: list[Variable]) -> None:
        # An initialiser may point at a later variable, so every address is settled first.
        for number, variable in enumerate(variables, len(self.regions) + 1):
            self.addresses[variable.name] = Region(number, variable.name, variable.space, None).base()
        for variable in variables:
            initial = bytearray(variable.initial or b"")
            for offset, target in variable.pointers:
                initial[offset : offset + 8] = (self.addresses.get(target.name, 0) + target.offset).to_bytes(
                    8, "little"
                )
            name = "a local array" if variable.space == "local" else _source_name(variable.name)
            self._add(name, variable.space, variable.size_bytes, initial=bytes(initial))

    def _place_parameters(self, program: Program, launch: Launch) -> None:
        if len(program.parameters) != len(launch.arguments):
            counts = f"{len(program.parameters)} arguments, and the launch gives {len(launch.arguments)}"
            raise InputError(f"`{launch.kernel}` takes {counts}", program.path)
        for parameter, argument in zip(program.parameters, launch.arguments, strict=True):
            packed = pack_argument(argument, lambda buffer: self._buffers[buffer.name].base())
            if len(packed) != parameter.size_bytes:
                sizes = f"{len(packed)} bytes wide, and the kernel takes {parameter.size_bytes}"
                raise InputError(f"the argument `{argument.name}` is {sizes}", program.path)
            self.addresses[parameter.name] = self._add(argument.name, "param", len(packed), initial=packed).base()


def widen_shared(addresses: Array) -> Array:
    """Shared addresses as generic ones."""
    return _move_between_slots(addresses.astype(np.uint32).astype(np.int64), SHARED_SLOT_BITS, SLOT_BITS)


def narrow_to_shared(addresses: Array) -> Array:
    return _move_between_slots(addresses.astype(np.int64), SLOT_BITS, SHARED_SLOT_BITS)


def _move_between_slots(addresses: Array, old_bits: int, new_bits: int) -> Array:
    middles = 2 * (addresses >> old_bits) + 1
    moved: Array = addresses - (middles << (old_bits - 1)) + (middles << (new_bits - 1))
    return moved


def _source_name(symbol: str) -> str:
    """The variable's own name: the identifier, given with its length, that ends a mangled one."""
    stem = re.sub(r"(E|_\d+)$", "", symbol)
    for candidate in (symbol, stem) if symbol.startswith("_Z") else ():
        for length in range(1, len(candidate)):
            if candidate[:-length].endswith(str(length)) and candidate[-length:].isidentifier():
                return candidate[-length:]
    return symbol
