"""What an entry of the instruction table is given to build its step from."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from warpwise.domain.errors import UnsupportedError
from warpwise.emulator.instruction import SINK, Address, FloatBits, Instruction, Negated, Operand, Symbol
from warpwise.emulator.machine import Machine, Step
from warpwise.emulator.program import Program
from warpwise.emulator.values import PTX_DTYPES, UNSIGNED, Array, DType, encode, is_float, reinterpret

Reader: TypeAlias = Callable[[Machine], Array]
Writer: TypeAlias = Callable[[Machine, Array], None]
Compute: TypeAlias = Callable[..., Array]


class Operation:
    """An instruction whose modifiers are ticked off as they are understood. One left over makes it unsupported."""

    def __init__(self, instruction: Instruction, program: Program) -> None:
        self.instruction = instruction
        self.program = program
        self.opcode = instruction.opcode
        self.operands = instruction.operands
        self.types = [modifier for modifier in instruction.modifiers if modifier in PTX_DTYPES]
        self.unread = [modifier for modifier in instruction.modifiers if modifier not in PTX_DTYPES]

    @property
    def type(self) -> str:
        if not self.types:
            raise self.unsupported()
        return self.types[-1]

    @property
    def dtype(self) -> DType:
        return PTX_DTYPES[self.type]

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    def unsupported(self) -> UnsupportedError:
        message = f"the emulator does not run the instruction `{self.instruction.name}`"
        return UnsupportedError(message, self.program.path, self.instruction.line)

    def has(self, modifier: str) -> bool:
        return self.option((modifier,)) is not None

    def option(self, modifiers: Iterable[str]) -> str | None:
        known = set(modifiers)
        found = next((modifier for modifier in self.unread if modifier in known), None)
        if found is not None:
            self.unread.remove(found)
        return found

    def required(self, modifiers: Iterable[str]) -> str:
        found = self.option(modifiers)
        if found is None:
            raise self.unsupported()
        return found

    def ignore(self, *prefixes: str) -> None:
        self.unread = [modifier for modifier in self.unread if not modifier.startswith(prefixes)]

    def items(self, position: int) -> tuple[Operand, ...]:
        operand = self.operands[position]
        return operand if isinstance(operand, tuple) else (operand,)

    def reader(self, operand: Operand, ptx_type: str) -> Reader:
        dtype = PTX_DTYPES[ptx_type]
        size = dtype.itemsize
        match operand:
            case str(register):

                def read(machine: Machine) -> Array:
                    values = machine.registers[register]
                    if values.dtype is dtype:
                        return values
                    return values.view(dtype) if values.itemsize == size else reinterpret(values, dtype)

                return read
            case Negated(register):
                return lambda machine: ~machine.registers[register]
            case Symbol(name, offset):
                as_array = cache(partial(_constant, ptx_type=ptx_type))
                return lambda machine: as_array(self._address_of(machine, name) + offset)
            case int() | float() | FloatBits():
                constant = _constant(operand, ptx_type)
                return lambda _: constant
        raise self.unsupported()

    def address_reader(self, operand: Operand, is_shared: bool) -> Reader:
        if not isinstance(operand, Address):
            raise self.unsupported()
        base = self.reader(operand.base, "u32" if is_shared else "s64")
        if not operand.offset and not is_shared:
            return lambda machine: machine.lanes.pick(base(machine))
        offset = _constant(operand.offset, "u32" if is_shared else "s64").reshape(())
        return lambda machine: (machine.lanes.pick(base(machine)) + offset).astype(np.int64, copy=False)

    def writer(self, operand: Operand) -> Writer:
        """A value narrower than its register is extended, by its sign if it has one."""
        if not isinstance(operand, str):
            raise self.unsupported()
        if operand == SINK:
            return lambda _machine, _values: None
        declared = PTX_DTYPES.get(self.program.register_types.get(operand) or self.type)
        if declared is None:
            raise self.unsupported()
        size = declared.itemsize

        def write(machine: Machine, values: Array) -> None:
            if values.itemsize != size:
                values = values.astype(f"i{size}") if values.dtype.kind == "i" else reinterpret(values, UNSIGNED[size])
            machine.write(operand, values)

        return write

    def apply(self, compute: Compute, *types: str) -> Step:
        """The step `d = compute(a, b, ...)`. Operands are read as `types`, and after those as the last type."""
        sources = self.operands[1:]
        padded = [*types, *[self.type] * (len(sources) - len(types))]
        readers = [self.reader(source, ptx_type) for source, ptx_type in zip(sources, padded, strict=False)]
        write = self.writer(self.operands[0])
        if len(readers) == 2:
            first, second = readers
            if isinstance(compute, np.ufunc) and isinstance(sources[1], int | FloatBits):
                # NumPy has a shorter path for a scalar than for an array of one.
                scalar = _constant(sources[1], padded[1]).reshape(())
                return lambda machine: write(machine, compute(first(machine), scalar))
            return lambda machine: write(machine, compute(first(machine), second(machine)))
        if len(readers) == 3:
            first, second, third = readers
            return lambda machine: write(machine, compute(first(machine), second(machine), third(machine)))
        return lambda machine: write(machine, compute(*[read(machine) for read in readers]))

    def _address_of(self, machine: Machine, name: str) -> int:
        address = machine.environment.layout.addresses.get(name)
        if address is None:
            message = f"the emulator cannot take the address of `{name}`"
            raise UnsupportedError(message, self.program.path, self.instruction.line)
        return address


Semantics: TypeAlias = Callable[[Operation], Step]


def _constant(value: int | float | FloatBits, ptx_type: str) -> Array:
    dtype = PTX_DTYPES[ptx_type]
    if isinstance(value, FloatBits):
        bits = np.array([value.bits], UNSIGNED[value.size_bytes])
        if is_float(ptx_type) and value.size_bytes != dtype.itemsize:
            return encode(bits.view(f"f{value.size_bytes}"), ptx_type)
        return reinterpret(bits, dtype)
    if isinstance(value, float):
        return encode(np.array([value]), ptx_type if is_float(ptx_type) else f"f{8 * dtype.itemsize}").view(dtype)
    if ptx_type == "pred":
        return np.array([value != 0])
    return np.array([value % 256**dtype.itemsize], UNSIGNED[dtype.itemsize]).view(dtype)
