"""Reductions that halve an array in shared memory, known by what they do and not by how they index it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.combining import WHOLE_BLOCK, combiner
from warpwise.ir.jumps import exits
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import THREAD_INDEX, Assign, Binary, Body, Call, Declare, Do, Expr, If, Index, Name, Stmt, While
from warpwise.ir.sampling import evaluated
from warpwise.ir.scope import Scope
from warpwise.ir.tree import holds, names, replaced
from warpwise.ir.updates import Operator, update_of

BARRIER = Do(Call(Name("__syncthreads"), ()))
_THREAD = THREAD_INDEX[0].text
_MOST_LEVELS = 11


@dataclass(frozen=True)
class _Level:
    """What each turn of the loop does, as plain arithmetic on the thread's index and the loop's variables."""

    locals: Sequence[tuple[str, Expr]]
    condition: Expr
    moves: Sequence[tuple[str, Operator, Expr, Expr]]
    """The array, and the indices that it is combined to and from."""


def with_shuffles(analysis: Analysis, threads: int) -> Nest | None:
    """Each array that only serves such reductions becomes a register, and each reduction a call of shuffles."""
    nest, body = analysis.nest, analysis.function.body
    trees = {
        id(each): found for each in body if isinstance(each, While) and (found := _reduced(analysis, each, threads))
    }
    arrays = {name for found in trees.values() for name in found}
    declarations = [each for each in body if isinstance(each, Declare) and each.name in arrays and each.type.is_shared]
    last = max((at for at, each in enumerate(body) if id(each) in trees), default=0)
    if not trees or len(declarations) < len(arrays) or any(exits(body[:last])):
        return None
    uses = [_uses(analysis, name, trees) for name in sorted(arrays)]
    if any(each is None for each in uses):
        return None
    pairs: list[tuple[Stmt | Expr, Stmt | Expr | Body]] = [
        (each.node, Name(each.buffer)) for group in uses for each in group or ()
    ]
    pairs += [(each, Declare(each.type.plain, each.name)) for each in declarations]
    for loop in (each for each in body if id(each) in trees):
        calls = []
        for name, operator in trees[id(loop)].items():
            nest, helper = combiner(
                nest, operator, next(each.type.plain for each in declarations if each.name == name), WHOLE_BLOCK
            )
            calls.append(Do(Assign("=", Name(name), Call(helper, (Name(name),)))))
        pairs.append((loop, tuple(calls)))
    pairs += [(each, ()) for each in body if each == BARRIER and not _shares_other_memory(analysis, arrays)]
    return nest.with_function(replace(analysis.function, body=_merged(replaced(body, *pairs), arrays)))


def _shares_other_memory(analysis: Analysis, arrays: set[str]) -> bool:
    """Whether the barriers may order something else. The shuffles' helper has a barrier for this function's callers."""
    body = analysis.function.body
    touched = [each.buffer for each in analysis.accesses(body) if each.buffer in analysis.stored - arrays]
    callees = analysis.words(body) & analysis.nest.functions.keys()
    return len(set(touched)) < len(touched) or any(
        "__shared__" in analysis.nest.context.reached[each] for each in callees
    )


def _uses(analysis: Analysis, name: str, trees: dict[int, dict[str, Operator]]) -> list[Access] | None:
    """Outside the trees. None unless each is of the thread's own element, or after a tree a read of the first."""
    found, is_reduced = [], False
    for statement in analysis.function.body:
        if id(statement) in trees:
            is_reduced = is_reduced or name in trees[id(statement)]
            continue
        for access in (each for each in analysis.accesses(statement) if each.buffer == name):
            is_own = access.offset == access.scope.value(THREAD_INDEX[0])
            if is_reduced and is_own and access.writes and not access.reads and access.statement is statement:
                is_reduced = False
            is_first = access.offset is not None and access.offset.constant == 0 and not access.writes
            if access.is_atomic or not (is_first if is_reduced else is_own) or not holds(statement, access.node):
                return None
            found.append(access)
    return found


