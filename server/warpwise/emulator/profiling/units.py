"""The unit of an SM that serves each instruction."""

from warpwise.domain.profile import Count
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.profiling.dataflow import touches_memory
from warpwise.emulator.values import is_float

# The assembler folds these into their users' operands.
_FREE = ("mov", "cvta")
_SPECIAL = ("ex2", "lg2", "sin", "cos", "tanh", "rsqrt", "sqrt", "rcp", "div")
_BY_OPCODE: dict[str, Count] = {
    **dict.fromkeys(("shfl", "vote", "match", "redux"), "shuffle"),
    **dict.fromkeys(("bar", "barrier"), "barrier"),
    **dict.fromkeys(("wmma", "mma"), "tensor"),
}


def is_free(instruction: Instruction) -> bool:
    return instruction.opcode in _FREE or "param" in instruction.modifiers


def unit_of(instruction: Instruction) -> Count | None:
    """None for memory instructions, which are counted by their addresses."""
    if touches_memory(instruction):
        return None
    floats = [modifier for modifier in instruction.modifiers if is_float(modifier)]
    if instruction.opcode in _BY_OPCODE:
        return _BY_OPCODE[instruction.opcode]
    if not floats:
        return "integer_division" if instruction.opcode in ("div", "rem") else "integer"
    if instruction.opcode == "cvt":
        return "conversion"
    if instruction.opcode in _SPECIAL:
        return "special"
    return "fp64" if "f64" in floats else "fp32" if "f32" in floats else "half"
