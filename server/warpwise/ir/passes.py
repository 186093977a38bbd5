"""Splits each thread's long reduction between two kernels.

The first runs the loop in parts, on many times the blocks, and stores what each part came to. The second is the kernel
itself, in which each thread combines its own parts in place of running the loop. So all that follows the loop stays as
it is, whatever it does with the threads' results.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.building import code, expr, with_numbers
from warpwise.ir.cleaning import without_unused
from warpwise.ir.combining import accumulated, identity, is_identity
from warpwise.ir.library import acts_outside
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    BLOCK_INDEX,
    BLOCK_SIZE,
    GRID_SIZE,
    ONE,
    THREAD_INDEX,
    Assign,
    Block,
    Body,
    Braces,
    Call,
    Declare,
    Do,
    Expr,
    Function,
    If,
    Index,
    Loop,
    Member,
    Name,
    RawExpr,
    Stmt,
)
from warpwise.ir.printing import text_of
from warpwise.ir.reductions import Reduction, reductions_of
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, holds, laid_out, names, replaced, substituted
from warpwise.ir.types import INT, LONG, Type
from warpwise.ir.updates import mentions

_UNROLLED = "#pragma unroll {}"


@dataclass(frozen=True)
class Passes:
    nest: Nest
    """The second. Its last two parameters are new: the partial results, which may be null, and their number."""
    first: Function
    """Its last parameter is the partial results."""
    partial: Type
    """What one part of one thread stores."""
    axis: int
    """Of the first's grid, along which the parts lie."""
    length: Expr
    step: Expr
    """With `length`, about how far a thread's loop goes and how fast. Both are as in a `Launch`."""


def long_loops(nest: Nest) -> Iterator[tuple[Loop, Expr, Expr]]:
    """Those that a thread runs at most once, each with a length and a step that the host can work out."""
    analysis = analyse(nest)
    for loop in _outer_loops(nest.body):
        scope = analysis.before(loop)
        length, step = (_for_host(scope, each) for each in (loop.end - loop.start, loop.step))
        if length and step:
            yield loop, length, step


def in_two_passes(nest: Nest, loop: Loop, length: Expr, step: Expr) -> Passes | None:
    analysis = analyse(nest)
    reductions, axis = reductions_of(analysis, loop), _free_axis(analysis)
    if not reductions or axis is None or any(each.is_running or each.extent for each in reductions):
        return None
    if not _may_run_first(analysis, _up_to(nest.body, loop, (loop,)), loop):
        return None
    values = [place for each in reductions for place in ((each.target, each.type), *each.companions)]
    if len(values) > 1 and any(type.base in nest.context.instances for _, type in values):
        return None
    stored, parts = nest.fresh("partials", "partial results"), nest.fresh("parts", "part count")
    nest, partial = _partial_type(nest, values)
    first = _first_pass(nest, analysis, loop, reductions, values, axis, stored)
    if first is None:
        return None
    used = names(first)
    needed = (each for each in nest.kernel.parameters if each.name in used or nest.context.is_template)
    pointer = Type(partial.base, 1)
    function = replace(nest.kernel, parameters=(*needed, Declare(pointer, stored)), body=first)
    second = replace(
        nest.kernel,
        parameters=(*nest.kernel.parameters, Declare(pointer.qualified("const"), stored), Declare(INT, parts)),
        body=replaced(nest.body, (loop, _second_pass(nest, loop, reductions, values, partial, stored, parts))),
    )
    return Passes(nest.with_function(second), function, partial, axis, length, step)


def _outer_loops(body: Body) -> Iterator[Loop]:
    for statement in body:
        if isinstance(statement, Loop):
            yield statement
        elif isinstance(statement, If):
            yield from _outer_loops((*statement.then, *statement.otherwise))
        elif isinstance(statement, Block):
            yield from _outer_loops(statement.body)


