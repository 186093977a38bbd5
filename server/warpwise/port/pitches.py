"""What the port has to assume of a stride that is a parameter: that the rows which it separates do not overlap."""

from collections.abc import Iterator

from warpwise.ir.nodes import Binary, Expr, Loop, Name
from warpwise.ir.polynomial import Polynomial, atom
from warpwise.port.bounds import Bounds, widened
from warpwise.port.extents import Extents
from warpwise.port.facts import Facts
from warpwise.port.touches import Touch


def row_lengths(extents: Extents, touch: Touch) -> Iterator[tuple[str, Polynomial]]:
    """Each parameter that a counter is multiplied by, and the least that keeps the rows apart."""
    scope, serial = touch.scope, extents.serial
    counters = [each.counter for each in scope.loops]
    for name in serial.scalars if touch.offset else ():
        assert touch.offset
        rows, rest = touch.offset.split(name)
        if not scope.varies(rows, *counters) or Name(name) in rows.atoms:
            continue
        within = Polynomial(tuple(term for term in rest.terms if not term[0] or scope.varies(list(term[0]), *counters)))
        is_lowest = (
            all(len(monomial) <= 1 for monomial, _ in within.terms) or len(touch.offset.split(name)[0].terms) == 1
        )
        bound = Bounds(extents.analysis, extents.is_fixed).upper(within + 1, scope)
        if (
            is_lowest
            and bound
            and len(bound) == 1
            and Name(name) not in bound[0][0].atoms
            and all(len(m) <= 1 for m, _ in bound[0][0].terms + within.terms)
        ):
            yield name, bound[0][0]


def assumed_pitches(extents: Extents) -> list[Expr]:
    """Only for an array that is stored to, or summed into from an inner loop. Other sums may overlap on purpose."""
    found: dict[Expr, None] = {}
    for touch in extents.touches:
        if (
            not touch.writes
            or touch.offset is None
            or (touch.reads and not _is_accumulator(touch) and not _is_scaled(touch))
        ):
            continue
        for name, least in row_lengths(extents, touch):
            if not Facts(extents.analysis, extents.known).enter(touch.scope).holds(atom(name) - least, touch.scope):
                found[Binary(">=", Name(name), widened(least, touch.scope))] = None
    return list(found)


def _is_accumulator(touch: Touch) -> bool:
    loops: tuple[Loop, ...] = touch.scope.loops
    return touch.offset is not None and any(not touch.scope.varies(touch.offset, each.counter) for each in loops)


def _is_scaled(touch: Touch) -> bool:
    """An update that is no sum."""
    return getattr(getattr(touch.statement, "expr", None), "operator", "") not in ("+=", "-=")
