"""Integer polynomials over expressions that cannot be seen into, so that two spellings of one value compare equal."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import mul
from typing import TypeAlias

from warpwise.ir.nodes import ZERO, Binary, Expr, Name, Unary, as_expr

_MAX_TERMS = 400

Monomial: TypeAlias = tuple[Expr, ...]


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...]
    """Each a product of atoms, and its factor."""

    def __add__(self, other: "Polynomial | int") -> "Polynomial":
        return total((*self.terms, *_lifted(other).terms))

    def __sub__(self, other: "Polynomial | int") -> "Polynomial":
        return self + _lifted(other) * -1

    def __mul__(self, other: "Polynomial | int") -> "Polynomial":
        other = _lifted(other)
        if len(self.terms) * len(other.terms) > _MAX_TERMS:
            return atom(Binary("*", self.expr, other.expr))
        return total(((*left, *right), a * b) for left, a in self.terms for right, b in other.terms)

    def __floordiv__(self, other: "Polynomial | int") -> "Polynomial":
        """As C++ divides."""
        other = _lifted(other)
        if self.constant is not None and other.constant and self.constant >= 0 < other.constant:
            return number(self.constant // other.constant)
        if (exact := self.divided_exactly(other)) is not None:
            return exact
        if isinstance(inner := self.only_atom, Quotient):
            return inner.dividend // (inner.divisor * other)
        return atom(Quotient("/", self.expr, other.expr, self, other))

    def __mod__(self, other: "Polynomial | int") -> "Polynomial":
        other = _lifted(other)
        if self.constant is not None and other.constant and self.constant >= 0 < other.constant:
            return number(self.constant % other.constant)
        if self.divided_exactly(other) is not None:
            return number(0)
        return atom(Remainder("%", self.expr, other.expr, self, other))

    @property
    def constant(self) -> int | None:
        return None if any(monomial for monomial, _ in self.terms) else self.offset

    @property
    def offset(self) -> int:
        """The constant term."""
        return dict(self.terms).get((), 0)

    @property
    def atoms(self) -> set[Expr]:
        return {each for monomial, _ in self.terms for each in monomial}

    @property
    def only_atom(self) -> Expr | None:
        match self.terms:
            case (((only,), 1),):
                return only
        return None

    @property
    def is_never_negative(self) -> bool:
        """Given that no atom is, as for sizes and indices."""
        return all(factor > 0 for _, factor in self.terms)

    @cached_property
    def expr(self) -> Expr:
        """Without the casts that the user wrote. Code that may overflow an `int` is better built from their text."""
        result: Expr = ZERO
        for monomial, factor in sorted(self.terms, key=lambda term: (term[1] < 0, not term[0])):
            product = reduce(mul, monomial, as_expr(abs(factor)))
            if factor > 0:
                result += product
            else:
                result = Unary("-", product) if result is ZERO else result - product
        return result

    def split(self, name: str | Expr) -> tuple["Polynomial", "Polynomial"]:
        """The factor of an atom, and the terms without it. `Scope.slope` knows what other atoms depend on."""
        wanted = as_expr(name)
        factor = total((_without(monomial, (wanted,)), a) for monomial, a in self.terms if wanted in monomial)
        return factor, total(term for term in self.terms if wanted not in term[0])

    def divided_exactly(self, divisor: "Polynomial") -> "Polynomial | None":
        """By a single term that each of its own holds, or by itself."""
        if self == divisor and self.terms:
            return number(1)
        if len(divisor.terms) != 1:
            return None
        ((atoms, factor),) = divisor.terms
        if any(a % factor or not Counter(atoms) <= Counter(monomial) for monomial, a in self.terms):
            return None
        return total((_without(monomial, atoms), a // factor) for monomial, a in self.terms)


@dataclass(frozen=True, repr=False)
class _Division(Binary):
    dividend: Polynomial = field(compare=False)
    divisor: Polynomial = field(compare=False)

    def __repr__(self) -> str:
        return f"({self.left!r}{self.operator}{self.right!r})"


class Quotient(_Division):
    """An atom that knows its operands' values."""


class Remainder(_Division):
    """An atom that knows its operands' values."""


def number(value: int) -> Polynomial:
    return total([((), value)])


def atom(expr: Expr | str) -> Polynomial:
    return Polynomial((((Name(expr) if isinstance(expr, str) else expr,), 1),))


def total(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: Counter[Monomial] = Counter()
    for monomial, factor in terms:
        sums[tuple(sorted(monomial, key=repr)) if len(monomial) > 1 else monomial] += factor
    kept = [term for term in sums.items() if term[1]]
    return Polynomial(tuple(sorted(kept, key=lambda term: repr(term[0])) if len(kept) > 1 else kept))


def _lifted(value: Polynomial | int) -> Polynomial:
    return number(value) if isinstance(value, int) else value


def _without(monomial: Monomial, atoms: Monomial) -> Monomial:
    return tuple((Counter(monomial) - Counter(atoms)).elements())
