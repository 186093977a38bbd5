"""Windows that slide with the thread, read from a tile that holds the block's points and a halo round them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from warpwise.ir.contractions import by_coalescing
from warpwise.ir.interior import folded
from warpwise.ir.logic import all_of, less
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ONE, Assign, Binary, Body, Call, Do, Expr, If, Layout, Loop, Name, Stmt, as_expr
from warpwise.ir.scope import Scope
from warpwise.ir.space import Space
from warpwise.ir.staging import MOST_BYTES, Load, barrier, element_of, loads_in, portable, tile_for
from warpwise.ir.tiling import Cover, Tiling, first_work, plus, with_one_batch
from warpwise.ir.tree import commented, find, replaced, substituted
from warpwise.ir.types import BOOL, INT

_BLOCKS = {1: (256,), 2: (32, 8)}
_WIDEST = {1: 2048, 2: 33}
"""The widest window that the tile has room for, where the width is not a constant."""
_LEAST_ELEMENTS = 9


@dataclass(frozen=True)
class Slide:
    """A loop over `width` values from `start`. One step along the axis moves the window as one turn does."""

    axis: str
    loop: Loop
    start: Expr
    """Without any `max`, and portable."""
    width: Expr
    limits: tuple[Expr, ...]
    """On the counter, from a `max` in the loop's start or a `min` in its end."""


@dataclass(frozen=True)
class Window:
    space: Space
    load: Load
    slides: tuple[Slide, ...]
    """Along `threadIdx.x` first."""
    value: Expr
    conditions: tuple[Expr, ...]
    """These and the value are of the window's first element, at a point that may lie in the halo."""


def find_window(space: Space) -> Window | None:
    """The space is `opened`."""
    if not any(find(space.body, Loop)):
        return None
    x, *others = by_coalescing(space)
    for axes in (*((x, y) for y in others), (x,)):
        batched = with_one_batch(space, axes)
        for load in loads_in(batched, batched.body) if batched else ():
            loops = load.scope.loops
            for order in permutations(loops) if batched and len(loops) == len(axes) else ():
                if batched and (found := _window(batched, load, axes, order)):
                    return found
    return None


def with_halo(found: Window) -> Nest | None:
    """A window that is too wide for the tile is read from global memory, as before."""
    nest, scope, rank = found.space.nest, found.space.scope, len(found.slides)
    covers, rooms, fits = list[Cover](), list[Expr](), list[Expr]()
    for slide, threads, word in zip(found.slides, _BLOCKS[rank], ("width", "height"), strict=False):
        nest, size = nest.with_constant(f"block {word}", threads)
        covers.append(Cover(slide.axis, size))
        room = slide.width
        if scope.constant(room) is None:
            nest, room = nest.with_constant("max window", _WIDEST[rank])
            fits += [Binary(">", slide.width, as_expr(0)), Binary("<=", slide.width, room)]
        rooms.insert(0, size + room - 1)
    space = replace(found.space, nest=nest)
    if (space.scope.constant(rooms[0] * (rooms[1] if rooms[1:] else 1)) or 0) * found.load.size_bytes > MOST_BYTES:
        return None
    tiling, filled = Tiling(space, covers), barrier()
    tile, is_staged = tile_for(tiling, found.load, tuple(rooms)), Name(tiling.fresh("is staged"))
    places = [_place(tiling, each) for each in reversed(found.slides)]
    outer = found.load.scope.loops[0]
    reading: Stmt = replaced(outer, (found.load.node, element_of(tile.name, places)))
    fill: Body = (commented(_fill(tiling, found, tile.name), "// The block's points and their halo are loaded once."),)
    if fits:
        reading = If(is_staged, (replace(reading, layout=replace(outer.layout, comments=())),), (outer,))
        fill = (If(is_staged, fill),)
    body = tiling.jammed(replaced(tiling.after_setup(filled), (outer, reading)), tuple(fill))
    if body is None:
        return None
    flag = (nest.local(BOOL, is_staged.text, all_of(dict.fromkeys(fits))),) if fits else ()
    body = replaced(body, (filled, (*flag, *fill, filled)))
    order = sorted(space.axes, key=lambda each: 3 if each.grid is None else each.grid)
    return tiling.launched((tile,), body, [each.name for each in order], _BLOCKS[rank])


