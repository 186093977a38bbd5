"""Reads a kernel's launch as the outer parallel loops of its nest."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.cleaning import unused, without_unused
from warpwise.ir.coverage import covers
from warpwise.ir.dependence import is_parallel
from warpwise.ir.jumps import with_exits_as
from warpwise.ir.logic import all_of
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    BLOCK_SIZE,
    BUILTINS,
    GRID_SIZE,
    ONE,
    Binary,
    Body,
    Cast,
    Declare,
    Expr,
    If,
    Jump,
    Loop,
    Member,
    Name,
    Node,
    Stmt,
)
from warpwise.ir.polynomial import Polynomial, Quotient, atom
from warpwise.ir.scope import Scope
from warpwise.ir.space import Axis, Origin, Space, index_value
from warpwise.ir.tree import children, declared, find, names, replaced, rewritten, substituted
from warpwise.ir.types import INT, UNSIGNED

_DIMENSIONS = range(3)
_PAIRS: tuple[tuple[int | None, int | None], ...] = (
    *((grid, thread) for grid in _DIMENSIONS for thread in _DIMENSIONS),
    *((grid, None) for grid in _DIMENSIONS),
    *((None, thread) for thread in _DIMENSIONS),
)


@lru_cache(maxsize=8)
def unbind(nest: Nest) -> Space | None:
    """None if threads cooperate, if the work depends on the launch's shape, or if the launch cannot be changed.

    Points are independent because the kernel is taken to have no race, which the verifier checks.
    """
    analysis = analyse(nest)
    hidden = {word for name in names(nest.body) for word in nest.context.reached.get(name, ())}
    is_hidden = any(each.partition(".")[0] in hidden for each in BUILTINS)
    if not nest.context.sites or nest.launch.shared_bytes.whole != 0 or is_hidden or analysis.cooperates(nest.body):
        return None
    indices = _indices(nest, analysis)
    space = _with_axes(nest, analysis, indices) if indices else None
    space = space and _without_guards(space)
    space = space and _without_stride_loops(space)
    return space and _finished(space)


@dataclass(frozen=True)
class _Index:
    grid: int | None
    thread: int | None
    value: Polynomial
    loop: Loop | None
    """That starts from it, and steps by as many threads as there are."""


def _indices(nest: Nest, analysis: Analysis) -> list[_Index] | None:
    """Each dimension of the launch that is not 1 belongs to one of them."""
    values = [
        scope.value(each)
        for statement in find(nest.body, Stmt)
        for scope in [analysis.before(statement)]
        for part in children(statement)
        if isinstance(part, Expr) and scope.varies(part, *BUILTINS)
        for each in find(part, Expr)
    ]
    found: list[_Index] = []
    for grid, thread in _PAIRS:
        value = index_value(grid, thread, analysis.start)
        is_free = all(
            (grid is None or grid != each.grid) and (thread is None or thread != each.thread) for each in found
        )
        if is_free and any(set(value.terms) <= set(each.terms) for each in values):
            stride = analysis.start.value(_blocks(grid, GRID_SIZE) * _blocks(thread, BLOCK_SIZE))
            loops = [each for each in find(nest.body, Loop) if _strides(analysis.before(each), each, value, stride)]
            found.append(_Index(grid, thread, value, loops[0] if len(loops) == 1 else None))
    spare = [nest.launch.grid[at] for at in _DIMENSIONS if all(each.grid != at for each in found)]
    spare += [nest.launch.block[at] for at in _DIMENSIONS if all(each.thread != at for each in found)]
    return found if all(analysis.start.constant(each) == 1 for each in spare) else None


def _blocks(dimension: int | None, extents: tuple[Expr, ...]) -> Expr:
    return ONE if dimension is None else extents[dimension]


def _strides(scope: Scope, loop: Loop, index: Polynomial, stride: Polynomial) -> bool:
    return scope.value(loop.start) == index and scope.value(loop.step) == stride


def _with_axes(nest: Nest, analysis: Analysis, indices: list[_Index]) -> Space | None:
    """Each index becomes a name, and each axis reaches as far as the launch does."""
    origins: dict[str, Origin] = {}
    for index in indices:
        origin = _origin(nest, analysis, index, taken=tuple(origins))
        type = analysis.start.resolved(origin.axis.type)
        if not type.is_integer or (type.size_bytes or 0) < (INT.size_bytes or 0):
            return None
        origins[origin.axis.name] = origin
    if len(origins) < len(indices):
        return None
    axes = tuple(each.axis for each in origins.values())
    named = {index.value: axis.name for index, axis in zip(indices, axes, strict=True) if not axis.is_strided}
    body = _with_names(nest, analysis, named, [each.loop for each in indices if each.loop], set(origins))
    space = Space(nest, axes, substituted(body, _launch_extents(axes)), (), origins)
    body = without_unused(nest, space.analysis.function, {each.name for each in unused(nest.body)}).body
    return None if names(body) & BUILTINS else replace(space, axes=_in_written_order(nest, axes), body=body)


def _origin(nest: Nest, analysis: Analysis, index: _Index, taken: tuple[str, ...]) -> Origin:
    own = index.loop or _declaration_of(nest, analysis, index.value)
    wish = "block" if index.thread is None else "thread" if index.grid is None else "index"
    name = _name_of(own) if own else nest.fresh(wish, f"{wish} index", avoiding=taken)
    type = own.type.plain if own and own.type.base != "auto" else UNSIGNED
    blocks, threads = _blocks(index.grid, nest.launch.grid), _blocks(index.thread, nest.launch.block)
    axis = Axis(name, type, blocks * threads, index.grid, index.thread, threads)
    if index.loop:
        axis = replace(axis, is_strided=True, blocks=None if index.grid is None else blocks)
    return Origin(axis, _self_contained(own, analysis) if own else None, None, analysis.start.constant(threads), blocks)


def _name_of(statement: Declare | Loop) -> str:
    return statement.counter if isinstance(statement, Loop) else statement.name


def _launch_extents(axes: tuple[Axis, ...]) -> dict[str, Expr]:
    """The parts of `blockDim` and `gridDim` that are an axis's whole extent."""
    extents = {}
    for axis in (each for each in axes if each.is_known_to_kernel and not each.is_strided):
        if axis.grid is None and axis.thread is not None:
            extents[BLOCK_SIZE[axis.thread].text] = axis.extent
        elif axis.thread is None and axis.grid is not None:
            extents[GRID_SIZE[axis.grid].text] = axis.extent
    return extents


