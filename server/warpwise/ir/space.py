"""A kernel whose threads do not cooperate, as parallel loops around a body, and the binding of those to a launch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from warpwise.ir.analysis import Analysis
from warpwise.ir.coverage import threads_covered
from warpwise.ir.jumps import with_exits_as
from warpwise.ir.logic import all_of, less
from warpwise.ir.nest import Launch, Nest
from warpwise.ir.nodes import (
    BLOCK_INDEX,
    BLOCK_SIZE,
    GRID_SIZE,
    ONE,
    THREAD_INDEX,
    TRUE,
    Body,
    Declare,
    Expr,
    If,
    Index,
    Jump,
    Layout,
    Loop,
    Name,
    Stmt,
)
from warpwise.ir.polynomial import Polynomial, atom, number
from warpwise.ir.printing import text_of
from warpwise.ir.scope import Scope
from warpwise.ir.tree import commented, declared, find, names, replaced
from warpwise.ir.types import Type
from warpwise.workload.limits import MAX_GRID


@dataclass(frozen=True)
class Axis:
    """A parallel loop from 0 to `extent`, and how it is spread over the launch. Dimensions are 0, 1, 2 for x, y, z."""

    name: str
    type: Type
    extent: Expr
    """Over the parameters and `Space.head`. Where the kernel is not told, it holds a name such as `$grid.x`."""
    grid: int | None = None
    """None if one block takes it all."""
    thread: int | None = None
    """None if each value gets a block."""
    threads: Expr = ONE
    """The block's extent. Without `grid` or `is_strided`, that is `extent` instead."""
    is_strided: bool = False
    """A loop in the kernel steps over it by as many threads as it has."""
    blocks: Expr | None = None
    """The grid's extent, for a strided axis. None for enough to cover it."""

    @property
    def place(self) -> tuple[int | None, int | None]:
        return self.grid, self.thread

    @property
    def is_known_to_kernel(self) -> bool:
        """If not, no guard can be written for it, so it must keep its `threads`."""
        return not any(name.startswith("$") for name in names(self.extent))

    @property
    def may_overshoot(self) -> bool:
        """Its last block may have threads to spare, and no loop's test stops them."""
        return self.grid is not None and self.thread is not None and not self.is_strided

    @property
    def block_extent(self) -> Expr:
        return self.threads if self.grid is not None or self.is_strided else self.extent


@dataclass(frozen=True)
class Origin:
    """How the user wrote an axis. What still holds of it is printed as it was."""

    axis: Axis
    statement: Declare | Loop | None
    test: Expr | None
    threads: int | None
    blocks: Expr


