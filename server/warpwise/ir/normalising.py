"""Brings the many ways to write one thing to one form, so that techniques match on meaning."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from warpwise.ir.counting import with_counted_loops
from warpwise.ir.effects import Effects
from warpwise.ir.nodes import (
    Assign,
    Block,
    Body,
    Declare,
    Do,
    Function,
    If,
    Loop,
    Name,
    Node,
    Stmt,
    While,
)
from warpwise.ir.tree import declared, is_named_in_raw_text, mapped, names, renamed, replaced


def normalised(function: Function, effects: Effects) -> Function:
    """No local hides another, each is declared where it gets its first value, and what counts up is a `Loop`."""
    body = _unshadowed(function.body, {each.name for each in function.parameters}, declared(function) | names(function))
    body = in_each_block(body, _with_late_declarations)
    body = counted(body, effects)
    return function if body is function.body else replace(function, body=body)


def counted(body: Body, effects: Effects) -> Body:
    return in_each_block(body, lambda block: with_counted_loops(block, effects))


def in_each_block(body: Body, change: Callable[[Body], Body]) -> Body:
    """Inner blocks first."""

    def visit(node: Node) -> Node | None:
        if isinstance(node, If):
            then, otherwise = change(node.then), change(node.otherwise)
            return (
                None
                if then is node.then and otherwise is node.otherwise
                else replace(node, then=then, otherwise=otherwise)
            )
        if isinstance(node, Loop | While | Block) and (inner := change(node.body)) is not node.body:
            return replace(node, body=inner)
        return None

    return change(mapped(body, visit))


def _unshadowed(body: Body, outer: set[str], taken: set[str]) -> Body:
    visible, result = set(outer), body
    for at in range(len(body)):
        statement = result[at]
        own = declared(
            statement.setup if isinstance(statement, While) else (statement,) * isinstance(statement, Declare)
        )
        end = len(body) if isinstance(statement, Declare) else at + 1
        for name in sorted(own & visible):
            if not is_named_in_raw_text(result[at:end], {name}):
                new = next(each for each in (f"{name}{number}" for number in count(2)) if each not in taken)
                taken.add(new)
                own.add(new)
                result = (*result[:at], *renamed(result[at:end], {name: new}), *result[end:])
        statement = result[at]
        if isinstance(statement, Declare):
            visible |= own
        parts = (
            {"then", "otherwise"}
            if isinstance(statement, If)
            else {"body"}
            if isinstance(statement, While | Block)
            else set()
        )
        inner = {part: _unshadowed(getattr(statement, part), visible | own, taken) for part in parts}
        if any(new is not getattr(statement, part) for part, new in inner.items()):
            result = (*result[:at], replace(statement, **inner), *result[at + 1 :])  # type: ignore[arg-type]
    return result


def _with_late_declarations(body: Body) -> Body:
    """`int i; ...; i = 0;` becomes `int i = 0;`, in as many places as the variable starts a new life."""
    for declare in [each for each in body if isinstance(each, Declare)]:
        at = next(index for index, each in enumerate(body) if isinstance(each, Declare) and each.name == declare.name)
        is_plain = not (declare.extents or declare.type.is_shared or "static" in declare.type.qualifiers)
        is_blank = declare.value is None or declare.value.whole is not None
        if (
            is_plain
            and is_blank
            and declare.name in names(body[at + 1 :])
            and not is_named_in_raw_text(body, {declare.name})
        ):
            rest = _declaring(body[at + 1 :], declare)
            if rest is not None:
                body = replaced((*body[: at + 1], *rest), (body[at], ()))
    return body


def _declaring(body: Body, declare: Declare) -> Body | None:
    """None if the variable may be read before it is assigned."""
    name, result = declare.name, list[Stmt]()
    for at, statement in enumerate(body):
        new: Stmt | None = statement
        if (first := _first_value(statement, declare)) is not None:
            return (*result, first, *body[at + 1 :])
        if name in names(statement):
            new = _declaring_inside(statement, declare)
        if new is None:
            return None
        result.append(new)
    return tuple(result)


def _first_value(statement: Stmt, declare: Declare) -> Declare | None:
    match statement:
        case Do(Assign("=", Name(declare.name), value)) if declare.name not in names(value):
            return Declare(declare.type, declare.name, value, layout=statement.layout)
    return None


def _declaring_inside(statement: Stmt, declare: Declare) -> Stmt | None:
    name = declare.name
    match statement:
        case While(setup=(only,)) if first := _first_value(only, declare):
            return replace(statement, setup=(first,))
        case While() if name not in names((statement.condition, *statement.setup, *statement.updates)):
            inner = _declaring(statement.body, declare)
            return None if inner is None else replace(statement, body=inner)
        case Block():
            inner = _declaring(statement.body, declare)
            return None if inner is None else replace(statement, body=inner)
        case If() if name not in names(statement.condition):
            then, otherwise = _declaring(statement.then, declare), _declaring(statement.otherwise, declare)
            return None if then is None or otherwise is None else replace(statement, then=then, otherwise=otherwise)
    return None
