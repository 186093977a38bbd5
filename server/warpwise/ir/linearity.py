"""Whether code only sums and scales some values, so that it gives the same total when it is run on parts of them."""

from collections.abc import Collection

from warpwise.ir.analysis import Analysis
from warpwise.ir.combining import is_identity
from warpwise.ir.effects import root
from warpwise.ir.nodes import (
    Assign,
    Binary,
    Body,
    Call,
    Cast,
    Choice,
    Declare,
    Do,
    Expr,
    Index,
    Jump,
    Member,
    Name,
    RawStmt,
    Stmt,
    Unary,
)
from warpwise.ir.scope import Scope
from warpwise.ir.strides import is_global
from warpwise.ir.tree import children, find, names

_DEEPEST = 4


def linear_outputs(analysis: Analysis, statements: Body, seeds: Collection[str]) -> list[Do] | None:
    """The statements that add to device memory, if each adds a linear function of the seeds and no other stores."""
    check = _Linearity(analysis, statements, set(seeds), 0)
    stores = [each for each in analysis.accesses(statements) if is_global(each) and each.buffer in analysis.stored]
    outputs = [each.statement for each in stores if isinstance(each.statement, Do) and each.writes]
    is_alone = len(outputs) == len(stores) == len({id(each) for each in outputs})
    return outputs if outputs and is_alone and check.holds() and all(map(check.adds, outputs)) else None


class _Linearity:
    def __init__(self, analysis: Analysis, statements: Body, seeds: set[str], depth: int) -> None:
        self._analysis, self._depth, self._tainted = analysis, depth, seeds
        self._statements = list(find(statements, Stmt))
        while new := {name for each in self._statements for name in self._fed_by(each)} - self._tainted:
            self._tainted |= new

    def holds(self) -> bool:
        return all(map(self._is_kept_by, self._statements))

    def adds(self, statement: Do) -> bool:
        match statement.expr:
            case Assign("+=" | "-=", place, value) | Call(name="atomicAdd", arguments=(place, value)):
                return self._is_place(place) and self._is_linear(value, self._analysis.before(statement))
        return False

    def _fed_by(self, statement: Stmt) -> set[str]:
        if not isinstance(statement, Declare | Do) or names(statement).isdisjoint(self._tainted):
            return set()
        return {statement.name} if isinstance(statement, Declare) else self._analysis.effects.assigned(statement)

    def _is_kept_by(self, statement: Stmt) -> bool:
        scope = self._analysis.before(statement)
        match statement:
            case Declare(name=name, value=value) if name in self._tainted:
                return value is None or self._is_linear(value, scope)
            case Jump(_, Expr() as value):
                return self._is_linear(value, scope)
            case Do(Assign("=", place, value)) if root(place) & self._tainted:
                return self._is_place(place) and self._is_linear(value, scope)
            case Do() if names(statement) & self._tainted:
                return self.adds(statement)
            case RawStmt():
                return names(statement).isdisjoint(self._tainted)
        return names([each for each in children(statement) if isinstance(each, Expr)]).isdisjoint(self._tainted)

    def _is_place(self, place: Expr) -> bool:
        return all(names(each.index).isdisjoint(self._tainted) for each in find(place, Index))

    def _is_fixed(self, *parts: Expr) -> bool:
        return names(parts).isdisjoint(self._tainted)

    def _is_linear(self, value: Expr, scope: Scope) -> bool:
        def linear(*parts: Expr) -> bool:
            return all(self._is_linear(each, scope) for each in parts)

        match value:
            case Name() | Index() if root(value) & self._tainted:
                return self._is_place(value)
            case Cast(type, operand):
                return (scope.resolved(type).is_float or scope.is_integer(operand)) and linear(operand)
            case Unary("-", operand):
                return linear(operand)
            case Binary("+" | "-", left, right):
                return linear(left, right)
            case Binary("*", left, right):
                return (linear(left) and self._is_fixed(right)) or (self._is_fixed(left) and linear(right))
            case Binary("/", left, right):
                return scope.type_of(value).is_float and linear(left) and self._is_fixed(right)
            case Choice(condition, then, otherwise):
                return self._is_fixed(condition) and linear(then, otherwise)
            case Call(callee, arguments) if (
                (callee.name if isinstance(callee, Member) else value.name).lstrip("_").startswith("shfl")
            ):
                shuffled = [each for each in arguments if not self._is_fixed(each)]
                return (
                    len(shuffled) == 1
                    and shuffled[0] in arguments[: 1 + isinstance(callee, Name)]
                    and linear(*shuffled)
                )
            case Call(_, arguments):
                return linear(*(each for each in arguments if not self._is_fixed(each))) and self._is_linear_call(value)
        return is_identity("+", value)

    def _is_linear_call(self, call: Call) -> bool:
        callees = self._analysis.nest.functions.get(call.name, ())
        if len(callees) != 1 or self._depth > _DEEPEST or len(callees[0].parameters) != len(call.arguments):
            return False
        callee, inner = callees[0], Analysis(self._analysis.nest, callees[0])
        seeds = {
            each.name
            for each, given in zip(callee.parameters, call.arguments, strict=True)
            if not self._is_fixed(given)
        }
        is_quiet = not any(is_global(each) and each.writes for each in inner.accesses(callee.body))
        return bool(seeds) and is_quiet and _Linearity(inner, callee.body, seeds, self._depth + 1).holds()
