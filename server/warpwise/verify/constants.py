"""The numbers that a kernel compares with. Its behaviour may change at each of them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from warpwise.emulator.instruction import Address, FloatBits, Instruction, Operand, Symbol
from warpwise.emulator.profiling.dataflow import Dataflow, closure
from warpwise.emulator.program import Program
from warpwise.emulator.values import is_float

_COMPARISONS = ("setp", "min", "max")
_NARROW_INTEGERS = frozenset({"s8", "u8", "s16", "u16"})
# The shifts that bring back what was moved to the top of a register, perhaps scaled to bytes on the way.
_SIGN_EXTENSIONS = {"s32": range(12, 25), "s64": range(44, 57)}


@dataclass(frozen=True)
class Constant:
    value: int | float
    parameters: frozenset[int]
    """The positions of the parameters that the other operand is computed from."""
    is_direct: bool
    """The other operand is a parameter, unchanged."""
    meets_data: bool
    """The other operand comes from loaded values or from float arithmetic, and so is no size or index."""
    line: int | None


@lru_cache(maxsize=16)
def constants_of(program: Program) -> tuple[Constant, ...]:
    dataflow = Dataflow(program)
    parameters = _parameter_registers(program)
    data = _data_registers(program, dataflow)
    found = []
    for instruction, register, value in _comparisons(program):
        sources = closure([register], dataflow.definitions, Instruction.reads)
        positions = frozenset(parameters[name] for name in sources & parameters.keys())
        found.append(Constant(value, positions, register in parameters, register in data, instruction.line))
    return tuple(found)


def size_constants(program: Program) -> list[Constant]:
    return [each for each in constants_of(program) if not each.meets_data and 0 < each.value < 1 << 31]


def new_constants(originals: Iterable[Program], candidate: Program) -> list[Constant]:
    known = {(each.value, each.parameters) for original in originals for each in constants_of(original)}
    return [each for each in constants_of(candidate) if (each.value, each.parameters) not in known]


@lru_cache(maxsize=16)
def count_narrow_indices(program: Program) -> int:
    """The instructions that cut a size or an index to 16 bits or fewer."""
    narrowing = list(filter(_narrows, program.instructions()))
    data = _data_registers(program, Dataflow(program)) if narrowing else set()
    return sum(bool(item.reads()) and data.isdisjoint((*item.reads(), *item.writes())) for item in narrowing)


def _narrows(instruction: Instruction) -> bool:
    match instruction.opcode, instruction.operands:
        case "cvt", _:
            return not _NARROW_INTEGERS.isdisjoint(instruction.modifiers)
        case "shr", (_, _, int(bits)):
            return bits in _SIGN_EXTENSIONS.get(instruction.modifiers[-1], ())
        case "and", (_, _, int(mask)):
            return mask.bit_length() == 16
        case "mul" | "mad", _:
            return "wide" in instruction.modifiers and not _NARROW_INTEGERS.isdisjoint(instruction.modifiers)
    return False


def _data_registers(program: Program, dataflow: Dataflow) -> set[str]:
    floats = (item for item in program.instructions() if any(map(is_float, item.modifiers)))
    return dataflow.loaded | dataflow.affected_by(name for item in floats for name in item.writes())


def _comparisons(program: Program) -> Iterator[tuple[Instruction, str, int | float]]:
    literals = _literal_registers(program)
    for instruction in program.instructions():
        written = instruction.operands[1:3] if instruction.opcode in _COMPARISONS else ()
        operands = [literals.get(operand, operand) for operand in written]
        registers = [operand for operand in operands if isinstance(operand, str)]
        for operand in operands if registers else ():
            if isinstance(operand, FloatBits):
                bits = np.array(operand.bits, f"u{operand.size_bytes}")
                yield instruction, registers[0], float(bits.view(f"f{operand.size_bytes}"))
            elif isinstance(operand, int):
                yield instruction, registers[0], operand


def _literal_registers(program: Program) -> dict[Operand, Operand]:
    writes = Counter(name for item in program.instructions() for name in item.writes())
    moves = (item.operands for item in program.instructions() if item.opcode == "mov" and not item.reads())
    return {target: value for target, value in moves if isinstance(target, str) and writes[target] == 1}


def _parameter_registers(program: Program) -> dict[str, int]:
    positions = {parameter.name: position for position, parameter in enumerate(program.parameters)}
    registers: dict[str, int] = {}
    for instruction in program.instructions():
        match instruction.opcode, instruction.operands:
            case "ld", (_, Address(Symbol(name))) if name in positions:
                registers |= dict.fromkeys(instruction.writes(), positions[name])
    return registers
