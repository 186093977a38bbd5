"""What an expression comes to at the workload's sizes. That may guide a choice, and never proves one legal."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from warpwise.ir.nodes import Binary, Call, Cast, Choice, Expr, Name
from warpwise.ir.scope import Scope

_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "min": min, "max": max,
}  # fmt: skip


def sampled(scope: Scope, expr: Expr) -> list[int]:
    """One value for each of `context.samples`. Empty if it depends on more than the sizes."""
    plain = scope.value(expr).expr
    values = [_evaluated(plain, each.values) for each in scope.nest.context.samples]
    return [] if None in values else [int(each or 0) for each in values]


def _evaluated(expr: Expr, values: Mapping[str, int | float]) -> int | float | None:
    match expr:
        case Name(text):
            return values.get(text.replace("$grid", "gridDim").replace("$block", "blockDim"))
        case Cast(_, operand):
            return _evaluated(operand, values)
        case Choice(condition, then, otherwise):
            test = _evaluated(condition, values)
            return None if test is None else _evaluated(then if test else otherwise, values)
        case Binary(name, left, right) | Call(name=name, arguments=(left, right)) if name in _OPERATORS:
            a, b = _evaluated(left, values), _evaluated(right, values)
            return None if a is None or b is None or (name in "/%" and not b) else _OPERATORS[name](a, b)
    return expr.whole
