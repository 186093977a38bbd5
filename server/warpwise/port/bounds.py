"""The largest value that an index takes, over the names that stay fixed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeAlias

from warpwise.ir.analysis import Analysis
from warpwise.ir.nodes import ZERO, Assign, Binary, Call, Cast, Choice, Declare, Expr, Index, Loop, Name, Unary, as_expr
from warpwise.ir.polynomial import Polynomial, Quotient, Remainder, atom, number, total
from warpwise.ir.scope import Scope
from warpwise.ir.types import LONG
from warpwise.ir.visiting import expressions
from warpwise.port.facts import Facts
from warpwise.port.inequalities import divided
from warpwise.port.touches import as_extreme

Bound: TypeAlias = tuple[tuple[Polynomial, ...], ...]
"""The largest of several, each the least of some polynomials."""
_MOST_STEPS = 2000


@dataclass
class Bounds:
    analysis: Analysis
    is_fixed: Callable[[Expr], bool]
    limits: Mapping[str, Polynomial] = field(default_factory=dict)
    """The largest value in each of these arrays, which hold none below 0."""
    _steps: int = 0

    def upper(self, value: Polynomial, scope: Scope) -> Bound | None:
        """The names that stay fixed are taken not to be negative."""
        self._steps = 0
        known = (each for each in scope.conditions if self.analysis.is_stable(each, scope))
        return self._upper(value, scope, [fact for each in known for fact in facts_of(each, scope) or ()])

    def _upper(self, value: Polynomial, scope: Scope, facts: Sequence[Polynomial]) -> Bound | None:
        self._steps += 1
        varying = [each for each in value.atoms if not self.is_fixed(each)]
        if not varying or self._steps > _MOST_STEPS:
            return None if varying else ((value,),)
        inner = max(varying, key=lambda each: (self._depth(each, scope), repr(each)))
        factor = value.split(inner)[0]
        rises = self._is_never_negative(factor, scope)
        if not rises and not self._is_never_negative(factor * -1, scope):
            return None

        def at(new: Polynomial, known: Sequence[Polynomial] = facts) -> Bound | None:
            return self._upper(_with(value, inner, new), scope, known)

        found = [at(limit, rest) for limit, rest in self._stated(inner, rises, scope, facts)]
        extreme = as_extreme(inner, scope)
        if extreme and (extreme[0] == "min") == rises:
            found += [at(scope.value(each)) for each in extreme[1:]]
        elif extreme:
            found.append(_either(*(at(scope.value(each)) for each in extreme[1:])))
        elif isinstance(inner, Choice):
            sides = ((inner.then, inner.condition), (inner.otherwise, scope.negated(inner.condition)))
            found.append(
                _either(*(at(scope.value(one), [*facts, *(facts_of(test, scope) or ())]) for one, test in sides))
            )
        elif isinstance(inner, Name) and rises and (held := self._held(inner, scope)):
            found.append(reduce(_either, (at(least[0]) for least in held)))
        else:
            found += map(at, self._own_limits(inner, rises, scope, facts))
        known = [each for each in found if each]
        return reduce(_both, known) if known else None

    def _is_never_negative(self, value: Polynomial, scope: Scope) -> bool:
        """As a product of the lengths of the loops around is not, such as `(h - k + 1) * (w - k + 1)`."""
        if value.is_never_negative or (value * -1).is_never_negative:
            return value.is_never_negative
        for length in (scope.value(each.end) - scope.value(each.start) for each in scope.loops):
            quotient, rest = divided(value, length) if length.constant is None else (value, value)
            if not rest.terms and self._is_never_negative(quotient, scope):
                return True
        return Facts(self.analysis).enter(scope).holds(value, scope)

    def _held(self, name: Name, scope: Scope) -> Bound | None:
        """Of a variable that is only ever given counters and fixed values, as the index of a maximum is."""
        variable = scope.variables.get(name.text)
        if not (
            variable and variable.is_assigned and isinstance(variable.statement, Declare) and variable.statement.value
        ):
            return None
        given = [(variable.statement.value, variable.scope)]
        for whole, _, inner in expressions(self.analysis):
            if name.text in self.analysis.effects.assigned(whole):
                if not (isinstance(whole, Assign) and (whole.operator, whole.target) == ("=", name)):
                    return None
                given.append((whole.value, inner))
        values = [(inner.value(value), inner) for value, inner in given]
        if not all(all(map(self._is_plain(inner), value.atoms)) for value, inner in values):
            return None
        return reduce(_either, (self._upper(value, inner, ()) for value, inner in values))

    def _depth(self, part: Expr, scope: Scope) -> int:
        counters = [each.counter for each in scope.loops]
        return counters.index(part.text) if isinstance(part, Name) and part.text in counters else len(counters)

    def _stated(
        self, part: Expr, rises: bool, scope: Scope, facts: Sequence[Polynomial]
    ) -> Iterator[tuple[Polynomial, list[Polynomial]]]:
        """The limits that conditions put on it, each with the other conditions."""
        for fact in facts:
            factor, rest = fact.split(part)
            outer = (
                self._depth(each, scope) < self._depth(part, scope) for each in rest.atoms if not self.is_fixed(each)
            )
            if factor.constant == (-1 if rises else 1) and all(outer):
                yield rest * (1 if rises else -1), [each for each in facts if each is not fact]

    def _own_limits(self, part: Expr, rises: bool, scope: Scope, facts: Sequence[Polynomial]) -> Iterator[Polynomial]:
        variable = scope.variables.get(part.text) if isinstance(part, Name) else None
        if variable and isinstance(loop := variable.statement, Loop):
            start, end, step = map(scope.value, (loop.start, loop.end, loop.step))
            is_regular = step.constant != 1 and all(map(self.is_fixed, (start + end + step).atoms))
            yield start if not rises else start + (end - start - 1) // step * step if is_regular else end - 1
        elif isinstance(part, Remainder):
            yield part.divisor - 1 if rises else number(0)
            yield from [part.dividend] * (rises and all(map(self._is_plain(scope), part.dividend.atoms)))
        elif isinstance(part, Quotient) and all(map(self.is_fixed, part.divisor.atoms)):
            sign = 1 if rises else -1
            bound = self._upper(part.dividend * sign, scope, facts)
            yield from (each * sign // part.divisor for each in (bound[0] if bound and len(bound) == 1 else ()))
        elif isinstance(part, Index) and isinstance(part.base, Name) and part.base.text in self.limits:
            yield self.limits[part.base.text] if rises else number(0)
        elif variable and variable.definition and not scope.type_of(variable.definition).is_float:
            # A narrow local, or one too long to have been seen through.
            yield variable.scope.value(variable.definition)

    def _is_plain(self, scope: Scope) -> Callable[[Expr], bool]:
        return lambda part: self.is_fixed(part) or self._depth(part, scope) < len(scope.loops)


def facts_of(condition: Expr, scope: Scope) -> list[Polynomial] | None:
    """Values that are at least 0 where it holds. None if those do not say all that it does."""
    found = []
    for each in scope.conjuncts(condition):
        if (margin := scope.margin(each)) is not None:
            found.append(margin - 1)
        elif isinstance(each, Binary) and each.operator in ("==", "!=") and scope.is_integer(each.left):
            gap = scope.value(each.left) - scope.value(each.right)
            if each.operator == "==":
                found += [gap, gap * -1]
            elif edge := next((one for one in (gap, gap * -1) if one in _loop_margins(scope)), None):
                found.append(edge - 1)
            else:
                return None
        else:
            return None
    return found


def _loop_margins(scope: Scope) -> Iterator[Polynomial]:
    for loop in scope.loops:
        yield from (atom(loop.counter) - scope.value(loop.start), scope.value(loop.end) - atom(loop.counter) - 1)


def _with(value: Polynomial, part: Expr, new: Polynomial) -> Polynomial:
    result = number(0)
    for monomial, factor in value.terms:
        term = total([(tuple(each for each in monomial if each != part), factor)])
        for _ in range(monomial.count(part)):
            term *= new
        result += term
    return result


def with_atoms_from_one(value: Polynomial, parts: set[Expr]) -> Polynomial:
    """It is never negative just if the value is not, given that those parts are at least 1."""
    for each in parts:
        value = _with(value, each, atom(each) + 1)
    return value


def _either(first: Bound | None, second: Bound | None) -> Bound | None:
    return first and second and tuple(dict.fromkeys((*first, *second)))


def _both(first: Bound, second: Bound) -> Bound:
    return tuple(dict.fromkeys(_least((*a, *b)) for a in first for b in second))


def _least(values: Sequence[Polynomial]) -> tuple[Polynomial, ...]:
    """Leaving one out can only loosen a bound."""
    unique = list(dict.fromkeys(values))
    return tuple(a for a in unique if not any(b != a and (a - b).is_never_negative for b in unique))


def bound_expr(bound: Bound, scope: Scope) -> Expr:
    """With `min` and `max` of `long long`s."""

    def joined(name: str, values: list[Expr]) -> Expr:
        return reduce(lambda a, b: Call(Name(name), (a, b)), values)

    return joined("max", [joined("min", [widened(each, scope) for each in least]) for least in bound])


def widened(value: Polynomial, scope: Scope) -> Expr:
    """In `long long` where an `int` might overflow, or an unsigned number wrap."""

    def part(each: Expr, is_wide: bool) -> Expr:
        if isinstance(each, Quotient | Remainder):
            each = Binary(each.operator, widened(each.dividend, scope), widened(each.divisor, scope))
        type = scope.type_of(each).scalar
        return Cast(LONG, each) if type != "int64" and (is_wide or type != "int") else each

    result: Expr = ZERO
    for monomial, factor in sorted(value.terms, key=lambda term: (term[1] < 0, -len(term[0]))):
        product: Expr = as_expr(1)
        for at, each in enumerate(monomial):
            product *= part(each, at == 0 and (len(monomial) > 1 or abs(factor) > 1))
        product *= abs(factor)
        result = result + product if factor > 0 else Unary("-", product) if result is ZERO else result - product
    return result
