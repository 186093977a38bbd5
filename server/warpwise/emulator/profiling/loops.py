"""What lets a profile jump over a loop's trips: counters that move in equal steps, and the tests that end it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from warpwise.emulator.flow import Block
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.profiling.dataflow import Dataflow, closure
from warpwise.emulator.profiling.searching import SEARCHABLE_OPCODES, SearchedTest
from warpwise.emulator.program import Program
from warpwise.emulator.values import PTX_DTYPES, Array, is_float, reinterpret

_STEPPING = ("add", "sub", "mov")
_LOW_BITS = 24
_SCALING = ("mul", "mad", "shl")


@dataclass(frozen=True, eq=False)
class ExitTest:
    """A comparison that bears on whether the loop goes on, of two values that move in equal steps."""

    comparison: Instruction
    left: str
    right: str
    """Registers of our own, into which the operands are copied just before the comparison."""

    def copies(self) -> list[Instruction]:
        ptx_type, operands = self.comparison.modifiers[-1], self.comparison.operands
        return [
            Instruction("mov", (ptx_type,), (register, operand), self.comparison.line)
            for register, operand in ((self.left, operands[1]), (self.right, operands[2]))
        ]

    def gap(self, registers: dict[str, Array]) -> Array:
        if self.left not in registers:
            return np.zeros(1)
        dtype = PTX_DTYPES[self.comparison.modifiers[-1]]
        left, right = (reinterpret(registers[name], dtype) for name in (self.left, self.right))
        if self._is_equality and dtype.kind != "f":
            return (left - right).view(f"i{dtype.itemsize}").astype(np.float64)
        return left.astype(np.float64) - right

    def steady_trips(self, earlier_gap: Array, gap: Array) -> Array:
        """For each lane, how many more trips give the outcome that the last one gave."""
        slope = gap - earlier_gap
        if self._is_equality:
            meeting = -gap / slope
            return np.where((meeting >= 0) & (meeting == np.floor(meeting)), np.maximum(meeting - 1, 0), np.inf)
        margin = 0.0 if is_float(self.comparison.modifiers[-1]) else 0.5
        is_strict = self.comparison.modifiers[0][:2] in ("lt", "ge", "lo", "hs")
        crossing = -(gap + (margin if is_strict else -margin)) / slope
        return np.where(crossing >= 0, np.floor(crossing), np.inf)

    @property
    def _is_equality(self) -> bool:
        return self.comparison.modifiers[0][:2] in ("eq", "ne")


class Loop:
    def __init__(self, header: Block, latch: Block, program: Program, dataflow: Dataflow) -> None:
        self.header = header
        self.latch = latch
        blocks = program.blocks[header.index : latch.index]
        self._body = [instruction for block in blocks for instruction in block.instructions]
        self._definitions: dict[str, list[Instruction]] = defaultdict(list)
        for instruction in self._body:
            for register in instruction.writes():
                self._definitions[register].append(instruction)
        live = program.live_registers[header.index]
        carried = [
            register
            for register in self._definitions
            if register in dataflow.steering_registers and live & program.register_bits[register]
        ]
        self.counters = {register: self._type(register) for register in carried if self._steps(register, register, ())}
        self.counters |= {register: kind for register in carried if (kind := self._widened_type(register))}
        self._carried = frozenset(carried)
        self.stale_after_jump = dataflow.affected_by(self._carried - self.counters.keys())
        self.exit_tests: list[ExitTest] = []
        self.searched_tests: list[SearchedTest] = []
        self.has_other_exits = False
        self.depends_on_data = False
        self.is_open_ended = False
        """Data or floats decide when it ends, so it may run longer here than it does for real."""
        self.exit: Block | None = None
        for block in blocks:
            outside = [to for to in (block.taken, block.next) if not (to and header.index < to.index <= latch.index)]
            if block.predicate and outside:
                self.exit = outside[0]
                self._find_exit_tests(block.predicate, ())
                self.depends_on_data |= block.predicate in dataflow.loaded
                self.is_open_ended |= self.depends_on_data or self._moves_with_floats(block.predicate, dataflow)
        self.tested_counters = self._sources(name for test in self.exit_tests for name in test.comparison.reads())
        self.tested_counters |= self._sources(test.predicate for test in self.searched_tests)
        self.tested_counters &= self.counters.keys()
        self.is_straight = len([block for block in blocks if block.predicate]) <= 1

    def _type(self, register: str) -> str:
        return self._definitions[register][0].modifiers[-1]

    def _widened_type(self, register: str) -> str | None:
        """Of a wider copy of a counter, which the compiler keeps where an `int` is compared with a `size_t`."""
        first, *others = self._definitions[register]
        is_copy = first.opcode == "cvt" and len(first.modifiers) == 2 and not any(map(is_float, first.modifiers))
        return first.modifiers[0] if is_copy and not others and first.operands[1] in self.counters else None

    def _sources(self, registers: Iterable[str]) -> set[str]:
        """What the loop computes these from."""
        return closure(registers, self._definitions, Instruction.reads)

    def _moves_with_floats(self, predicate: str, dataflow: Dataflow) -> bool:
        floats = [name for name in self._carried if is_float(self._type(name))]
        return bool(floats) and predicate in dataflow.affected_by(floats)

    def _steps(self, register: str, counter: str, path: tuple[str, ...]) -> bool:
        """Whether `register` is `counter` plus amounts that the loop does not change."""
        if register in path:
            return True
        for instruction in self._definitions[register]:
            moving = [name for name in instruction.reads() if not self._is_invariant(name, ())]
            is_plain = instruction.opcode in _STEPPING and not any(isinstance(x, tuple) for x in instruction.operands)
            if not is_plain or instruction.modifiers[-1] == "pred" or len(moving) != 1 or len(path) > 200:
                return False
            if moving[0] != counter and not self._steps(moving[0], counter, (*path, register)):
                return False
        return True

    def _is_invariant(self, register: str, path: tuple[str, ...]) -> bool:
        """The compiler leaves cheap invariant instructions, such as reading the block's size, inside loops."""
        definitions = self._definitions.get(register)
        if not definitions:
            return True
        if register in path or len(path) > 8 or len(definitions) > 1 or definitions[0].opcode in ("atom", "shfl"):
            return False
        return all(self._is_invariant(name, (*path, register)) for name in definitions[0].reads())

    def _is_affine(self, register: str, depth: int) -> bool:
        if register in self.counters or self._is_invariant(register, ()):
            return True
        definitions = self._definitions[register]
        if register in self._carried or len(definitions) > 1 or depth > 16:
            return False
        instruction = definitions[0]
        factors = [name for name in instruction.operands[1:3] if isinstance(name, str)]
        is_scaling = instruction.opcode in _SCALING and sum(not self._is_invariant(name, ()) for name in factors) <= 1
        is_linear = is_scaling or instruction.opcode in (*_STEPPING, "cvt")
        return is_linear and all(self._is_affine(name, depth + 1) for name in instruction.reads())

    def _find_exit_tests(self, predicate: str, path: tuple[str, ...]) -> None:
        for instruction in self._definitions.get(predicate, ()) if predicate not in path else ():
            if instruction.modifiers[-1:] == ("pred",):
                for name in instruction.reads():
                    self._find_exit_tests(name, (*path, predicate))
            elif instruction.opcode == "setp" and all(self._is_affine(name, 0) for name in instruction.reads()):
                name = f"%exit{self.header.index}.{len(self.exit_tests)}"
                self.exit_tests.append(ExitTest(instruction, f"{name}.left", f"{name}.right"))
            elif searched := self._searched_test(instruction):
                self.searched_tests.append(searched)
            else:
                self.has_other_exits = True

    def _is_ordering(self, comparison: Instruction) -> bool:
        """The compiler writes `x < 1024` as a test of the high bits of `x` against zero."""
        if comparison.modifiers[0][:2] not in ("eq", "ne"):
            return True
        sources = [item for name in comparison.reads() for item in self._definitions.get(name, ())]
        masks = [item.operands[2] for item in sources if item.opcode == "and"]
        return comparison.operands[2] == 0 and any(isinstance(mask, int) and mask >> _LOW_BITS for mask in masks)

    def _searched_test(self, comparison: Instruction) -> SearchedTest | None:
        if comparison.opcode != "setp" or not self._is_ordering(comparison):
            return None
        inside = self._sources(comparison.reads()) & self._definitions.keys()
        needed = {instruction for name in inside for instruction in self._definitions[name]}
        is_pure = len(needed) == len(inside) and all(item.opcode in SEARCHABLE_OPCODES for item in needed)
        if not is_pure or not inside & self._carried <= self.counters.keys():
            return None
        return SearchedTest(
            comparison.writes()[0], tuple(item for item in self._body if item in needed or item is comparison)
        )
