"""Finds the loops that count up, however they are written."""

from collections.abc import Sequence
from dataclasses import replace

from warpwise.ir.effects import Effects
from warpwise.ir.jumps import exits
from warpwise.ir.nodes import (
    Assign,
    Binary,
    Body,
    Cast,
    Declare,
    Do,
    Expr,
    Index,
    Jump,
    Loop,
    Name,
    Node,
    Stmt,
    While,
    as_written,
)
from warpwise.ir.tree import declared, find, is_named_in_raw_text, names, replaced, rewritten
from warpwise.ir.types import LONG

_MIRRORED = {">": "<", ">=": "<=", "!=": "!="}


def with_counted_loops(body: Body, effects: Effects) -> Body:
    for at in reversed(range(len(body))):
        if at < len(body) and isinstance(loop := body[at], While):
            body = _Counting(body, at, loop, effects).result() or body
    return body


class _Counting:
    """Reads one `While` as a `Loop`. The counter may be set up before it, and stepped at the end of its body."""

    def __init__(self, block: Body, at: int, loop: While, effects: Effects) -> None:
        self._before, self._loop, self._after, self._effects = block[:at], loop, block[at + 1 :], effects
        self._body, self._updates = loop.body, list(loop.updates)
        is_continued = any(not isinstance(each, Jump) or each.keyword == "continue" for each in exits(loop.body))
        while (
            self._body and not is_continued and isinstance(last := self._body[-1], Do) and self._may_be_step(last.expr)
        ):
            self._body = replaced(self._body, (last, ()))
            self._updates.insert(0, last.expr)

    def _may_be_step(self, expr: Expr) -> bool:
        """Of the counter, or of a pointer that walks beside it."""
        step = _step_of(expr)
        is_tested = step is not None and step[0] in names(self._loop.condition)
        return step is not None and ((is_tested and not self._loop.updates) or self._effects.is_pointer(step[0]))

    def result(self) -> Body | None:
        steps = dict(filter(None, map(_step_of, self._updates)))
        test = _test_of(self._loop.condition, steps)
        if test is None or len(steps) != len(self._updates):
            return None
        counter, operator, stop = test
        step, body = steps.pop(counter), self._body
        changing = self._effects.assigned((*body, stop, step, *steps.values())) | {counter, *steps}
        is_fixed = changing.isdisjoint(names((stop, step, *steps.values()))) and not {
            counter,
            *steps,
        } & self._effects.assigned(body)
        if not is_fixed or (operator == "!=" and step.whole != 1) or (step.whole or 1) < 0:
            return None
        first = self._start(counter)
        others = tuple(each for each in self._loop.setup if each is not first)
        if first is None or (start := first.value) is None or first.type.pointers or first.type.is_float:
            return None
        if len(others) > len(declared(others) & steps.keys()) or (steps and step.whole != 1):
            return None
        walked = self._without_walking(body, steps, Name(counter) - start, others)
        if walked is None or (steps and start.whole is None and names(start) & changing):
            return None
        loop = Loop(first.type, counter, start, stop, step, walked, operator == "<=", layout=self._loop.layout)
        if self._loop.setup and not steps:
            return (*self._before, as_written(loop, self._loop.written), *self._after)
        if self._before and self._before[-1] is first and not steps and first.written and self._loop.written:
            is_alone = not first.layout.declared_with
            if is_alone and not (first.layout.beside or loop.layout.comments or loop.layout.pragmas):
                loop = replace(loop, layout=replace(loop.layout, comments=first.layout.comments))
                text = f"{first.written}\n{loop.layout.margin}{self._loop.written}"
                return (*self._before[:-1], as_written(loop, text), *self._after)
        return replaced((*self._before, loop, *self._after), (first, ()))

    def _start(self, counter: str) -> Declare | None:
        """The declaration that gives the counter its first value, if the loop is all that uses it."""
        for each in self._loop.setup:
            return each if isinstance(each, Declare) and each.name == counter and each.value else None
        for at, each in enumerate(self._before):
            if isinstance(each, Declare) and each.name == counter and each.value:
                between = self._before[at + 1 :]
                is_private = counter not in names((*between, *self._after))
                is_kept = not (self._effects.assigned(between) & names(each.value) or any(find(each.value, Index)))
                return (
                    each if is_private and (is_kept or not between) and not self._effects.assigned(each.value) else None
                )
        return None

    def _without_walking(self, body: Body, steps: dict[str, Expr], trips: Expr, setup: Sequence[Stmt]) -> Body | None:
        """`*p` with `p += n` at each turn becomes `p[i * n]`."""
        firsts = {each.name: each.value for each in setup if isinstance(each, Declare) and each.value}
        locals = declared([each for each in self._before if isinstance(each, Declare)])
        is_private = all(name in firsts or (name in locals and name not in names(self._after)) for name in steps)
        if (
            not is_private
            or is_named_in_raw_text(body, set(steps))
            or names(list(firsts.values())) & self._effects.assigned(body)
        ):
            return None
        if any(not self._effects.is_pointer(name) for name in steps):
            return None

        def change(node: Node) -> Expr | None:
            if isinstance(node, Index) and isinstance(node.base, Name) and (name := node.base.text) in steps:
                return Index(firsts.get(name, node.base), self._far(trips, steps[name]) + rewritten(node.index, change))
            if isinstance(node, Name) and node.text in steps:
                return firsts.get(node.text, node) + self._far(trips, steps[node.text])
            return None

        return rewritten(body, change)

    @staticmethod
    def _far(trips: Expr, step: Expr) -> Expr:
        """A pointer can walk further than an `int` can count."""
        return trips * step if step.whole is not None else Cast(LONG, trips) * step


def _step_of(update: Expr) -> tuple[str, Expr] | None:
    match update:
        case Assign("+=", Name(name), step):
            return name, step
        case Assign("=", Name(name), Binary("+", left, right)) if Name(name) in (left, right):
            return name, right if left == Name(name) else left
    return None


def _test_of(condition: Expr, steps: dict[str, Expr]) -> tuple[str, str, Expr] | None:
    match condition:
        case Binary("<" | "<=" | "!=" as operator, Name(name), stop) if name in steps:
            return name, operator, stop
        case Binary(operator, stop, Name(name)) if name in steps and operator in _MIRRORED:
            return name, _MIRRORED[operator], stop
    return None
