"""Shares one point's long reduction among the threads of a block's y, while x still runs along the points."""

from dataclasses import replace

from warpwise.ir.building import code, expr
from warpwise.ir.combining import accumulated, identity, is_identity
from warpwise.ir.jumps import exits
from warpwise.ir.logic import less
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    BLOCK_INDEX,
    GRID_SIZE,
    ONE,
    THREAD_INDEX,
    WARP,
    Assign,
    Call,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Loop,
    Name,
    Stmt,
    Unary,
)
from warpwise.ir.reductions import Reduction, reductions_of
from warpwise.ir.scheduling import fused, index_type
from warpwise.ir.space import Axis, Space
from warpwise.ir.tree import commented, declared, find, names, replaced

# Enough blocks to fill a large device twice, and enough turns for a thread to pay for its block's combining.
_WANTED_BLOCKS, _FEWEST_TURNS = 2048, 8
_ATOMIC_TYPES = ("int", "unsigned", "float", "double")


def split_reduction(space: Space, loop: Loop, parts: int, across_blocks: bool) -> Nest | None:
    """`loop` is not nested. Across blocks, its sum must be all that is added to an element of memory."""
    analysis = space.analysis
    at = next(at for at, each in enumerate(space.body) if each is loop)
    before, after, reductions = space.body[:at], space.body[at + 1 :], reductions_of(analysis, loop)
    is_quiet = (
        all(isinstance(each, Declare) for each in before)
        and analysis.is_pure(before)
        and not analysis.effects.stored(loop)
    )
    is_plain = all(
        isinstance(each.target, Name) and not (each.is_running or each.companions or each.extent)
        for each in reductions or ()
    )
    if (
        not (reductions and is_quiet and is_plain and loop.step == ONE)
        or any(exits(loop.body, True))
        or space.nest.bounds
    ):
        return None
    # Threads past the end read what the last point may be writing.
    loaded = {each.buffer for each in analysis.accesses((*before, loop))} & analysis.stored
    output = _added_to(space, reductions, after) if across_blocks else None
    initials = [each for each in before if declared(each) & {name for one in reductions for name in one.variables}]
    if (across_blocks and output is None) or loaded - {each.buffer for each in analysis.accesses(initials)}:
        return None
    order = [each.name for each in sorted(space.axes, key=lambda each: 3 if each.thread is None else each.thread)]
    flat = fused(space, order, index_type(space)) if len(order) > 1 else space
    if flat is None or not flat.axes[0].is_known_to_kernel or any(each.initial is None for each in reductions):
        return None
    return _Split(flat, loop, reductions, parts, output).nest()


def _added_to(space: Space, reductions: list[Reduction], after: tuple[Stmt, ...]) -> Index | None:
    """The element of `out[i] += sum`, or of `out[i] = sum` where the sum began as `out[i]`."""
    only = reductions[0]
    if len(reductions) > 1 or only.operator != "+" or space.scope.resolved(only.type).scalar not in _ATOMIC_TYPES:
        return None
    match after:
        case (If(condition, then, ()),) if space.analysis.is_stable(condition, space.scope):
            return _added_to(space, reductions, then)
        case (Do(Assign(operator, Index() as element, only.target)),) if (
            space.scope.type_of(element).scalar == space.scope.resolved(only.type).scalar
        ):
            is_added = (
                is_identity("+", only.initial) if operator == "+=" else operator == "=" and only.initial == element
            )
            return element if is_added else None
    return None


