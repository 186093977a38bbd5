"""How many elements of each array the wrapper has to copy, and in which direction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from math import prod
from operator import mul

from warpwise.ir.analysis import Analysis
from warpwise.ir.building import code
from warpwise.ir.jumps import exits
from warpwise.ir.logic import all_of
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Binary,
    Body,
    Call,
    Cast,
    Choice,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Name,
    Stmt,
    While,
    as_expr,
)
from warpwise.ir.normalising import in_each_block
from warpwise.ir.polynomial import Polynomial, number
from warpwise.ir.tree import find, holds, names, substituted
from warpwise.ir.types import LONG
from warpwise.port.bounds import Bound, Bounds, bound_expr, facts_of, with_atoms_from_one
from warpwise.port.declining import declined
from warpwise.port.facts import Facts
from warpwise.port.idioms import runs
from warpwise.port.serial import Parameter, Serial, Swap
from warpwise.port.slices import sliced
from warpwise.port.touches import Touch, touches_in

_MOST_CASES = 8


@dataclass(frozen=True)
class Extent:
    array: Parameter
    count: Expr | None
    """Over the scalar parameters, where the loops or the declaration tell."""
    inspection: tuple[Touch, ...]
    """The accesses that only the data can tell the reach of. The wrapper then looks."""
    is_read: bool
    """Its old contents matter, or would be lost if they were not copied in."""
    is_written: bool


class Extents:
    def __init__(self, serial: Serial) -> None:
        self.serial = serial
        self.analysis = serial.with_named_constants.analysed(
            in_each_block(serial.body, lambda block: _with_clamps(block, serial.analysis))
        )
        self.touches = [
            case for each in touches_in(self.analysis, self.analysis.function.body) for case in _cases(each)
        ]
        values = ((name, serial.scope.constant(Name(name)) or 0) for name in self.analysis.nest.context.globals)
        self.known = (*serial.requirements, *(Binary("==", Name(name), as_expr(value)) for name, value in values))

    @cached_property
    def all(self) -> dict[str, Extent]:
        return {each.name: self._extent(each) for each in self.serial.parameters if each.is_array}

    def is_fixed(self, part: Expr) -> bool:
        """Whether the scalar parameters and the constants decide it. A name with `$` stands for a limit on data."""
        known = {*self.serial.scalars, *self.serial.context.constants, "min", "max"}
        return all(name in known or name.startswith("$") for name in names(part)) and not any(find(part, Index))

    def group_of(self, name: str) -> set[str]:
        """The arrays that swaps may give that name."""
        pairs = [{each.first, each.second} for each in find(self.serial.body, Swap)]
        pairs += [set(each) for each in self.serial.handles.items()]
        group = {name}
        while more := {each for pair in pairs if pair & group for each in pair} - group:
            group |= more
        return group

    def touches_of(self, name: str) -> list[Touch]:
        group = self.group_of(name)
        return [each for each in self.touches if each.array in group]

    def needed(self, array: Parameter, limits: Mapping[str, Polynomial] | None = None) -> Expr | None:
        """Enough elements for every access, if perhaps too many. `limits` gives the largest values in index arrays."""
        reaches = [self._reach(each, limits or {}) for each in self.touches_of(array.name)]
        return self._count([each for each in reaches if each], array) if all(reaches) else None

    def _extent(self, array: Parameter) -> Extent:
        touches = self.touches_of(array.name)
        reaches = [(each, self._reach(each, {})) for each in touches]
        sure = [reach for touch, reach in reaches if reach and self._is_exact(touch)]
        loose = [touch for touch, reach in reaches if not self._is_covered(touch, reach, sure)]
        count = self._count(sure, array) if sure else ZERO
        if loose and array.rows is not None:
            count, loose = reduce(mul, array.row_shape, array.rows), []
        is_overwritten = not loose and not array.length and self._is_overwritten(touches, count)
        is_written = any(each.writes for each in touches)
        return Extent(array, count, () if array.length else tuple(loose), not is_overwritten, is_written)

    def _reach(self, touch: Touch, limits: Mapping[str, Polynomial]) -> "_Reach | None":
        scope, shape = touch.scope, self.serial.arrays[touch.array].row_shape
        if touch.offset is None:
            return None
        size = reduce(mul, map(scope.value, shape), number(1))
        value = (scope.value(touch.subscripts[0]) + 1) * size if shape and touch.subscripts else touch.offset + 1
        bound = Bounds(self.analysis, self.is_fixed, limits).upper(value, scope)
        switches = [
            each for each in scope.conditions if self.is_fixed(scope.inlined(each)) and facts_of(each, scope) is None
        ]
        return _Reach(touch, bound, tuple(map(scope.inlined, switches)), self._guards(touch, bound)) if bound else None

    def _guards(self, touch: Touch, bound: Bound) -> tuple[Expr, ...]:
        """The tests on the sizes without which the access is not made, and its bound may yet be above 0."""
        scope, offset = touch.scope, touch.offset or number(0)
        tests = [each for each in scope.conditions if scope.margin(each) is not None]
        tests += [runs(each) for each in scope.loops if scope.varies(offset, each.counter)]
        found = []
        for test in filter(self.is_fixed, dict.fromkeys(map(scope.inlined, tests))):
            start = self.analysis.start
            margin, failing = start.margin(test), Facts(self.analysis, (*self.known, start.negated(test)))
            if margin and not all(
                any(each.divided_exactly(margin) or failing.holds(each * -1, start) for each in least)
                for least in bound
            ):
                found.append(test)
        return tuple(found)

    def _is_exact(self, touch: Touch) -> bool:
        """Whether the bound takes in every condition on the counters. One on the data may hold for any element."""
        scope, counters = touch.scope, [Name(each.counter) for each in touch.scope.loops]
        in_offset = touch.offset.atoms if touch.offset else set()
        for condition in scope.conditions:
            spelled = scope.inlined(condition)
            is_on_data = any(find(spelled, Index)) or not self.analysis.is_stable(condition, scope)
            if (
                is_on_data
                or not scope.varies(condition, *(each.text for each in counters))
                or _is_diagonal(spelled, counters)
            ):
                continue
            facts = facts_of(condition, scope)
            if facts is None or not all(self._is_taken_in(each, counters, in_offset) for each in facts):
                return False
        return True

    def _is_taken_in(self, fact: Polynomial, counters: Sequence[Name], in_offset: set[Expr]) -> bool:
        """It limits the last of its parts to vary, as `2 * x + dx < width` does `dx`."""
        others = [each for each in fact.atoms if not self.is_fixed(each) and each not in counters]
        last = next(iter((*others, *(each for each in reversed(counters) if each in fact.atoms))), None)
        return set(others) <= in_offset and (last is None or fact.split(last)[0].constant in (-1, 1))

    def _is_covered(self, touch: Touch, reach: "_Reach | None", sure: Sequence["_Reach"]) -> bool:
        if reach is None and touch.offset and isinstance(only := touch.offset.only_atom, Index | Name):
            is_byte = touch.scope.type_of(only).scalar == "uint8"
            reach = _Reach(touch, ((number(256),),), ()) if is_byte else None
        return reach is not None and (
            reach in sure or all(any(self._exceeds(other, least, reach) for other in sure) for least in reach.bound)
        )

    def _exceeds(self, other: "_Reach", least: Sequence[Polynomial], reach: "_Reach") -> bool:
        """Whether the other's bound is at least as large wherever this access is made."""
        if not set(other.switches) <= set(reach.switches):
            return False
        facts, scope = Facts(self.analysis, self.known).enter(reach.touch.scope), reach.touch.scope
        if not all(
            each in reach.guards or facts.holds((scope.margin(each) or number(0)) - 1, scope) for each in other.guards
        ):
            return False

        def is_never_negative(gap: Polynomial) -> bool:
            if gap.constant is not None:
                return gap.constant >= 0
            positive = {each for each in gap.atoms if facts.holds(scope.value(each) - 1, scope)}
            return (positive == gap.atoms and with_atoms_from_one(gap, positive).is_never_negative) or facts.holds(
                gap, scope
            )

        return any(all(any(is_never_negative(a - b) for b in least) for a in larger) for larger in other.bound)

    def _count(self, reaches: Sequence["_Reach"], array: Parameter) -> Expr:
        parts = list(
            {
                (least, each.switches, each.guards): replace(each, bound=(least,))
                for each in reaches
                for least in each.bound
            }.values()
        )
        for part in list(parts):
            if any(other is not part and self._exceeds(other, part.bound[0], part) for other in parts):
                parts.remove(part)
        values = [each.expr(self.analysis) for each in parts] or [ZERO]
        return reduce(lambda a, b: Call(Name("max"), (a, b)), values)

    def _is_overwritten(self, touches: Sequence[Touch], count: Expr) -> bool:
        """Whether its first use stores to every element, before any is read."""
        first = next(iter(touches), None)
        if first is None or first.reads or first.member or first.offset is None or first.scope.conditions:
            return False
        scope, body = first.scope, self.analysis.function.body
        top = next(each for each in body if holds(each, first.statement))
        if (
            any(find(body, Swap))
            or any(find(top, While))
            or any(exits(body))
            or any(any(exits(each.body)) for each in scope.loops)
        ):
            return False
        later = (each for each in touches if each.reads and holds(top, each.statement))
        if any(each.offset != first.offset or each.scope.loops[: len(scope.loops)] != scope.loops for each in later):
            return False
        rest, reached = first.offset, number(1)
        loops = [
            each
            for each in scope.loops
            if (each.start, each.step) == (ZERO, ONE) and self.is_fixed(scope.inlined(each.end))
        ]
        while loop := next((each for each in loops if rest.split(each.counter)[0] == reached), None):
            rest, reached = rest.split(loop.counter)[1], reached * scope.value(loop.end)
            loops.remove(loop)
        used = sum(Name(each.counter) in first.offset.atoms for each in scope.loops)
        return not rest.terms and used == len(scope.loops) and reached == scope.value(count)

    def inspection(self, extent: Extent, count: str) -> Body:
        """Host code that raises the variable `count` to what the data reaches in the array."""
        wanted: dict[int, tuple[Stmt, Body]] = {}
        for touch in extent.inspection:
            _, before = wanted.get(id(touch.statement), (None, ()))
            wanted[id(touch.statement)] = touch.statement, tuple(dict.fromkeys((*before, *self._note(touch, count))))
        body = sliced(self.analysis, self.analysis.function.body, list(wanted.values()))
        changed = {each.array for each in self.touches if each.writes} | {each.name for each in self.serial.temporaries}
        loaded = {name for each in find(body, Index) for name in self.analysis.effects.buffers_behind(_root(each))}
        if clash := sorted(loaded & changed):
            touch = extent.inspection[0]
            cause = f"`{touch.text}` depends on `{clash[0]}`, which the function writes"
            advice = "take it as a `std::span`, a `std::vector` or an array of a stated size"
            raise declined(
                f"the length of `{extent.array.name}` cannot be told, since {cause}; {advice}", touch.statement
            )
        return body

    def _note(self, touch: Touch, count: str) -> Iterator[Stmt]:
        if not isinstance(touch.node, Index):
            raise declined(f"the length of `{touch.array}` cannot be told from its uses", touch.statement)
        size = reduce(mul, self.serial.arrays[touch.array].row_shape, ONE)
        end = (
            (touch.subscripts[0] + 1) * size
            if touch.subscripts
            else Binary("-", touch.node.base + touch.node.index, Name(touch.array)) + 1
        )
        index = Cast(LONG, touch.subscripts[0] if touch.subscripts else end - 1)
        complaint = f'"{self.serial.name}: an index into {touch.array} is negative\\n"'
        check = f"if ($index < 0) {{ fputs({complaint}, stderr); abort(); }}"
        note = code(f"{check} $count = max($count, $end);", index=index, count=count, end=end)
        inner = touch.scope.conditions[len(self.analysis.before(touch.statement).conditions) :]
        if isinstance(touch.statement, While) or len(self.analysis.effects.buffers_behind(_root(touch.node))) != 1:
            raise declined(f"the length of `{touch.array}` cannot be told from `{touch.text}`", touch.statement)
        yield from (If(all_of(inner), note),) if inner else note