def _for_host(scope: Scope, value: Expr) -> Expr | None:
    """As the first thread has it. It only guides the number of parts."""
    launch = scope.nest.launch
    first = with_numbers(scope.value(value).expr, {each.text: 0 for each in (*THREAD_INDEX, *BLOCK_INDEX)})
    extents = substituted(first, {name.text: each for name, each in zip(GRID_SIZE, launch.grid, strict=True)})
    extents = substituted(extents, {name.text: each for name, each in zip(BLOCK_SIZE, launch.block, strict=True)})
    scalars = {each.name for each in scope.nest.kernel.parameters if scope.resolved(each.type).scalar}
    is_plain = not any(find(extents, Index)) and not any(find(extents, RawExpr))
    return scope.value(extents).expr if is_plain and names(extents) & scope.variables.keys() <= scalars else None


def _free_axis(analysis: Analysis) -> int | None:
    """One block long, and unknown to the kernel."""
    nest = analysis.nest
    is_free = (
        extent.whole == 1 and not analysis.end.varies(nest.body, index.text, size.text)
        for extent, index, size in zip(nest.launch.grid, BLOCK_INDEX, GRID_SIZE, strict=True)
    )
    return next((axis for axis, free in enumerate(is_free) if free), None)


def _up_to(body: Body, loop: Loop, ending: Body) -> Body:
    """What leads to the loop, with the ending in its place, and nothing that follows it or passes it by."""
    at, holder = next((at, each) for at, each in enumerate(body) if holds(each, loop))
    if isinstance(holder, If):
        is_then = holds(holder.then, loop)
        inner = _up_to(holder.then if is_then else holder.otherwise, loop, ending)
        ending = (If(holder.condition if is_then else expr("!$test", test=holder.condition), inner),)
    elif isinstance(holder, Block):
        ending = (replace(holder, body=_up_to(holder.body, loop, ending)),)
    return (*body[:at], *ending)


def _may_run_first(analysis: Analysis, lead: Body, loop: Loop) -> bool:
    """It leaves no trace in the device's memory, and no thread waits for another within the loop."""
    shared = {each.name for each in find(lead, Declare) if each.type.is_shared}
    words = analysis.words(lead) - {"__syncthreads"}
    is_static = any("static" in each.type.qualifiers and not each.type.is_shared for each in find(lead, Declare))
    return analysis.effects.stored(lead) <= shared and not (
        is_static or analysis.effects.stored(loop) or acts_outside(words) or acts_outside(analysis.words(loop))
    )


def _field(nest: Nest, place: Expr) -> str:
    return nest.style.variable(text_of(place).replace(".", " ")) if isinstance(place, Member) else text_of(place)


def _partial_type(nest: Nest, values: Sequence[tuple[Expr, Type]]) -> tuple[Nest, Type]:
    if len(values) == 1:
        return nest, values[0][1]
    members = "".join(f"    {type} {_field(nest, place)};\n" for place, type in values)
    text = f"// What one thread has found in one part of its loop.\nstruct $name {{\n{members}}};"
    nest, name = nest.with_definition(f"{nest.context.stem} partial", text)
    return nest, Type(name.text)


def _slot(nest: Nest, stored: str, part: Expr) -> Index:
    """Neighbouring threads of the kernel's own grid have neighbouring ones."""
    indices, sizes = (*THREAD_INDEX, *BLOCK_INDEX), (*BLOCK_SIZE, *GRID_SIZE)
    axes = zip(indices, sizes, (*nest.launch.block, *nest.launch.grid), strict=True)
    for index, size, extent in reversed(list(axes)):
        part = part if extent.whole == 1 else part * size + index
    return Index(Name(stored), part)


