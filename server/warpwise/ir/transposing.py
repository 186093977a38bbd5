"""Loads that run along one axis and stores that run along another, joined by a tile in shared memory."""

from dataclasses import dataclass, replace
from itertools import permutations

from warpwise.ir.contractions import by_coalescing
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import WARP, ZERO, Binary, Declare, Expr, Index, Name, Node, as_expr
from warpwise.ir.scope import Scope
from warpwise.ir.space import Axis, Space
from warpwise.ir.staging import MOST_BYTES, Load, barrier, loads_in, portable, staged
from warpwise.ir.strides import stride
from warpwise.ir.tiling import Cover, Tiling, first_work, with_one_batch
from warpwise.ir.tree import commented, mapped, names, replaced, rewritten, substituted

THREADS = 256
_PER_THREAD = 4
_BANK_BYTES = 4


@dataclass(frozen=True)
class Transposition:
    space: Space
    stored_along: str
    loaded_along: str
    loads: tuple[tuple[Load, Expr], ...]


def find_transposition(space: Space) -> Transposition | None:
    """The space is `opened`."""
    if len(space.axes) < 2 or not space.body or not _crossing(space):
        return None
    space = _with_runs_joined(space)
    axes = _crossing(space)
    batched = with_one_batch(space, axes) if axes else None
    if axes is None or batched is None:
        return None
    place = first_work(batched, axes)
    loads = [
        (load, value)
        for load in _crossing_loads(batched, *axes)
        if (value := portable(batched, load.scope, load.node, axes, place))
    ]
    fits = sum(load.size_bytes for load, _ in loads) * THREADS * _PER_THREAD <= MOST_BYTES // 2
    return Transposition(batched, *axes, tuple(loads)) if loads and fits else None


def transposed(found: Transposition, nest: Nest, width: Expr) -> Nest | None:
    """Through tiles that are `width` long on the side of the stores."""
    nest, threads = nest.with_constant("block size", THREADS)
    nest, count = nest.with_constant("rows per thread", _PER_THREAD)
    rows = threads // width
    if Scope(nest).constant(width):
        nest, rows = nest.with_constant("block rows", rows)
    space, x, y = replace(found.space, nest=nest), found.stored_along, found.loaded_along
    tiling = Tiling(space, [Cover(x, width), Cover(y, rows, count)])
    tiling.threads = threads
    padding = as_expr(max(1, _BANK_BYTES // found.loads[0][0].size_bytes))
    stage = staged(tiling, found.loads, (tiling.sides[y], tiling.sides[x]), threads * count, padding)
    filled = barrier()
    body = tiling.jammed(replaced(tiling.after_setup(filled), *stage.reads), (stage.fill,))
    if body is None:
        return None
    note = f"// Loads run along {y} and stores along {x}, so that both are coalesced."
    body = replaced(body, (filled, (commented(stage.fill, note), filled)))
    tiles = (commented(stage.declarations[0], "// Padded, so that a column lies in different banks."),)
    others = [each.name for each in space.axes if each.name not in (x, y)]
    order = sorted((y, x, *others), key=lambda name: 3 if (grid := space.axis(name).grid) is None else grid)
    return tiling.launched((*tiles, *stage.declarations[1:]), body, order, (WARP, WARP))


def _crossing(space: Space) -> tuple[str, str] | None:
    stores = [each for each in space.analysis.accesses(space.body) if each.writes]
    x, *others = by_coalescing(space, only_stores=True)
    if not any(stride(each, x) == 1 for each in stores):
        return None
    return next(((x, y) for y in others if _crossing_loads(space, x, y)), None)


def _crossing_loads(space: Space, x: str, y: str) -> list[Load]:
    return [
        each
        for each in loads_in(space, space.body)
        if not (each.conditions or each.scope.loops) and each.step(y) == 1 and each.step(x) not in (0, 1, 2, 3, 4)
    ]


def _with_runs_joined(space: Space) -> Space:
    """Two axes that only ever appear as `h * W + w` become one."""
    for slow, fast in permutations(space.axes, 2):
        if slow.type == fast.type and _are_one_run(space, slow, fast):
            name = space.fresh(f"{slow.name} {fast.name}")
            body = mapped(substituted(space.body, {slow.name: ZERO, fast.name: Name(name)}), _without_zero)
            is_wide = space.scope.resolved(fast.type).size_bytes == 8
            extent = (space.nest.cast(fast.type, slow.extent) if is_wide else slow.extent) * fast.extent
            axes = (*(each for each in space.axes if each not in (slow, fast)), Axis(name, fast.type, extent))
            return _with_runs_joined(replace(space, axes=axes, body=body))
    return space


def _are_one_run(space: Space, slow: Axis, fast: Axis) -> bool:
    if len(space.axes) < 3 or not (slow.is_known_to_kernel and fast.is_known_to_kernel):
        return False
    for access in space.analysis.accesses(space.body):
        slopes = [access.offset and access.scope.slope(access.offset, each.name) for each in (slow, fast)]
        if slopes[0] is None or slopes[1] is None or slopes[0] != slopes[1] * space.scope.value(fast.extent):
            return False
    indices = {name for name, each in space.scope.variables.items() if each.value}
    work = tuple(each for each in space.body if not (isinstance(each, Declare) and each.name in indices))
    bare = names(rewritten(work, lambda node: node.base if isinstance(node, Index) else None))
    return not space.scope.varies(
        [Name(each) for each in bare & {*indices, slow.name, fast.name}], slow.name, fast.name
    )


def _without_zero(node: Node) -> Expr | None:
    if isinstance(node, Binary) and ZERO in (node.left, node.right) and node.operator in "+*":
        return node.left + node.right if node.operator == "+" else ZERO
    return None
