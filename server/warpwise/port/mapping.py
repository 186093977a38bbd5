"""Reads a loop nest as a grid of threads, with as many dimensions as its dependences allow."""

from collections.abc import Collection
from dataclasses import replace

from warpwise.ir.nodes import ONE, ZERO, Assign, Body, Cast, Choice, Declare, Do, Expr, Loop, Name
from warpwise.ir.tree import names
from warpwise.ir.types import LONG
from warpwise.port.bounds import Bounds, widened
from warpwise.port.costs import trips
from warpwise.port.dependences import Dependences
from warpwise.port.idioms import fixed_cells, in_a_scalar, runs
from warpwise.port.reshaping import pulled_out
from warpwise.port.steps import Map
from warpwise.port.surroundings import Surroundings

FEW_TRIPS = 8
"""An inner loop with no more stays in its thread."""
_DIMENSIONS = 3


def turns_of(loop: Loop) -> Expr:
    """If it has any."""
    span = loop.end - loop.start
    return span if loop.step == ONE else (span + loop.step - 1) // loop.step


def as_map(loop: Loop, around: Surroundings, commuting: Collection[str] = ()) -> Map | None:
    """The turns may meet in the `commuting` arrays, which the caller sees to."""
    mapping = _Mapping(around, commuting)
    axes = mapping.axes((loop,), around, [])
    return mapping.finished(axes) if axes else None


def _nested(axes: list[Loop]) -> Loop:
    loop = axes[-1]
    for outer in reversed(axes[:-1]):
        loop = replace(outer, body=(loop,))
    return loop


