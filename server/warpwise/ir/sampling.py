"""What an expression comes to at the workload's sizes. That may guide a choice, and never proves one legal."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, cast

from warpwise.ir.nodes import Binary, Call, Cast, Choice, Expr, Name, Unary
from warpwise.ir.scope import Scope

_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift,
    "&&": lambda a, b: bool(a and b), "||": lambda a, b: bool(a or b), "min": min, "max": max,
}  # fmt: skip


def sampled(scope: Scope, expr: Expr) -> list[int]:
    """One value for each of `context.samples`. Empty if it depends on more than the sizes."""
    plain = scope.value(expr).expr
    values = [evaluated(plain, each.values) for each in scope.nest.context.samples]
    return [] if None in values else [int(each or 0) for each in values]


def evaluated(expr: Expr, values: Mapping[str, int | float]) -> int | float | None:
    """Of an expression as `Scope.value` gives it."""
    match expr:
        case Unary("-" | "!" as sign, operand):
            value = evaluated(operand, values)
            return None if value is None else -value if sign == "-" else not value
        case Name(text):
            return values.get(text.replace("$grid", "gridDim").replace("$block", "blockDim"))
        case Cast(_, operand):
            return evaluated(operand, values)
        case Choice(condition, then, otherwise):
            test = evaluated(condition, values)
            return None if test is None else evaluated(then if test else otherwise, values)
        case Binary(name, left, right) | Call(name=name, arguments=(left, right)) if name in _OPERATORS:
            a, b = evaluated(left, values), evaluated(right, values)
            with suppress(TypeError, ValueError, ZeroDivisionError):
                return cast(int | float, _OPERATORS[name](a, b))
    return expr.whole
