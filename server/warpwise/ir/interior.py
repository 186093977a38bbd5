"""Away from an axis's edges, a body's boundary tests all go one way, and can be dropped."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from warpwise.ir.nodes import (
    ONE,
    TRUE,
    Binary,
    Block,
    Body,
    Call,
    Choice,
    Expr,
    If,
    Index,
    Literal,
    Loop,
    Node,
    Stmt,
    Unary,
)
from warpwise.ir.polynomial import Polynomial
from warpwise.ir.scope import Scope
from warpwise.ir.space import Space
from warpwise.ir.tiling import as_type
from warpwise.ir.tree import declared, find, mapped, names, rewritten, substituted

_FALSE = Literal("false")
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}
_MOST_CORNERS = 4


def interior(space: Space, axis: str, first: Expr, last: Expr) -> tuple[Body, list[Expr]]:
    """The body without its tests of the axis, and what must hold for that to be right from `first` to `last`."""
    finder = _Interior(space, axis, first, last)
    return rewritten(space.body, finder.statement), finder.requirements


def strictest(scope: Scope, tests: Sequence[Expr]) -> list[Expr]:
    """Without those that another implies. Unsigned ones may wrap, and are all kept."""
    kept: dict[Polynomial | Expr, tuple[int, Expr]] = {}
    for test in tests:
        margin = scope.margin(test) if _is_signed(scope, test) else None
        key, spare = (margin - margin.offset, margin.offset) if margin else (test, 0)
        if key not in kept or spare < kept[key][0]:
            kept[key] = spare, test
    return [test for _, test in kept.values()]


def folded(scope: Scope, value: Expr, integers: Iterable[str] = ()) -> Expr:
    """Integer arithmetic, with its constants brought together. `integers` are names that the scope has yet to get."""
    as_numbers = dict.fromkeys(integers, ONE)

    def change(node: Node) -> Expr | None:
        if not (isinstance(node, Binary) and node.operator in "+-*"):
            return None
        if not scope.is_integer(substituted(node, as_numbers)):
            return None
        left, right = node.left, node.right
        if isinstance(right, Binary) and right.operator == "-" and node.operator == "+":
            return left + right.left - right.right
        return {"+": left + right, "-": left - right, "*": left * right}[node.operator]

    return mapped(value, change)


class _Interior:
    def __init__(self, space: Space, axis: str, first: Expr, last: Expr) -> None:
        self._space, self._axis, self._ends = space, axis, (first, last)
        self.requirements: list[Expr] = []

    def statement(self, statement: Stmt) -> Stmt | Body:
        scope = self._space.analysis.before(statement)

        def change(node: Node) -> Node | Body | None:
            if node is statement:
                return None
            if isinstance(node, Stmt):
                return self.statement(node)
            return mapped(node, lambda part: self._simpler(part, scope))

        new = rewritten(statement, change)
        if not (isinstance(new, If) and new.condition in (TRUE, _FALSE)):
            return new
        taken = new.then if new.condition == TRUE else new.otherwise
        others = declared(rewritten(self._space.body, lambda node: () if node is statement else None))
        return Block(taken) if declared(taken) & others else taken

    def _simpler(self, node: Node, scope: Scope) -> Expr | None:
        match node:
            case Binary("&&" | "||" as operator, left, right):
                neutral, decisive = (TRUE, _FALSE) if operator == "&&" else (_FALSE, TRUE)
                is_decided = left == decisive or (right == decisive and self._space.analysis.is_pure(left))
                is_test = all(scope.type_of(each).scalar == "bool" for each in (left, right))
                other = right if left == neutral else left if right == neutral else None
                return decisive if is_decided else other if is_test else None
            case Unary("!", operand) if operand in (TRUE, _FALSE):
                return _FALSE if operand == TRUE else TRUE
            case Choice(condition, then, otherwise) if condition in (TRUE, _FALSE):
                return self._chosen(node, then if condition == TRUE else otherwise, scope)
            case Binary(operator, left, right) if operator in _MIRRORED:
                truth = self._truth(operator, left, right, scope)
                return None if truth is None else TRUE if truth else _FALSE
            case Call(name="min" | "max", arguments=(left, right)):
                moving, bound = (left, right) if scope.varies(left, self._axis) else (right, left)
                is_inside = self._truth("<=" if node.name == "min" else ">=", moving, bound, scope, only=True)
                return self._chosen(node, moving, scope) if is_inside else None
        return None

    @staticmethod
    def _chosen(whole: Expr, part: Expr, scope: Scope) -> Expr | None:
        type = scope.type_of(whole)
        if type.base == scope.type_of(part).base != "auto":
            return part
        return scope.nest.cast(type, part) if type.scalar else None

    def _truth(self, operator: str, left: Expr, right: Expr, scope: Scope, only: bool | None = None) -> bool | None:
        """Of the comparison in the interior. It notes what that requires, unless the answer is not `only`."""
        if not (scope.is_integer(left) and scope.is_integer(right)):
            return None
        if scope.varies(right, self._axis):
            operator, left, right = _MIRRORED[operator], right, left
        if not scope.varies(left, self._axis) or scope.varies(right, self._axis):
            return None
        is_lower = self._is_lower_edge(right, scope)
        holds = operator == "!=" or operator[0] == (">" if is_lower else "<")
        may_touch = operator in ((">=", "<") if is_lower else ("<=", ">"))
        needed = Binary((">" if is_lower else "<") + "=" * may_touch, left, right)
        tests = list(self._at_corners(needed, scope)) if only in (None, holds) else []
        self.requirements += tests
        return holds if tests else None

    def _is_lower_edge(self, bound: Expr, scope: Scope) -> bool:
        """A guess, which costs only speed if it is wrong: it is a small number, or made of a window's size."""
        value = scope.value(bound)
        extent = scope.constant(self._space.axis(self._axis).extent)
        if value.constant is not None:
            return value.constant <= (extent or 64) // 2
        windows = scope.sources([each.stop for each in find(self._space.body, Loop)])
        return names(list(value.atoms)) <= windows

    def _at_corners(self, test: Binary, scope: Scope) -> Iterator[Expr]:
        """An affine test holds all through a box if it does at the corners. Nothing if it is not affine."""
        head = declared(self._space.head)
        margin, plain = scope.margin(test), scope.inlined(test, keeping=head)
        ranges = {self._axis: self._ends} | {
            each.counter: (scope.inlined(each.start, head), scope.inlined(each.end - 1, head))
            for each in scope.loops
            if each.counter in names(plain)
        }
        slopes = [margin and scope.slope(margin, name) for name in ranges]
        ends = [end for name, pair in ranges.items() for end in pair if name != self._axis]
        unknown = declared(self._space.body) | self._space.analysis.effects.assigned(self._space.body)
        if None in slopes or names(ends) & {*unknown, self._axis} or (names(plain) - ranges.keys()) & unknown:
            return
        if any(find((plain, *ends), Index)) or not self._space.analysis.is_pure((plain, *ends)):
            return
        worst = [
            pair
            if slope is None or slope.constant is None or not _is_signed(scope, test)
            else (pair[slope.constant < 0],)
            for pair, slope in zip(ranges.values(), slopes, strict=True)
        ]
        if len(corners := list(product(*worst))) <= _MOST_CORNERS:
            types = {each.counter: each.type for each in scope.loops} | {self._axis: self._space.axis(self._axis).type}
            for corner in corners:
                values = {
                    name: end if name == self._axis else as_type(scope, types[name], end)
                    for name, end in zip(ranges, corner, strict=True)
                }
                yield folded(scope, substituted(plain, values), names(self._ends))


def _is_signed(scope: Scope, test: Expr) -> bool:
    return not any(scope.type_of(each).scalar in ("unsigned", "uint64") for each in find(test, Expr))
