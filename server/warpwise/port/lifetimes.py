"""Gives each loop its own copy of the scalars that it only uses as scratch, as old C declares them all at the top."""

from collections.abc import Sequence
from dataclasses import replace

from warpwise.ir.jumps import exits
from warpwise.ir.nodes import Assign, Body, Declare, Do, If, Loop, Name, Stmt, While
from warpwise.ir.tree import declared, find, names


def with_private_scalars(body: Body) -> Body:
    return _in_block(body, {}, ())


def _in_block(body: Body, outer: dict[str, Declare], later: Sequence[Body]) -> Body:
    """`later` holds the ways in which the function may go on after the block."""
    visible, result = dict(outer), []
    for at, statement in enumerate(body):
        rest = body[at + 1 :]
        onward = [(*rest, *each) for each in later or [()]] + list(later) * any(exits(rest))
        if isinstance(statement, Declare):
            is_plain = not (statement.extents or statement.type.is_reference or "static" in statement.type.qualifiers)
            visible |= {statement.name: statement} if is_plain and statement.type.base != "auto" else {}
        elif isinstance(statement, If):
            branches = (_in_block(each, visible, onward) for each in (statement.then, statement.otherwise))
            statement = replace(statement, then=next(branches), otherwise=next(branches))
        elif isinstance(statement, Loop | While):
            statement = _in_loop(statement, visible, onward)
        result.append(statement)
    return tuple(result)


def _in_loop(loop: Loop | While, visible: dict[str, Declare], onward: Sequence[Body]) -> Stmt:
    def is_dead(name: str) -> bool:
        return name in visible and not any(_first_use(each, name) == "reads" for each in onward)

    if isinstance(loop, While):
        match loop.setup:
            case (Do(Assign("=", Name(name), start)),) if is_dead(name) and name not in names(start):
                loop = replace(loop, setup=(Declare(visible[name].type, name, start),))
    head = names(replace(loop, body=()))
    assigned = {each.target.text for each in find(loop.body, Assign) if isinstance(each.target, Name)}
    own = [
        Declare(visible[name].type, name)
        for name in sorted(assigned - head - declared(loop))
        if is_dead(name) and _first_use(loop.body, name) != "reads"
    ]
    again = (replace(loop, setup=()) if isinstance(loop, While) else loop,)
    inner = {name: each for name, each in visible.items() if name not in declared(own)}
    return replace(loop, body=_in_block((*own, *loop.body), inner, [*onward, *((*again, *each) for each in onward)]))


def _first_use(body: Body, name: str) -> str | None:
    """`reads` if the old value may be read, `writes` if it is surely overwritten first, and None if neither."""
    for statement in body:
        use: str | None = "reads" if name in names(statement) else None
        match statement:
            case Declare(_, own) if own == name:
                return None
            case Do(Assign("=", Name(own), value)) if own == name and name not in names(value):
                use = "writes"
            case If(condition, then, otherwise) if name not in names(condition):
                uses = {_first_use(then, name), _first_use(otherwise, name)}
                use = "reads" if "reads" in uses else "writes" if uses == {"writes"} else None
            case While(setup=setup) if _first_use(setup, name) == "writes":
                use = "writes"
            case Loop() | While() if name not in names(replace(statement, body=())):
                use = "reads" if _first_use(statement.body, name) == "reads" else None
        if use:
            return use
    return None
