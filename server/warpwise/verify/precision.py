"""How finely a kernel computes, read from the instructions that it ran."""

from collections.abc import Collection, Iterable
from math import sqrt

from warpwise.domain.launch import Buffer
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.rounding import FORMATS
from warpwise.emulator.values import PTX_TYPES, is_float

_ROUNDING_OPCODES = ("add", "sub", "mul", "fma", "mad", "div", "ex2", "tanh", "atom", "red")
_NARROW = ("f16", "bf16", "tf32")


def _float_types(instruction: Instruction) -> list[str]:
    return [modifier.removesuffix("x2") for modifier in instruction.modifiers if is_float(modifier)]


def _constants(instructions: Collection[Instruction]) -> set[str]:
    """The registers that only ever hold a literal."""
    literal = {name for item in instructions if item.opcode == "mov" and not item.reads() for name in item.writes()}
    return literal - {name for item in instructions if item.reads() or item.opcode != "mov" for name in item.writes()}


def narrow_roundings(instructions: Collection[Instruction]) -> dict[tuple[str, bool], Instruction]:
    """Where values are rounded to less than float: by format, and by whether that is arithmetic or a conversion."""
    found = {}
    if not any(name.removesuffix("x2") in _NARROW for item in instructions for name in item.modifiers):
        return {}
    constants = _constants(instructions)
    for instruction in instructions:
        types = _float_types(instruction)
        if instruction.opcode == "cvt" and len(types) == 2 and types[1] not in _NARROW:
            if not constants.issuperset(instruction.reads()):
                found[types[0], False] = instruction
        elif instruction.opcode in _ROUNDING_OPCODES and types:
            found[types[0], True] = instruction
        elif "mma" in (instruction.opcode, *instruction.modifiers) and types:
            found["tf32" if "tf32" in types else types[0], True] = instruction
    return {key: instruction for key, instruction in found.items() if key[0] in _NARROW}


def lowered_precision(
    original: Collection[Instruction], candidate: Collection[Instruction]
) -> tuple[str, Instruction] | None:
    """A format narrower than both float and the original's, and an instruction of the candidate that rounds to it."""
    before = narrow_roundings(original)
    for (name, is_arithmetic), instruction in narrow_roundings(candidate).items():
        covered = [FORMATS[other].precision for other, computes in before if computes or not is_arithmetic]
        if FORMATS[name].precision < min(covered, default=FORMATS["f32"].precision):
            return name, instruction
    return None


def default_tolerance(buffer: Buffer, operations_per_element: float) -> float:
    """Rounding errors of a sum grow with the root of its length. Half types are computed in float and rounded once."""
    stored = FORMATS[PTX_TYPES[buffer.type]].epsilon
    computed = min(stored, FORMATS["f32"].epsilon)
    return 2 * stored + computed * (32 + 4 * sqrt(operations_per_element))


def lowered_tolerance(format_name: str, operations_per_element: float) -> float:
    return FORMATS[format_name].epsilon * min(4 + sqrt(operations_per_element), 16)


def float_operations(thread_runs: Iterable[tuple[Instruction, int]]) -> int:
    return sum(runs for item, runs in thread_runs if item.opcode in _ROUNDING_OPCODES and _float_types(item))