class _Mapping:
    def __init__(self, around: Surroundings, commuting: Collection[str]) -> None:
        self._around, self._commuting = around, commuting

    def axes(self, body: Body, around: Surroundings, outer: list[Loop]) -> list[Loop]:
        """The innermost holds the threads' body."""
        whole = [body[0]] if len(body) == 1 and isinstance(body[0], Loop) else []
        for loop in (each for source in (whole, pulled_out(body, around)) for each in source):
            if outer and (trips(loop, around.scope) <= FEW_TRIPS or self._extent([*outer, loop]) is None):
                continue
            if self._is_parallel(around.dependences(loop)):
                is_known = outer or around.is_on_host((loop.start, loop.stop, loop.step))
                inner = self.axes(loop.body, around.inside(loop), [*outer, loop]) if is_known else []
                return inner or [*outer, loop]
        return []

    def _is_parallel(self, found: Dependences) -> bool:
        return not (found.exit or found.variables or found.arrays.keys() - self._commuting)

    def _extent(self, axes: list[Loop]) -> Expr | None:
        """The most turns of the last of them."""
        last, counters = axes[-1], {each.counter for each in axes}
        if not self._around.is_on_host((last.start, last.stop, last.step)) or names(last.step) & counters:
            return None
        if names((last.start, last.stop)).isdisjoint(counters):
            return turns_of(last)
        nest = _nested([*axes[:-1], last])
        analysis = replace(self._around, serial=self._around.serial.with_named_constants).analysed((nest,))
        scope = analysis.before(last)
        bound = Bounds(analysis, lambda part: names(part).isdisjoint(counters)).upper(
            scope.value(last.end - last.start), scope
        )
        if not bound or len(bound) > 1:
            return None
        return turns_of(replace(last, start=ZERO, stop=widened(bound[0][0], scope), is_inclusive=False))

    def finished(self, axes: list[Loop]) -> Map:
        axes = [*axes[:-1], self._with_registers(axes)]
        fastest = self._fastest(axes)
        while len(axes) > _DIMENSIONS:
            if fastest >= 2 and names((axes[1].start, axes[1].stop)).isdisjoint([axes[0].counter]):
                axes, fastest = self._collapsed(axes), fastest - 1
            else:
                axes = [*axes[:-2], _nested(axes[-2:])]
                fastest = min(fastest, len(axes) - 1)
        extents = [self._extent(axes[: at + 1]) for at in range(len(axes))]
        known = tuple(each for each in extents if each is not None)
        if len(known) < len(axes):
            return Map(_nested(axes), known[:1] if extents[0] else ())
        return Map(_nested(axes), known, fastest)

    def _collapsed(self, axes: list[Loop]) -> list[Loop]:
        """The first two as one. Their counters are declared in the threads' body, so no inner bound may use them."""
        first, second, *rest = axes
        if names([replace(each, body=()) for each in rest]) & {first.counter, second.counter}:
            return [*axes[:-2], _nested(axes[-2:])]
        both = Name(self._around.serial.names.fresh(f"{first.counter}_{second.counter}"))
        counts = [
            Choice(runs(each), turns_of(each), ZERO) if each.start != ZERO else turns_of(each)
            for each in (first, second)
        ]
        own = (
            Declare(first.type, first.counter, first.start + both // counts[1] * first.step),
            Declare(second.type, second.counter, second.start + both % counts[1] * second.step),
        )
        stop = Choice(runs(first), Cast(LONG, turns_of(first)) * counts[1], ZERO)
        return [Loop(LONG, both.text, ZERO, stop, ONE, ()), *rest[:-1], replace(rest[-1], body=(*own, *rest[-1].body))]

    def _fastest(self, axes: list[Loop]) -> int:
        """The axis along which the accesses that run most often are next to each other."""
        found = self._around.dependences(_nested(axes))

        def score(at: int) -> tuple[float, int]:
            total = 0.0
            for touch in found.touches:
                slope = touch.scope.slope(touch.offset, axes[at].counter) if touch.offset else None
                weight = 100.0 ** len(touch.scope.loops) * (1 + touch.writes)
                if slope is not None and slope.terms:
                    total += weight if abs(slope.constant or 99) <= FEW_TRIPS else -weight
            return total, at

        return max(range(len(axes)), key=score)

    def _with_registers(self, axes: list[Loop]) -> Loop:
        """An element that an inner loop updates is kept in a local, where the nest stays parallel."""
        around = self._around
        for each in axes:
            around = around.inside(each)
        body = axes[-1].body
        for whole in (True, False):
            while (new := self._one_register(body, around, whole)) and self._stays_parallel(axes, new):
                body = new
        return replace(axes[-1], body=body)

    def _one_register(self, body: Body, around: Surroundings, whole: bool) -> Body | None:
        fresh = around.serial.names
        if whole:
            once = Loop(LONG, "$once", ZERO, ONE, ONE, body)
            lead = next(
                (
                    at
                    for at, each in enumerate(body)
                    if not (isinstance(each, Declare) and each.value and each.name not in around.assigned)
                ),
                0,
            )
            spans = [(lead, len(body), replace(once, body=body[lead:]))]
        else:
            spans = [(at, at + 1, each) for at, each in enumerate(body) if isinstance(each, Loop)]
        for start, stop, loop in spans:
            analysis = around.analysed((*body[:start], loop))
            found = Dependences(analysis, loop, around.serial.requirements, around.serial.aliases)
            depth = len(found.scope.loops) + whole
            for cell in fixed_cells(found) if not found.exit else ():
                is_sure = any(
                    len(each.scope.conditions) == len(found.scope.conditions) and each.writes for each in cell
                )
                if (
                    cell[0].array not in self._commuting
                    and is_sure
                    and any(each.writes and len(each.scope.loops) > depth for each in cell)
                ):
                    load, new, store = in_a_scalar(loop, cell, fresh)
                    return (
                        *body[:start],
                        *_without_dead_load(load, new.body if whole else (new,)),
                        store,
                        *body[stop:],
                    )
        return None

    def _stays_parallel(self, axes: list[Loop], body: Body) -> bool:
        around, loop = self._around, _nested([*axes[:-1], replace(axes[-1], body=body)])
        for _ in axes:
            if not self._is_parallel(around.dependences(loop)):
                return False
            around, loop = around.inside(loop), next((each for each in loop.body if isinstance(each, Loop)), loop)
        return True


def _without_dead_load(load: Declare, body: Body) -> Body:
    at = next(at for at, each in enumerate(body) if load.name in names(each))
    match body[at]:
        case Do(Assign("=", Name(load.name), value)) if load.name not in names(value):
            return (*body[:at], replace(load, value=value, layout=body[at].layout), *body[at + 1 :])
    return (load, *body)
