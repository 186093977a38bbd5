"""A rough price for a plan, in steps of one thread. It only ranks the ways to port one loop."""

from warpwise.ir.nodes import Body, If, Loop, Stmt, While
from warpwise.ir.scope import Scope
from warpwise.port.steps import Fold, Map, Scan

UNKNOWN_TRIPS = 4096
_LAUNCH = 300
_THREADS = 100_000


def trips(loop: Loop | While, scope: Scope) -> int:
    span = scope.constant(loop.end - loop.start) if isinstance(loop, Loop) else None
    return UNKNOWN_TRIPS if span is None else max(span, 1)


def work(body: Body, scope: Scope) -> float:
    """For one thread that does it all."""
    return sum(_work(each, scope) for each in body)


def _work(statement: Stmt, scope: Scope) -> float:
    if isinstance(statement, Loop | While):
        return trips(statement, scope) * work(statement.body, scope)
    return 1 + work((*statement.then, *statement.otherwise), scope) if isinstance(statement, If) else 1


def axes_of(step: Map) -> list[Loop]:
    axes = [step.loop]
    while len(axes) < len(step.extents) and isinstance(inner := axes[-1].body[0], Loop):
        axes.append(inner)
    return axes


def cost(plan: Body, scope: Scope) -> float:
    return sum(_cost(each, scope) for each in plan)


def _cost(step: Stmt, scope: Scope) -> float:
    match step:
        case Map(loop):
            return _LAUNCH + work(axes_of(step)[-1].body, scope) + _work(loop, scope) / _THREADS
        case Fold(loop) | Scan(loop):
            inner = (
                loop.body[-1].body
                if isinstance(step, Fold) and step.is_nested and isinstance(loop.body[-1], Loop)
                else loop.body
            )
            return 2 * _LAUNCH + work(inner, scope) + _work(loop, scope) / _THREADS
        case Loop() | While():
            return trips(step, scope) * cost(step.body, scope)
        case If(_, then, otherwise):
            return 1 + cost((*then, *otherwise), scope)
    return 1
