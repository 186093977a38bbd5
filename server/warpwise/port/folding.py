"""Reads a loop as a reduction, or as one that uses its running totals."""

from dataclasses import replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.building import code
from warpwise.ir.nodes import ONE, Assign, Cast, Declare, Do, If, Loop, Name, Stmt
from warpwise.ir.reductions import Reduction, carried_reductions, inputs_of
from warpwise.ir.tree import find, holds, mapped, names, replaced
from warpwise.ir.types import INT, LONG
from warpwise.ir.visiting import blocks
from warpwise.port.dependences import Dependences
from warpwise.port.library import EXTREMES
from warpwise.port.serial import Names
from warpwise.port.slices import sliced
from warpwise.port.steps import Carried, Fold, Folded, Scan


def reductions_in(found: Dependences) -> list[Reduction] | None:
    """None unless each scalar that the loop carries is one."""
    reductions = carried_reductions(found.analysis, found.loop, _with_companions)
    is_plain = all(
        isinstance(each.target, Name) and not each.extent and found.scope.resolved(each.type).scalar in EXTREMES
        for each in reductions or ()
    )
    return reductions if is_plain and not found.exit else None


def _with_companions(analysis: Analysis, loop: Loop, reduction: Reduction) -> Reduction | None:
    update, scope = reduction.updates[0], analysis.before(loop)
    targets = [
        each.target
        for each in update.companions
        if isinstance(each.target, Name) and each.target.text in scope.variables
    ]
    if (
        len(reduction.updates) > 1
        or len(targets) < len(update.companions)
        or not all(scope.type_of(each).scalar for each in targets)
    ):
        return None
    return replace(
        reduction, companions=tuple((each, scope.type_of(each).plain) for each in targets), keeps_last=update.takes_ties
    )


def as_fold(loop: Loop, found: Dependences, reductions: list[Reduction], fresh: Names) -> Fold:
    """`loop` is the one that was analysed, with its updates of arrays made safe."""
    scalars = []
    type = INT if found.scope.resolved(loop.type).scalar == "int" else LONG
    for each in reductions:
        companions = tuple((name.text, own) for name, own in each.companions)
        if companions:
            turn, test = fresh.fresh(f"{_name(each)}_turn"), each.updates[0].statement
            taken = Name(loop.counter) - loop.start + 1
            note = code("$turn = $taken;", turn=turn, taken=taken if type == INT else Cast(type, taken))
            old = next(one for one in find(loop, If) if one == test)
            loop = replaced(loop, (old, replace(old, then=(*old.then, *note))))
            companions = ((turn, type), *companions)
        scalars.append(Carried(_name(each), each.operator, each.type, companions, each.keeps_last))
    return Fold(loop, Folded(scalars))


def as_scan(found: Dependences, reductions: list[Reduction]) -> Scan | None:
    """Each turn's term is worked out before the turn runs, so nothing that it stores may go into that."""
    loop, analysis = found.loop, found.analysis
    if any(each.companions for each in reductions) or found.arrays.keys() - _compacted(found, reductions):
        return None
    updates: list[Stmt] = [update.statement for each in reductions for update in each.updates]
    terms = sliced(analysis, loop.body, [(each, (each,)) for each in updates], [_name(each) for each in reductions])
    inputs = replaced(
        terms,
        *(
            (each, inputs_of(one))
            for each in find(terms, Stmt)
            for reduction in reductions
            for one in reduction.updates
            if each == one.statement
        ),
    )
    if analysis.effects.stored(terms) or names(inputs) & found.variables:
        return None
    loads = [each for each in found.touches if holds(terms, each.node)]
    for at, touch in enumerate(found.touches):
        is_repeated = len(touch.scope.loops) > len(found.scope.loops) + 1
        later = found.touches if is_repeated else found.touches[at:]
        if touch.writes and any(each.array == touch.array and each in loads for each in later):
            return None
    carried = Folded([Carried(_name(each), each.operator, each.type) for each in reductions])
    return Scan(loop, carried, mapped(terms, replace))


def _compacted(found: Dependences, reductions: list[Reduction]) -> set[str]:
    """The arrays that are only stored to at a running count, which then goes up by one."""
    safe = set()
    for count in reductions:
        step = Do(Assign("+=", count.target, ONE))
        if not all(each.statement == step for each in count.updates):
            continue
        for array in found.arrays:
            touches = [each for each in found.touches if each.array == array]
            if all(
                not each.reads
                and each.subscripts == (count.target,)
                and _is_followed_by(found.loop, each.statement, step)
                for each in touches
            ):
                safe.add(array)
    return safe


def _is_followed_by(loop: Loop, statement: Stmt, step: Stmt) -> bool:
    for block in blocks(loop.body):
        for at, each in enumerate(block):
            if each is statement:
                rest = block[at + 1 :]
                return step in rest and all(isinstance(one, Do | Declare) for one in rest[: rest.index(step)])
    return False


def _name(reduction: Reduction) -> str:
    assert isinstance(reduction.target, Name)
    return reduction.target.text
