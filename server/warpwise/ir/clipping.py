"""Narrows a loop to the turns that its bounds tests let through."""

from dataclasses import replace

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.building import expr
from warpwise.ir.logic import all_of
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Body, Cast, Declare, Expr, If, Jump, Loop
from warpwise.ir.polynomial import number
from warpwise.ir.scope import Scope
from warpwise.ir.tree import commented, declared, find, names, replaced


def clipped(nest: Nest) -> Nest | None:
    """One loop, of `int`s with a step of 1. A loop of constant length is left for the compiler to unroll."""
    analysis = analyse(nest)
    for loop in find(nest.body, Loop):
        scope = analysis.before(loop)
        is_plain = scope.resolved(loop.type).scalar == "int" and loop.step.whole == 1
        found = _gate(analysis, loop.body) if is_plain and scope.constant(loop.end - loop.start) is None else None
        if found and (statements := _clip(nest, analysis, loop, *found)):
            return nest.with_body(replaced(nest.body, (loop, statements)))
    return None


def _gate(analysis: Analysis, body: Body) -> tuple[If, Expr] | None:
    """The `if` that all the work is behind, through any inner loops, and the condition on which the work is done."""
    for at, statement in enumerate(body):
        match statement:
            case Declare() if analysis.is_pure(statement):
                continue
            case If(condition, (Jump("continue"),), ()):
                return statement, analysis.before(statement).negated(condition)
            case If(condition, _, ()) if at == len(body) - 1:
                return statement, condition
            case Loop() if at == len(body) - 1:
                return _gate(analysis, statement.body)
        break
    return None


def _clip(nest: Nest, analysis: Analysis, loop: Loop, gate: If, condition: Expr) -> Body | None:
    scope, own = analysis.before(gate), declared(loop)
    start, end, others = loop.start, loop.end, []
    for test in scope.conjuncts(condition):
        bound = _bound(analysis, loop, gate, test)
        if bound is None or not names(bound[1]).isdisjoint(own):
            others.append(test)
        elif bound[0]:
            start = expr("max($a, $b)", a=start, b=bound[1])
        else:
            end = expr("min($a, $b)", a=end, b=bound[1])
    if (start, end) == (loop.start, loop.end) or not analysis.is_pure(condition):
        return None
    leaves = gate.then == (Jump("continue"),)
    left = replace(gate, condition=scope.negated(all_of(others)) if leaves else all_of(others))
    body = replaced(loop.body, (gate, left if others else () if leaves else gate.then))
    bounds = []
    if start != loop.start:
        bounds.append(nest.local(loop.type, nest.fresh(f"{loop.counter} begin"), start))
        loop = replace(loop, start=expr(bounds[-1].name))
    if end != loop.end:
        bounds.append(nest.local(loop.type, nest.fresh(f"{loop.counter} end"), end))
        loop = replace(loop, stop=expr(bounds[-1].name), is_inclusive=False)
    note = commented(bounds[0], "// The bounds skip what lies outside, so the loop need not test for it.")
    return note, *bounds[1:], replace(loop, body=body)


def _bound(analysis: Analysis, loop: Loop, gate: If, test: Expr) -> tuple[bool, Expr] | None:
    """Whether the test gives the counter a first value and not an end, and that value."""
    scope = analysis.before(gate)
    margin, inlined = scope.margin(test), scope.inlined(test, keeping=analysis.before(loop).variables)
    is_signed = all(scope.type_of(expr(name)).scalar == "int" for name in names(inlined)) and not any(
        find(inlined, Cast)
    )
    slope = scope.slope(margin, loop.counter) if margin and is_signed else None
    if margin is None or slope not in (number(1), number(-1)) or not analysis.is_stable(inlined, scope, loop.body):
        return None
    # The names that the user gave are kept, by not seeing through them.
    outer = Scope(
        scope.nest, variables={name: replace(each, definition=None) for name, each in scope.variables.items()}
    )
    rest = (outer.margin(inlined) or margin).split(loop.counter)[1]
    return (True, (rest * -1 + 1).expr) if slope == number(1) else (False, rest.expr)
