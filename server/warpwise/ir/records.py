"""A few neighbouring elements that one thread uses together, such as a particle's fields, moved as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.jumps import exits
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Body, If, Index, Loop, Member, Name
from warpwise.ir.packing import WIDEST_BYTES, Run, element_type, is_always_evaluated
from warpwise.ir.polynomial import Polynomial, number
from warpwise.ir.tree import commented, declared, holds, names, replaced

_LONGEST = 16


@dataclass(frozen=True)
class Record:
    run: Run
    start: Polynomial
    length: int
    statements: Body
    """From the first that touches it to the last, all of one block."""


def records(analysis: Analysis) -> Iterator[Record]:
    """Each starts at a multiple of its length, so it is aligned if its buffer is. Its last element is always used."""
    accesses = analysis.accesses(analysis.function.body)
    groups: dict[tuple[str, Polynomial | None], list[Access]] = {}
    for access in accesses:
        span = _span(access)
        groups.setdefault((access.buffer, span and span[0]), []).append(access)
    for (buffer, start), same in groups.items():
        is_alone = buffer not in analysis.stored or len(same) == sum(each.buffer == buffer for each in accesses)
        if start and start.terms and is_alone and (record := _record(analysis, start, same)):
            yield record


def with_record(nest: Nest, record: Record) -> Nest:
    first, *_, last = (*record.statements, record.statements[-1])
    name = nest.fresh("record", f"{record.run.accesses[0].buffer} record")
    nest, load, store = record.run.moved(nest, name, str(record.length), is_loaded=True)
    load = (commented(load[0], f"// The {record.length} values move together. The buffer must be aligned for that."),)
    elements = []
    for access in record.run.accesses:
        assert isinstance(access.node, Index) and access.offset
        index = access.node.index if access.node.base == record.run.pointer else (access.offset - record.start).expr
        elements.append((access.node, Index(Member(Name(name), "v"), index)))
    changed = [replaced(each, *elements) for each in record.statements]
    pairs = [
        (old, (*load * (old is first), new, *store * (old is last)))
        for old, new in zip(record.statements, changed, strict=True)
    ]
    return nest.with_body(replaced(nest.body, *pairs))


def _span(access: Access) -> tuple[Polynomial, int, int] | None:
    """What the offset has beside a small number, and the least and the most that the number may be."""
    if access.offset is None or element_type(access) is None:
        return None
    scope, rest = access.scope, access.offset - access.offset.offset
    low = high = access.offset.offset
    for loop in scope.loops:
        factor, others = rest.split(loop.counter)
        first, end = scope.constant(loop.start), scope.constant(loop.end)
        if (
            factor == number(1)
            and first is not None
            and end is not None
            and first < end <= _LONGEST
            and loop.step.whole == 1
        ):
            rest, low, high = others, low + first, high + end - 1
    return rest, low, high


def _record(analysis: Analysis, start: Polynomial, accesses: Sequence[Access]) -> Record | None:
    spans = [span for each in accesses if (span := _span(each))]
    length, first, element = max(high for _, _, high in spans) + 1, accesses[0], element_type(accesses[0])
    statements = _stretch(analysis.function.body, accesses)
    if not (element and statements and isinstance(first.node, Index) and first.offset) or length not in (2, 4, 8, 16):
        return None
    scope = analysis.before(statements[0])
    sure = [span for each, span in zip(accesses, spans, strict=True) if _is_sure(each, statements)]
    is_whole = min(low for _, low, _ in spans) == 0 and any(high == length - 1 for _, _, high in sure)
    base = first.node.base
    pointee = first.scope.pointee(base)
    is_at_start = pointee is not None and pointee.offset == start
    shift = (first.offset - start).constant
    if not is_whole or start.divided_exactly(number(length)) is None or not (is_at_start or shift is not None):
        return None
    pointer = base if is_at_start else base + (first.node.index - (shift or 0))
    run = Run(accesses, first.scope.inlined(pointer, keeping=scope.variables), element)
    is_fixed = names(run.pointer).isdisjoint(declared(statements)) and analysis.is_stable(
        run.pointer, scope, statements
    )
    if not is_fixed or run.element_bytes * length > 4 * WIDEST_BYTES or analysis.cooperates(statements):
        return None
    # Storing it whole undoes no other thread's store, if this one has read each element without a race.
    touched = {each for _, low, high in sure for each in range(low, high + 1)}
    is_owned = len(touched) == length and not any(exits(statements))
    return Record(run, start, length, statements) if is_owned or not run.writes else None


def _stretch(body: Body, accesses: Sequence[Access]) -> Body:
    """Of the innermost block that holds them all."""
    places = [at for at, each in enumerate(body) if any(holds(each, access.statement) for access in accesses)]
    only = body[places[0]]
    if len(places) == 1 and not any(each.statement is only for each in accesses):
        is_small = (
            isinstance(only, Loop)
            and any(only.counter in names(each.node) for each in accesses)
            and only.stop.whole is not None
        )
        for inner in (
            (only.then, only.otherwise)
            if isinstance(only, If)
            else (only.body,) * (not is_small)
            if isinstance(only, Loop)
            else ()
        ):
            if all(holds(inner, each.statement) for each in accesses):
                return _stretch(inner, accesses)
    return body[places[0] : places[-1] + 1]


def _is_sure(access: Access, statements: Body) -> bool:
    """Whether it is made whenever the first of the statements runs."""
    for statement in statements:
        is_counted = isinstance(statement, Loop) and any(each is access.statement for each in statement.body)
        is_entered = (
            is_counted
            and isinstance(statement, Loop)
            and (access.scope.constant(statement.end - statement.start) or 0) > 0
        )
        if statement is access.statement or is_entered:
            return is_always_evaluated(access)
        if any(exits((statement,))):
            break
    return False
