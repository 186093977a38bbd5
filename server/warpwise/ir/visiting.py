"""Changing every expression of a kernel and of the helpers that are its alone, each with its scope at hand."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Assign, Binary, Block, Body, Choice, Do, Expr, Function, If, Loop, Node, Stmt, While
from warpwise.ir.scope import Scope
from warpwise.ir.tree import children, find, replaced


def own_functions(nest: Nest) -> list[Function]:
    """Those that may be changed."""
    return [nest.kernel, *(each for each in nest.helpers if each.name in nest.context.editable)]


def with_each_function(nest: Nest, change: Callable[[Analysis], Body]) -> Nest:
    """The very same nest if nothing changes."""
    result = nest
    for function in own_functions(nest):
        body = change(analyse(nest) if function is nest.kernel else Analysis(nest, function))
        if body is not function.body:
            result = result.with_function(replace(function, body=body))
    return result


def expressions(analysis: Analysis) -> Iterator[tuple[Expr, Stmt, Scope]]:
    """Each whole expression of the function, with the statement that holds it."""
    for statement in find(analysis.function.body, Stmt):
        scope = analysis.inside(statement) if isinstance(statement, While) else analysis.before(statement)
        yield from ((each, statement, scope) for each in children(statement) if isinstance(each, Expr))


def with_expressions(analysis: Analysis, change: Callable[[Expr, Stmt, Scope], Expr]) -> Body:
    pairs = [(expr, change(expr, statement, scope)) for expr, statement, scope in expressions(analysis)]
    return replaced(analysis.function.body, *((old, new) for old, new in pairs if new is not old))


def blocks(body: Body) -> Iterator[Body]:
    """The body and all those inside it, each before its own inner ones."""
    yield body
    for statement in body:
        if isinstance(statement, If):
            yield from (*blocks(statement.then), *blocks(statement.otherwise))
        elif isinstance(statement, Loop | While | Block):
            yield from blocks(statement.body)


def always_evaluated(node: Node) -> Iterator[Node]:
    """The expressions that run whenever a statement does. None of a loop's body or of an `if`'s branches are."""
    yield node
    match node:
        case Choice(first) | Binary("&&" | "||", first) | If(first) | Loop(start=first):
            yield from always_evaluated(first)
        case While() | Block():
            return
        case _:
            for part in children(node):
                yield from always_evaluated(part)


def assignment_of(statement: Stmt) -> Assign | None:
    return statement.expr if isinstance(statement, Do) and isinstance(statement.expr, Assign) else None
