"""The host interpreter where nothing may be guessed or passed over, since it decides what the device is asked to do."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import FLOAT_TYPES
from warpwise.workload.arithmetic import COMPARISONS, binary, narrow
from warpwise.workload.arrival import Journey
from warpwise.workload.statements import Jump
from warpwise.workload.terms import Term
from warpwise.workload.values import ZERO, Cell, Number, Pointer, Record, Unknown, Value, unknown_from

_ORDERINGS = ("<", "<=", ">", ">=")
_PARITIES = (("%", 2), ("&", 1))
_MOST_TURNS = 1 << 40


@dataclass
class UnevenLoopError(Exception):
    """A loop that was sampled carries a value from turn to turn, or ends early. It has to be run whole."""

    loop: Term


class StrictJourney(Journey):
    """Every call of the runtime succeeds, and no pointer that was given or allocated is null."""

    samples = 0
    """How many turns from the middle of a long counted loop stand for all of them. With 0, every turn is run."""
    uneven: frozenset[Term] = frozenset()
    statements_left = 0
    repeats = 1.0
    has_sampled = False
    at_byte = 0
    """Of the statement that is running."""

    def refuse(self, reason: str) -> NoReturn:
        raise UnsupportedError(reason, self.program.source.path, self.line)

    @property
    def line(self) -> int:
        return self.program.source.data.count(b"\n", 0, self.at_byte) + 1

    def run(self, term: Term) -> None:
        # The count that makes the lenient interpreter give up on helpers must not run out.
        self.steps = 0
        self.statements_left -= 1
        if self.statements_left < 0:
            raise StepLimitError("the host code runs too long to follow", self.program.source.path, self.line)
        if term.span and self.program.definitions_of(self.frame.home):
            self.at_byte = term.span.start
        super().run(term)

    def evaluate(self, term: Term) -> Value:
        if term.kind == "name" and term.text == "cudaSuccess":
            return ZERO
        if term.kind == "unary" and term.text == "!":
            return binary("==", self.test(term.parts[0]), ZERO)
        return super().evaluate(term)

    def truth_of(self, value: Value) -> Number | Unknown:
        return Number(1, "bool") if isinstance(value, Pointer) else super().truth_of(value)

    def operate(self, op: str, left: Value, right: Value) -> Value:
        pointers = [each for each in (left, right) if isinstance(each, Pointer)]
        if op in COMPARISONS and len(pointers) == 2 and pointers[0].memory is pointers[1].memory:
            return binary(op, pointers[0].offset_bytes, pointers[1].offset_bytes)
        is_null = any(isinstance(each, Number) and each.value == 0 for each in (left, right))
        if op in ("==", "!=") and len(pointers) + is_null == 2:
            return Number(int(op == "!="), "bool")
        return super().operate(op, left, right)

    def _assign(self, term: Term) -> Value:
        place = term.parts[0]
        if place.kind in ("index", "deref") and isinstance(self.evaluate(place.parts[0]), Pointer):
            self.refuse("the host writes through a pointer here, and only the device's work is followed")
        return super()._assign(term)

    def _try_both(self, condition: Unknown, taken: Term, skipped: Term) -> None:
        at_byte = self.at_byte
        outcomes = [self._try(branch) for branch in (taken, skipped)]
        self.at_byte = at_byte
        if any(jump.kind != "exit" if jump else writes for writes, jump in outcomes):
            self.refuse("the sizes and scalars do not decide this condition")

    def _conditional(self, term: Term) -> Value:
        condition = self.test(term.parts[0])
        if isinstance(condition, Unknown):
            return unknown_from(condition)
        return super()._conditional(Term(term.kind, parts=(Term("number", number=condition), *term.parts[1:])))

    def _steer(self, term: Term, roots: object) -> None:
        """No names are looked for here."""

    def _loop(self, term: Term) -> None:
        start, test, step, body = term.parts
        self.run(start)
        if self.samples and term not in self.uneven and self._run_sampled(term):
            return
        is_due = term.text == "do"
        while is_due or self._holds(test, term):
            if self._leaves(body, frozenset()):
                return
            self.run(step)
            is_due = False

    def _holds(self, test: Term, loop: Term) -> bool:
        outcome = self.test(test)
        if isinstance(outcome, Unknown):
            self.at_byte = loop.span.start
            self.refuse("the sizes and scalars do not decide when this loop ends")
        return bool(outcome.value)

    def _run_sampled(self, loop: Term) -> bool:
        """False, with nothing run, unless the loop is long and counts towards its end."""
        _, test, _, body = loop.parts
        counted = self._counted(loop)
        if counted is None:
            return False
        cell, first, stride = counted

        def set_counter(turn: int) -> bool:
            value = first.value + turn * stride
            cell.value = first._replace(value=value, copy_of=None)
            return narrow(value, first.type) == value

        def is_over(turn: int) -> bool:
            return not set_counter(turn) or not self._holds(test, loop)

        bound = next((1 << power for power in range(4, 40, 2) if is_over(1 << power)), _MOST_TURNS)
        turns = bisect_right(range(bound), False, key=is_over) if self.samples * 2 < bound else 0
        period = 6 if any(each.text == "swap" for each in body.walk()) or self._moves_pointers(body) else 2
        if turns <= 2 * period * self.samples or not set_counter(turns):
            cell.value = first
            return False
        outer, before = self.repeats, None
        for turn, weight in sampled_turns(turns, self.samples, period):
            set_counter(turn)
            self.repeats = outer * weight
            try:
                has_left = self._leaves(body, frozenset())
            except Jump:
                has_left = True
            after = self._carried(loop, cell)
            if has_left or not after <= (before := before or after):
                raise UnevenLoopError(loop)
        self.repeats, self.has_sampled = outer, True
        set_counter(turns)
        return True

    def _counted(self, loop: Term) -> tuple[Cell, Number, int] | None:
        """The counter, its first value and its stride, where only a bound on it ends the loop."""
        _, test, step, body = loop.parts
        is_step = step.kind == "update" or (step.kind == "assign" and step.text in ("+", "-"))
        if loop.text != "for" or not is_step or step.parts[0].kind != "name":
            return None
        name = step.parts[0].text
        if (
            any(place.variable == name for place in body.written)
            or not _is_bound(test, name)
            or _singles_out(loop, name)
        ):
            return None
        cell, stride = self.variable(name), Number(1, "int") if step.kind == "update" else None
        if stride is None and step.parts[1].is_pure and not _mentions(step.parts[1], name):
            stride = value if isinstance(value := self.evaluate(step.parts[1]), Number) else None
        first = self.read(cell)
        if not isinstance(first, Number) or stride is None or {first.type, stride.type} & FLOAT_TYPES:
            return None
        return cell, first, int(stride.value) * (-1 if step.text.startswith("-") else 1)

    def _moves_pointers(self, body: Term) -> bool:
        cells = (self.local(place.variable) for place in body.written)
        return any(cell and isinstance(cell.value, Pointer) for cell in cells)

    def _carried(self, loop: Term, counter: Cell) -> set[object]:
        """What one turn leaves for the next. Pointers may change places."""
        inner = {each.counter for each in loop.parts[3].walk()}
        scopes = (*self.frame.scopes, self.globals)
        cells = (cell for scope in scopes for name, cell in scope.items() if name not in inner and cell is not counter)
        held: set[object] = {loop}
        for cell in _with_members(cells):
            if isinstance(value := cell.value, Pointer):
                held.add((value.memory, getattr(value.offset_bytes, "value", None)))
            elif isinstance(value, Number):
                held.add((cell, value.value))
        return held


def sampled_turns(turns: int, samples: int, period: int) -> list[tuple[int, float]]:
    """The first, the last and some between, each with its weight by the trapezoid rule.

    The turns that are left out come in multiples of `period`, so pointers that go round end where they would have.
    """
    chosen = [0]
    for place in range(1, samples + 2):
        wanted = place * (turns - 1) // (samples + 1)
        chosen.append(wanted - (wanted - place) % period)
    chosen += range(chosen[-1] + 1, turns)
    ends = [-1, *chosen, turns]
    return [(turn, (after - before) / 2) for before, turn, after in zip(ends, chosen, ends[2:], strict=False)]


def _mentions(term: Term, name: str) -> bool:
    return any(each.kind == "name" and each.text == name for each in term.walk())


def _is_bound(test: Term, counter: str) -> bool:
    """Once false, it stays false as the counter goes on."""
    if any(each.kind in ("assign", "update") or each.text.startswith("cudaMem") for each in test.walk()):
        return False
    if test.kind == "logical" and test.text == "&&":
        return all(_is_bound(part, counter) for part in test.parts if _mentions(part, counter))
    moving = [each for each in test.walk() if each.parts and each is not test and _mentions(each, counter)]
    return test.kind == "binary" and test.text in _ORDERINGS and all(each.text in ("+", "-") for each in moving)


@lru_cache(maxsize=256)
def _singles_out(loop: Term, counter: str) -> bool:
    """Whether the body may do something in a few turns only, which samples would miss or make too much of."""
    terms, moving = list(loop.parts[3].walk()), {counter}
    for each in terms:
        is_set = each.kind == "declare" or (each.kind == "assign" and each.parts[0].is_place)
        if is_set and any(_mentions(part, name) for part in each.parts for name in moving):
            moving.add(each.text if each.kind == "declare" else each.parts[0].variable)
    for choice in (each for each in terms if each.kind in ("if", "switch", "conditional")):
        tests = [x for x in choice.parts[0].walk() if any(_mentions(x, name) for name in moving)]
        leaves = any(each.kind in ("break", "return") for each in choice.walk())
        by_twos = [x for x in tests if x.parts and (x.text, getattr(x.parts[-1].number, "value", 0)) in _PARITIES]
        is_rare = any(x.text in ("%", "&") and x not in by_twos for x in tests)
        is_rare |= not by_twos and any(x.text in ("==", "!=") for x in tests)
        if tests and (leaves or is_rare):
            return True
    return False


def _with_members(cells: Iterator[Cell]) -> Iterator[Cell]:
    pending, seen = list(cells), set()
    while pending:
        if (cell := pending.pop()) not in seen:
            seen.add(cell)
            yield cell
            pending += cell.value.cells.values() if isinstance(cell.value, Record) else ()
