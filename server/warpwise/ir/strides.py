"""How far apart the elements are that neighbouring values of an index touch. For judging cost, not legality."""

from collections.abc import Iterable

from warpwise.ir.analysis import Access
from warpwise.ir.nodes import Call, Choice, Expr
from warpwise.ir.polynomial import Polynomial, Quotient, Remainder, atom, number
from warpwise.ir.scope import Scope

_SECTOR_BYTES = 32
_TURNS_OF_A_LOOP = 8


def stride(access: Access, counter: str) -> int | None:
    """In elements, looking past wrapping and clamping. None if it is a size, or depends on data."""
    slope = None if access.offset is None else _slope(access.scope, access.offset, counter)
    return None if slope is None or slope.constant is None else abs(slope.constant)


def is_global(access: Access) -> bool:
    """Whether it goes to device memory."""
    variable = access.scope.variables.get(access.buffer)
    return variable is None or not (variable.extents or variable.type.is_shared)


def traffic(accesses: Iterable[Access], counter: str) -> float:
    """About how many sectors each thread costs, if the lanes of a warp take neighbouring values of the counter."""
    total = 0.0
    for access in filter(is_global, accesses):
        step = stride(access, counter)
        size = access.scope.type_of(access.node).size_bytes if isinstance(access.node, Expr) else None
        share = 1.0 if step is None else min(max(step * (size or 4), 1) / _SECTOR_BYTES, 1.0)
        loops = [each for each in access.scope.loops if each.counter != counter]
        total += share * (access.reads + access.writes) * _TURNS_OF_A_LOOP ** len(loops)
    return total


def _slope(scope: Scope, value: Polynomial, counter: str) -> Polynomial | None:
    slope = number(0)
    for monomial, factor in value.terms:
        for at, each in enumerate(monomial):
            own = _own_slope(scope, each, counter)
            if own is None:
                return None
            for other in (*monomial[:at], *monomial[at + 1 :]):
                own *= atom(other)
            slope += own * factor
    return slope


def _own_slope(scope: Scope, part: Expr, counter: str) -> Polynomial | None:
    if atom(part) == atom(counter):
        return number(1)
    if not scope.varies(part, counter):
        return number(0)
    match part:
        case Remainder():
            return _slope(scope, part.dividend, counter)
        case Quotient():
            return number(0) if _slope(scope, part.dividend, counter) in (number(0), number(1)) else None
        case Call(name="min" | "max", arguments=options):
            return _first_slope(scope, options, counter)
        case Choice(_, then, otherwise):
            return _first_slope(scope, (then, otherwise), counter)
    return None


def _first_slope(scope: Scope, options: Iterable[Expr], counter: str) -> Polynomial | None:
    return next(
        (_slope(scope, scope.value(each), counter) for each in options if scope.varies(each, counter)), number(0)
    )
