"""Whether constraints on integers contradict each other, by Fourier-Motzkin elimination.

Each product of atoms counts as an unknown of its own, so a contradiction that is found is real.
"""

from collections.abc import Iterable, Sequence
from math import gcd
from typing import TypeAlias

from warpwise.ir.polynomial import Monomial, Polynomial, number, total

_Row: TypeAlias = tuple[int, ...]
"""The constant term, and then each unknown's factor."""
_MOST_ROWS = 600
_MOST_DIVISION_STEPS = 40


def is_impossible(at_least_zero: Sequence[Polynomial], zero: Sequence[Polynomial] = ()) -> bool:
    columns: dict[Monomial, int] = {(): 0}
    for each in (*at_least_zero, *zero):
        for monomial, _ in each.terms:
            columns.setdefault(monomial, len(columns))

    def row(value: Polynomial) -> _Row:
        factors = [0] * len(columns)
        for monomial, factor in value.terms:
            factors[columns[monomial]] = factor
        return tuple(factors)

    rows = _without_equalities([row(each) for each in at_least_zero], [row(each) for each in zero])
    return rows is None or _eliminates(rows)


def _without_equalities(rows: list[_Row], equalities: list[_Row]) -> list[_Row] | None:
    """None if one of them has no solution."""
    while equalities:
        equality = equalities.pop()
        divisor = gcd(*equality[1:])
        if equality[0] % divisor if divisor else equality[0]:
            return None
        equality = tuple(each // (divisor or 1) for each in equality)
        at = next((at for at in range(1, len(equality)) if abs(equality[at]) == 1), None)
        if at is None:
            rows += [equality, tuple(-each for each in equality)]
        else:
            rows, equalities = (
                [_sum(one, 1, equality, -one[at] * equality[at]) for one in each] for each in (rows, equalities)
            )
    return rows


def _eliminates(given: Iterable[_Row]) -> bool:
    while True:
        tightest: dict[_Row, int] = {}
        for row in given:
            divisor = gcd(*row[1:])
            if divisor:
                factors = tuple(each // divisor for each in row[1:])
                tightest[factors] = min(tightest.get(factors, row[0] // divisor), row[0] // divisor)
            elif row[0] < 0:
                return True
        rows = [(constant, *factors) for factors, constant in tightest.items()]
        if not rows or len(rows) > _MOST_ROWS:
            return False
        sides = [
            ([row for row in rows if row[at] > 0], [row for row in rows if row[at] < 0], at)
            for at in range(1, len(rows[0]))
        ]
        lower, upper, at = min(
            (each for each in sides if each[0] or each[1]), key=lambda each: len(each[0]) * len(each[1])
        )
        given = [*(row for row in rows if not row[at]), *(_sum(a, -b[at], b, a[at]) for a in lower for b in upper)]


def _sum(first: _Row, a: int, second: _Row, b: int) -> _Row:
    return tuple(a * x + b * y for x, y in zip(first, second, strict=True))


def divided(value: Polynomial, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A quotient, and a remainder with no term that the divisor's leading one divides."""
    lead = total([max(divisor.terms, key=lambda term: (len(term[0]), repr(term[0])))])
    quotient = number(0)
    for _ in range(_MOST_DIVISION_STEPS):
        parts = (total([term]).divided_exactly(lead) for term in value.terms)
        if (part := next(filter(None, parts), None)) is None:
            break
        quotient, value = quotient + part, value - part * divisor
    whole = round(value.offset / divisor.constant) if divisor.constant else 0
    return quotient + whole, value - divisor * whole
