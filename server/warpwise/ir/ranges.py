"""How large an index can get, where the block's shape and the loops around it are constants."""

from warpwise.ir.nodes import BLOCK_SIZE, THREAD_INDEX, Expr, Name
from warpwise.ir.polynomial import Polynomial, Quotient, Remainder
from warpwise.ir.scope import Scope


def is_below(scope: Scope, index: Expr, limit: Expr) -> bool:
    """Whether it is sure to be at least 0 and less than the limit."""
    most, bound = largest(scope, scope.value(index)), scope.constant(limit)
    return most is not None and bound is not None and most < bound


def largest(scope: Scope, value: Polynomial) -> int | None:
    """None if that is not known, or if the value may be negative."""
    total = 0
    for monomial, factor in value.terms:
        for each in monomial:
            most = _largest_atom(scope, each)
            if most is None:
                return None
            factor *= most
        total += factor
    return total if value.is_never_negative else None


def _largest_atom(scope: Scope, part: Expr) -> int | None:
    if part in THREAD_INDEX:
        size = scope.constant(BLOCK_SIZE[THREAD_INDEX.index(part)])
        return size and size - 1
    if isinstance(part, Quotient | Remainder):
        most, divisor = largest(scope, part.dividend), part.divisor.constant
        if most is None or divisor is None or divisor <= 0:
            return None
        return most // divisor if isinstance(part, Quotient) else min(most, divisor - 1)
    loop = next((each for each in scope.loops if Name(each.counter) == part), None)
    if loop is None or largest(scope, scope.value(loop.start)) is None:
        return None
    start, step, end = (scope.constant(each) for each in (loop.start, loop.step, loop.end))
    if end is None or step is None or step <= 0:
        return None
    return max(end - 1 if start is None else start + (end - 1 - start) // step * step, 0)
