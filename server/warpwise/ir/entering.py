"""Whether a part of a statement runs, as far as that can be told before the statement."""

from warpwise.ir.analysis import Analysis
from warpwise.ir.jumps import exits
from warpwise.ir.logic import all_of
from warpwise.ir.nodes import ZERO, Binary, Expr, Loop, Stmt, While
from warpwise.ir.tree import declared, holds, names
from warpwise.ir.visiting import always_evaluated


def is_sure(statement: Stmt, node: Expr) -> bool:
    """Whether the node runs whenever the statement does."""
    return any(each is node for each in always_evaluated(statement))


def entry_test(analysis: Analysis, statement: Stmt, node: Expr) -> Expr | None:
    """What holds, just before a loop, exactly when the loop will reach that node. None if there is no such test."""
    tests, scope, inner = [], analysis.before(statement), statement
    while not is_sure(inner, node):
        if not isinstance(inner, Loop | While) or (isinstance(inner, While) and inner.setup):
            return None
        own, body = analysis.before(inner), inner.body
        test = own.inlined(first_test(inner), keeping=scope.variables)
        is_known = analysis.is_pure(test) if inner is statement else analysis.is_stable(test, scope, statement)
        at = next((at for at, each in enumerate(body) if holds(each, node)), None)
        if at is None or not is_known or names(test) & declared(statement) or any(exits(body[:at])):
            return None
        margin = own.margin(test)
        if margin is None or (margin.constant or 0) <= 0:
            tests.append(test)
        inner = body[at]
    return all_of(dict.fromkeys(tests))


def first_test(loop: Loop | While) -> Expr:
    if isinstance(loop, While):
        return loop.condition
    if loop.start == ZERO:
        return Binary(">=" if loop.is_inclusive else ">", loop.stop, ZERO)
    return Binary("<=" if loop.is_inclusive else "<", loop.start, loop.stop)