def _merged(body: Body, arrays: set[str]) -> Body:
    """A register is declared where it first gets a value."""
    for declare in [each for each in body if isinstance(each, Declare) and each.name in arrays]:
        first = next((each for each in body if declare.name in names(each)), None)
        match first:
            case Do(Assign("=", Name(declare.name), value)):
                body = replaced(body, (declare, ()), (first, replace(declare, value=value, layout=first.layout)))
    for first, second in pairwise(body):
        match first, second:
            case Declare(name=name, value=Name() as value), Do(Assign("=", Name(same), Call(_, (Name(),)) as call)):
                if name == same and name in arrays:
                    body = replaced(
                        body, (first, replace(first, value=replace(call, arguments=(value,)))), (second, ())
                    )
    return body


def _reduced(analysis: Analysis, loop: While, threads: int) -> dict[str, Operator] | None:
    """The arrays of which the loop leaves all `threads` elements combined in the first."""
    scope = analysis.inside(loop)
    steps = [*(each.expr for each in loop.body if isinstance(each, Do) and each != BARRIER), *loop.updates]
    level = _level(analysis, loop)
    counters = [each for each in loop.setup if isinstance(each, Declare)] or _counter_before(analysis, loop, steps)
    if level is None or BARRIER not in loop.body or len(counters) != 1 or len(steps) != 1 or counters[0].value is None:
        return None
    name, step = counters[0].name, steps[0]
    if not isinstance(step, Assign) or step.target != Name(name):
        return None
    following = step.value if step.operator == "=" else Binary(step.operator[:-1], step.target, step.value)
    test, following = (scope.value(each).expr for each in (loop.condition, following))
    value = evaluated(scope.value(counters[0].value).expr, {})
    held = {array: [1 << thread for thread in range(threads)] for array, *_ in level.moves}
    for _ in range(_MOST_LEVELS):
        if value is None or not evaluated(test, {name: value}):
            break
        if not _run(level, held, {name: value}):
            return None
        value = evaluated(following, {name: value})
    is_done = value is not None and evaluated(test, {name: value}) == 0
    is_whole = all(elements[0] == (1 << threads) - 1 for elements in held.values())
    return {array: operator for array, operator, *_ in level.moves} if is_done and is_whole else None


def _counter_before(analysis: Analysis, loop: While, steps: Sequence[Expr]) -> list[Declare]:
    """Declared just before a `while`, and used by nothing else."""
    others = [each for each in analysis.function.body if each is not loop]
    own = [each for each in others if isinstance(each, Declare) and each.name in analysis.effects.assigned(steps)]
    return [each for each in own if each.name not in names(others)]


def _level(analysis: Analysis, loop: While) -> _Level | None:
    scope: Scope = analysis.inside(loop)
    locals = [
        (each.name, scope.value(each.value).expr) for each in loop.body if isinstance(each, Declare) and each.value
    ]
    gates = [each for each in loop.body if not isinstance(each, Declare | Do)]
    if len(gates) != 1 or not isinstance(gate := gates[0], If) or gate.otherwise:
        return None
    moves = []
    for statement in gate.then:
        update = update_of(statement, analysis.before(statement))
        if (
            not (update and isinstance(update.target, Index) and isinstance(update.term, Index))
            or update.companions
            or update.guards
        ):
            return None
        to, origin = scope.address(update.target), scope.address(update.term)
        if not (to and origin and to.buffer == origin.buffer) or update.operator not in ("+", "min", "max", "*"):
            return None
        moves.append((to.buffer, update.operator, to.offset.expr, origin.offset.expr))
    is_once_each = len({array for array, *_ in moves}) == len(moves) > 0
    return _Level(locals, scope.value(gate.condition).expr, moves) if is_once_each else None


def _run(level: _Level, held: dict[str, list[int]], values: dict[str, int | float]) -> bool:
    """Each element holds, as bits, the threads whose values are in it. False if one would be counted twice."""
    for thread in range(len(next(iter(held.values())))):
        own = {**values, _THREAD: thread}
        for name, value in level.locals:
            own[name] = evaluated(value, own) or 0
        if (is_taken := evaluated(level.condition, own)) is None:
            return False
        for array, _, *places in level.moves if is_taken else ():
            to, origin = (evaluated(each, own) for each in places)
            elements = held[array]
            if not (
                isinstance(to, int)
                and isinstance(origin, int)
                and 0 <= min(to, origin) <= max(to, origin) < len(elements)
            ):
                return False
            if elements[to] & elements[origin]:
                return False
            elements[to] |= elements[origin]
    return True
