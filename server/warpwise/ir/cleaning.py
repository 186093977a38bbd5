"""Removes the locals that a change has left without a use."""

from collections.abc import Collection
from dataclasses import replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Block, Body, Declare, Function, If, Loop, Stmt, While
from warpwise.ir.tree import Tree, find, names, names_in_text, replaced


def unused(body: Body) -> list[Declare]:
    """The declarations that nothing after them mentions."""
    found = [
        each for at, each in enumerate(body) if isinstance(each, Declare) and each.name not in _needed(body[at + 1 :])
    ]
    for statement in body:
        if isinstance(statement, If):
            found += (*unused(statement.then), *unused(statement.otherwise))
        elif isinstance(statement, Loop | While | Block):
            found += unused(statement.body)
    return found


def without_unused(nest: Nest, function: Function, keeping: Collection[str] = ()) -> Function:
    analysis = Analysis(nest, function)
    while dead := [
        each
        for each in unused(function.body)
        if each.name not in keeping and (each.value is None or analysis.is_pure(each.value))
    ]:
        ids = set(map(id, dead))
        gone = (each for each in find(function.body, Stmt) if _holds_only(analysis, each, ids))
        function = replace(function, body=replaced(function.body, *((each, ()) for each in gone)))
    return function


def _holds_only(analysis: Analysis, statement: Stmt, dead: set[int]) -> bool:
    """A loop or a branch goes with the last of its statements."""
    head: Tree
    match statement:
        case Loop():
            head, inner = (statement.start, statement.stop, statement.step), statement.body
        case If(condition, then, otherwise):
            head, inner = condition, (*then, *otherwise)
        case Block():
            head, inner = (), statement.body
        case _:
            return id(statement) in dead
    return bool(inner) and all(_holds_only(analysis, each, dead) for each in inner) and analysis.is_pure(head)


def _needed(rest: tuple[Stmt, ...]) -> set[str]:
    """A constant may be named in a type, too."""
    return names(rest) | {
        word for each in find(rest, Declare) if "<" in each.type.base for word in names_in_text(each.type.base)
    }
