"""Which of a point's loops its lanes should share, and the launch that gives each point a row of lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.building import expr
from warpwise.ir.lanes import SharedLoop, among_lanes, shareable
from warpwise.ir.lengths import mean_length
from warpwise.ir.mapping_notes import LANES_OF_A_ROW
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import WARP, Block, Body, Call, Declare, Expr, If, Loop, Name, While
from warpwise.ir.promotion import promoted
from warpwise.ir.sampling import sampled
from warpwise.ir.scanning import ITEMS_PER_LANE
from warpwise.ir.scheduling import fused, index_type
from warpwise.ir.space import Axis, Space
from warpwise.ir.strides import is_global, stride, traffic
from warpwise.ir.tree import find, holds
from warpwise.ir.types import INT, LONG
from warpwise.ir.unbinding import unbind

BLOCK_THREADS = 256
BUSY_THREADS = 131072
"""About half of what a large GPU holds at once."""

_SHORTEST_LOOP = 8
_NEAR_ELEMENTS = 8
_WORTHWHILE = 0.8


@dataclass(frozen=True, eq=False)
class Plan:
    space: Space
    loops: tuple[SharedLoop, ...]
    coalesces: bool
    """Neighbouring turns lie closer in memory than neighbouring points. Otherwise all it brings is more threads."""
    length: Expr | None
    """About how many turns a row has, for the host. None if only the data tells."""
    is_promoted: bool
    """What the user accumulates in memory is in locals here."""

    @property
    def rows(self) -> Expr:
        first, *others = (self.space.for_host(each.extent) for each in self.space.axes)
        return reduce(Expr.__mul__, others, self.space.nest.cast(LONG, first) if others else first)

    @property
    def counter(self) -> str:
        return self.loops[0].loop.counter

    @property
    def why(self) -> str:
        if self.coalesces:
            return f"Each thread ran through all of {self.counter} alone, so a warp's accesses lay far apart."
        return f"There were too few threads to fill the GPU, and each ran through all of {self.counter} alone."

    @property
    def moves_stores(self) -> bool:
        """Whether it stores anything before its last shared loop has ended."""
        body = self.space.body
        end = max(at for at, each in enumerate(body) if holds(each, self.loops[-1].loop))
        accesses = self.space.analysis.accesses(body[: end + 1])
        return self.is_promoted or any(each.writes and is_global(each) for each in accesses)


@dataclass(frozen=True)
class Width:
    """How the launch picks the lanes of a row. All are powers of two."""

    most: int
    least: int = 1
    turns_in_warp: int = 4
    """Up to a warp, a row gets more lanes while each keeps this many turns."""
    turns_in_block: int = 32
    """Likewise past a warp."""


@lru_cache(maxsize=8)
def plans(nest: Nest) -> tuple[Plan, ...]:
    """First with the loops that run along memory, then with the outermost loops."""
    space = unbind(nest) if any(find(nest.body, Loop)) else None
    if space is None:
        return ()
    in_registers, elements = promoted(nest)
    promoted_space = unbind(in_registers) if elements else None
    found = _plans(promoted_space, True) if promoted_space else []
    return tuple(each for each in found or _plans(space, False) if each.coalesces or _has_few_rows(each))


def _plans(space: Space, is_promoted: bool) -> list[Plan]:
    along_x = next((each.name for each in space.axes if each.thread == 0), space.axes[0].name)
    found: list[Plan] = []
    for must_coalesce in (True, False):
        loops = tuple(_chosen(space.analysis, space.body, along_x, must_coalesce))
        if loops and all([id(each.loop) for each in loops] != [id(each.loop) for each in old.loops] for old in found):
            coalesces = any(_coalesces(space.analysis, each.loop, along_x) for each in loops)
            length = mean_length(space, [each.loop for each in loops])
            found.append(Plan(space, loops, coalesces, length, is_promoted))
    return found


def in_rows(plan: Plan, width: Width) -> Nest | None:
    """`blockDim.x` lanes for each of `blockDim.y` points. A row that is wider than a warp has a block to itself."""
    space = among_lanes(plan.space, plan.loops, width.most > WARP)
    if space is None:
        return None
    nest, threads = space.nest.with_constant("block threads", BLOCK_THREADS)
    nest, most = nest.with_constant("max lanes", width.most, "for one row")
    nest, busy = nest.with_constant("busy threads", BUSY_THREADS, "enough to fill a large GPU")
    nest, picker = nest.with_definition("lanes per row", _picker(plan, width, most.text, busy.text))
    lanes = Name(plan.space.fresh("lanes", "row lanes"))
    picked = Call(picker, (plan.rows, plan.length) if plan.length else (plan.rows,))
    launch = replace(nest.launch, locals=(*nest.launch.locals, Declare(INT.qualified("const"), lanes.text, picked)))
    if width.most > WARP:
        # The bound keeps the kernel's registers few enough for the widest block.
        nest, rows = (
            replace(nest, bounds=(most,)),
            expr(f"$lanes > {WARP} ? 1 : $all / $lanes", lanes=lanes, all=threads),
        )
    else:
        nest, rows = replace(nest, bounds=(threads,) if nest.bounds else ()), threads // lanes
    space = _along_y(replace(space, nest=replace(nest, launch=launch)), rows)
    result = space and space.bound(block={0: lanes})
    note = f"{LANES_OF_A_ROW} {plan.counter}."
    return space.noted(result, note) if space and result else None


def _along_y(space: Space, rows: Expr) -> Space | None:
    """Axes with a block for each value stay in the grid's y and z. The rest become one, in its x."""
    moving = [each for each in space.axes if each.thread is not None or each.is_strided or not each.grid]
    order = [each.name for each in sorted(moving, key=lambda each: 3 if each.thread is None else each.thread)]
    if not moving or not all(each.is_known_to_kernel for each in moving):
        return None
    flat = fused(space, order, index_type(space)) if len(order) > 1 else space
    if flat is None:
        return None
    axis = flat.axes[-1] if len(order) > 1 else moving[0]
    return flat.with_axes(Axis(axis.name, axis.type, axis.extent, 0, 1, rows))