class _Split:
    def __init__(self, space: Space, loop: Loop, reductions: list[Reduction], parts: int, output: Index | None) -> None:
        self._loop, self._reductions, self._output = loop, reductions, output
        nest, self._columns = space.nest.with_constant("columns", WARP, "neighbouring outputs in a block")
        nest, self._parts = nest.with_constant("parts", parts, "threads that share one output")
        self._space = replace(space, nest=nest)

    def nest(self) -> Nest | None:
        space, loop, old = self._space, self._loop, self._space.axes[0]
        axis = Axis(space.fresh("column", "point"), old.type, old.extent, 0, 0, self._columns)
        at = next(at for at, each in enumerate(space.body) if each is loop)
        inside = Name(space.fresh("inside", "in range"))
        nest, before, stores, merges = space.nest, space.body[:at], list[Stmt](), list[Stmt]()
        for reduction in self._reductions:
            target = reduction.target
            assert isinstance(target, Name) and reduction.initial
            start = identity(nest, reduction.operator, reduction.type)
            if start is None:
                return None
            nest, shared = start[0], space.fresh(f"{target.text} parts")
            is_neutral = self._output is not None or is_identity(reduction.operator, reduction.initial)
            first = (
                start[1]
                if is_neutral
                else expr("$inside && threadIdx.y == 0 ? $a : $b", inside=inside, a=reduction.initial, b=start[1])
            )
            before = tuple(
                replace(each, value=first) if isinstance(each, Declare) and each.name == target.text else each
                for each in before
            )
            stores += code(
                f"__shared__ {reduction.type} {shared}[$parts][$columns];\n{shared}[threadIdx.y][threadIdx.x] = $own;",
                parts=self._parts,
                columns=self._columns,
                own=target,
            )
            merges.append(
                accumulated(
                    reduction.operator,
                    reduction.type,
                    target,
                    expr(f"{shared}[$part][threadIdx.x]", part=space.fresh("part")),
                )
            )
        body = code(
            f"""
            // Threads past the end repeat the last output, so that all of them reach the barrier.
            const bool {inside.text} = $is_inside;
            const {old.type.plain} {old.name} = {inside.text} ? {axis.name} : $last;
            $before;
            $loop;
            $stores;
            __syncthreads();
            if (!{inside.text} || threadIdx.y != 0) return;
            for (int {space.fresh("part")} = 1; $part < $parts; ++$part) {{
                $merges;
            }}
            $after;
            """,
            is_inside=less(Name(axis.name), old.extent),
            last=old.extent - 1,
            before=before,
            loop=(self._shared_loop(),),
            stores=stores,
            part=space.fresh("part"),
            parts=self._parts,
            merges=merges,
            after=self._after(space.body[at + 1 :]),
        )
        result = replace(space, nest=nest, axes=(axis,))
        return self._launched(result, (*result.preamble(), *body))

    def _shared_loop(self) -> Loop:
        first, step = THREAD_INDEX[1] + 0, self._parts + 0
        if self._output:
            first, step = BLOCK_INDEX[1] * step + first, GRID_SIZE[1] * step
        nest, loop = self._space.nest, self._loop
        start = loop.start + nest.cast(loop.type, first) if loop.start.whole != 0 else first
        return commented(replace(loop, start=start, step=step), "// The threads along y each take a part of the loop.")

    def _after(self, statements: tuple[Stmt, ...]) -> tuple[Stmt, ...]:
        if self._output is None:
            return statements
        call = Call(Name("atomicAdd"), (Unary("&", self._output), self._reductions[0].target))
        return replaced(statements, (next(find(statements, Do)), Do(call)))

    def _launched(self, space: Space, body: tuple[Stmt, ...]) -> Nest | None:
        if self._output is None:
            return space.launched(body, {1: self._parts})
        length = self._space.scope.inlined(self._loop.end - self._loop.start)
        if not names(length) & self._space.scope.variables.keys() <= {
            each.name for each in space.nest.kernel.parameters
        } or any(find(length, Index)):
            return None
        nest, wanted = space.nest.with_constant("wanted blocks", _WANTED_BLOCKS, "enough to fill the device")
        nest, turns = nest.with_constant("min turns", _FEWEST_TURNS, "of the loop for each thread")
        type = self._loop.type.plain.qualified("const")
        columns = nest.rounded_up(space.for_host(space.axes[0].extent), self._columns)
        by_length = Declare(type, nest.fresh("worthwhile splits"), length // (self._parts * turns) + 1)
        by_room = Declare(type, nest.fresh("wanted splits"), wanted // (columns + 1) + 1)
        nest = replace(nest, launch=replace(nest.launch, locals=(by_length, by_room)))
        blocks: Expr = expr("min($a, $b)", a=by_length.name, b=by_room.name)
        return replace(space, nest=nest).launched(body, {1: self._parts}, {1: blocks})
