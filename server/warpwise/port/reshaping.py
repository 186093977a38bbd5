"""Other orders for the same work: an inner loop pulled outside, and a loop split into several."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise, product

from warpwise.ir.jumps import exits
from warpwise.ir.nodes import Body, Declare, If, Index, Loop, Stmt
from warpwise.ir.tree import declared, find, holds, laid_out, mapped, names, renamed, replaced
from warpwise.port.serial import Swap
from warpwise.port.surroundings import Surroundings

_MOST_ORDERS = 6


def pulled_out(body: Body, around: Surroundings) -> Iterator[Loop]:
    """The body as one loop, whose turns each do their part of it in the old order.

    That is the same computation just if the new loop is parallel, which the caller must check.
    """
    if any(exits(body)) or any(any(exits(each.body)) for each in find(body, Loop) if any(find(each.body, Loop))):
        return
    analysis = around.analysed(body)
    inner, changing = declared(body), analysis.effects.assigned(body)
    headers: dict[Loop, None] = {}
    for loop in find(body, Loop):
        header = _header(loop, around, body)
        if names(header).isdisjoint(inner | changing) and not any(find(header, Index)):
            headers[header] = None
    for header in headers:
        for merged in islice(_Merging(header, around, body, changing).of(body), _MOST_ORDERS):
            yield mapped(replace(header, body=merged), replace)


def _header(loop: Loop, around: Surroundings, body: Body) -> Loop:
    """With the locals of the body seen through."""
    scope = around.analysed(body).before(loop)
    keeping = scope.variables.keys() - declared(body)
    start, stop, step = (scope.inlined(each, keeping) for each in (loop.start, loop.stop, loop.step))
    return replace(loop, start=start, stop=stop, step=step, body=(), layout=replace(loop.layout, comments=()))


class _Merging:
    def __init__(self, header: Loop, around: Surroundings, whole: Body, changing: set[str]) -> None:
        self._header, self._around, self._whole, self._changing = header, around, whole, changing

    def of(self, body: Body) -> Iterator[Body]:
        for parts in product(*(list(islice(self._statement(each), _MOST_ORDERS)) for each in body)):
            merged: list[Stmt] = []
            for part in parts:
                clashing = {each.name for each in merged if isinstance(each, Declare)} & declared(part)
                merged += renamed(part, {name: self._around.serial.names.fresh(name) for name in sorted(clashing)})
            yield tuple(merged)

    def _statement(self, statement: Stmt) -> Iterator[Body]:
        counter = self._header.counter
        match statement:
            case Declare(_, name, value) if value is not None and name not in self._changing and name != counter:
                yield (statement,)
            case If(_, then, otherwise):
                yield from (
                    (replace(statement, then=a, otherwise=b),) for a in self.of(then) for b in self.of(otherwise)
                )
            case Loop():
                is_alike = replace(_header(statement, self._around, self._whole), counter=counter) == self._header
                if is_alike and counter not in declared(statement.body) and not any(exits(statement.body)):
                    yield _with_comments(renamed(statement.body, {statement.counter: counter}), statement)
                if statement.counter != counter and any(find(statement.body, Loop)):
                    yield from ((replace(statement, body=each),) for each in self.of(statement.body))


def _with_comments(body: Body, loop: Loop) -> Body:
    if not body:
        return body
    return (laid_out(body[0], comments=(*loop.layout.comments, *body[0].layout.comments)), *body[1:])


def distributed(loop: Loop, around: Surroundings) -> list[Loop]:
    """As many loops, one after the other, as its dependences allow. The loops inside it are split first."""
    if any(exits(loop.body)) or any(find(loop, Swap)):
        return [loop]
    inside, body = around.inside(loop), list[Stmt]()
    for statement in loop.body:
        body += distributed(statement, inside) if isinstance(statement, Loop) else [statement]
        inside = inside.after(statement)
    loop = mapped(replace(loop, body=tuple(body)), replace)
    found = around.dependences(loop)
    effects, end = found.analysis.effects, found.analysis.inside(loop)
    copied = [
        each
        for each in loop.body
        if isinstance(each, Declare) and _is_copyable(each, found.analysis.inside(loop).variables[each.name].definition)
    ]
    rest = [each for each in loop.body if not any(each is one for one in copied)]

    def may_cut(at: int) -> bool:
        before, after = rest[:at], rest[at:]
        own = {each.name for each in before if isinstance(each, Declare)}
        if (own | effects.assigned(before)) & end.variables.keys() & names((*after, *copied)) or effects.assigned(
            after
        ) & end.variables.keys() & names(before):
            return False
        first, second = ([each for each in found.touches if holds(part, each.statement)] for part in (before, after))
        return not found.runs_back(second, first)

    if any(each.statement is loop for each in found.touches if each.array in effects.stored(loop)) or names(
        loop.start
    ) & effects.assigned(loop):
        return [loop]
    cuts = [0, *filter(may_cut, range(1, len(rest))), len(rest)]
    pieces = [_piece(loop, rest[start:stop], copied) for start, stop in pairwise(cuts)]
    return [each if at == 0 else laid_out(each, comments=()) for at, each in enumerate(pieces)]


def _is_copyable(declare: Declare, definition: object) -> bool:
    return definition is not None and not declare.extents


def _piece(loop: Loop, statements: Sequence[Stmt], copied: Sequence[Declare]) -> Loop:
    kept: list[Stmt] = []
    for each in reversed(loop.body):
        is_needed = isinstance(each, Declare) and any(each is one for one in copied) and each.name in names(kept)
        if is_needed or any(each is one for one in statements):
            kept.insert(0, each)
    return mapped(replace(loop, body=tuple(kept)), replace)


def fused(first: Loop, second: Loop) -> Loop:
    """Two neighbouring pieces of one loop, as they were."""
    again = {each.name for each in first.body if isinstance(each, Declare)}
    rest = replaced(
        second.body, *((each, ()) for each in second.body if isinstance(each, Declare) and each.name in again)
    )
    return replace(first, body=(*first.body, *rest))
