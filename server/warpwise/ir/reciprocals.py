"""Floating-point divisions as multiplications. Results change in the last bit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from math import frexp

from warpwise.ir.analysis import Analysis
from warpwise.ir.exactness import exact_expressions
from warpwise.ir.hoisting import Wish, gathered, local_name, scoped, words_for
from warpwise.ir.narrowing import number_of
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    Assign,
    Binary,
    Body,
    Call,
    Cast,
    Declare,
    Expr,
    Literal,
    Loop,
    Name,
    Node,
    Stmt,
    Unary,
    While,
)
from warpwise.ir.powers import is_call_of, library_call, one, real_of, with_products
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, mapped, names, replaced, walk
from warpwise.ir.types import DOUBLE, FLOAT, Type
from warpwise.ir.visiting import with_each_function, with_expressions


def with_inverse_roots(nest: Nest) -> Nest:
    """`x / sqrt(y)` becomes `x * rsqrt(y)`, also where the root is in a local or is one of several."""
    if not any(is_call_of(each, "sqrt", nest) for each in find((nest.kernel, *nest.helpers), Call)):
        return nest
    exact = exact_expressions(nest)
    result = with_each_function(nest, lambda analysis: _Roots(analysis, exact).body())
    return result if result is nest else with_products(result, with_roots=True)


def with_reciprocals(nest: Nest) -> Nest:
    """For a divisor that is constant, that a loop does not change, or that several divisions share."""
    if not any(
        each.operator in ("/", "/=") for each in walk((nest.kernel, *nest.helpers)) if isinstance(each, Binary | Assign)
    ):
        return nest
    exact = exact_expressions(nest)

    def by_constant(expr: Expr, _: Stmt, scope: Scope) -> Expr:
        def change(node: Node) -> Expr | None:
            division = _division(node, scope, exact)
            if division is None or _is_constant(division[0], scope) or not _is_awkward_constant(division[1], scope):
                return None
            return _times(division[0], Binary("/", one(division[2]), division[1]))

        return mapped(expr, change)

    def wishes(analysis: Analysis, statement: Stmt) -> Iterator[Wish]:
        for node, scope in scoped(analysis, statement):
            division = _division(node, scope, exact)
            if division is None or _is_constant(division[1], scope):
                continue
            # The few divisions by a count, as for a mean, are not worth their exactness.
            if isinstance(statement, Loop | While) or not scope.is_integer(division[1]):
                yield _wish(*division, scope)

    result = with_each_function(nest, lambda analysis: with_expressions(analysis, by_constant))
    return gathered(result, wishes)


def _wish(node: Binary | Assign, divisor: Expr, type: Type, scope: Scope) -> Wish:
    is_square = isinstance(divisor, Binary) and divisor.operator == "*" and divisor.left == divisor.right
    words = f"inv {words_for(divisor)}{'2' * is_square}"
    return Wish(node, scope, Binary("/", one(type), divisor), type, words, lambda local: _times(node, local))


def _division(node: Node, scope: Scope, exact: set[Expr]) -> tuple[Binary | Assign, Expr, Type] | None:
    """Itself, its divisor and its type, if its last bit does not matter."""
    match node:
        case Binary("/", dividend, divisor) | Assign("/=", dividend, divisor):
            type = real_of(Binary("/", dividend, divisor), scope)
            is_exact = node in exact or (isinstance(node, Assign) and (dividend in exact or scope.is_integer(dividend)))
            return (node, divisor, type) if type and not is_exact else None
    return None


def _is_one(expr: Expr) -> bool:
    return number_of(expr.operand if isinstance(expr, Cast) else expr) == 1


def _times(division: Binary | Assign, factor: Expr) -> Expr:
    if isinstance(division, Assign):
        return Assign("*=", division.target, factor)
    return factor if _is_one(division.left) else Binary("*", division.left, factor)


def _is_constant(expr: Expr, scope: Scope) -> bool:
    callees = {each.name for each in find(expr, Call)}
    known = scope.nest.context.constants
    return all(
        name not in scope.variables and (name in known or name.startswith("M_")) for name in names(expr) - callees
    )


def _is_awkward_constant(divisor: Expr, scope: Scope) -> bool:
    """The compiler deals with powers of two by itself."""
    value = scope.constant(divisor) if scope.is_integer(divisor) else number_of(divisor)
    is_easy = value is not None and (frexp(abs(value))[0] in (0, 0.5) or not 1e-30 < abs(value) < 1e30)
    is_known = not any(each.name in scope.nest.functions for each in find(divisor, Call))
    return is_known and _is_constant(divisor, scope) and not is_easy


def _factors(expr: Expr, scope: Scope) -> list[Expr]:
    """Seen through the locals that hold a product."""
    variable = scope.variables.get(expr.text) if isinstance(expr, Name) else None
    value = variable.definition if variable and variable.definition and not variable.type.is_integer else expr
    if isinstance(value, Binary) and value.operator == "*":
        return [*_factors(value.left, scope), *_factors(value.right, scope)]
    return [expr]


def _radicand(root: Expr, scope: Scope) -> Expr | None:
    """If it has the same value here as where the root was taken."""
    call = scope.variables[root.text].definition if isinstance(root, Name) else root
    return call.arguments[0] if isinstance(call, Call) else None


class _Roots:
    def __init__(self, analysis: Analysis, exact: set[Expr]) -> None:
        self._analysis, self._nest, self._exact = analysis, analysis.nest, exact
        self._inverses: dict[int, tuple[Declare, Declare]] = {}

    def body(self) -> Body:
        body = with_expressions(self._analysis, lambda expr, _, scope: mapped(expr, lambda n: self._changed(n, scope)))
        for root, inverse in self._inverses.values():
            new = (root, inverse) if root.name in names(body) else (replace(inverse, layout=root.layout),)
            body = replaced(body, (root, new))
        return body

    def _changed(self, node: Node, scope: Scope) -> Expr | None:
        if not (found := _division(node, scope, self._exact)) or _is_constant(found[1], scope):
            return None
        division, divisor, type = found
        factors = _factors(divisor, scope)
        roots = [each for each in factors if self._is_root(each, type, scope)]
        squares = {_radicand(each, scope): each for each in roots}
        if not roots or any(each not in roots and each not in squares for each in factors):
            return None
        roots += [squares[each] for each in factors if each not in roots] * 2
        if len(roots) > 1 and len(set(roots)) == 1 and isinstance(only := roots[0], Call):
            exponent = Literal(f"{len(roots) / 2}{'f' * (type != DOUBLE)}")
            power = library_call("pow", type, only.arguments[0], Unary("-", exponent))
            return _times(division, power) if self._analysis.is_pure(only) else None
        inverses = [self._inverse(each, scope) for each in roots]
        if isinstance(division, Assign):
            return _times(division, reduce(lambda left, right: Binary("*", left, right), inverses))
        return reduce(lambda left, right: Binary("*", left, right), inverses[1:], _times(division, inverses[0]))

    def _is_root(self, factor: Expr, type: Type, scope: Scope) -> bool:
        variable = scope.variables.get(factor.text) if isinstance(factor, Name) else None
        if variable is None:
            return is_call_of(factor, "sqrt", self._nest) and real_of(factor, scope) == type
        declare = variable.statement
        value = declare.value if isinstance(declare, Declare) and not variable.is_assigned else None
        if (
            value is None
            or real_of(value, variable.scope) != type
            or real_of(factor, scope) != type
            or not is_call_of(value, "sqrt", self._nest)
        ):
            return False
        # A root that divides by another is changed itself, and would lose its place.
        is_nested = any(self._is_root(each, type, variable.scope) for each in find(value, Expr) if each is not value)
        return not is_nested and (self._analysis.is_pure(value) or self._is_only_a_divisor(factor))

    def _is_only_a_divisor(self, name: Expr) -> bool:
        body = self._analysis.function.body
        divisions = [each for each in find(body, Binary) if each.operator == "/" and each.right == name]
        return sum(each == name for each in find(body, Name)) == sum(each not in self._exact for each in divisions)

    def _inverse(self, factor: Expr, scope: Scope) -> Expr:
        if isinstance(factor, Call):
            type = real_of(factor, scope) or FLOAT
            return library_call("rsqrt", FLOAT if factor.name == "sqrtf" else type, *factor.arguments)
        assert isinstance(factor, Name)
        variable = scope.variables[factor.text]
        root = variable.statement
        assert isinstance(root, Declare) and root.value
        if id(root) not in self._inverses:
            name = local_name(self._analysis, f"inv {root.name}")
            self._inverses[id(root)] = root, Declare(root.type, name, self._inverse(root.value, variable.scope))
        return Name(self._inverses[id(root)][1].name)
