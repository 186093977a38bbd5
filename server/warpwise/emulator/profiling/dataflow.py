"""Which instructions decide a kernel's branches and addresses, and which of those depend on loaded values."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from warpwise.emulator.flow import MEMORY_OPCODES
from warpwise.emulator.instruction import Address, Instruction, registers_in
from warpwise.emulator.program import Program

# Stands for all of shared and local memory, through which an index can travel from a store to a load.
SCRATCH = "%scratch"
TEXTURE_OPCODES = ("tex", "tld4", "suld")


def touches_memory(instruction: Instruction) -> bool:
    return instruction.opcode in MEMORY_OPCODES and "mma" not in instruction.modifiers


def address_registers(instruction: Instruction) -> list[str]:
    """For `cp` and `wmma`, that includes the sizes and strides after the address."""
    counts_all = instruction.opcode in ("cp", "wmma")
    operands = [
        operand
        for operand in instruction.operands
        if isinstance(operand, Address) or (counts_all and not isinstance(operand, tuple))
    ]
    return list(registers_in(tuple(operands)))


def _may_use_scratch(instruction: Instruction) -> bool:
    spaces = ("global", "param", "const")
    return touches_memory(instruction) and (instruction.opcode == "cp" or not set(spaces) & set(instruction.modifiers))


def _inputs(instruction: Instruction) -> list[str]:
    return instruction.reads() + [SCRATCH] * (_may_use_scratch(instruction) and instruction.has_result)


def _outputs(instruction: Instruction) -> list[str]:
    return instruction.writes() + [SCRATCH] * (_may_use_scratch(instruction) and instruction.opcode != "ld")


def _loads_data(instruction: Instruction) -> bool:
    no_data = ("shared", "local", "param")
    is_load = touches_memory(instruction) and not set(no_data) & set(instruction.modifiers)
    return is_load or instruction.opcode in ("cp", *TEXTURE_OPCODES)


class Dataflow:
    """Ignores the order of instructions, which is precise enough for compiler output."""

    def __init__(self, program: Program) -> None:
        instructions = list(program.instructions())
        self.definitions = _index(instructions, _outputs)
        constants = _copied_constants(program, self.definitions)

        def inputs(instruction: Instruction) -> list[str]:
            return [] if instruction in constants else _inputs(instruction)

        self._uses = _index(instructions, inputs)
        roots = [block.predicate for block in program.blocks if block.predicate]
        roots += [name for item in instructions if touches_memory(item) for name in address_registers(item)]
        self.steering_registers = closure(roots, self.definitions, inputs)
        self.steering = {item for name in self.steering_registers for item in self.definitions.get(name, ())}
        """The instructions whose results can reach a branch or an address. A profile need run no others."""
        self.steering |= {source for item in self.steering for source in constants.get(item, ())}
        self.loaded = self.affected_by(name for item in filter(_loads_data, instructions) for name in _outputs(item))

    def affected_by(self, registers: Iterable[str]) -> set[str]:
        return closure(registers, self._uses, _outputs)


def _copied_constants(
    program: Program, definitions: dict[str, list[Instruction]]
) -> dict[Instruction, list[Instruction]]:
    """The moves that copy a register while it still holds a constant, each with what set that constant.

    The compiler starts a loop's counter by copying the zero that a sum starts from, which ties nothing to the sum.
    """
    order = {instruction: position for position, instruction in enumerate(program.instructions())}
    found, loop_end = {}, 0
    for block in program.blocks:
        loop_end = max(loop_end, block.latch.index if block.latch else 0)
        latest: dict[str, Instruction] = {}
        for item in block.instructions:
            if item.opcode == "mov" and isinstance(source := item.operands[1], str):
                reaching = [
                    each for each in definitions.get(source, ()) if order[each] < order[item] or block.index < loop_end
                ]
                reaching = [latest[source]] if source in latest else reaching
                if reaching and all(each.opcode == "mov" and not each.reads() for each in reaching):
                    found[item] = reaching
            latest |= dict.fromkeys(item.writes(), item)
    return found


def grid_barrier_in(program: Program) -> set[Instruction]:
    """What `grid.sync()` compiles to: all that follows from the registers in which the driver passes its counter."""
    uses = _index(list(program.instructions()), Instruction.reads)
    registers = closure((name for name in uses if name.startswith("%envreg")), uses, Instruction.writes)
    return {instruction for name in registers for instruction in uses.get(name, ())}


def _index(instructions: list[Instruction], names: Callable[[Instruction], list[str]]) -> dict[str, list[Instruction]]:
    index = defaultdict(list)
    for instruction in instructions:
        for name in names(instruction):
            index[name].append(instruction)
    return dict(index)


def closure(
    start: Iterable[str], linked: dict[str, list[Instruction]], onward: Callable[[Instruction], list[str]]
) -> set[str]:
    reached = set(start)
    frontier = list(reached)
    while frontier:
        for instruction in linked.get(frontier.pop(), ()):
            found = set(onward(instruction)) - reached
            reached |= found
            frontier += found
    return reached
