"""The body and the launch shape of a kernel whose threads take the points of a nest."""

from dataclasses import dataclass, replace

from warpwise.ir.logic import all_of
from warpwise.ir.nodes import ZERO, Binary, Body, Cast, Declare, Expr, If, Loop, Name
from warpwise.ir.scope import Scope
from warpwise.ir.tree import names
from warpwise.ir.types import INT, Type
from warpwise.port.costs import axes_of
from warpwise.port.idioms import runs
from warpwise.port.steps import Map

THREADS = 256
_BLOCKS = ((THREADS,), (32, 8), (32, 8, 1))


@dataclass(frozen=True)
class Grid:
    body: Body
    block: tuple[int, ...]
    blocks: tuple[Expr, ...]
    """Along each dimension, enough for all the points. Empty if the host cannot tell. Only x has to be that large."""
    condition: Expr
    """That there is a point."""
    plain_body: Body = ()
    """For a grid that is that large in every dimension."""


def counter_type(loop: Loop, scope: Scope) -> Type:
    """A narrow counter would wrap in the threads past its end."""
    return loop.type.plain if (scope.resolved(loop.type).size_bytes or 0) >= 4 else INT


def thread_number(axis: str, type: Type, scope: Scope) -> Expr:
    block = Name(f"blockIdx.{axis}")
    first = Cast(type, block) if scope.resolved(type).size_bytes == 8 else block
    return first * Name(f"blockDim.{axis}") + Name(f"threadIdx.{axis}")


def strided(loop: Loop, axis: str, scope: Scope) -> Loop:
    """All the grid's threads along the axis share its turns."""
    type = counter_type(loop, scope)
    # With an unsigned step, the compiler cannot count a signed loop's turns, and so does not unroll it.
    step = Cast(type, Name(f"gridDim.{axis}") * Name(f"blockDim.{axis}")) * loop.step
    start = loop.start + thread_number(axis, type, scope) * loop.step
    return replace(loop, type=type, start=start, step=step, layout=replace(loop.layout, comments=(), pragmas=()))


def blocks_for(turns: Expr, threads: int) -> Expr:
    return (turns + (threads - 1)) // threads


def grid_of(step: Map, scope: Scope) -> Grid:
    if not step.extents:
        return Grid((strided(step.loop, "x", scope),), (THREADS,), (), all_of(()))
    axes = axes_of(step)
    order = [step.fastest, *(at for at in reversed(range(len(axes))) if at != step.fastest)]
    block, body = _BLOCKS[len(axes) - 1], axes[-1].body
    indices = [_own_index(loop, "xyz"[order.index(at)], scope) for at, loop in enumerate(axes)]
    plain = (*(declare for declare, _ in indices), If(all_of(test for _, test in indices), body))
    for at, loop in reversed(list(enumerate(axes))):
        if at == step.fastest:
            body = indices[at][0], If(indices[at][1], body)
        else:
            braced = replace(loop, body=body, layout=replace(loop.layout, shape="braces"))
            body = (strided(braced, "xyz"[order.index(at)], scope),)
    counters = {each.counter for each in axes}
    tests = (
        Binary(">", turns, ZERO) if names((loop.start, loop.stop)) & counters else runs(loop)
        for loop, turns in zip(axes, step.extents, strict=True)
        if (scope.constant(turns) or 0) <= 0
    )
    blocks = tuple(blocks_for(step.extents[at], threads) for at, threads in zip(order, block, strict=True))
    return Grid(body, block, blocks, all_of(dict.fromkeys(tests)), plain)


def _own_index(loop: Loop, axis: str, scope: Scope) -> tuple[Declare, Expr]:
    """A thread's value of the counter, and the test that it is within the loop."""
    type = counter_type(loop, scope)
    test = Binary("<=" if loop.is_inclusive else "<", Name(loop.counter), loop.stop)
    return Declare(type, loop.counter, loop.start + thread_number(axis, type, scope) * loop.step), test
