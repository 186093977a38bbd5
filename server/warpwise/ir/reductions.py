"""What a loop carries from turn to turn, where the turns could be grouped in another way.

That changes how floats are rounded, and which of two zeros or whether a NaN is the result of a minimum or maximum.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.dependence import carried_variables, is_parallel
from warpwise.ir.effects import root
from warpwise.ir.jumps import exits
from warpwise.ir.nodes import Assign, Call, Declare, Do, Expr, Index, Loop, Member, Name, Stmt, While
from warpwise.ir.scope import Scope
from warpwise.ir.tree import children, declared, find, holds, names, replaced, rewritten
from warpwise.ir.types import Type, common_type
from warpwise.ir.updates import Operator, Update, mentions, update_of

_COUNTING_CALLS = ("__popc", "__popcll", "__clz", "__clzll", "__ffs", "__ffsll", "__sad", "__usad", "__dp4a")


@dataclass(frozen=True, eq=False)
class Reduction:
    target: Expr
    """A local, a member of one (`force.x`), or with `extent` a local array."""
    operator: Operator
    type: Type
    """As it was declared, without qualifiers. Of an array, an element's."""
    updates: tuple[Update, ...] = ()
    initial: Expr | None = None
    """What the target was declared with, if it still holds that whenever the loop starts."""
    extent: Expr | None = None
    companions: tuple[tuple[Name, Type], ...] = ()
    """Of an arg-min or arg-max: the locals that are set along with it. The first grows with the loop's counter.

    If every part starts from the values before the loop, the first of them breaks ties between the parts.
    """
    keeps_last: bool = False
    """Of equal values. Otherwise the first."""
    is_running: bool = False
    """The loop uses its partial values, though not to decide its terms."""

    @property
    def is_idempotent(self) -> bool:
        """If so, every part may start from the initial value. If not, all but one must start from the identity."""
        return self.operator not in ("+", "*", "^")

    @property
    def variables(self) -> set[str]:
        return root(self.target) | {name.text for name, _ in self.companions}


def reductions_of(analysis: Analysis, loop: Loop) -> list[Reduction] | None:
    """All that the loop carries: empty for a parallel loop. None if its turns depend on each other in any other way."""
    if not is_parallel(analysis, loop, ignoring=carried_variables(analysis, loop)):
        return None
    found = carried_reductions(analysis, loop, _with_companions)
    return None if _feeds_back(analysis, loop, [each for each in found or () if each.is_running]) else found


def carried_reductions(
    analysis: Analysis, loop: Loop, with_companions: Callable[[Analysis, Loop, Reduction], Reduction | None]
) -> list[Reduction] | None:
    """Of the loop's variables alone, and whether or not a running one decides the terms.

    `with_companions` completes an arg-min or an arg-max, or refuses it.
    """
    carried = carried_variables(analysis, loop)
    groups: dict[Expr, list[Update]] = {}
    for update in _updates(analysis, loop, carried):
        groups.setdefault(_place(update.target), []).append(update)
    rest = replaced(loop.body, *((each.statement, inputs_of(each)) for group in groups.values() for each in group))
    found = [_reduction(analysis, loop, target, group) for target, group in groups.items()]
    found = [
        with_companions(analysis, loop, each) if each and any(one.companions for one in each.updates) else each
        for each in found
    ]
    known = [each for each in found if each]
    if len(known) < len(found) or analysis.effects.assigned(rest) & carried or not _are_distinct(known):
        return None
    if any(mentions(rest, name) for each in known for name, _ in each.companions):
        return None
    return [replace(each, is_running=_is_read(rest, each.target)) for each in known]


def initial_value(analysis: Analysis, loop: Loop, name: str) -> Expr | None:
    """What the variable was declared with, if it still holds that whenever the loop starts."""
    declare = analysis.before(loop).variables[name].statement
    statements = list(find(analysis.function.body, Stmt))
    places = {id(each): at for at, each in enumerate(statements)}
    if not isinstance(declare, Declare) or id(declare) not in places:
        return None
    for each in statements[places[id(declare)] + 1 : places[id(loop)]]:
        is_entered_once = holds(each, loop) and not isinstance(each, Loop | While)
        passed = [part for part in children(each) if isinstance(part, Expr)] if is_entered_once else [each]
        if name in analysis.effects.assigned(passed):
            return None
    return declare.value


def _updates(analysis: Analysis, loop: Loop, carried: set[str]) -> Iterator[Update]:
    found: list[Update] = []
    for statement in find(loop.body, Stmt):
        if not any(holds(each.statement, statement) for each in found):
            update = update_of(statement, analysis.before(statement)) or _flag(analysis, loop, statement, carried)
            if update and root(update.target) <= carried:
                found.append(update)
                yield update


def _flag(analysis: Analysis, loop: Loop, statement: Stmt, carried: set[str]) -> Update | None:
    """`found = 1`, for an integer that starts at a known value and is set to nothing else."""
    match statement:
        case Do(Assign("=", Name(name) as target, value)) if name in carried and value.whole is not None:
            initial = initial_value(analysis, loop, name)
            is_alone = all(each == statement.expr for each in find(loop, Assign) if each.target == target)
            if initial and initial.whole is not None and is_alone and min(value.whole, initial.whole) >= 0:
                return Update(statement, target, "max" if value.whole > initial.whole else "min", value)
    return None


def _place(target: Expr) -> Expr:
    return target.base if isinstance(target, Index) else target


def inputs_of(update: Update) -> tuple[Stmt, ...]:
    """All that the update evaluates, but for its targets."""
    index = [update.target.index] if isinstance(update.target, Index) else []
    return tuple(map(Do, (update.term, *update.guards, *index, *(each.value for each in update.companions))))


