"""Integer polynomials over opaque atoms, so that two spellings of one value compare equal."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

_MAX_TERMS = 400


@dataclass(frozen=True)
class Atom:
    name: Hashable
    operands: tuple["Polynomial", ...] = ()


_Monomial: TypeAlias = frozenset[tuple[Atom, int]]


@dataclass(frozen=True)
class Polynomial:
    terms: frozenset[tuple[_Monomial, int]]

    def __add__(self, other: "Polynomial | int") -> "Polynomial":
        return _total((*self.terms, *_lifted(other).terms))

    def __sub__(self, other: "Polynomial | int") -> "Polynomial":
        return self + _lifted(other) * -1

    def __mul__(self, other: "Polynomial | int") -> "Polynomial":
        other = _lifted(other)
        if len(self.terms) * len(other.terms) > _MAX_TERMS:
            return atom("*", self, other)
        return _total(
            (frozenset((Counter(dict(left)) + Counter(dict(right))).items()), a * b)
            for left, a in self.terms
            for right, b in other.terms
        )

    @property
    def constant(self) -> int | None:
        return None if any(monomial for monomial, _ in self.terms) else sum(factor for _, factor in self.terms)

    @property
    def outer_atoms(self) -> set[Atom]:
        return {each for monomial, _ in self.terms for each, _ in monomial}

    @cached_property
    def names(self) -> frozenset[Hashable]:
        """Of all its atoms, however deep."""
        inner = (operand.names for each in self.outer_atoms for operand in each.operands)
        return frozenset(each.name for each in self.outer_atoms).union(*inner)

    def operands_of(self, name: Hashable) -> tuple["Polynomial", ...] | None:
        """If it is just one atom of that name."""
        return next((each.operands for each in self.outer_atoms if self == atom(name, *each.operands)), None)

    def slope(self, name: Hashable) -> int | None:
        """How much it grows with an atom that has no operands. None unless that is a constant."""
        factor = dict(self.terms).get(frozenset({(Atom(name), 1)}), 0)
        return None if name in (self - atom(name) * factor).names else factor


def number(value: int) -> Polynomial:
    return _total([(frozenset(), value)])


def atom(name: Hashable, *operands: Polynomial) -> Polynomial:
    return _total([(frozenset({(Atom(name, operands), 1)}), 1)])


def is_nonzero(value: Polynomial) -> Polynomial:
    """1 or 0."""
    if value.constant is not None:
        return number(value.constant != 0)
    return value if value.operands_of("!=0") or (number(1) - value).operands_of("!=0") else atom("!=0", value)


def _lifted(value: Polynomial | int) -> Polynomial:
    return number(value) if isinstance(value, int) else value


def _total(terms: Iterable[tuple[_Monomial, int]]) -> Polynomial:
    sums: Counter[_Monomial] = Counter()
    for monomial, factor in terms:
        sums[monomial] += factor
    return Polynomial(frozenset(term for term in sums.items() if term[1]))