def _in_written_order(nest: Nest, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    order = [_name_of(each) for each in find(nest.body, Stmt) if isinstance(each, Declare | Loop)]
    return tuple(sorted(axes, key=lambda each: order.index(each.name) if each.name in order else len(order)))


def _declaration_of(nest: Nest, analysis: Analysis, index: Polynomial) -> Declare | None:
    for each in find(nest.body, Declare):
        if (
            each.value
            and analysis.before(each).value(each.value) == index
            and each.type.base not in ("float", "double")
        ):
            namesakes = [other for other in find(nest.kernel, Declare) if other.name == each.name]
            if len(namesakes) == 1 and each.name not in analysis.effects.assigned(nest.body):
                return each
    return None


def _self_contained(statement: Declare | Loop, analysis: Analysis) -> Declare | Loop:
    """With the locals that it is built from spelled out, since those may go."""
    scope = analysis.before(statement)
    if isinstance(statement, Loop):
        return replace(statement, start=scope.inlined(statement.start), step=scope.inlined(statement.step))
    return replaced(statement, (statement.value, scope.inlined(statement.value))) if statement.value else statement


def _with_names(
    nest: Nest, analysis: Analysis, named: dict[Polynomial, str], loops: list[Loop], axes: set[str]
) -> Body:
    def in_statement(statement: Stmt) -> Stmt | Body:
        scope = analysis.before(statement)
        if isinstance(statement, Declare) and statement.name in axes:
            return ()

        def change(node: Node) -> Node | Body | None:
            if node is statement:
                return None
            if isinstance(node, Stmt):
                return in_statement(node)
            if any(statement is loop and (node is loop.start or node is loop.step) for loop in loops):
                return ONE
            return _by_name(node, scope, named, axes) if isinstance(node, Expr) else None

        return rewritten(statement, change)

    kept = [each for statement in nest.body for each in _as_body(in_statement(statement))]
    return tuple(kept)


def _as_body(result: Stmt | Body) -> Body:
    return (result,) if isinstance(result, Stmt) else result


def _by_name(expr: Expr, scope: Scope, named: dict[Polynomial, str], axes: set[str]) -> Expr | None:
    if isinstance(expr, Name) and expr.text in axes:
        return expr
    if isinstance(expr, Cast) or not scope.varies(expr, *BUILTINS) or not scope.is_integer(expr):
        return None
    value = scope.value(expr)
    if value in named:
        is_wide = scope.type_of(expr).size_bytes == 8 and not isinstance(expr, Name)
        return scope.nest.cast(scope.type_of(expr), Name(named[value])) if is_wide else Name(named[value])
    if isinstance(expr, Binary) and expr.operator == "+":
        # As in `1 + blockIdx.x * 32 + threadIdx.x`, where no part is the index.
        for index, name in named.items():
            is_whole = any(scope.value(each) == index for each in find(expr, Expr))
            if set(index.terms) <= set(value.terms) and not is_whole and not scope.varies(value - index, *BUILTINS):
                return (value - index + atom(name)).expr
    return None


def _without_guards(space: Space) -> Space:
    """Takes the bounds tests off the front of the body. Each makes its axis's extent smaller."""
    waiting: list[Stmt] = []
    body, analysis = space.body, space.analysis
    tests: dict[str, tuple[Expr, Expr | None]] = {}
    guard = None
    while body:
        statement, rest = body[0], body[1:]
        leaves = isinstance(statement, If) and statement.then == (Jump("return"),) and not statement.otherwise
        encloses = isinstance(statement, If) and not (rest or statement.otherwise)
        if isinstance(statement, Declare) and analysis.is_pure(statement):
            waiting.append(statement)
        elif isinstance(statement, If) and (leaves or encloses) and analysis.is_pure(statement.condition):
            scope, known = analysis.before(statement), len(tests)
            condition = scope.negated(statement.condition) if leaves else statement.condition
            others = _take_tests(space, scope, scope.conjuncts(condition), tests)
            is_guard = len(tests) > known
            guard = guard or (statement if is_guard else None)
            left = scope.negated(all_of(others)) if leaves else all_of(others)
            remainder = (
                If(left, statement.then, layout=replace(statement.layout, comments=())) if is_guard else statement
            )
            if others and leaves:
                waiting.append(remainder)
            elif others:
                body = (remainder,)
                break
            rest = rest if leaves else statement.then
        else:
            break
        body = rest
    axes = [replace(each, extent=tests[each.name][0]) if each.name in tests else each for each in space.axes]
    origins = {
        each.name: replace(space.origins[each.name], axis=each, test=tests.get(each.name, (None, None))[1])
        for each in axes
    }
    return replace(space, axes=tuple(axes), body=(*waiting, *body), origins=origins, guard=guard)


def _take_tests(
    space: Space, scope: Scope, conjuncts: list[Expr], tests: dict[str, tuple[Expr, Expr | None]]
) -> list[Expr]:
    """Gives back those that are no plain bound on an axis."""
    axes = [each.name for each in space.axes]
    others = []
    for test in conjuncts:
        margin = scope.margin(test)
        for axis in (each for each in space.axes if margin and each.name not in tests and not each.is_strided):
            assert margin and isinstance(test, Binary)
            limit = margin + atom(axis.name)
            written = (side for side in (test.left, test.right) if scope.value(side) == limit)
            extent = next(written, limit.expr)
            is_uniform = not scope.varies(extent, *axes) and space.analysis.is_stable(extent, scope)
            if is_uniform and _is_covered(space, axis, scope.inlined(extent)):
                tests[axis.name] = extent, test
                break
        else:
            others.append(test)
    for margin in filter(None, map(scope.margin, others)):
        # A triangle: `j <= i` keeps `j` below the extent of `i`.
        for axis in (each for each in space.axes if each.name not in tests):
            for name, (extent, _) in list(tests.items()):
                is_below = (margin + atom(axis.name) - atom(name)).constant in (0, 1)
                if is_below and _is_covered(space, axis, scope.inlined(extent)):
                    tests[axis.name] = extent, None
    return others


def _is_covered(space: Space, axis: Axis, extent: Expr) -> bool:
    return covers(space.nest, space.origins[axis.name].blocks, axis.threads, extent)


def _without_stride_loops(space: Space) -> Space | None:
    """A strided axis is a loop that is all the work there is, and whose turns are independent."""
    for _ in [each for each in space.axes if each.is_strided]:
        *before, loop = space.body or (None,)
        analysis = space.analysis
        if not (isinstance(loop, Loop) and loop.counter in space.origins and is_parallel(analysis, loop)):
            return None
        scope, statements = analysis.before(loop), tuple(each for each in before if each)
        body = with_exits_as(loop.body, "continue", Jump("return"))
        is_uniform = not scope.varies(loop.end, *space.origins) and analysis.is_stable(loop.end, scope)
        is_fixed = all(
            isinstance(each, Declare) and analysis.is_stable(each.value or ONE, analysis.before(each))
            for each in statements
        )
        if body is None or not (is_uniform and is_fixed):
            return None
        axis = replace(space.axis(loop.counter), extent=loop.end)
        origins = {**space.origins, axis.name: replace(space.origins[axis.name], axis=axis)}
        space = replace(space.with_axes(axis), body=(*statements, *body), origins=origins)
    return space


def _finished(space: Space) -> Space | None:
    """Moves to the head the leading declarations that the extents need, and those that stood before the indices."""
    scope, axes = space.scope, [each.name for each in space.axes]
    for axis in space.axes:
        if axis.extent == space.origins[axis.name].blocks * axis.threads and _has_no_range(space, axis):
            return None
    needed = scope.sources([each.extent for each in space.axes])
    top = {id(each) for each in space.nest.body[: _guard_position(space)]}
    head: list[Declare] = []
    for each in space.body:
        if isinstance(each, Declare) and (each.name in needed or id(each) in top) and not scope.varies(each, *axes):
            known = {other.name for other in (*space.nest.kernel.parameters, *head)}
            if names(each) & scope.variables.keys() <= known and scope.variables[each.name].definition:
                head.append(each)
    kept = tuple(each for each in space.body if not any(each is other for other in head))
    return replace(space, head=tuple(head), body=kept)


def _guard_position(space: Space) -> int:
    """Where the guard stands, or with none, the last index."""
    leading = list(takewhile(lambda each: isinstance(each, Declare), space.nest.body))
    indices = (at for at, each in enumerate(leading) if declared(each) & space.origins.keys())
    return len(leading) if space.guard else max(indices, default=0)


def _has_no_range(space: Space, axis: Axis) -> bool:
    """With no guard that it covers, a grid that is rounded up, capped or a bare number says nothing of the work."""
    if axis.thread is None or axis.grid is None:
        return False
    written = space.origins[axis.name].blocks
    blocks, threads = space.scope.value(written), space.scope.value(axis.threads)
    only = blocks.only_atom
    is_exact = isinstance(only, Quotient) and only.divisor == threads and only.dividend.offset == 0
    is_product = bool(names(written)) and all(isinstance(each, Name | Member) for each in blocks.atoms)
    return not (is_exact or is_product)
