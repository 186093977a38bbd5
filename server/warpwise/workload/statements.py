"""Running the host's statements, on the way to a launch but not into it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from warpwise.workload.arithmetic import binary, truth
from warpwise.workload.c_types import AUTO
from warpwise.workload.expressions import Expressions
from warpwise.workload.terms import NOTHING, Term
from warpwise.workload.values import (
    NO_ROOTS,
    UNKNOWN,
    Cell,
    Number,
    Roots,
    Unknown,
    Value,
    either,
)

MAX_ITERATIONS = 1024
MAX_COUNTED_ITERATIONS = 64
MAX_ALLOCATING_ITERATIONS = 16
MAX_STEPS = 10_000


@dataclass
class Jump(Exception):
    kind: str
    """`break`, `continue`, `return` or `exit`."""
    value: Value = UNKNOWN
    steers: Roots = NO_ROOTS
    """The roots of the conditions that led to it."""


class Statements(Expressions):
    steps = 0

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
                self._branch(term, self.test(term.parts[0]), *term.parts[1:])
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
        if term.closure:
            self.frame.closures[term.text] = term.closure
            return
        if type.is_reference and term.parts:
            self.frame.scopes[-1][term.text] = self.place(term.parts[0])
            return
        cell = self.declare(term.text, type)
        cell.length = self.evaluate(term.template[0]) if term.template else None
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
        if taken.final_jump and skipped is NOTHING:
            # What a branch does before it leaves is lost to us, however long it takes.
            self.frame.in_doubt |= taken.final_jump == "return" or taken.returns
            return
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
        if loop.fills_array:
            return False
        if not loop.counter or not loop.parts[3].parts:
            return iteration == 0 or loop.returns or bool(loop.counter) or self._sets_known_integer(loop)
        if loop.accumulates and iteration < MAX_COUNTED_ITERATIONS and self._sets_known_integer(loop):
            return True
        return iteration == 0 and bool(loop.written)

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
