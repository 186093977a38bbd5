"""A loop whose loads are the same for whole rows or columns of a block, run a tile at a time from shared memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from warpwise.ir.building import code, expr
from warpwise.ir.jamming import without_jumps
from warpwise.ir.jumps import exits
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ONE, ZERO, Binary, Body, Declare, Expr, If, Layout, Loop, Name, While
from warpwise.ir.polynomial import atom
from warpwise.ir.scheduling import unfused
from warpwise.ir.space import Space
from warpwise.ir.staging import MOST_BYTES, Load, Stage, barrier, loads_in, portable, staged
from warpwise.ir.strides import traffic
from warpwise.ir.tiling import Cover, Side, Tiling, as_type, flattened, with_one_batch
from warpwise.ir.tree import commented, find, names, replaced
from warpwise.ir.types import INT

SIDE = 16
"""Threads along each side of a block."""
_TILE_ELEMENTS = 1024
_TURNS_UNROLLED = 8


@dataclass(frozen=True)
class Contraction:
    space: Space
    axes: tuple[str, ...]
    """That a block covers, the one along `threadIdx.x` first. With only one, all threads share the loads."""
    loop: Loop
    loads: tuple[tuple[Load, Expr], ...]
    """Each with its portable form."""
    triangle: Expr | None
    """A test such as `j <= i`, that has been taken off the body."""


def opened(space: Space) -> Space | None:
    """With the digits of flat indices as axes, and conditions in place of early exits."""
    for axis in space.axes:
        digits = unfused(space, axis.name)
        space = digits[0] if digits else space
    body = without_jumps(space.body, space.scope)
    return None if body is None else replace(space, body=body)


def by_coalescing(space: Space, only_stores: bool = False) -> list[str]:
    """The axes, with the one first that suits `threadIdx.x` best."""
    accesses = [each for each in space.analysis.accesses(space.body) if each.writes or not only_stores]
    last_first = space.axes[::-1]
    order = sorted(last_first, key=lambda each: 3 if each.thread is None else each.thread)
    return sorted((each.name for each in order), key=lambda name: traffic(accesses, name))


def find_contraction(space: Space) -> Contraction | None:
    """One whose loop has a load that misses one axis, and a load that misses another. The space is `opened`."""
    if not any(find(space.body, Loop)):
        return None
    for axes in permutations(by_coalescing(space, only_stores=True), 2):
        whole, triangle = _without_triangle(space, axes)
        batched = with_one_batch(whole, axes)
        for found in _candidates(batched, axes, triangle) if batched else ():
            if all(any(load.varies(name) for load, _ in found.loads) for name in axes):
                return found
    return None


def find_broadcast(space: Space) -> Contraction | None:
    """One whose loop loads what all threads of a block share. The space is `opened`."""
    loops = [each for each in space.body if isinstance(each, Loop)]
    loads = [load for loop in loops for load in loads_in(space, loop.body) if load.varies(loop.counter)]
    order = by_coalescing(space)
    missed = [[name for name in order if not load.varies(name)] for load in loads]
    shared = max((each for each in missed if order[0] in each), key=len, default=None)
    flat = flattened(space, shared) if shared else None
    batched = flat and with_one_batch(flat[0], [flat[1]])
    return next(_candidates(batched, (flat[1],), None), None) if flat and batched else None


def tiled(found: Contraction, nest: Nest, count: Expr, least: int) -> Nest | None:
    """Each thread takes `count` points along each axis. `least` is the count that a very long axis is sure to get."""
    is_square = len(found.axes) == 2
    width = SIDE if is_square else SIDE * SIDE // 2
    nest, threads = nest.with_constant("block side" if is_square else "block size", width)
    nest, elements = nest.with_constant("tile elements", _TILE_ELEMENTS if is_square else 4 * width)
    space, loop = replace(found.space, nest=nest), found.loop
    tiling = Tiling(space, [Cover(name, threads, count, at > 0) for at, name in enumerate(found.axes)])
    depth = tiling.constant("depth", elements // tiling.sides[found.axes[0]].size) if is_square else elements
    first, turn = Name(tiling.fresh(f"first {loop.counter}")), Name(tiling.fresh("turn"))
    along = Side(loop.counter, loop.type, first, depth, loop.end, turn)
    stages = list(_stages(found, tiling, along, elements, count))
    tiles = [each for stage in stages for each in stage.declarations]
    tile_bytes = max(load.size_bytes for load, _ in found.loads) * (space.scope.constant(elements) or 0)
    if len(tiles) * tile_bytes > MOST_BYTES:
        return None
    filled = barrier()
    inner = _turns(tiling, loop, along, replaced(loop.body, *(pair for each in stages for pair in each.reads)))
    outer = Loop(loop.type, first.text, loop.start, loop.end, depth, (filled, *inner, barrier()))
    fills = tuple(each.fill for each in stages)
    body = tiling.jammed(replaced(space.body, (loop, outer)), fills, [found.triangle] if found.triangle else [])
    if body is None:
        return None
    note = "// The block loads each tile once, with neighbouring threads on neighbouring elements."
    body = replaced(body, (filled, (commented(fills[0], note), *fills[1:], filled)))
    order = sorted(space.axes, key=lambda each: (3 if each.grid is None else each.grid, each.name in found.axes[1:]))
    if all(each.grid is None for each in space.axes):
        order.sort(key=lambda each: each.name in found.axes)
    sides = [width * least] * len(found.axes)
    return tiling.launched(tuple(tiles), (*_early_exit(found, tiling), *body), [each.name for each in order], sides)


def _candidates(space: Space, axes: tuple[str, ...], triangle: Expr | None) -> Iterator[Contraction]:
    for loop in (each for each in space.body if isinstance(each, Loop)):
        scope, head = space.analysis.before(loop), (loop.start, loop.end)
        is_uniform = not scope.varies(head, *axes, *space.analysis.stored) and space.analysis.is_pure(head)
        if not is_uniform or loop.step != ONE or any(exits(loop.body)):
            continue
        turns = scope.constant(loop.end - loop.start)
        loads = [
            (load, value)
            for load in loads_in(space, loop.body)
            if load.varies(loop.counter) and not all(map(load.varies, axes)) and load.scope.loops[-1] is loop
            if all(len(axes) == 1 and _skips_itself(load, each, axes[0], loop) for each in load.conditions)
            if (value := portable(space, load.scope, load.node, (*axes, loop.counter), loop))
        ]
        if loads and (turns is None or turns >= _TURNS_UNROLLED):
            yield Contraction(space, axes, loop, tuple(loads), triangle)


def _skips_itself(load: Load, test: Expr, axis: str, loop: Loop) -> bool:
    """As `j != i` does. Any other point then loads the element."""
    if not (isinstance(test, Binary) and test.operator == "!="):
        return False
    return {load.scope.value(test.left), load.scope.value(test.right)} == {atom(axis), atom(loop.counter)}


def _without_triangle(space: Space, axes: Sequence[str]) -> tuple[Space, Expr | None]:
    """The diagonal is inside such a triangle, so what depends on one axis alone is safe to load anywhere."""
    *before, last = space.body or (None,)
    if not (isinstance(last, If) and not last.otherwise and all(isinstance(each, Declare) for each in before)):
        return space, None
    scope, (x, y) = space.analysis.before(last), axes
    margin, test = scope.margin(last.condition), scope.inlined(last.condition)
    spare = [(margin + (atom(x) - atom(y)) * sign).constant for sign in (1, -1)] if margin else []
    is_square = scope.value(space.axis(x).extent) == scope.value(space.axis(y).extent)
    reads = [each for each in space.analysis.accesses(space.body) if each.buffer not in space.analysis.stored]
    is_safe = not any(
        each.offset is None or (each.scope.varies(each.node, x) and each.scope.varies(each.node, y)) for each in reads
    )
    is_plain = not any(find(last, While)) and not any(scope.varies(each.stop, x, y) for each in find(last, Loop))
    if not (is_square and is_safe and is_plain and any(each and each > 0 for each in spare)):
        return space, None
    if any(each.conditions != (last.condition,) for each in loads_in(space, (last,))):
        return space, None
    return replace(space, body=replaced(space.body, (last, last.then))), test


def _early_exit(found: Contraction, tiling: Tiling) -> Body:
    margin = found.triangle and found.space.scope.margin(found.triangle)
    if not margin:
        return ()
    low, high = sorted(tiling.sides.values(), key=lambda side: margin.split(side.name)[0].offset)
    text = "// A tile that lies outside the triangle has nothing to do.\nif ($low >= $high) return;"
    return code(text, low=low.first, high=high.first + high.size + (margin.offset - 1))


def _stages(found: Contraction, tiling: Tiling, along: Side, elements: Expr, count: Expr) -> Iterator[Stage]:
    """One for the loads that have their sides and their layout in common."""
    groups: dict[tuple[str | None, bool], list[tuple[Load, Expr]]] = {}
    for load, value in found.loads:
        axis = next(filter(load.varies, found.axes), None)
        groups.setdefault((axis, load.step(along.name) is None), []).append((load, value))
    for (axis, _), loads in groups.items():
        if axis:
            yield staged(tiling, loads, (along, tiling.sides[axis]), elements, padding=count)
        elif len(found.axes) == 1:
            others = expr("$points > 1 || $j != 0", points=tiling.sides[found.axes[0]].end, j=along.name)
            tests = [others] if any(load.conditions for load, _ in loads) else []
            yield staged(tiling, loads, (along,), elements, ZERO, tests)


def _turns(tiling: Tiling, loop: Loop, along: Side, body: Body) -> Body:
    """The last tile runs only the turns that the loop has left, so the body needs no neutral element."""
    nest, scope, turns = tiling.space.nest, tiling.space.analysis.before(loop), tiling.fresh("turns")
    assert isinstance(along.place, Name)
    left = as_type(scope, loop.type, loop.end) - along.first
    depth = along.size if scope.resolved(loop.type).scalar == "int" else nest.cast(loop.type, along.size)
    count = expr("min($depth, $left)", depth=depth, left=left)
    own = (nest.local(loop.type, loop.counter, along.first + along.place),) if loop.counter in names(body) else ()
    layout = Layout(pragmas=(f"#pragma unroll {_TURNS_UNROLLED}",))
    inner = Loop(INT, along.place.text, ZERO, Name(turns), ONE, (*own, *body), layout=layout)
    return nest.local(INT, turns, count), inner