def _reduction(analysis: Analysis, loop: Loop, target: Expr, updates: Sequence[Update]) -> Reduction | None:
    scope, first = analysis.before(loop), updates[0]
    name = target.base if isinstance(target, Member) else target
    if not isinstance(name, Name) or any(each.operator != first.operator for each in updates):
        return None
    variable = scope.variables[name.text]
    written = variable.statement.type
    if (
        written.is_reference
        or "static" in written.qualifiers
        or len(variable.extents) != isinstance(first.target, Index)
    ):
        return None
    type = written.plain if target is name and written.base != "auto" else scope.type_of(first.target).plain
    if not all(_fits(analysis, type, each) for each in updates):
        return None
    initial = initial_value(analysis, loop, name.text) if isinstance(first.target, Name) else None
    return Reduction(target, first.operator, type, tuple(updates), initial, next(iter(variable.extents), None))


def _fits(analysis: Analysis, type: Type, update: Update) -> bool:
    """Whether keeping a partial result in that type loses no more than a float's last digits."""
    scope = analysis.before(update.statement)
    kinds, own = scope.instances(type), scope.resolved(type)
    counted = rewritten(update.term, lambda node: Name("warpSize") if _is_count(node) else None)
    term = scope.type_of(counted)
    if not analysis.is_pure(inputs_of(update)):
        return False
    if update.operator in ("&&", "||") or own.base == "bool":
        return own.base == "bool" and update.operator in ("&&", "||", "&", "|", "^") and term.is_integer
    if all(each.scalar in ("float", "double") for each in kinds):
        return not (update.companions and term.scalar == "double" != own.scalar)
    if not all(each.is_integer or each.scalar in ("float", "double") for each in kinds):
        return False
    if update.operator in ("min", "max"):
        return term.plain == own.plain or (term.is_integer and common_type(own, term).scalar == own.scalar)
    return term.is_integer or term.plain == own.plain


def _is_count(node: Expr) -> bool:
    return isinstance(node, Call) and node.name in _COUNTING_CALLS


def _with_companions(analysis: Analysis, loop: Loop, reduction: Reduction) -> Reduction | None:
    update, scope = reduction.updates[0], analysis.before(loop)
    inner = analysis.before(update.statement)
    targets = [each.target for each in update.companions if isinstance(each.target, Name)]
    carried = carried_variables(analysis, loop)
    if len(reduction.updates) > 1 or reduction.extent or len(targets) < len(update.companions):
        return None
    if not all(each.text in carried and _is_plain(scope, each) for each in targets):
        return None
    position = next((each.target for each in update.companions if _orders_turns(analysis, loop, update, each)), None)
    if position is None or len(inner.loops) > len(scope.loops) + 1:
        return None
    targets.sort(key=lambda each: each != position)
    types = [scope.variables[each.text].statement.type.plain for each in targets]
    types = [
        scope.type_of(name).plain if type.base == "auto" else type for name, type in zip(targets, types, strict=True)
    ]
    return replace(reduction, companions=tuple(zip(targets, types, strict=True)), keeps_last=update.takes_ties)


def _is_plain(scope: Scope, name: Name) -> bool:
    variable = scope.variables[name.text]
    return not variable.statement.type.is_reference and all(each.scalar for each in scope.instances(variable.type))


def _orders_turns(analysis: Analysis, loop: Loop, update: Update, assign: Assign) -> bool:
    """Whether later turns assign larger values. Where ties are taken, none may be below the initial value."""
    scope = analysis.before(update.statement)
    value = scope.value(assign.value)
    slope, rest = value.split(loop.counter)
    is_wide = scope.is_integer(assign.target) and (scope.type_of(assign.target).size_bytes or 0) >= 4
    is_fixed = all(analysis.is_stable(each, scope, loop.body) for each in rest.atoms)
    if not (is_wide and is_fixed and slope.constant == 1) or scope.varies(rest, loop.counter):
        return False
    if not update.takes_ties:
        return True
    initial = initial_value(analysis, loop, root(assign.target).pop())
    if initial is None or not analysis.is_stable(initial, scope):
        return False
    wraps = (initial.whole or 0) < 0 and scope.type_of(assign.target).scalar in ("unsigned", "uint64")
    lead = (rest + scope.value(loop.start) - scope.value(initial)).constant
    return not wraps and lead is not None and lead >= 0


def _are_distinct(reductions: Sequence[Reduction]) -> bool:
    places = [place for each in reductions for place in (each.target, *(name for name, _ in each.companions))]
    return len(set(places)) == len(places)


def _is_read(rest: Sequence[Stmt], target: Expr) -> bool:
    """A use of a whole struct reads each of its members."""
    others = [each for each in find(rest, Member) if isinstance(target, Member) and each.base == target.base]
    left = replaced(tuple(rest), *((each, Name("")) for each in others if each != target))
    return not names(left).isdisjoint(root(target))


def _feeds_back(analysis: Analysis, loop: Loop, running: Sequence[Reduction]) -> bool:
    """Whether a partial value may decide a term of a running reduction, or whether one is added."""
    if not running:
        return False
    updates = [update for each in running for update in each.updates]
    tainted, may_have_left = {name for each in running for name in root(each.target)}, False
    for statement in loop.body:
        own = [each for each in updates if holds(statement, each.statement)]
        rest = replaced((statement,), *((each.statement, inputs_of(each)) for each in own))
        is_tainted = bool(tainted & (names(rest) | {each.buffer for each in analysis.accesses(statement)}))
        if own and (is_tainted or may_have_left):
            return True
        if is_tainted:
            tainted |= declared(rest) | analysis.effects.assigned(rest) | analysis.effects.stored(rest)
            may_have_left |= any(exits((statement,)))
    return False