def _picker(plan: Plan, width: Width, most: str, busy: str) -> str:
    is_scan = any(each.terms is not None for each in plan.loops)
    lines = [f"int lanes = {width.least};"]
    if plan.length and plan.coalesces:
        in_warp = most if width.most <= WARP else WARP
        lines.append("// Neighbouring lanes read neighbouring elements, but each should keep a few turns.")
        lines.append(f"while (lanes < {in_warp} && length >= {2 * width.turns_in_warp} * lanes) lanes *= 2;")
        if width.most > WARP:
            lines.append(f"while (lanes < {most} && length >= {2 * width.turns_in_block} * lanes) lanes *= 2;")
    lines.append("// Few rows need more lanes to fill the GPU.")
    per_round = f"{ITEMS_PER_LANE} * lanes" if is_scan else "lanes"
    has_work = f" && length > {per_round}" if plan.length else ""
    lines.append(f"while (lanes < {most}{has_work} && rows * lanes < {busy}) lanes *= 2;")
    parameters = "long long rows, long long length" if plan.length else "long long rows"
    body = "".join(f"    {line}\n" for line in (*lines, "return lanes;"))
    return f"static inline int $name({parameters}) {{\n{body}}}"


def _chosen(analysis: Analysis, body: Body, along_x: str, must_coalesce: bool) -> Iterator[SharedLoop]:
    for statement in body:
        is_suited = isinstance(statement, Loop) and _suits(analysis, statement, along_x, must_coalesce)
        if isinstance(statement, Loop) and is_suited and (shared := shareable(analysis, statement)):
            yield shared
        elif isinstance(statement, If):
            yield from _chosen(analysis, (*statement.then, *statement.otherwise), along_x, must_coalesce)
        elif isinstance(statement, Loop | While | Block):
            yield from _chosen(analysis, statement.body, along_x, must_coalesce)


def _suits(analysis: Analysis, loop: Loop, along_x: str, must_coalesce: bool) -> bool:
    if _is_short(analysis, loop):
        return False
    accesses = [each for each in analysis.accesses(loop.body) if is_global(each)]
    steps = [stride(each, loop.counter) for each in accesses]
    is_near = all(each is not None and each <= _NEAR_ELEMENTS for each in steps)
    inner = [each for each in find(loop.body, Loop) if not _is_short(analysis, each)]
    if must_coalesce and any(traffic(accesses, each.counter) < traffic(accesses, loop.counter) for each in inner):
        return False
    return is_near or traffic(accesses, loop.counter) <= traffic(_from_start(analysis, loop, accesses), along_x)


def _is_short(analysis: Analysis, loop: Loop) -> bool:
    scope = analysis.before(loop)
    if turns := sampled(scope, (loop.end - loop.start) // loop.step):
        return max(turns) < _SHORTEST_LOOP
    span = scope.constant(loop.end - loop.start)
    return span is not None and span < _SHORTEST_LOOP


def _coalesces(analysis: Analysis, loop: Loop, along_x: str) -> bool:
    accesses = analysis.accesses(loop.body)
    return traffic(accesses, loop.counter) < _WORTHWHILE * traffic(_from_start(analysis, loop, accesses), along_x)


def _from_start(analysis: Analysis, loop: Loop, accesses: Sequence[Access]) -> list[Access]:
    """As they are in the loop's first turn, since each point may start it elsewhere."""
    start = analysis.before(loop).value(loop.start)
    parts = [(each, each.offset.split(loop.counter)) if each.offset else (each, None) for each in accesses]
    return [replace(each, offset=part[1] + part[0] * start) if part else each for each, part in parts]


def _has_few_rows(plan: Plan) -> bool:
    return min(sampled(plan.space.scope, plan.rows), default=0) < BUSY_THREADS
