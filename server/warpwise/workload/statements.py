"""Running the host's statements and helper functions, on the way to a launch but not into it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from warpwise.workload.arithmetic import binary, truth
from warpwise.workload.c_types import AUTO, SPELLING, TypeName
from warpwise.workload.expressions import Expressions
from warpwise.workload.library import call_library
from warpwise.workload.state import Frame
from warpwise.workload.terms import NOTHING, Function, Term
from warpwise.workload.values import (
    NO_ROOTS,
    UNKNOWN,
    Address,
    Cell,
    Number,
    Pointer,
    Record,
    Roots,
    Unknown,
    Value,
    either,
    unknown_from,
)

MAX_ITERATIONS = 1024
MAX_ALLOCATING_ITERATIONS = 16
MAX_CALL_DEPTH = 8
MAX_STEPS = 20_000

_EXITS = ("exit", "_exit", "abort")


@dataclass
class Jump(Exception):
    kind: str
    """`break`, `continue`, `return` or `exit`."""
    value: Value = UNKNOWN
    steers: Roots = NO_ROOTS
    """The roots of the conditions that led to it."""


class Statements(Expressions):
    steps = 0
    depth = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        scopes = self.frame.scopes
        scopes.append({})
        try:
            yield
        finally:
            scopes.pop()

    def run(self, term: Term) -> None:
        self.steps += 1
        match term.kind:
            case "declare":
                self.define(term)
            case "sequence":
                for part in term.parts:
                    self.run(part)
            case "block":
                with self.scope():
                    for part in term.parts:
                        self.run(part)
            case "if":
                self._branch(term, truth(self.evaluate(term.parts[0])), *term.parts[1:])
            case "loop":
                with self.scope():
                    self._loop(term)
            case "switch":
                self._switch(term)
            case "alias":
                self.frame.types[term.text] = self.resolve(term.type or AUTO)
            case "return":
                result = Cell(None, type=self.resolve(term.type or AUTO))
                for part in term.parts:
                    self.initialize(result, part)
                raise Jump("return", self.read(result))
            case "break" | "continue" | "exit":
                raise Jump(term.kind)
            case _:
                self.evaluate(term)

    def define(self, term: Term) -> None:
        type = term.type or AUTO
        if type.is_reference and term.parts:
            self.frame.scopes[-1][term.text] = self.place(term.parts[0])
            return
        cell = self.declare(term.text, type)
        if term.parts:
            self.initialize(cell, term.parts[0])
            return
        for name, field in (self.members(cell.type) or {}).items():
            if field.parts:
                self.initialize(self.member(cell, name), field.parts[0])

    def _branch(self, term: Term, condition: Number | Unknown, taken: Term, skipped: Term) -> None:
        if isinstance(condition, Unknown):
            self._try_both(condition, taken, skipped)
            return
        try:
            self.run(taken if condition.value else skipped)
        except Jump as jump:
            jump.steers |= condition.sources
            raise
        self._steer(term, condition.sources)

    def _steer(self, term: Term, roots: Roots) -> None:
        """Whatever a branch or a loop may set depends on its condition, whether or not it ran."""
        for place in term.written if roots else ():
            cell = self.place(place)
            if isinstance(cell.value, Number):
                self.write(cell, cell.value.steered(roots))

    def _try_both(self, condition: Unknown, taken: Term, skipped: Term) -> None:
        (taken_writes, taken_jump), (skipped_writes, skipped_jump) = self._try(taken), self._try(skipped)
        jumps = [jump for jump in (taken_jump, skipped_jump) if jump]
        self.frame.in_doubt |= any(jump.kind == "return" for jump in jumps)
        if len(jumps) == 1:
            for cell, value in (skipped_writes if taken_jump else taken_writes).items():
                self.write(cell, value)
            return
        for cell in taken_writes | skipped_writes:
            before, outcomes = cell.value, []
            for writes in (taken_writes, skipped_writes):
                cell.value = writes.get(cell, before)
                outcomes.append(self.read(cell))
            cell.value = before
            self.write(cell, either(condition, *outcomes, named=cell.name is not None))
        if jumps:
            raise min(jumps, key=lambda jump: jump.kind == "exit")

    def _try(self, term: Term) -> tuple[dict[Cell, Value | None], Jump | None]:
        """What the statement writes and how it ends. The writes are undone."""
        if term is NOTHING:
            return {}, None
        outer, ending = self.journal, None
        journal = self.journal = []
        try:
            self.run(term)
        except Jump as jump:
            ending = jump
        self.journal = outer
        writes = {cell: cell.value for cell, _ in journal}
        for cell, before in reversed(journal):
            cell.value = before
        return writes, ending

    def _loop(self, term: Term) -> None:
        start, test, step, body = term.parts
        self.run(start)
        steers, needs = NO_ROOTS, NO_ROOTS
        for iteration in range(MAX_ITERATIONS):
            if self.steps > MAX_STEPS or not self._worth_running(term, iteration):
                break
            condition = truth(self.evaluate(test)) if iteration or term.text != "do" else Number(1, "bool")
            if isinstance(condition, Unknown):
                if condition.needs and not term.counter:
                    needs = condition.needs
                    break
                # Such as a loop over the command line, which may or may not replace the defaults.
                self._try_both(UNKNOWN, body, NOTHING)
                self._forget_counter(term)
                return
            steers |= condition.sources
            if not condition.value or self._leaves(body, steers):
                self._steer(term, steers)
                return
            self.run(step)
        self.frame.in_doubt |= term.returns
        self._forget_counter(term)
        for place in term.written:
            cell = self.place(place)
            if isinstance(cell.value, Number):
                self.store(cell, Unknown(needs))

    def _forget_counter(self, loop: Term) -> None:
        if loop.counter:
            self.write(self.variable(loop.counter), None)

    def _worth_running(self, loop: Term, iteration: int) -> bool:
        """Most loops fill or check data. One matters while it may still set an integer that we know."""
        if loop.text == "do" and iteration < 2:
            return True
        if loop.allocates and iteration < MAX_ALLOCATING_ITERATIONS:
            return True
        if not loop.counter or not loop.parts[3].parts:
            return iteration == 0 or loop.returns or bool(loop.counter) or self._sets_known_integer(loop)
        return (iteration == 0 and bool(loop.written)) or self._sets_known_integer(loop)

    def _sets_known_integer(self, loop: Term) -> bool:
        values = (self.place(place).value for place in loop.written)
        return any(isinstance(value, Number) and isinstance(value.value, int) for value in values)

    def _leaves(self, body: Term, steers: Roots) -> bool:
        try:
            self.run(body)
        except Jump as jump:
            if jump.kind in ("break", "continue"):
                self._steer(body, jump.steers)
                return jump.kind == "break"
            jump.steers |= steers
            raise
        return False

    def _switch(self, term: Term) -> None:
        value, cases = self.evaluate(term.parts[0]), term.parts[1:]
        if not isinstance(value, Number):
            for case in cases:
                kept = tuple(part for part in case.parts[1:] if part.kind != "break")
                self._try_both(UNKNOWN, Term("block", parts=kept), NOTHING)
            return
        first = self.chosen_case(value, cases)
        self._leaves(
            Term("block", parts=tuple(part for case in cases[first:] for part in case.parts[1:])), value.sources
        )
        self._steer(term, value.sources)

    def chosen_case(self, value: Number, cases: Sequence[Term]) -> int:
        for index, case in enumerate(cases):
            same = binary("==", value, self.evaluate(case.parts[0]))
            if isinstance(same, Number) and same.value:
                return index
        return next((index for index, case in enumerate(cases) if case.text == "default"), len(cases))

    def call(self, term: Term) -> Value:
        name = term.text
        if name in _EXITS:
            raise Jump("exit")
        if name == "assert" and term.parts:
            holds = truth(self.evaluate(term.parts[0]))
            if isinstance(holds, Number) and not holds.value:
                raise Jump("exit", steers=holds.sources)
            return UNKNOWN
        if type := self.type_named(Term("name", name)):
            return self.cast(type, Term("braces", parts=term.parts))
        function = self.program.helper(term)
        if function and self.depth < MAX_CALL_DEPTH and self.steps < MAX_STEPS:
            return self._call_helper(function, term)
        result = None if function else call_library(self, term)
        return self._call_unknown(term) if result is None else result

    def _call_unknown(self, term: Term) -> Value:
        for part in term.parts:
            if part.kind == "name":
                cell = self.local(part.text)
                if cell and cell.type.is_pointer and isinstance(cell.value, Number):
                    self.forget(cell)  # A null pointer is passed by reference, to be allocated.
            elif isinstance(value := self.evaluate(part), Address) and not term.text.startswith("cudaMemcpy"):
                self.forget(value.cell)
        return UNKNOWN

    def _call_helper(self, function: Function, term: Term) -> Value:
        caller, result, steers = self.frame, UNKNOWN, NO_ROOTS
        arguments = self.enter(function, term, named=False)
        self.depth += 1
        returned: Value = result
        try:
            self.run(function.body)
        except Jump as jump:
            if jump.kind == "exit" and not self.frame.in_doubt:
                raise
            returned, steers = jump.value, jump.steers
        finally:
            callee, self.frame = self.frame, caller
            self.depth -= 1
        if not isinstance(returned, Number):
            return returned
        if callee.in_doubt:
            return unknown_from(*arguments)
        # An early return that was not taken has chosen the result too.
        given = (argument.sources for argument in arguments if isinstance(argument, Number))
        return returned.steered(steers.union(*given))

    def enter(self, function: Function, call: Term, *, named: bool) -> list[Value]:
        """Evaluates the call's arguments, and moves into a frame of the function with them."""
        frame = Frame(function.name, named)
        explicit = [self.type_named(part) or self.evaluate(part) for part in call.template]
        pairs = list(zip(function.parameters, call.parts, strict=False))
        cells = [self._argument(parameter.type or AUTO, part) for parameter, part in pairs]
        values = [self.read(cell) for cell in cells]
        self.frame = frame
        for parameter, meaning in zip(function.template, explicit, strict=False):
            self.bind_template(parameter.name, meaning)
        for parameter in function.template[len(explicit) :]:
            if deduced := deduce(parameter.name, function.parameters, values):
                frame.types[parameter.name] = deduced
            elif parameter.default:
                self.bind_template(
                    parameter.name, self.type_named(parameter.default) or self.evaluate(parameter.default)
                )
        for (parameter, part), cell, value in zip(pairs, cells, values, strict=True):
            type = parameter.type or AUTO
            if type.is_reference and part.is_place:
                frame.scopes[-1][parameter.text] = cell
            else:
                self.store(self.declare(parameter.text, type), value)
        for parameter in function.parameters[len(pairs) :]:
            self.define(parameter)
        return values

    def bind_template(self, name: str, meaning: TypeName | Value) -> None:
        if isinstance(meaning, TypeName):
            self.frame.types[name] = meaning
        else:
            self.frame.scopes[-1][name] = Cell(None, value=meaning)

    def _argument(self, type: TypeName, part: Term) -> Cell:
        return Cell(None, value=self.cast(type, part)) if part.kind == "braces" else self.place(part)


def deduce(name: str, parameters: Sequence[Term], values: Sequence[Value]) -> TypeName | None:
    """The type that a call's arguments give the template parameter."""
    for parameter, value in zip(parameters, values, strict=False):
        declared, actual = parameter.type or AUTO, _type_of(value)
        if declared.name == name and actual and actual.name != "auto" and actual.pointers >= declared.pointers:
            return TypeName(actual.name, actual.pointers - declared.pointers)
    return None


def _type_of(value: Value) -> TypeName | None:
    if isinstance(value, Number):
        return TypeName(SPELLING[value.type])
    if isinstance(value, Pointer):
        return TypeName(value.pointee.name, value.pointee.pointers + 1)
    if isinstance(value, Address):
        return TypeName(value.cell.type.name, value.cell.type.pointers + 1)
    if isinstance(value, Record):
        return value.owner.type
    type = value.copy_of and value.copy_of.type
    return TypeName(SPELLING[type]) if type else None
