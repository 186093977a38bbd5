"""Vector accesses for a kernel that is tiled and register-blocked: of its tiles, and of the loads that fill them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Access, Analysis, analyse
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ONE, ZERO, Binary, Declare, Expr, Name, Node
from warpwise.ir.ranges import is_below
from warpwise.ir.shared_arrays import SharedArray, indices_of, shared_arrays
from warpwise.ir.tree import commented, find, names, replaced
from warpwise.ir.vector_fills import with_vector_fills


def with_vector_tiles(nest: Nest) -> Iterator[Nest]:
    """First with both changes, then with the tiles' layout alone. Results are the same to the bit."""
    if not any(each.type.is_shared for each in find(nest.body, Declare)):
        return
    laid = _with_runs(nest)
    if loaded := with_vector_fills(laid or nest, _instances(laid or nest)):
        yield loaded
    if laid:
        yield laid


def _instances(nest: Nest) -> list[Analysis]:
    """One for each set of template arguments that a launch gives."""
    variables = {each.name for each in nest.kernel.parameters}
    found = []
    for site in nest.context.sites:
        own = {name: value for name, value in site.items() if name not in variables and not name.startswith("$")}
        given = replace(nest, context=replace(nest.context, constants={**nest.context.constants, **own}))
        found.append(Analysis(given, given.kernel))
    return found


def _with_runs(nest: Nest) -> Nest | None:
    """What a thread reads of a tile in one turn lies together and aligned, so the compiler loads it as one vector."""
    instances, changes = _instances(nest), list[tuple[Node, Node]]()
    for array in shared_arrays(analyse(nest)) if instances else ():
        reads = [run for each in array.accesses if each.reads and (run := _run_of(each))]
        if not reads or any("align" in each for each in array.declare.type.qualifiers):
            continue
        type = array.declare.type
        aligned = replace(array.declare, type=replace(type, qualifiers=(*type.qualifiers, "__align__(16)")))
        if reads[0].step == ONE:
            changes.append((array.declare, aligned))
        elif moved := _regrouped(array, reads, instances):
            note = "// Columns are stored in the order that puts each thread's side by side, for one vector load."
            changes += (*moved, (array.declare, commented(aligned, note)))
    return nest.with_body(replaced(nest.body, *changes)) if changes else None


@dataclass(frozen=True)
class _Run:
    """A read of the column `first + counter * step`, in an unrolled loop from 0 to `count`."""

    access: Access
    first: Expr
    counter: Expr
    step: Expr
    count: Expr


def _run_of(access: Access) -> _Run | None:
    unrolled = {
        Name(each.counter): each.end
        for each in access.scope.loops
        if each.start == ZERO and each.step == ONE and "#pragma unroll" in each.layout.pragmas
    }
    match indices_of(access.node)[-1]:
        case Binary("+", first, Name() as counter) if counter in unrolled:
            return _Run(access, first, counter, ONE, unrolled[counter])
        case Binary("+", first, Binary("*", Name() as counter, step) | Binary("*", step, Name() as counter)) if (
            counter in unrolled
        ):
            return _Run(access, first, counter, step, unrolled[counter])
    return None


def _regrouped(array: SharedArray, reads: Sequence[_Run], instances: Sequence[Analysis]) -> list[tuple[Node, Node]]:
    """Column `c` moves to `c % step * count + c / step`. Empty unless every column is sure to be one of those."""
    step, count = reads[0].step, reads[0].count
    runs = {id(each.access): each for each in reads if (each.step, each.count) == (step, count)}
    needed = names((step, count)) & reads[0].access.scope.variables.keys()
    changes: list[tuple[Node, Node]] = []
    for access in array.accesses:
        column, run = indices_of(access.node)[-1], runs.get(id(access))
        for analysis in instances:
            scope = analysis.before(access.statement)
            room = scope.constant(array.declare.extents[-1] - step * count)
            if room is None or room < 0 or not is_below(scope, *((run.first, step) if run else (column, step * count))):
                return []
        if not (needed <= access.scope.variables.keys() and instances[0].is_pure(column)):
            return []
        changes.append((column, run.first * count + run.counter if run else column % step * count + column // step))
    return changes