@dataclass(frozen=True, eq=False)
class _Reach:
    touch: Touch
    bound: Bound
    switches: tuple[Expr, ...]
    """Conditions on the parameters alone, such as a flag, without which the access is not made."""
    guards: tuple[Expr, ...] = ()

    def expr(self, analysis: Analysis) -> Expr:
        value = bound_expr(self.bound, analysis.start)
        tests = (*self.switches, *self.guards)
        return Choice(all_of(tests), value, ZERO) if tests else value


def _is_diagonal(condition: Expr, counters: Sequence[Name]) -> bool:
    """`i != j` keeps no element out of reach."""
    return (
        isinstance(condition, Binary)
        and condition.operator == "!="
        and {condition.left, condition.right} <= {*counters}
    )


def _cases(touch: Touch) -> list[Touch]:
    """One for each way in which its conditions can hold, as on each edge of a grid."""
    choices = [_disjuncts(each) if not any(find(each, Index)) else [each] for each in touch.scope.conditions]
    if prod(map(len, choices)) > _MOST_CASES:
        return [touch]
    return [replace(touch, scope=replace(touch.scope, conditions=each)) for each in product(*choices)]


def _disjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Binary) and condition.operator == "||":
        return [*_disjuncts(condition.left), *_disjuncts(condition.right)]
    return [condition]


def _root(element: Expr) -> str:
    while isinstance(element, Index | Binary):
        element = element.base if isinstance(element, Index) else element.left
    return element.text if isinstance(element, Name) else ""


def _with_clamps(block: Body, analysis: Analysis) -> Body:
    """`int b = x; if (b >= n) b = n - 1;` as one declaration, so that its bounds show."""
    for at in range(len(block) - 1):
        declare, following = block[at : at + 2]
        if isinstance(declare, Declare) and declare.value and analysis.start.resolved(declare.type).is_integer:
            value = _assigned((following,), Name(declare.name))
            if value and not any(find(declare.value, Assign)):
                first = analysis.nest.cast(declare.type, declare.value)
                merged = replace(declare, value=substituted(value, {declare.name: first}))
                return _with_clamps((*block[:at], merged, *block[at + 2 :]), analysis)
    return block


def _assigned(body: Body, name: Name) -> Expr | None:
    """What the variable holds after a body that does nothing but choose that."""
    match body:
        case ():
            return name
        case (Do(Assign("=", target, value)),) if target == name:
            return value
        case (If(condition, then, otherwise),):
            first, second = _assigned(then, name), _assigned(otherwise, name)
            return first and second and Choice(condition, first, second)
    return None
