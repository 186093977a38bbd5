"""The instruction table. To support another instruction, add a function from `Operation` to a step."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from warpwise.domain.errors import UnsupportedError
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.machine import Machine, Step
from warpwise.emulator.program import Program
from warpwise.emulator.semantics.atomics import atomic
from warpwise.emulator.semantics.bitwise import BITWISE_SEMANTICS
from warpwise.emulator.semantics.control import CONTROL_SEMANTICS
from warpwise.emulator.semantics.conversions import convert
from warpwise.emulator.semantics.floats import FLOAT_SEMANTICS, ROUNDING_MODES
from warpwise.emulator.semantics.fragments import load_matrices, multiply_fragments
from warpwise.emulator.semantics.integers import INTEGER_SEMANTICS
from warpwise.emulator.semantics.matrices import warp_matrix
from warpwise.emulator.semantics.operation import Operation, Semantics
from warpwise.emulator.semantics.selection import SELECTION_SEMANTICS
from warpwise.emulator.semantics.transfers import TRANSFER_SEMANTICS
from warpwise.emulator.semantics.warps import WARP_SEMANTICS
from warpwise.emulator.values import is_float

_ANY_TYPE: Mapping[str, Semantics] = {
    **BITWISE_SEMANTICS,
    **SELECTION_SEMANTICS,
    **TRANSFER_SEMANTICS,
    **WARP_SEMANTICS,
    **CONTROL_SEMANTICS,
    "cvt": convert,
    "atom": atomic,
    "red": atomic,
    "wmma": warp_matrix,
    "mma": multiply_fragments,
    "ldmatrix": load_matrices,
}


def build_step(instruction: Instruction, program: Program) -> Step:
    op = Operation(instruction, program)
    arithmetic = FLOAT_SEMANTICS if op.types and is_float(op.type) else INTEGER_SEMANTICS
    semantics = _ANY_TYPE.get(op.opcode) or arithmetic.get(op.opcode)
    if semantics is None:
        raise op.unsupported()
    try:
        step = semantics(op)
    except (LookupError, ValueError) as error:
        # A form with other types or operands than the ones that we know.
        raise op.unsupported() from error
    if op.unread:
        raise op.unsupported()
    return step


class Steps(dict[Instruction, Step]):
    """Built when first run, so that an unsupported instruction matters only if a thread gets there."""

    def __init__(self, program: Program, rounding: str) -> None:
        self._program = program
        self._rounding = rounding

    def __missing__(self, instruction: Instruction) -> Step:
        self[instruction] = build_step(_with_rounding(instruction, self._rounding), self._program)
        return self[instruction]

    def run(self, instructions: list[Instruction], machine: Machine) -> None:
        for instruction in instructions:
            try:
                self[instruction](machine)
            except UnsupportedError as error:
                raise UnsupportedError(error.message, self._program.path, instruction.line) from None


@lru_cache(maxsize=16)
def steps_of(program: Program, rounding: str = "rn") -> Steps:
    """`rounding` takes the place of round-to-nearest in float and double arithmetic."""
    return Steps(program, rounding)


def _with_rounding(instruction: Instruction, mode: str) -> Instruction:
    modifiers = instruction.modifiers
    types = [modifier for modifier in modifiers if is_float(modifier)]
    if mode == "rn" or not types or types[0] not in ("f32", "f64"):
        return instruction
    if "rn" in modifiers and instruction.opcode not in ("wmma", "mma"):
        return replace(instruction, modifiers=tuple(mode if item == "rn" else item for item in modifiers))
    if instruction.opcode in ("add", "sub", "mul") and set(modifiers).isdisjoint(ROUNDING_MODES):
        return replace(instruction, modifiers=(mode, *modifiers))
    return instruction
