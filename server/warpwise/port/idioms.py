"""Rewrites of one loop that bring out a reduction or a running total which its spelling hides.

Each gives the statements that take the loop's place, or None.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from warpwise.ir.building import code
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Binary,
    Body,
    Choice,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Literal,
    Loop,
    Name,
    Stmt,
)
from warpwise.ir.tree import find, mapped, names, replaced, substituted
from warpwise.ir.types import BOOL
from warpwise.ir.updates import update_of
from warpwise.port.dependences import Dependences
from warpwise.port.serial import Names
from warpwise.port.touches import Touch


def runs(loop: Loop) -> Expr:
    """Whether it has a turn."""
    return (
        Binary("<=" if loop.is_inclusive else "<", loop.start, loop.stop)
        if loop.start != ZERO or loop.is_inclusive
        else Binary(">", loop.stop, ZERO)
    )


def _if_it_runs(loop: Loop, value: Expr, found: Dependences) -> Expr:
    """A load that the original makes only in the loop."""
    return value if (found.scope.constant(loop.end - loop.start) or 0) > 0 else Choice(runs(loop), value, ZERO)


def _best_by_index(found: Dependences, fresh: Names) -> Body | None:
    """`if (a[i] > a[best]) best = i;` keeps the best value beside its index."""
    loop = found.loop
    for test in find(loop.body, If):
        match test:
            case If(Binary("<" | "<=" | ">" | ">=", left, right), (Do(Assign("=", Name(best), index)),), ()):
                held, other = (left, right) if best in names(left) else (right, left)
                scope = found.analysis.before(test)
                is_pair = substituted(held, {best: index}) == other and best not in names(other)
                is_alone = best not in names(replaced(loop.body, (test, ())))
                is_fixed = not scope.varies(substituted(held, {best: ZERO}), loop.counter) and found.analysis.is_stable(
                    other, scope, loop.body
                )
                if best in found.variables and is_pair and is_alone and is_fixed and scope.type_of(held).scalar:
                    value = Name(fresh.fresh(f"{best}_value"))
                    new = replace(
                        test,
                        condition=replaced(test.condition, (held, value)),
                        then=(Do(Assign("=", value, mapped(other, replace))), *test.then),
                    )
                    return Declare(scope.type_of(held).plain, value.text, _if_it_runs(loop, held, found)), replaced(
                        loop, (test, new)
                    )
    return None


def _flag(found: Dependences, fresh: Names) -> Body | None:
    """`found = 1` in any number of turns is one assignment after them."""
    loop = found.loop
    for name in sorted(found.variables):
        sets = [
            each for each in find(loop.body, Do) if isinstance(each.expr, Assign) and each.expr.target == Name(name)
        ]
        is_plain = (
            bool(sets)
            and all(each.expr == sets[0].expr for each in sets)
            and name not in names(replaced(loop.body, *((each, ()) for each in sets)))
        )
        assign = sets[0].expr if is_plain else None
        if (
            isinstance(assign, Assign)
            and assign.operator == "="
            and not names(assign.value)
            and found.scope.type_of(Name(name)) != BOOL
        ):
            flag = fresh.fresh(f"{name}_is_set")
            new = replaced(loop, *((each, code("$flag = true;", flag=flag)) for each in sets))
            return Declare(BOOL, flag, Literal("false")), new, If(Name(flag), (Do(assign),))
    return None


def _running_element(found: Dependences, fresh: Names) -> Body | None:
    """`out[i] = out[i - 1] + x[i]` carries its total in a scalar."""
    loop = found.loop
    for array in found.arrays if loop.step == ONE else ():
        stores = [each for each in found.touches if each.array == array and each.writes]
        store, statement = stores[0], stores[0].statement
        if len(stores) > 1 or store.member or store.offset is None or not any(each is statement for each in loop.body):
            continue
        if not (
            isinstance(statement, Do) and isinstance(assign := statement.expr, Assign) and assign.target is store.node
        ):
            continue
        stride = store.scope.slope(store.offset, loop.counter)
        earlier = [
            each
            for each in found.touches
            if each.array == array and each.statement is statement and stride and each.offset == store.offset - stride
        ]
        if not earlier or not isinstance(last := earlier[0].node, Index) or not stride or not stride.terms:
            continue
        total = Name(fresh.fresh(f"{array}_total"))
        value = replaced(assign.value, *((each.node, replace(total)) for each in earlier))
        update = Do(
            Assign(
                "=",
                total,
                value
                if assign.operator == "="
                else Binary(assign.operator[:-1], mapped(assign.target, replace), value),
            ),
            layout=statement.layout,
        )
        if update_of(update, store.scope):
            first = substituted(store.scope.inlined(last), {loop.counter: loop.start})
            declare = Declare(store.scope.type_of(last).plain, total.text, _if_it_runs(loop, first, found))
            return declare, replaced(loop, (statement, (update, Do(Assign("=", assign.target, total)))))
    return None


def fixed_cells(found: Dependences) -> Iterator[list[Touch]]:
    """The accesses to each element that the loop writes, names in every turn, and reaches in no other way."""
    loop, analysis = found.loop, found.analysis
    inner = {each.counter for each in find(loop, Loop)}
    seen: set[Touch] = set()
    for touch in found.touches:
        if (
            touch in seen
            or not touch.writes
            or touch.offset is None
            or touch.member
            or not isinstance(touch.node, Index)
        ):
            continue
        same = [each for each in found.touches if (each.array, each.offset) == (touch.array, touch.offset)]
        seen.update(same)
        is_fixed = not touch.scope.varies(touch.offset, *inner) and all(
            analysis.is_stable(each, touch.scope, loop.body) for each in touch.offset.atoms
        )
        is_named = names(touch.scope.inlined(touch.node)) <= {*found.scope.variables, *analysis.nest.context.constants}
        others = (each for each in found.touches if each.array == touch.array and each not in same)
        is_scalar = touch.scope.type_of(touch.node).scalar and all(
            isinstance(each.node, Index) and each.statement is not loop for each in same
        )
        if is_fixed and is_named and is_scalar and not any(found.may_coincide(touch, each) for each in others):
            yield same


def in_a_scalar(loop: Loop, cell: list[Touch], fresh: Names) -> tuple[Declare, Loop, Stmt]:
    """The load, the loop on a scalar, and the store."""
    first = cell[0]
    assert isinstance(first.node, Index)
    element, name = (
        first.scope.inlined(first.node, keeping=first.scope.variables.keys() - _declared_in(loop)),
        fresh.fresh(f"{first.array}_value"),
    )
    new = replaced(loop, *((each.node, Name(name)) for each in cell))
    store = Do(Assign("=", mapped(element, replace), Name(name)))
    return Declare(first.scope.type_of(element).plain, name, mapped(element, replace)), new, store


def _declared_in(loop: Loop) -> set[str]:
    return {each.name for each in find(loop, Declare)}


def _output_cell(found: Dependences, fresh: Names) -> Body | None:
    """`*total += x[i]` is a reduction into a scalar, which is then stored."""
    for cell in fixed_cells(found):
        body = in_a_scalar(found.loop, cell, fresh)
        is_there = cell[0].offset is not None and cell[0].offset.constant is not None
        return body if is_there else (If(runs(found.loop), body),)
    return None


IDIOMS: tuple[Callable[[Dependences, Names], Body | None], ...] = (
    _output_cell,
    _best_by_index,
    _flag,
    _running_element,
)