def _first_pass(
    nest: Nest,
    analysis: Analysis,
    loop: Loop,
    reductions: Sequence[Reduction],
    values: Sequence[tuple[Expr, Type]],
    axis: int,
    stored: str,
) -> Body | None:
    scope, lead = analysis.before(loop), _up_to(nest.body, loop, ())
    starts: list[Stmt] = []
    declarations: list[tuple[Declare, Declare]] = []
    for each in reductions:
        if each.is_idempotent or is_identity(each.operator, each.initial):
            continue
        # What the target held before the loop is counted once, by the second pass.
        if (neutral := identity(nest, each.operator, each.type)) is None:
            return None
        declare = scope.variables[min(each.variables)].statement
        if each.initial and isinstance(declare, Declare) and not mentions(lead, each.target):
            declarations.append((declare, replace(declare, type=each.type, value=neutral[1])))
        else:
            starts.append(Do(Assign("=", each.target, neutral[1])))
    found = values[0][0] if len(values) == 1 else Braces(tuple(place for place, _ in values))
    store = Do(Assign("=", _slot(nest, stored, BLOCK_INDEX[axis]), found))
    body = replaced(_up_to(nest.body, loop, (*starts, _part_of(nest, scope, loop, axis), store)), *declarations)
    return without_unused(nest, replace(nest.kernel, body=_without_idle_barriers(analysis, body))).body


def _without_idle_barriers(analysis: Analysis, body: Body) -> Body:
    if analysis.effects.stored(body):
        return body
    barriers = (each for each in find(body, Do) if isinstance(each.expr, Call) and each.expr.name == "__syncthreads")
    return replaced(body, *((each, ()) for each in barriers))


def _part_of(nest: Nest, scope: Scope, loop: Loop, axis: int) -> Loop:
    """The parts take turns. A narrow counter might overflow with so long a stride, so a wide one does the counting."""
    is_wide = scope.resolved(loop.type).size_bytes == 8
    type = loop.type.plain if is_wide else LONG
    part, parts = (nest.cast(type, each[axis]) for each in (BLOCK_INDEX, GRID_SIZE))
    wide = replace(
        loop, start=part * loop.step + loop.start, step=GRID_SIZE[axis] if loop.step == ONE else parts * loop.step
    )
    if not is_wide:
        counter = nest.fresh("next", "position")
        narrow = nest.local(loop.type, loop.counter, nest.cast(loop.type, Name(counter)))
        wide = laid_out(replace(wide, type=type, counter=counter, body=(narrow, *loop.body)), shape="braces")
    return laid_out(wide, comments=(), pragmas=(_UNROLLED.format(4),))


def _second_pass(
    nest: Nest,
    loop: Loop,
    reductions: Sequence[Reduction],
    values: Sequence[tuple[Expr, Type]],
    partial: Type,
    stored: str,
    parts: str,
) -> Body:
    part, other = nest.fresh("part"), nest.fresh("other", "found")
    slot = _slot(nest, stored, Name(part))
    if len(values) == 1:
        steps: Body = (accumulated(reductions[0].operator, partial, values[0][0], slot),)
    else:
        merges = (_merged(nest, each, Name(other)) for each in reductions)
        steps = (nest.local(partial, other, slot), *merges)
    text = f"""
        if ({stored}) {{
            // The first pass has run this thread's loop, in parts.
            {_UNROLLED.format(16)}
            for (int {part} = 0; {part} < {parts}; ++{part}) {{
                $steps;
            }}
        }} else {{
            $loop;
        }}
        """
    return code(text, steps=steps, loop=(laid_out(loop, comments=tuple(filter(None, loop.layout.comments))),))


def _merged(nest: Nest, reduction: Reduction, other: Name) -> Stmt:
    def theirs(place: Expr) -> Expr:
        return Member(other, _field(nest, place))

    own = reduction.target
    if not reduction.companions:
        return accumulated(reduction.operator, reduction.type, own, theirs(own))
    better, earlier = "<>"[reduction.operator == "max"], "<>"[reduction.keeps_last]
    index = reduction.companions[0][0]
    test = expr(f"$a {better} $b || ($a == $b && $i {earlier} $j)", a=theirs(own), b=own, i=theirs(index), j=index)
    places = (own, *(name for name, _ in reduction.companions))
    return If(test, tuple(Do(Assign("=", place, theirs(place))) for place in places))
