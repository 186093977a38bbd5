"""Early exits: finding them, and turning them into conditions so that more code can follow."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from warpwise.ir.nodes import Block, Body, Expr, If, Jump, Layout, Loop, RawStmt, Stmt, While
from warpwise.ir.tree import replaced
from warpwise.source.tokens import tokenize


def exits(body: Body, is_in_loop: bool = False) -> Iterator[Stmt]:
    """The statements that may leave the body: a `return` anywhere, and `break` or `continue` outside its own loops."""
    keywords = {"return"} if is_in_loop else {"return", "break", "continue"}
    for statement in body:
        match statement:
            case Jump(keyword) if keyword in keywords:
                yield statement
            case RawStmt(text) if keywords & {token.text for token in tokenize(text)}:
                yield statement
            case If(_, then, otherwise):
                yield from exits((*then, *otherwise), is_in_loop)
            case Block(inner):
                yield from exits(inner, is_in_loop)
            case Loop() | While():
                yield from exits(statement.body, True)


def always_jumps(body: Body) -> bool:
    last = body[-1] if body else None
    return isinstance(last, Jump) or (isinstance(last, If) and always_jumps(last.then) and always_jumps(last.otherwise))


def without_exits(body: Body, keyword: str, negated: Callable[[Expr], Expr]) -> Body | None:
    """`if (c) return; rest` becomes `if (!c) { rest }`, and likewise for `continue`.

    None if some way out is left, as from inside a loop.
    """
    for at, statement in enumerate(body):
        if not any(exits((statement,))):
            continue
        rest = body[at + 1 :]
        if isinstance(statement, Jump) and statement.keyword == keyword and not statement.value:
            return body[:at]
        if not isinstance(statement, If):
            return None
        then, otherwise = statement.then, statement.otherwise
        if always_jumps(then):
            otherwise += rest
        elif always_jumps(otherwise):
            then += rest
        elif rest:
            return None
        first, second = without_exits(then, keyword, negated), without_exits(otherwise, keyword, negated)
        if first is None or second is None:
            return None
        layout = replace(statement.layout, shape="braces")
        joined = (
            If(statement.condition, first, second, layout=layout)
            if first
            else If(negated(statement.condition), second, layout=layout)
        )
        return (*body[:at], joined) if first or second else body[:at]
    return body


def with_exits_as(body: Body, old: str, new: Jump) -> Body | None:
    """For a body that moves into or out of a loop: `return` becomes `continue`, or the reverse. None if one cannot."""
    found = list(exits(body))
    nested = [each for loop in _loops(body) for each in exits(loop.body, True)]
    if nested or any(not isinstance(each, Jump) or each.keyword != old or each.value for each in found):
        return None
    return replaced(body, *((each, replace(new, layout=Layout())) for each in found))


def _loops(body: Body) -> Iterator[Loop | While]:
    for statement in body:
        match statement:
            case Loop() | While():
                yield statement
            case If(_, then, otherwise):
                yield from _loops((*then, *otherwise))
            case Block(inner):
                yield from _loops(inner)
