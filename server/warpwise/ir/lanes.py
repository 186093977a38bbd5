"""Gives the work of one point to a row of lanes, the threads along `threadIdx.x`.

The chosen loops are shared among the lanes. Every lane repeats the arithmetic between them, so that all hold the same
locals, and the first lane alone makes the other stores. Buffers are taken not to overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal as OneOf

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.building import code
from warpwise.ir.combining import INLINE, Group, combined, identity, is_identity, mask_of
from warpwise.ir.jumps import exits
from warpwise.ir.library import acts_outside
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    BLOCK_SIZE,
    THREAD_INDEX,
    WARP,
    ZERO,
    Binary,
    Block,
    Body,
    Declare,
    Expr,
    If,
    Index,
    Layout,
    Loop,
    Name,
    Stmt,
    While,
)
from warpwise.ir.reductions import Reduction, reductions_of
from warpwise.ir.scanning import scanned, term_statements
from warpwise.ir.space import Space
from warpwise.ir.strides import is_global
from warpwise.ir.tree import Tree, children, declared, find, holds, laid_out
from warpwise.ir.types import INT

_LARGEST_ARRAY = 32


@dataclass(frozen=True, eq=False)
class SharedLoop:
    loop: Loop
    reductions: tuple[Reduction, ...]
    terms: Body | None = None
    """For a scan: the statements that work out its terms."""


def shareable(analysis: Analysis, loop: Loop) -> SharedLoop | None:
    """None unless the loop is parallel, a reduction or a scan."""
    scope = analysis.before(loop)
    is_narrow = any((each.size_bytes or 0) < 4 or not each.is_integer for each in scope.instances(loop.type))
    reductions = None if is_narrow or not analysis.is_pure(_head(loop)) else reductions_of(analysis, loop)
    if reductions is None:
        return None
    if any(not 0 < (scope.constant(each.extent) or 0) <= _LARGEST_ARRAY for each in reductions if each.extent):
        return None
    running = [each for each in reductions if each.is_running]
    terms = term_statements(analysis, loop, running) if running else None
    return None if running and terms is None else SharedLoop(loop, tuple(reductions), terms)


def among_lanes(space: Space, loops: Sequence[SharedLoop], spans_warps: bool) -> Space | None:
    """The body now names `threadIdx.x` and `blockDim.x`. None if some statement cannot be left to one lane."""
    sharer = _Sharer(space, loops, Group(True, spans_warps, _may_diverge(space, loops)))
    try:
        body = sharer.shared(space.body, is_last=True)
    except _InseparableError:
        return None
    lane = space.nest.local(INT, sharer.lane.text, THREAD_INDEX[0])
    return replace(space, nest=sharer.nest.with_function(space.nest.kernel), body=(lane, *body))


class _InseparableError(Exception):
    """A statement both changes memory and gives every lane a value."""


@dataclass(frozen=True, eq=False)
class _Touch:
    access: Access
    by: Loop | OneOf["all", "first"]


class _Sharer:
    def __init__(self, space: Space, loops: Sequence[SharedLoop], group: Group) -> None:
        self.nest: Nest = space.nest.with_function(space.analysis.function)
        self.lane = Name(space.fresh("lane", "row lane"))
        self._analysis, self._group = space.analysis, group
        self._loops = {id(each.loop): each for each in loops}
        self._pending: list[_Touch] = []
        """What has been touched since the lanes last waited for each other."""

    def shared(self, body: Body, is_last: bool = False) -> Body:
        """`is_last` says that the point's work ends with this body."""
        end = max((at + 1 for at, each in enumerate(body) if self._holds_shared(each)), default=0)
        body, tail = (body[:end], body[end:]) if is_last else (body, ())
        result: list[Stmt] = []
        for is_for_one, run in groupby(body, self._is_for_one_lane):
            if is_for_one:
                result += self._by_first_lane(tuple(run))
                continue
            for statement in run:
                result += self._by_all(statement, is_last and not tail and statement is body[-1])
        return (*result, *self._by_first_lane(tail))

    def _by_first_lane(self, body: Body) -> Body:
        if not body:
            return ()
        is_short = len(list(find(body, Stmt))) == 1 and not isinstance(body[0], Declare)
        layout = Layout(comments=body[0].layout.comments, shape="inline" if is_short else "braces")
        guarded = If(Binary("==", self.lane, ZERO), (laid_out(body[0], comments=()), *body[1:]), layout=layout)
        return (*self._waiting(self._touches(body, "first")), guarded)

    def _by_all(self, statement: Stmt, is_last: bool) -> Body:
        if own := self._loops.get(id(statement)):
            touches = [
                _Touch(each, "all" if each.statement is statement else own.loop) for each in self._accesses(statement)
            ]
            return (*self._waiting(touches), *self._shared_loop(own))
        if not (self._holds_shared(statement) or self._changes_memory(statement)):
            return (*self._waiting(self._touches(statement, "all")), statement)
        if not isinstance(statement, If | Block | Loop | While) or self._changes_memory(_head(statement)):
            raise _InseparableError
        heads = {id(statement), *map(id, statement.setup if isinstance(statement, While) else ())}
        tests = [each for each in self._touches(statement, "all") if id(each.access.statement) in heads]
        return (*self._waiting(tests), self._entered(statement, tests, is_last))

    def _entered(self, statement: If | Block | Loop | While, tests: list[_Touch], is_last: bool) -> Stmt:
        before = list(self._pending)
        if isinstance(statement, Block):
            return replace(statement, body=self.shared(statement.body, is_last))
        if isinstance(statement, If):
            then = self.shared(statement.then, is_last)
            after, self._pending = self._pending, before
            otherwise = self.shared(statement.otherwise, is_last)
            self._pending = [*after, *self._pending]
            return replace(statement, then=then, otherwise=otherwise)
        # A turn may follow any part of the one before, and so may what comes after the loop.
        inner = self._all_touches(statement.body)
        if self._clash(tests, inner):
            raise _InseparableError
        self._pending = [*before, *inner]
        body = self.shared(statement.body)
        self._pending = [*before, *inner]
        return replace(statement, body=body)

    def _shared_loop(self, shared: SharedLoop) -> Body:
        loop, running = shared.loop, [each for each in shared.reductions if each.is_running]
        others = [each for each in shared.reductions if not each.is_running]
        result = [statement for each in others for statement in self._blanked(each)]
        if shared.terms is None:
            result.append(replace(loop, start=loop.start + self.lane * loop.step, step=BLOCK_SIZE[0] * loop.step))
        else:
            self.nest, (rounds,) = scanned(self.nest, loop, shared.terms, running, self._group, self.lane)
            result.append(laid_out(rounds, comments=loop.layout.comments))
        for each in others:
            self.nest, statements = combined(self.nest, each, self._group)
            result += statements
        return tuple(result)

    def _blanked(self, reduction: Reduction) -> Body:
        is_needless = reduction.is_idempotent or is_identity(reduction.operator, reduction.initial)
        neutral = None if is_needless else identity(self.nest, reduction.operator, reduction.type)
        if neutral is None:
            return ()
        slot = self.nest.fresh("slot")
        target = Index(reduction.target, Name(slot)) if reduction.extent else reduction.target
        each = f"for (int {slot} = 0; {slot} < $extent; ++{slot}) " * bool(reduction.extent)
        text = f"{each}if ($lane != 0) $target = $blank;  // The value so far counts once."
        return code(text, lane=self.lane, target=target, blank=neutral[1], extent=reduction.extent or 0)

    def _waiting(self, touches: list[_Touch]) -> Body:
        """A barrier, if one lane may be about to touch what another has."""
        if not self._clash(self._pending, touches):
            self._pending += touches
            return ()
        self._pending = list(touches)
        self.nest, mask = mask_of(self.nest, self._group)
        wait = f"__syncwarp({mask if self._group.diverges else ''});"
        if self._group.spans_warps:
            text = f"{INLINE} void $name() {{\n    if (blockDim.x > {WARP}) __syncthreads();\n    else {wait}\n}}"
            self.nest, helper = self.nest.with_definition("sync row", text)
            wait = f"{helper.text}();"
        return code(f"{wait}  // One lane goes on to touch what another has.")

    def _clash(self, earlier: Sequence[_Touch], later: Sequence[_Touch]) -> bool:
        return any(
            a.access.buffer == b.access.buffer and (a.access.writes or b.access.writes) and not self._is_one_lane(a, b)
            for a in earlier
            for b in later
        )

    def _is_one_lane(self, a: _Touch, b: _Touch) -> bool:
        """Whether an element that both touch is touched by the same lane."""
        if not (isinstance(a.by, Loop) and isinstance(b.by, Loop)):
            return a.by == b.by == "first"
        walk = self._walk(a.access, a.by)
        return walk is not None and walk == self._walk(b.access, b.by)

    def _walk(self, access: Access, loop: Loop) -> tuple[object, ...] | None:
        """The element of the first turn, and the distance to the next."""
        scope = access.scope
        slope = scope.slope(access.offset, loop.counter) if access.offset else None
        if access.offset is None or slope is None or not slope.constant:
            return None
        first = access.offset.split(loop.counter)[1] + slope * scope.value(loop.start)
        step = slope * scope.value(loop.step)
        parts = list(first.atoms | step.atoms)
        is_fixed = all(self._analysis.is_stable(each, scope) for each in parts)
        return (first, step) if is_fixed and not scope.varies(parts, *(each.counter for each in scope.loops)) else None

    def _all_touches(self, body: Body) -> list[_Touch]:
        def by(access: Access) -> Loop | OneOf["all", "first"]:
            around = (each for each in access.scope.loops if id(each) in self._loops)
            return next(around, "first" if access.writes else "all")

        return [_Touch(each, by(each)) for each in self._accesses(body)]

    def _touches(self, tree: Tree, by: OneOf["all", "first"]) -> list[_Touch]:
        return [_Touch(each, by) for each in self._accesses(tree)]

    def _accesses(self, tree: Tree) -> list[Access]:
        return [each for each in self._analysis.accesses(tree) if is_global(each)]

    def _holds_shared(self, statement: Stmt) -> bool:
        return any(id(each) in self._loops for each in find(statement, Loop))

    def _changes_memory(self, tree: Tree) -> bool:
        analysis = self._analysis
        arrays = {each.name for each in find(analysis.function.body, Declare) if each.extents}
        return bool(analysis.effects.stored(tree) - arrays) or acts_outside(analysis.words(tree))

    def _is_for_one_lane(self, statement: Stmt) -> bool:
        if isinstance(statement, Declare) or self._holds_shared(statement) or any(exits((statement,))):
            return False
        effects, own = self._analysis.effects, declared(statement)
        arrays = {each.name for each in find(self._analysis.function.body, Declare) if each.extents}
        changes_locals = (effects.assigned(statement) | (effects.stored(statement) & arrays)) - own
        return self._changes_memory(statement) and not changes_locals


def _head(statement: If | Block | Loop | While) -> list[Expr | Stmt]:
    setup = statement.setup if isinstance(statement, While) else ()
    return [*setup, *(each for each in children(statement) if isinstance(each, Expr))]


def _may_diverge(space: Space, loops: Sequence[SharedLoop]) -> bool:
    """Whether the rows of a warp may take different ways to a shuffle or a barrier."""
    axes, plain = [each.name for each in space.axes], [each.loop for each in loops if each.terms is None]
    for statement in find(space.body, Stmt):
        if isinstance(statement, If | Loop | While) and not holds(plain, statement):
            matters = any(holds(statement, each.loop) for each in loops) or space.analysis.effects.stored(statement)
            is_after = not any(holds(rest, each.loop) for each in loops for rest in _from(space.body, statement))
            varies = space.analysis.inside(statement).varies(_head(statement), *axes)
            leaves = not isinstance(statement, If) and any(exits(statement.body))
            if matters and not is_after and (varies or leaves):
                return True
    return False


def _from(body: Body, statement: Stmt) -> Body:
    return next(body[at:] for at, each in enumerate(body) if holds(each, statement))
