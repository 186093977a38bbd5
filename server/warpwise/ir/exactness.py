"""The floating-point arithmetic whose last bit matters, since an integer or a test for equality is made from it."""

from collections import defaultdict
from collections.abc import Iterator

from warpwise.ir.analysis import Analysis
from warpwise.ir.effects import root
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Assign, Binary, Call, Cast, Declare, Expr, Jump, Name, Stmt
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, walk
from warpwise.ir.types import Type
from warpwise.ir.visiting import expressions, own_functions

_STEPS = ("floor", "ceil", "round", "rint", "trunc", "fmod", "lround", "lrint", "llr", "nearbyint", "modf", "remainder")
_CONVERSIONS = ("__float2int", "__float2uint", "__float2ll", "__float2ull", "__double2int", "__double2ll")


def exact_expressions(nest: Nest) -> set[Expr]:
    """In the kernel and its own helpers. Variables of one name count as one."""
    values: dict[str, list[Expr]] = defaultdict(list)
    pending: list[Expr] = []
    for function in own_functions(nest):
        for expr, statement, scope in expressions(Analysis(nest, function)):
            own = [(function.name, function.result, expr)] if isinstance(statement, Jump) else []
            for name, type, value in (*own, *_flows(expr, statement, scope)):
                if scope.resolved(type).is_integer and scope.resolved(type).base != "bool":
                    pending += [] if scope.is_integer(value) else [value]
                else:
                    values[name].append(value)
            pending += _stepped(expr, scope)
    found: set[Expr] = set()
    while pending:
        for node in find(pending.pop(), Expr):
            found.add(node)
            pending += values.pop(node.text, ()) if isinstance(node, Name) else ()
    return found


def _flows(expr: Expr, statement: Stmt, scope: Scope) -> Iterator[tuple[str, Type, Expr]]:
    if isinstance(statement, Declare):
        yield statement.name, statement.type, expr
    for node in walk(expr):
        match node:
            case Assign(_, target, value):
                yield from ((name, scope.type_of(target), value) for name in root(target))
            case Cast(type, operand):
                yield "", type, operand
            case Call(_, arguments):
                for callee in scope.nest.functions.get(node.name, ()):
                    yield from ((p.name, p.type, given) for p, given in zip(callee.parameters, arguments, strict=False))


def _stepped(expr: Expr, scope: Scope) -> Iterator[Expr]:
    for node in walk(expr):
        if isinstance(node, Call) and node.name.startswith((*_STEPS, *_CONVERSIONS)):
            yield from node.arguments
        elif isinstance(node, Binary) and node.operator in ("==", "!="):
            yield from (each for each in (node.left, node.right) if not scope.is_integer(each))
