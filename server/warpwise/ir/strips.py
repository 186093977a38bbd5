"""Each thread takes a strip of points along an axis, so that what they have in common is done once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Access
from warpwise.ir.building import expr
from warpwise.ir.interior import interior, strictest
from warpwise.ir.jamming import Lane, jammed
from warpwise.ir.library import MATH_FUNCTIONS
from warpwise.ir.logic import all_of, less
from warpwise.ir.nodes import ONE, Binary, Body, Call, Expr, If, Index, Layout, Loop, Name, Node, Stmt
from warpwise.ir.scope import Scope
from warpwise.ir.sizing import Namer
from warpwise.ir.space import Space
from warpwise.ir.strides import is_global
from warpwise.ir.tiling import EDGE_NOTE, as_type, clamped
from warpwise.ir.tree import children, commented, find, names

_TURNS_OF_A_LOOP = 8
_LOAD, _CALL, _DIVISION = 4, 12, 8


@dataclass(frozen=True)
class Reuse:
    share: float
    """About how much of a point's work its neighbour along the axis would not have to do again."""
    has_windows: bool
    """Neighbours load some of the same elements, at other places in the body."""


def reuse_along(space: Space, axis: str) -> Reuse:
    """For judging cost, not legality."""
    total = saved = 0.0
    for statement in find(space.body, Stmt):
        scope = space.analysis.before(statement)
        weight = _TURNS_OF_A_LOOP ** len(scope.loops)
        is_in_lockstep = not any(scope.varies((each.start, each.stop), axis) for each in scope.loops)
        for node in (each for part in children(statement) if isinstance(part, Expr) for each in find(part, Expr)):
            total += (cost := weight * _cost(node, scope))
            saved += cost if cost and is_in_lockstep and not scope.varies(node, axis) else 0
    loads = [each for each in space.analysis.accesses(space.body) if is_global(each) and not each.writes]
    overlapping = [each for each in loads if _overlaps(each, loads, axis)]
    saved += sum(_LOAD / 2 * _TURNS_OF_A_LOOP ** len(each.scope.loops) for each in overlapping)
    return Reuse(saved / total if total else 0.0, bool(overlapping))


def in_strips(space: Space, axes: Sequence[str], count: Expr, along_x: str) -> tuple[Space, dict[str, str]] | None:
    """Each of the axes gives way to an axis of its strips, which is bound as it was. Also gives their names.

    Along x a thread's points lie apart, so that a warp's stay together. The space is `opened`.
    """
    fresh, nest = Namer(space), space.nest
    new, starts, lanes, lasts = {}, list[Stmt](), [], []
    for axis in map(space.axis, axes):
        if not axis.is_known_to_kernel:
            return None
        strip, counter = fresh(f"{axis.name} strip"), fresh("i", "j", "u", "v", "part")
        strips = nest.rounded_up(axis.extent, count)
        new[axis.name] = replace(axis, name=strip, extent=strips)
        own = Name(fresh(f"{axis.name} step" if axis.name == along_x else f"first {axis.name}"))
        starts.append(nest.local(axis.type, own.text, strips if axis.name == along_x else Name(strip) * count))
        first, step = (Name(strip), own) if axis.name == along_x else (own, ONE)
        index = first + Name(counter) * step
        inside = nest.local(axis.type, axis.name, clamped(space.scope, axis.type, index, axis.extent))
        test = less(Name(axis.name), axis.extent)
        lanes.append(Lane(counter, count, nest.local(axis.type, axis.name, index), inside, test))
        lasts.append((first, first + (count - 1) * step if step != ONE else first + count - 1, step))
    body = _in_two_ways(space, lanes[0], *lasts[0]) if len(lanes) == 1 else None
    if body is None and (together := jammed(space.analysis, space.body, lanes)):
        starts[-1:] = [commented(starts[-1], EDGE_NOTE)]
        body = together
    if body is None:
        return None
    result = replace(space, axes=tuple(new.get(each.name, each) for each in space.axes), body=(*starts, *body))
    return result, {name: each.name for name, each in new.items()}


def _in_two_ways(space: Space, lane: Lane, first: Expr, last: Expr, step: Expr) -> Body | None:
    """A strip that is away from the edges needs no tests, which lets its points share their loads."""
    axis = space.axis(lane.index.name)
    plain, tests = interior(space, axis.name, first, last)
    if not (tests or reuse_along(space, axis.name).has_windows):
        return None
    together = jammed(space.analysis, plain, [replace(lane, clamped=None, test=None)])
    if together is None:
        return None
    end = expr("min($end, $extent)", end=first + lane.count, extent=as_type(space.scope, axis.type, axis.extent))
    alone = Loop(axis.type.plain, axis.name, first, end if step == ONE else axis.extent, step, space.body)
    condition = all_of(strictest(space.scope, [less(last, axis.extent), *tests]))
    note = f"// Away from the edges of {axis.name}, the points need no tests and share their loads."
    return (commented(If(condition, together, (replace(alone, layout=Layout(pragmas=("#pragma unroll 1",))),)), note),)


def _cost(node: Node, scope: Scope) -> int:
    match node:
        case Index(Name(text)):
            return 0 if text in scope.variables and scope.variables[text].extents else _LOAD
        case Call() if scope.meaning(node) is None:
            is_math = node.name.removesuffix("f") in MATH_FUNCTIONS - {"fabs", "fmin", "fmax", "fma", "floor", "ceil"}
            is_slow = is_math or node.name in scope.nest.functions
            return _CALL if is_slow and scope.varies(node, *scope.variables) else 1
        case Binary(operator) if scope.type_of(node).is_float:
            return _DIVISION if operator == "/" else 1
        case Binary("<" | ">" | "<=" | ">=") if scope.loops:
            return 1
    return 0


def _overlaps(load: Access, loads: Sequence[Access], axis: str) -> bool:
    scope = load.scope
    if load.offset is None or not scope.varies(load.offset, axis):
        return False
    slope = scope.slope(load.offset, axis)
    if slope is None:
        # As for a clamped index.
        return any({axis, each.counter} <= names(part) for each in scope.loops for part in load.offset.atoms)
    shifts = [scope.slope(load.offset, each.counter) for each in scope.loops]
    shifts += [each.offset - load.offset for each in loads if each.buffer == load.buffer and each.offset]
    return slope in shifts or slope * -1 in shifts
