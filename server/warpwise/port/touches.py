"""A function's accesses to its arrays, with all that is known to hold where each is made."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.nodes import Binary, Call, Choice, Expr, Index, Member, Name, Node, Stmt
from warpwise.ir.polynomial import Polynomial
from warpwise.ir.printing import text_of
from warpwise.ir.scope import Scope
from warpwise.ir.tree import Tree, children, holds
from warpwise.port.obstacles import own_parts


@dataclass(frozen=True, eq=False)
class Touch:
    array: str
    member: str | None
    """Of an element that is a struct."""
    offset: Polynomial | None
    reads: bool
    writes: bool
    node: Node
    statement: Stmt
    scope: Scope
    """Its conditions include those of the `?:`, `&&` and `||` around it."""

    @property
    def subscripts(self) -> tuple[Expr, ...]:
        """Empty unless it names the array itself."""
        node, found = self.node, list[Expr]()
        while isinstance(node, Index):
            found.insert(0, node.index)
            node = node.base
        return tuple(found) if node == Name(self.array) else ()

    @property
    def text(self) -> str:
        return text_of(self.node) if isinstance(self.node, Expr) else self.array


def touches_in(analysis: Analysis, tree: Tree) -> list[Touch]:
    """Of the arrays that the function is given, in the order that they are written."""
    given = {each.name for each in analysis.function.parameters}
    return [_touch(each) for each in analysis.accesses(tree) if each.buffer in given]


def _touch(access: Access) -> Touch:
    scope, member = access.scope, None
    whole = next((each for each in own_parts(access.statement) if holds(each, access.node)), None)
    for parent, child in _path(whole, access.node) if whole else ():
        match parent:
            case Choice(condition, then) if child is not condition:
                scope = assuming(scope, condition if child is then else scope.negated(condition))
            case Binary("&&" | "||" as operator, left) if child is not left:
                scope = assuming(scope, left if operator == "&&" else scope.negated(left))
            case Member(_, name) if child is access.node:
                member = name
    return Touch(
        access.buffer, member, access.offset, access.reads, access.writes, access.node, access.statement, scope
    )


def _path(top: Node, node: Node) -> Iterator[tuple[Node, Node]]:
    while top is not node:
        child = next(each for each in children(top) if holds(each, node))
        yield top, child
        top = child


def assuming(scope: Scope, condition: Expr) -> Scope:
    return replace(scope, conditions=(*scope.conditions, *scope.conjuncts(condition)))


def as_extreme(value: Expr, scope: Scope) -> tuple[str, Expr, Expr] | None:
    """`min` or `max` and its two operands, however it is spelled."""
    match value:
        case Choice(Binary("<" | "<=" | ">" | ">=" as test, a, b), then, otherwise) if scope.is_integer(value):
            picked = scope.value(then), scope.value(otherwise)
            if picked in ((scope.value(a), scope.value(b)), (scope.value(b), scope.value(a))):
                return "min" if (test[0] == "<") == (picked[0] == scope.value(a)) else "max", a, b
        case Call(name="min" | "max" as name, arguments=(a, b)):
            return name, a, b
    return None
