"""Conditions: taking them apart, turning them round, and joining them."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

from warpwise.ir.nodes import TRUE, Binary, Expr, Unary

_OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}


def negated(condition: Expr, is_integer: Callable[[Expr], bool]) -> Expr:
    """`a < b` becomes `a >= b` only for integers: with a NaN, both are false."""
    match condition:
        case Unary("!", operand):
            return operand
        case Binary("&&" | "||" as operator, left, right):
            return Binary("||" if operator == "&&" else "&&", negated(left, is_integer), negated(right, is_integer))
        case Binary(operator, left, right) if operator in _OPPOSITES:
            if operator in ("==", "!=") or (is_integer(left) and is_integer(right)):
                return Binary(_OPPOSITES[operator], left, right)
    return Unary("!", condition)


def conjuncts(condition: Expr, is_integer: Callable[[Expr], bool]) -> Iterator[Expr]:
    match condition:
        case Binary("&&", left, right):
            yield from (*conjuncts(left, is_integer), *conjuncts(right, is_integer))
        case Unary("!", operand) if (turned := negated(operand, is_integer)) != condition:
            yield from conjuncts(turned, is_integer)
        case _:
            yield condition


def all_of(conditions: Iterable[Expr]) -> Expr:
    kept = [each for each in conditions if each != TRUE]
    return reduce(lambda left, right: Binary("&&", left, right), kept) if kept else TRUE


def less(left: Expr, right: Expr) -> Expr:
    return Binary("<", left, right)