@dataclass(frozen=True, eq=False)
class Space:
    nest: Nest
    """Constants and definitions are added to this. Its body and its grid and block are out of date."""
    axes: tuple[Axis, ...]
    body: Body
    """For one point, where every axis is below its extent. It names no builtin. A `return` ends the point."""
    head: Body = ()
    """Declarations that are the same for every point."""
    origins: Mapping[str, Origin] = field(default_factory=dict)
    guard: If | None = None
    """The user's, for its form and its comments."""

    @cached_property
    def analysis(self) -> Analysis:
        """Of `head` and `body`, with the axes as parameters."""
        parameters = (*self.nest.kernel.parameters, *(Declare(each.type.plain, each.name) for each in self.axes))
        return Analysis(self.nest, replace(self.nest.kernel, parameters=parameters, body=(*self.head, *self.body)))

    @property
    def scope(self) -> Scope:
        return self.analysis.end

    def axis(self, name: str) -> Axis:
        return next(each for each in self.axes if each.name == name)

    def with_axes(self, *changed: Axis) -> "Space":
        """Each in place of its namesake."""
        new = {each.name: each for each in changed}
        return replace(self, axes=tuple(new.get(each.name, each) for each in self.axes))

    def fresh(self, *wishes: str, avoiding: tuple[str, ...] = ()) -> str:
        return self.nest.with_function(self.analysis.function).fresh(*wishes, avoiding=avoiding)

    def for_host(self, expr: Expr) -> Expr:
        """With the head's locals spelled out, so that the launch can use it."""
        return self.scope.inlined(expr)

    def tests(self) -> list[Expr]:
        """What a thread must check of the axes that are not strided, in the user's words where those still hold."""
        found = []
        for axis in self.axes:
            origin = self.origins.get(axis.name)
            is_same = origin is not None and origin.axis.extent == axis.extent
            if origin and is_same and origin.test and not axis.is_strided:
                found.append(origin.test)
            elif axis.may_overshoot and not (is_same and self._keeps_threads(axis)):
                found.append(less(Name(axis.name), axis.extent))
        order = self.scope.conjuncts(self._guarded_by) if self.guard else []
        return sorted(found, key=lambda test: order.index(test) if test in order else len(order))

    def preamble(self) -> Body:
        """The head, and the declarations of the axes that are not strided."""
        indices = [self._declaration(each) for each in self.axes if not each.is_strided]
        places = {each.name: at for at, each in enumerate(self.nest.body) if isinstance(each, Declare)}
        last = max((places[name] for name in self.origins if name in places), default=-1)
        ordered: list[tuple[int, Stmt]] = [(places.get(each.name, last), each) for each in indices]
        place = -1
        for each in self.head:
            place = max(place, places.get(each.name, place)) if isinstance(each, Declare) else place
            ordered.append((place, each))
        return tuple(each for _, each in sorted(ordered, key=lambda pair: pair[0]))

    def launched(self, body: Body, block: Mapping[int, Expr] = {}, grid: Mapping[int, Expr] = {}) -> Nest:
        """With this body as it is, and a launch that covers the axes. `block` and `grid` give other dimensions."""
        blocks = {each.grid: self._blocks(each) for each in self.axes if each.grid is not None} | dict(grid)
        threads = {
            each.thread: self.for_host(each.block_extent) for each in self.axes if each.thread is not None
        } | dict(block)
        launch: Launch = replace(
            self.nest.launch,
            grid=(blocks.get(0, ONE), blocks.get(1, ONE), blocks.get(2, ONE)),
            block=(threads.get(0, ONE), threads.get(1, ONE), threads.get(2, ONE)),
        )
        return replace(self.nest.with_body(body), launch=launch, limits=(*self.nest.limits, *self._limits()))

    def bound(self, block: Mapping[int, Expr] = {}, grid: Mapping[int, Expr] = {}) -> Nest | None:
        """The whole kernel again: the preamble, the guard, and the body inside a loop for each strided axis.

        None if the body returns from within a loop, and so cannot go in one.
        """
        strided = [each for each in self.axes if each.is_strided]
        outside = tuple(takewhile(lambda each: self._is_same_along(each, strided), self.body))
        body = with_exits_as(self.body[len(outside) :], "return", Jump("continue")) if strided else self.body
        if body is None:
            return None
        for axis in reversed(strided):
            body = (self._stride_loop(axis, body),)
        return self.launched((*self.preamble(), *self.guarded((*outside, *body))), block, grid)

    def noted(self, nest: Nest, comment: str) -> Nest:
        """A nest that was made from this space, with a comment above its first index."""
        first = next((each for each in nest.body if declared(each) & {axis.name for axis in self.axes}), nest.body[0])
        return nest.with_body(replaced(nest.body, (first, commented(first, f"// {comment}"))))

    def guarded(self, body: Body) -> Body:
        condition, old = all_of(self.tests()), self.guard
        if condition == TRUE:
            return body
        if old is None or self._leaves_early:
            new = If(self.scope.negated(condition), (Jump("return"),), layout=Layout(shape="inline"))
            return (new if old is None else old if old == new else replace(old, condition=new.condition), *body)
        match body:
            case (If(inner, then, ()) as only,) if not only.layout.comments:
                condition, body = all_of((*self.tests(), *self.scope.conjuncts(inner))), then
        return (replace(old, condition=old.condition if old.condition == condition else condition, then=body),)

    def first_index(self, axis: Axis) -> Expr:
        """A thread's own value of the axis, or its first of a strided one."""
        thread = THREAD_INDEX[axis.thread] if axis.thread is not None else None
        if axis.grid is None:
            return thread or ONE - 1
        block = self._widened(axis, BLOCK_INDEX[axis.grid])
        return block * self._factor(axis) + thread if thread else BLOCK_INDEX[axis.grid]

    def stride(self, axis: Axis) -> Expr:
        """How many threads there are along the axis."""
        blocks = ONE if axis.grid is None else self._widened(axis, GRID_SIZE[axis.grid])
        return blocks * (ONE if axis.thread is None else self._factor(axis))

    def _is_same_along(self, statement: Stmt, axes: Sequence[Axis]) -> bool:
        """A load stays behind the loop's test, which may be all that keeps it in bounds."""
        variable = self.scope.variables[statement.name] if isinstance(statement, Declare) and axes else None
        is_fixed = variable is not None and variable.definition is not None and not any(find(statement, Index))
        return is_fixed and not self.scope.varies(statement, *(each.name for each in axes))

    @property
    def _leaves_early(self) -> bool:
        return self.guard is not None and self.guard.then == (Jump("return"),)

    @property
    def _guarded_by(self) -> Expr:
        assert self.guard
        return self.scope.negated(self.guard.condition) if self._leaves_early else self.guard.condition

    def _widened(self, axis: Axis, index: Expr) -> Expr:
        return self.nest.cast(axis.type, index) if self.scope.resolved(axis.type).size_bytes == 8 else index

    def _factor(self, axis: Axis) -> Expr:
        """A named constant where the user wrote one, or where it is a step that the compiler should know."""
        origins = [each.statement for each in self.origins.values() if each.statement]
        likes_names = axis.is_strided or not any(name.startswith("blockDim") for name in names(origins))
        is_named = isinstance(axis.threads, Name) and self.scope.constant(axis.threads) is not None
        return axis.threads if is_named and likes_names else BLOCK_SIZE[axis.thread or 0]

    def _keeps_threads(self, axis: Axis) -> bool:
        origin = self.origins.get(axis.name)
        if origin is None:
            return False
        old = origin.axis
        is_spread_alike = (old.thread is None) == (axis.thread is None) and (old.grid is None) == (axis.grid is None)
        return is_spread_alike and old.threads == axis.threads and origin.threads == self.scope.constant(axis.threads)

    def _own_statement(self, axis: Axis) -> Stmt | None:
        """The user's declaration or loop, if it still gives the right index."""
        origin = self.origins.get(axis.name)
        if origin is None or origin.axis.type != axis.type or origin.axis.place != axis.place:
            return None
        statement = origin.statement
        parts = [statement.start, statement.step] if isinstance(statement, Loop) else [statement] if statement else []
        is_general = all(BLOCK_SIZE[axis.thread or 0].text in names(each) for each in parts)
        is_named = origin.axis.threads == axis.threads and any(
            names(each) >= names(axis.threads) > set() for each in parts
        )
        return statement if is_general or is_named or self._keeps_threads(axis) else None

    def _declaration(self, axis: Axis) -> Declare:
        if isinstance(own := self._own_statement(axis), Declare):
            return own
        old = origin.statement if (origin := self.origins.get(axis.name)) else None
        if isinstance(old, Declare):
            return replace(old, type=replace(axis.type, qualifiers=old.type.qualifiers), value=self.first_index(axis))
        return self.nest.local(axis.type, axis.name, self.first_index(axis))

    def _stride_loop(self, axis: Axis, body: Body) -> Loop:
        if isinstance(own := self._own_statement(axis), Loop) and own.end == axis.extent:
            return replace(own, body=body)
        return Loop(axis.type.plain, axis.name, self.first_index(axis), axis.extent, self.stride(axis), body)

    def _blocks(self, axis: Axis) -> Expr:
        extent, origin = self.for_host(axis.extent), self.origins.get(axis.name)
        if axis.is_strided and axis.blocks:
            return axis.blocks
        if origin and origin.axis.extent == axis.extent and not origin.axis.is_strided:
            threads = self.scope.value(axis.threads if axis.thread is not None else ONE)
            is_exact = threads_covered(self.scope.value(origin.blocks), threads) == self.scope.value(axis.extent)
            stays = origin.axis.place == axis.place
            if (is_exact and stays) or (self._keeps_threads(axis) and (stays or origin.test is None)):
                return origin.blocks
        if axis.thread is None:
            return extent
        return self.nest.rounded_up(extent, axis.threads if isinstance(axis.threads, Name) else BLOCK_SIZE[axis.thread])

    def _limits(self) -> Iterator[str]:
        for axis in self.axes:
            origin = self.origins.get(axis.name)
            reach = self._reach(axis, self.scope.constant(axis.threads))
            known = self.scope.constant(axis.extent)
            if reach is None or (known is not None and known <= reach):
                continue
            old = self._reach(origin.axis, origin.threads) if origin and origin.axis.extent == axis.extent else None
            is_in_one_block = origin is not None and origin.axis.grid is None and not origin.axis.is_strided
            if (old is None or old > reach) and not is_in_one_block:
                size = text_of(self.for_host(axis.extent)).replace("$", "")
                cause = f"a grid has at most {MAX_GRID[1]} blocks in {'xyz'[axis.grid or 0]}"
                yield f"{size} is at most {reach}, as {cause}"

    @staticmethod
    def _reach(axis: Axis, threads: int | None) -> int | None:
        """The largest extent that can be launched. None where that is beyond an `int`."""
        if not axis.grid or axis.is_strided:
            return None
        return MAX_GRID[axis.grid] * (1 if axis.thread is None else threads or 1)


def index_value(grid: int | None, thread: int | None, scope: Scope) -> Polynomial:
    """Of a thread along those dimensions."""
    own = atom(THREAD_INDEX[thread]) if thread is not None else number(0)
    size = scope.value(BLOCK_SIZE[thread]) if thread is not None else number(1)
    return own if grid is None else atom(BLOCK_INDEX[grid]) * size + own
