"""Whether a loop's turns may run in any order, or at once."""

from collections.abc import Collection, Sequence

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.effects import is_atomic
from warpwise.ir.jumps import exits
from warpwise.ir.library import acts_outside
from warpwise.ir.nodes import Call, Do, Jump, Loop, Name
from warpwise.ir.polynomial import Polynomial, number
from warpwise.ir.tree import declared, find


def carried_variables(analysis: Analysis, loop: Loop) -> set[str]:
    """The variables from outside that the loop assigns, local arrays included."""
    scope = analysis.before(loop)
    assigned = analysis.effects.assigned(loop.body) - declared(loop)
    return {name for name in assigned if name in scope.variables and not scope.variables[name].type.is_shared}


def carried_buffers(analysis: Analysis, loop: Loop) -> set[str]:
    """The buffers of which one turn may write an element that another touches. Atomic sums and their like commute."""
    accesses, own = analysis.accesses(loop.body), declared(loop)
    found = set()
    for buffer in {each.buffer for each in accesses if each.writes} - own:
        same = [each for each in accesses if each.buffer == buffer]
        if not (_commute(same) or are_apart(analysis, loop, same)):
            found.add(buffer)
    in_head = {each.buffer for each in analysis.accesses(loop) if each.statement is loop}
    return found | (in_head & analysis.effects.stored(loop.body))


def is_parallel(analysis: Analysis, loop: Loop, ignoring: Collection[str] = ()) -> bool:
    """Whether different threads may take its turns, given that buffers do not overlap.

    `ignoring` names the variables and buffers that the caller deals with, such as a reduction's.
    """
    leaves = any(not isinstance(each, Jump) or each.keyword != "continue" for each in exits(loop.body))
    words = {word for word in analysis.words(loop) if not word.startswith("atomic")}
    hides_atomics = any(
        word.startswith("atomic")
        for call in find(loop, Call)
        if not is_atomic(call)
        for word in analysis.words(call.callee)
    )
    if leaves or hides_atomics or acts_outside(words):
        return False
    return (carried_variables(analysis, loop) | carried_buffers(analysis, loop)) <= set(ignoring)


def are_apart(analysis: Analysis, loop: Loop, accesses: Sequence[Access]) -> bool:
    """Whether no two turns of the loop reach one element by these accesses.

    The offsets must read as numbers whose digits are the loop's counter, inner counters and a constant. A stride that
    is a size is taken not to be 0.
    """
    offsets = [each.offset for each in accesses if each.offset is not None]
    if len(offsets) < len(accesses):
        return False
    digits: dict[Polynomial, Polynomial] = {}
    rests = set()
    for access, offset in zip(accesses, offsets, strict=True):
        split = _digits(analysis, loop, access, offset)
        if split is None:
            return False
        rests.add((split[0], split[1] - split[1].offset, split[1].offset))
        for stride, extent in split[2]:
            if digits.setdefault(stride, extent) != extent:
                return False
    if len({rest[:2] for rest in rests}) != 1:
        return False
    spread = max(rest[2] for rest in rests) - min(rest[2] for rest in rests)
    scope = analysis.before(loop)
    own = rests.pop()[0], scope.value(loop.end) - scope.value(loop.start)
    return _is_a_digit(own, list(digits.items()), spread, scope.value(loop.step))


def _digits(
    analysis: Analysis, loop: Loop, access: Access, offset: Polynomial
) -> tuple[Polynomial, Polynomial, list[tuple[Polynomial, Polynomial]]] | None:
    """The stride of the loop's counter, what no counter changes, and each inner counter's stride and extent."""
    scope = access.scope
    inner = scope.loops[len(analysis.before(loop).loops) + 1 :]
    counters = [loop.counter, *(each.counter for each in inner)]
    digits = []
    for each in reversed(inner):
        stride, offset = offset.split(each.counter)
        extent = scope.value(each.end) - scope.value(each.start)
        offset += stride * scope.value(each.start)
        if stride.terms:
            if scope.varies(stride, *counters) or scope.varies(extent, *counters) or not stride.is_never_negative:
                return None
            digits.append((stride, extent))
    stride, rest = offset.split(loop.counter)
    is_fixed = all(analysis.is_stable(each, scope, loop.body) for each in stride.atoms | rest.atoms)
    if not (stride.terms and is_fixed) or scope.varies(stride, *counters) or scope.varies(rest, *counters):
        return None
    return stride if stride.is_never_negative else stride * -1, rest, digits


def _is_a_digit(
    own: tuple[Polynomial, Polynomial], others: list[tuple[Polynomial, Polynomial]], spread: int, step: Polynomial
) -> bool:
    """Each other digit either stays below one step of the counter, or is a multiple of more than all its steps."""
    stride, extent = own
    reach, above = number(spread), []
    for other_stride, other_extent in others:
        if (other_stride - stride * extent).is_never_negative:
            above.append(other_stride)
        else:
            reach += other_stride * (other_extent - 1)
    room = stride * step - reach - 1
    is_below = not reach.terms or room.is_never_negative
    return is_below and all(each.divided_exactly(min(above, key=lambda one: len(repr(one)))) for each in above)


def _commute(accesses: Sequence[Access]) -> bool:
    calls = [each.statement.expr for each in accesses if each.is_atomic and isinstance(each.statement, Do)]
    kinds = {each.callee for each in calls if isinstance(each, Call) and is_atomic(each)}
    is_ordered = kinds & {Name("atomicExch"), Name("atomicCAS")}
    return (
        len(calls) == len(accesses)
        and len(kinds) == 1
        and not is_ordered
        and all(isinstance(each, Call) for each in calls)
    )
