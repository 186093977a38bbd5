"""Primitives that reshape a space's axes. Each gives None where it would not be legal."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import mul

from warpwise.ir.analysis import analyse
from warpwise.ir.dependence import is_parallel
from warpwise.ir.jumps import with_exits_as
from warpwise.ir.library import uses_warps
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    BLOCK_SIZE,
    ONE,
    THREAD_INDEX,
    ZERO,
    Body,
    Call,
    Cast,
    Declare,
    Expr,
    If,
    Index,
    Jump,
    Loop,
    Name,
    Stmt,
)
from warpwise.ir.polynomial import Polynomial, Remainder, atom, number
from warpwise.ir.space import Axis, Space
from warpwise.ir.tree import declared, find, is_named_in_raw_text, names, renamed, replaced, walk
from warpwise.ir.types import SIZE, UNSIGNED, Type
from warpwise.workload.limits import MAX_BLOCK


def last_loop(body: Body) -> Loop | None:
    """The loop that a body ends with, inside any `if`s that have no `else`."""
    last = body[-1] if body else None
    if isinstance(last, If) and not last.otherwise:
        return last_loop(last.then)
    return last if isinstance(last, Loop) else None


def distributed(space: Space, loop: Loop) -> Space | None:
    """The body's `last_loop` becomes a new last axis, not yet bound. What comes before it is redone at each point."""
    analysis = space.analysis
    scope, axes = analysis.before(loop), [each.name for each in space.axes]
    before = replaced(space.body, (loop, ()))
    inner = with_exits_as(loop.body, "continue", Jump("return"))
    is_repeatable = analysis.is_pure(before) and not any(
        each.buffer in analysis.stored for each in analysis.accesses(space.body) if not _is_within(each.statement, loop)
    )
    if loop is not last_loop(space.body) or inner is None or not (is_repeatable and is_parallel(analysis, loop)):
        return None
    bounds = [scope.inlined(each, keeping=declared(space.head)) for each in (loop.start, loop.end, loop.step)]
    is_fixed = names(bounds).isdisjoint(declared(space.body)) and not scope.varies(bounds, *axes)
    if not is_fixed or loop.counter in declared(before) or any(find(bounds, Index)):
        return None
    start, end, step = bounds
    name = loop.counter
    if start != ZERO or step != ONE:
        name = space.fresh(f"{loop.counter} index")
        inner = (space.nest.local(loop.type, loop.counter, start + Name(name) * step), *inner)
    clashes = {each: space.fresh(each) for each in declared(inner) & declared(before)}
    axis = Axis(name, loop.type.plain, space.nest.rounded_up(end - start, step))
    return replace(space, axes=(*space.axes, axis), body=replaced(space.body, (loop, renamed(inner, clashes))))


def serialised(space: Space, name: str) -> Space | None:
    """The axis becomes a loop around the body."""
    axis, body = space.axis(name), with_exits_as(space.body, "return", Jump("continue"))
    if body is None or not axis.is_known_to_kernel:
        return None
    loop = Loop(axis.type.plain, name, ZERO, axis.extent, ONE, body)
    return replace(space, axes=tuple(each for each in space.axes if each is not axis), body=(loop,))


def fused(space: Space, order: Sequence[str], type: Type) -> Space | None:
    """The axes, fastest first, become one new last axis of that type, not yet bound."""
    parts = [space.axis(name) for name in order]
    if not all(each.is_known_to_kernel for each in parts):
        return None
    name = space.fresh("index", "flat index")
    declarations, rest = [], Name(name) + 0
    for each in parts:
        declarations.append(space.nest.local(each.type, each.name, rest if each is parts[-1] else rest % each.extent))
        rest //= each.extent
    first, *others = (each.extent for each in reversed(parts))
    is_wider = (space.scope.type_of(first).size_bytes or 0) < (type.size_bytes or 0)
    extent = reduce(lambda product, each: product * each, others, space.nest.cast(type, first) if is_wider else first)
    axes = (*(each for each in space.axes if each not in parts), Axis(name, type, extent))
    return replace(space, axes=axes, body=(*declarations, *space.body))


def unfused(space: Space, name: str) -> tuple[Space, list[str]] | None:
    """An axis that the body takes apart with `/` and `%` becomes an axis for each digit, none of them bound yet.

    Also gives their names, fastest first.
    """
    axis, analysis, scope = space.axis(name), space.analysis, space.scope
    candidates = [each for each in space.body if isinstance(each, Declare) and scope.variables[each.name].value]
    digits: list[tuple[Declare, Expr]] = []
    weight, whole = number(1), scope.value(axis.extent)
    while (found := _digit(space, candidates, atom(name), weight, whole)) is not None:
        digits.append(found)
        weight *= scope.value(found[1])
        if weight == whole:
            break
    if weight != whole or len(digits) < 2 or analysis.effects.assigned(space.body) & {each.name for each, _ in digits}:
        return None
    flat: Expr = ZERO
    for declare, extent in reversed(digits):
        is_narrow = flat is ZERO and scope.resolved(declare.type).size_bytes != scope.resolved(axis.type).size_bytes
        flat = flat * extent + (space.nest.cast(axis.type, Name(declare.name)) if is_narrow else Name(declare.name))
    body = replaced(space.body, *((each, ()) for each, _ in digits))
    new = [Axis(each.name, each.type.plain, extent) for each, extent in digits]
    axes = (*(each for each in space.axes if each is not axis), *reversed(new))
    return replace(space, axes=axes, body=(space.nest.local(axis.type, name, flat), *body)), [each.name for each in new]


