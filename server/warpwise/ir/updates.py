"""Reads one statement as `target = target OP term`, however it is spelled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal as OneOf
from typing import TypeAlias

from warpwise.ir.nodes import ONE, ZERO, Assign, Binary, Call, Choice, Do, Expr, If, Literal, Name, Stmt, Unary
from warpwise.ir.scope import Scope
from warpwise.ir.tree import Tree, walk

Operator: TypeAlias = OneOf["+", "*", "min", "max", "&", "|", "^", "&&", "||"]
_Folded: TypeAlias = tuple[Operator, Expr]

_SIGNS: Mapping[str, Operator] = {"+": "+", "-": "+", "*": "*", "&": "&", "|": "|", "^": "^", "&&": "&&", "||": "||"}
_CALLS: Mapping[str, Operator] = {
    "min": "min", "fmin": "min", "fminf": "min", "umin": "min", "llmin": "min", "ullmin": "min",
    "max": "max", "fmax": "max", "fmaxf": "max", "umax": "max", "llmax": "max", "ullmax": "max",
    "__fadd_rn": "+", "__dadd_rn": "+", "__fmul_rn": "*", "__dmul_rn": "*",
}  # fmt: skip
_FUSED = ("fma", "fmaf", "__fmaf_rn", "__fma_rn")
_LATCHES: Mapping[Expr, Operator] = {Literal("true"): "||", Literal("false"): "&&"}


@dataclass(frozen=True, eq=False)
class Update:
    statement: Do | If
    """An `If` where it compares the target with the term. Other conditions around it are not part of it."""
    target: Expr
    operator: Operator
    term: Expr
    """Negated for `-=`. It does not mention the target."""
    guards: tuple[Expr, ...] = ()
    """What else the `If` tests."""
    companions: tuple[Assign, ...] = ()
    """What else the `If` assigns, such as the index of a maximum."""
    takes_ties: bool = False
    """`>=` for `>`."""


def update_of(statement: Stmt, scope: Scope) -> Update | None:
    if isinstance(statement, If):
        return _comparison(statement, scope)
    if not (isinstance(statement, Do) and isinstance(assign := statement.expr, Assign)):
        return None
    target, value = assign.target, assign.value
    if assign.operator != "=":
        value = Binary(assign.operator[:-1], target, value)
    if value in _LATCHES and scope.type_of(target).base == "bool":
        return Update(statement, target, _LATCHES[value], value)
    folded = _folded(value, target, scope)
    return Update(statement, target, *folded) if folded else None


def mentions(tree: Tree, target: Expr) -> bool:
    return any(each == target for each in walk(tree))


def joined(operator: Operator, left: Expr, right: Expr) -> Expr:
    """CUDA's `min` and `max` take every arithmetic type."""
    return Call(Name(operator), (left, right)) if operator in ("min", "max") else Binary(operator, left, right)


def _folded(value: Expr, target: Expr, scope: Scope) -> _Folded | None:
    match value:
        case Binary("-", left, right):
            return _chained("+", left, Unary("-", right), target, scope)
        case Binary(sign, left, right) if sign in _SIGNS:
            return _either_way(_SIGNS[sign], left, right, target, scope)
        case Call() if (meaning := scope.meaning(value)) is not None:
            return _folded(meaning, target, scope)
        case Call() if value.name in scope.nest.functions:
            return None
        case Call(name=name, arguments=(left, right)) if name in _CALLS:
            return _either_way(_CALLS[name], left, right, target, scope)
        case Call(name=name, arguments=(left, right, addend)) if name in _FUSED:
            return _chained("+", addend, Binary("*", left, right), target, scope)
        case Choice(condition) if mentions(condition, target):
            return _chosen(value, target, scope)
        case Choice():
            return _conditional(value, target, scope)
    return None


def _either_way(operator: Operator, left: Expr, right: Expr, target: Expr, scope: Scope) -> _Folded | None:
    return _chained(operator, left, right, target, scope) or _chained(operator, right, left, target, scope)


def _chained(operator: Operator, own: Expr, other: Expr, target: Expr, scope: Scope) -> _Folded | None:
    if mentions(other, target):
        return None
    if own == target:
        return operator, other
    inner = _folded(own, target, scope)
    return (operator, joined(operator, inner[1], other)) if inner and inner[0] == operator else None


def _chosen(choice: Choice, target: Expr, scope: Scope) -> _Folded | None:
    """`a > b ? a : b`."""
    term = choice.otherwise if choice.then == target else choice.then
    order = _order(choice.condition, choice.then, choice.otherwise, scope)
    is_plain = target in (choice.then, choice.otherwise) and not mentions(term, target)
    return (order[0], term) if order and is_plain else None


def _conditional(choice: Choice, target: Expr, scope: Scope) -> _Folded | None:
    """`test ? sum + term : sum`."""
    is_first = choice.otherwise == target
    inner = _folded(choice.then if is_first else choice.otherwise, target, scope)
    if inner is None or inner[0] not in ("+", "*") or target not in (choice.then, choice.otherwise):
        return None
    terms = (inner[1], ZERO if inner[0] == "+" else ONE)
    return inner[0], Choice(choice.condition, *(terms if is_first else terms[::-1]))


def _comparison(statement: If, scope: Scope) -> Update | None:
    """`if (term > target) { target = term; ... }`."""
    assigns = [each.expr for each in statement.then if isinstance(each, Do) and isinstance(each.expr, Assign)]
    if statement.otherwise or len(assigns) < len(statement.then) or any(each.operator != "=" for each in assigns):
        return None
    tests = scope.conjuncts(statement.condition)
    for assign in assigns:
        for test in tests:
            if order := _order(test, assign.value, assign.target, scope):
                guards = tuple(each for each in tests if each is not test)
                others = tuple(each for each in assigns if each is not assign)
                if not mentions((assign.value, *guards, *others), assign.target):
                    return Update(statement, assign.target, order[0], assign.value, guards, others, order[1])
    return None


def _order(test: Expr, winner: Expr, loser: Expr, scope: Scope) -> tuple[Operator, bool] | None:
    """Whether the test holds where `winner` is the larger or the smaller, and whether it holds for a tie."""
    if not (isinstance(test, Binary) and test.operator in ("<", "<=", ">", ">=")):
        return None
    larger, smaller = (test.left, test.right) if test.operator[0] == ">" else (test.right, test.left)
    takes_ties = test.operator.endswith("=")
    if _is_same(larger, winner, scope) and _is_same(smaller, loser, scope):
        return "max", takes_ties
    return ("min", takes_ties) if _is_same(smaller, winner, scope) and _is_same(larger, loser, scope) else None


def _is_same(left: Expr, right: Expr, scope: Scope) -> bool:
    return left == right or scope.inlined(left) == scope.inlined(right)
