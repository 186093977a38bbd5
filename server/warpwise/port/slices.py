"""The part of a body that some of its statements need."""

from collections.abc import Sequence
from dataclasses import replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.nodes import Body, Declare, If, Jump, Loop, Stmt, While
from warpwise.ir.tree import laid_out, names
from warpwise.port.serial import Swap


def sliced(analysis: Analysis, body: Body, wanted: Sequence[tuple[Stmt, Body]], given: Sequence[str] = ()) -> Body:
    """Each wanted statement gives way to those beside it. Of the rest, only what decides the variables in them stays.

    The variables that are `given` count as known already.
    """
    new = {id(old): others for old, others in wanted}
    needed: set[str] = set()
    while True:
        result = _Slice(analysis, new, needed).of(body)
        found = names(result).difference(given)
        if found <= needed:
            return result
        needed |= found


class _Slice:
    def __init__(self, analysis: Analysis, new: dict[int, Body], needed: set[str]) -> None:
        self._effects, self._new, self._needed = analysis.effects, new, needed

    def of(self, body: Body) -> Body:
        kept = (each for statement in body for each in self._statement(statement))
        return tuple(laid_out(each, comments=(), beside="", below=()) for each in kept)

    def _statement(self, statement: Stmt) -> Body:
        new = self._new.get(id(statement), ())
        match statement:
            case If(_, then, otherwise) if not new or not self._is_replaced(statement, new):
                then, otherwise = self.of(then), self.of(otherwise)
                return (*new, replace(statement, then=then, otherwise=otherwise)) if then or otherwise else new
            case Loop() | While():
                inner = self.of(statement.body)
                is_needed = _does_something(inner) or self._assigns(replace(statement, body=()))
                return (*new, replace(statement, body=inner)) if is_needed else new
            case Declare(_, name) if name in self._needed:
                return (*new, statement)
            case Jump():
                return (*new, statement)
            case Swap(first, second):
                return (statement,) * bool({first, second} & self._needed)
        return (*new, statement) if self._assigns(statement) and not self._is_replaced(statement, new) else new

    def _is_replaced(self, statement: Stmt, new: Body) -> bool:
        return any(each is statement for each in new)

    def _assigns(self, statement: Stmt) -> bool:
        own = (
            {each.name for each in statement.setup if isinstance(each, Declare)}
            if isinstance(statement, While)
            else set()
        )
        return not (self._effects.assigned(statement) - own).isdisjoint(self._needed)


def _does_something(body: Body) -> bool:
    return any(
        _does_something((*each.then, *each.otherwise))
        if isinstance(each, If)
        else not isinstance(each, Jump | Declare) or (isinstance(each, Jump) and each.keyword == "return")
        for each in body
    )