def _window(space: Space, load: Load, axes: Sequence[str], loops: Sequence[Loop]) -> Window | None:
    scope, place, moving = load.scope, first_work(space, axes), (*axes, *(each.counter for each in loops))
    slides = [each for axis, loop in zip(axes, loops, strict=True) if (each := _slide(space, axis, loop, axes))]
    tests = [*load.conditions, *(each for slide in slides for each in slide.limits)]
    parts = [new for each in (load.node, *tests) if (new := portable(space, scope, each, moving, place))]
    if len(slides) < len(axes) or len(parts) <= len(tests) or not all(load.varies(each.counter) for each in loops):
        return None
    elements = scope.constant(slides[0].width * (slides[1].width if slides[1:] else 1))
    if not all(_moves_alike(scope, part, slide) for part in parts for slide in slides):
        return None
    firsts = {each.loop.counter: each.start for each in slides}
    value, *conditions = (folded(scope, substituted(part, firsts)) for part in parts)
    window = Window(space, load, tuple(slides), value, tuple(conditions))
    return window if elements is None or elements >= _LEAST_ELEMENTS else None


def _slide(space: Space, axis: str, loop: Loop, axes: Sequence[str]) -> Slide | None:
    scope, place, counter = space.analysis.before(loop), first_work(space, axes), Name(loop.counter)
    start, stop = (portable(space, scope, each, (axis,), place) for each in (loop.start, loop.stop))
    if start is None or stop is None or loop.step != ONE:
        return None
    start, lowest = _unclamped(scope, start, "max", axis)
    stop, highest = _unclamped(scope, stop, "min", axis)
    width = scope.value(stop) - scope.value(start) + int(loop.is_inclusive)
    types = (scope.resolved(loop.type), scope.type_of(start), scope.type_of(stop), scope.type_of(Name(axis)))
    if scope.varies(width, *axes) or scope.varies((start, stop), *(set(axes) - {axis})):
        return None
    if any(each.scalar not in ("int", "int64") for each in types) or not width.terms or (width.constant or 1) < 0:
        return None
    limits = [Binary(">=", counter, each) for each in lowest]
    limits += [Binary("<=" if loop.is_inclusive else "<", counter, each) for each in highest]
    return Slide(axis, loop, start, width.expr, tuple(limits))


def _unclamped(scope: Scope, bound: Expr, function: str, axis: str) -> tuple[Expr, list[Expr]]:
    if isinstance(bound, Call) and bound.name == function and len(bound.arguments) == 2:
        fixed = [each for each in bound.arguments if not scope.varies(each, axis)]
        if len(fixed) == 1:
            return next(each for each in bound.arguments if each is not fixed[0]), fixed
    return bound, []


def _moves_alike(scope: Scope, part: Expr, slide: Slide) -> bool:
    """Whether it is the same so many turns on, as at the first turn of the point so many steps on."""
    ahead, counter = Name("$turns"), slide.loop.counter
    later = substituted(part, {counter: slide.start + ahead})
    beside = substituted(substituted(part, {counter: slide.start}), {slide.axis: Name(slide.axis) + ahead})
    return scope.value(later) == scope.value(beside)


def _place(tiling: Tiling, slide: Slide) -> Expr:
    place = Name(slide.axis) - tiling.sides[slide.axis].first + Name(slide.loop.counter) - slide.start
    return tiling.space.scope.value(place).expr if tiling.space.scope.varies(slide.start, slide.axis) else place


def _fill(tiling: Tiling, found: Window, tile: str) -> Stmt:
    nest, cells = tiling.space.nest, [tiling.fresh(f"cell {letter}") for letter in "xy"[: len(found.slides)]]
    copy = Do(Assign("=", element_of(tile, [Name(each) for each in reversed(cells)]), found.value))
    tests = [*_are_reached(tiling, found.slides), *found.conditions]
    inner: Stmt = If(all_of(tests), (copy,), layout=Layout(shape="inline"))
    for slide, cell in zip(found.slides, cells, strict=True):
        side = tiling.sides[slide.axis]
        body = (nest.local(side.type, side.name, side.first + Name(cell)), inner)
        inner = Loop(INT, cell, side.place, plus(side.size, slide.width) - 1, side.size, body)
    return inner


def _are_reached(tiling: Tiling, slides: Sequence[Slide]) -> Iterator[Expr]:
    """By the window of some point that is in range."""
    return (less(Name(each.axis), plus(tiling.sides[each.axis].end, each.width) - 1) for each in slides)