def arranged(space: Space, order: Sequence[str], block: Sequence[Expr], grid_order: Sequence[str] = ()) -> Space | None:
    """Binds the axes, fastest first, to a block of that shape, and in `grid_order` or alike to the grid.

    An axis past the shape, or whose extent there is 1, gets a block for each value. The third takes in the rest.
    """
    if len(order) > 3:
        joined = fused(space, order[2:], UNSIGNED)
        slow = joined.axes[-1].name if joined else ""
        kept = [*dict.fromkeys(slow if each in order[2:] else each for each in grid_order)]
        return joined and arranged(joined, (*order[:2], slow), block, kept)
    changed = []
    for at, name in enumerate(order):
        axis, threads = space.axis(name), block[at] if at < len(block) else ONE
        if not axis.is_known_to_kernel and threads != axis.threads:
            return None
        grid = (grid_order or order).index(name)
        changed.append(Axis(name, axis.type, axis.extent, grid, None if threads == ONE else at, threads))
    return space.with_axes(*changed)


def block_size(space: Space, threads: int) -> tuple[Nest, Name]:
    """A constant for the threads of a block of one dimension: the user's own, if it has that value or may get it."""
    own = [each.threads for each in space.axes if each.thread is not None]
    match own:
        case [Name(text) as name] if space.scope.constant(name) == threads:
            return space.nest, name
        case [Name(text) as name] if text in free_constants(space):
            return space.nest.with_constant_value(text, threads), name
    return space.nest.with_constant("block size", threads)


def free_constants(space: Space) -> frozenset[str]:
    """Those that mean nothing but the block's shape."""
    used = space.scope.sources((*space.head, *space.body, *space.nest.bounds, *(each.extent for each in space.axes)))
    return (
        space.nest.context.tunable - used - {word for name in used for word in space.nest.context.reached.get(name, ())}
    )


def capped(space: Space, name: str, needed: Expr, most: int) -> Space:
    """The axis is strided, with the blocks that it needs unless the whole grid would then have more than `most`."""
    axis = space.axis(name)
    nest, room = space.nest.with_constant("max blocks", most)
    others = [nest.launch.grid[each.grid] for each in space.axes if each is not axis and each.grid is not None]
    type = space.scope.type_of(axis.extent)
    local = Declare((type.plain if type.is_integer else SIZE).qualified("const"), nest.fresh("needed blocks"), needed)
    shares = (
        [replace(local, name=nest.fresh("allowed blocks"), value=nest.rounded_up(room, reduce(mul, others)))]
        if others
        else []
    )
    nest = replace(nest, launch=replace(nest.launch, locals=(*nest.launch.locals, local, *shares)))
    blocks = Call(Name("min"), (Name(local.name), Name(shares[0].name) if shares else room))
    return replace(space, nest=nest).with_axes(replace(axis, is_strided=True, blocks=blocks))


def with_threads_swapped(nest: Nest, other: int) -> Nest | None:
    """x and another dimension change places in the block. That needs no knowledge of what the grid covers."""
    analysis, block = analyse(nest), list(nest.launch.block)
    pairs = [(each[0].text, each[other].text) for each in (THREAD_INDEX, BLOCK_SIZE)]
    new = {a: b for pair in pairs for a, b in (pair, pair[::-1])}
    is_hidden = any(not new.keys().isdisjoint(analysis.start.feeds.get(name, ())) for name in nest.functions)
    is_too_long = (analysis.start.constant(block[0]) or MAX_BLOCK[0]) > MAX_BLOCK[other]
    if is_hidden or is_too_long or is_named_in_raw_text(nest.body, set(new)) or uses_warps(analysis.words(nest.body)):
        return None
    block[0], block[other] = block[other], block[0]
    x, y, z = block
    return replace(nest.with_body(renamed(nest.body, new)), launch=replace(nest.launch, block=(x, y, z)))


def index_type(space: Space) -> Type:
    """Wide enough to count all the points. If the user counts them in 32 bits, so may we."""
    types = (
        space.scope.resolved(each.type) for each in walk(space.analysis.function) if isinstance(each, Declare | Cast)
    )
    return SIZE if any(each.is_integer and each.size_bytes == 8 for each in types) else UNSIGNED


def _digit(
    space: Space, candidates: Sequence[Declare], index: Polynomial, weight: Polynomial, whole: Polynomial
) -> tuple[Declare, Expr] | None:
    """The local that holds `index / weight % extent`, or for the slowest digit `index / weight`, and its extent."""
    scope, shifted = space.scope, index // weight
    values = [(each, scope.variables[each.name].value) for each in candidates]
    for declare, value in values:
        only = value.only_atom if value else None
        if (
            isinstance(only, Remainder)
            and only.dividend == shifted
            and not scope.varies(only.divisor, *(a.name for a in space.axes))
        ):
            return declare, only.divisor.expr
    rest = whole.divided_exactly(weight)
    last = next((declare for declare, value in values if value == shifted and weight.constant != 1), None)
    return (last, rest.expr) if last and rest else None


def _is_within(statement: Stmt, loop: Loop) -> bool:
    return any(each is statement for each in find(loop.body, Stmt))
