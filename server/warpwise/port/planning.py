"""Decides which loops become kernels, and which stay on the host around their launches."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from warpwise.ir.jumps import exits
from warpwise.ir.nodes import ONE, Assign, Body, Declare, Do, If, Jump, Loop, Name, Stmt, While
from warpwise.ir.polynomial import atom
from warpwise.ir.reductions import Reduction
from warpwise.ir.tree import declared, find, laid_out, mapped, names, replaced, substituted
from warpwise.ir.types import BOOL
from warpwise.port.costs import cost, trips, work
from warpwise.port.declining import BeyondAnalysisError, beyond_analysis
from warpwise.port.dependences import Dependences
from warpwise.port.explaining import why_not_counted, why_not_parallel
from warpwise.port.facts import Facts
from warpwise.port.folding import as_fold, as_scan, reductions_in
from warpwise.port.idioms import IDIOMS, fixed_cells
from warpwise.port.mapping import as_map, turns_of
from warpwise.port.reshaping import distributed, fused
from warpwise.port.scattering import atomic_updates, election, is_indirect
from warpwise.port.scratch import expanded, through_a_copy
from warpwise.port.serial import Parameter, Serial
from warpwise.port.steps import Fold, Kernel, Map, Scan, Single
from warpwise.port.surroundings import Surroundings

_SERIAL_SHARE = 1 / 1000
"""Of the function's work, the most that a loop which is left to one thread may have."""
_WORTH_A_LAUNCH = 32
_MOST_TRIED = 400


@dataclass(frozen=True)
class Plan:
    serial: Serial
    """With the temporaries and the parameters that the plan adds."""
    body: Body


def plan(serial: Serial, keeps_order: bool = False) -> Plan:
    """Raises BeyondAnalysisError for the first loop that it cannot make parallel.

    With `keeps_order`, no sum of floats is regrouped.
    """
    if leaving := next((each for each in find(serial.body, Jump) if each.keyword == "return"), None):
        raise beyond_analysis(
            "it returns from inside a loop, so whether a turn runs depends on those before it", leaving
        )
    planner = _Planner(serial, keeps_order)
    body = planner.block(serial.body, Surroundings.of(serial))
    if not _launches_in_parallel(body):
        raise planner.left_serial[0]
    used = names(body)
    added = [each for each in planner.added if each.name in used]
    parameters = (*serial.parameters, *(each for each in added if not each.is_array))
    return Plan(
        replace(
            serial, parameters=parameters, temporaries=(*serial.temporaries, *(each for each in added if each.is_array))
        ),
        body,
    )


def _launches_in_parallel(body: Body) -> bool:
    return any(not isinstance(each, Single) for each in find(body, Kernel))


class _Planner:
    def __init__(self, serial: Serial, keeps_order: bool) -> None:
        self._keeps_order = keeps_order
        self.added: list[Parameter] = []
        self.left_serial: list[BeyondAnalysisError] = []
        self._names, self._scope = serial.names, serial.scope
        self._work = work(serial.body, self._scope)
        self._tried = 0
        self._walking: list[Stmt] = []

    def block(self, body: Body, around: Surroundings) -> Body:
        steps: list[Stmt] = []
        for statement in body:
            if isinstance(statement, Declare) and statement.type.base == "auto" and statement.value:
                statement = replace(statement, type=around.scope.type_of(statement.value).plain)
            steps += self._statement(statement, around)
            around = around.after(statement)
        return tuple(steps)

    def _statement(self, statement: Stmt, around: Surroundings) -> Body:
        if not any(isinstance(each, Loop | While) for each in find(statement, Stmt)):
            return (statement,)
        if isinstance(statement, If):
            return self._branch(statement, around)
        assert isinstance(statement, Loop | While)
        try:
            steps = self._loop(statement, around) if isinstance(statement, Loop) else self._host_loop(statement, around)
        except BeyondAnalysisError as error:
            repeats = 1.0
            for each in around.loops:
                repeats *= trips(each, self._scope)
            if repeats * work((statement,), self._scope) > self._work * _SERIAL_SHARE:
                raise
            self.left_serial.append(error)
            return (Single((statement,)),)
        comments = (*statement.layout.comments, *filter(None, [statement.layout.beside.strip()]))
        return (laid_out(steps[0], comments=comments, beside=""), *steps[1:]) if steps else ()

    def _branch(self, statement: If, around: Surroundings) -> Body:
        if around.is_on_host(statement.condition):
            other = If(around.scope.negated(statement.condition), ())
            return (
                replace(
                    statement,
                    then=self.block(statement.then, around.inside(statement)),
                    otherwise=self.block(statement.otherwise, around.inside(other)),
                ),
            )
        flag = Declare(BOOL, self._names.fresh("is_taken"), statement.condition, layout=statement.layout)
        sides = ((statement.then, Name(flag.name)), (statement.otherwise, around.scope.negated(Name(flag.name))))
        body = (flag, *(new for side, test in sides for each in side for new in _guarded(each, If(test, ()))))
        for each in body:
            around = around.with_variable(each) if isinstance(each, Declare) else around
        return self.block(mapped(body, replace), around)

    def _loop(self, loop: Loop, around: Surroundings, may_split: bool = True) -> Body:
        self._tried += 1
        found = around.dependences(loop)
        options = list(self._kernels(found, around))
        inner = (
            Dependences(found.analysis, each, around.serial.requirements, around.serial.aliases)
            for each in find(loop.body, Loop)
        )
        is_flat = bool(options) and not any(each.is_parallel or not found.is_parallel for each in inner)
        if self._tried < _MOST_TRIED and not is_flat:
            options += self._rearranged(found, around, may_split, is_needed=not options)
        if options:
            return min(options, key=lambda each: cost(each, self._scope))
        return self._host_loop(loop, around, found)

    def _kernels(self, found: Dependences, around: Surroundings) -> Iterator[Body]:
        """The ways to run the whole loop as one step."""
        loop = found.loop
        indirect = {each.array for each in found.touches if each.array in found.arrays and is_indirect(each)}
        if step := None if indirect else as_map(loop, around):
            yield (step,)
        if found.is_parallel or found.exit or (reductions := reductions_in(found)) is None:
            return
        if self._keeps_order and any(
            each.operator in "+*" and found.scope.resolved(each.type).is_float for each in reductions
        ):
            return
        if any(each.is_running for each in reductions):
            yield from ((each,) for each in filter(None, [as_scan(found, reductions)]))
            return
        # An element that every turn updates is better reduced, and sums by rows or columns better rearranged.
        is_regular = not (indirect or reductions) and any(find(loop.body, Loop))
        if any(fixed_cells(found)) or (is_regular and (step or len(distributed(loop, around)) > 1)):
            return
        yield from filter(None, [self._with_collisions(found, reductions, around)])

    def _with_collisions(self, found: Dependences, reductions: list[Reduction], around: Surroundings) -> Body | None:
        """For a loop whose turns may meet in its scalars, and in arrays that they update or store to."""
        first: list[Stmt] = []
        changes: list[tuple[Stmt, Body]] = []
        for name in found.arrays:
            if atomics := atomic_updates(found, name):
                changes += atomics
            elif elected := election(found, around.serial.arrays[name], self._names):
                self.added += (elected.count, elected.owners)
                first += (_flat_map(each, around) for each in (elected.clearing, elected.claiming))
                changes += elected.stores
            else:
                return None
        loop = replaced(found.loop, *changes)
        if reductions:
            fold = as_fold(loop, found, reductions, self._names)
            return (*first, replace(fold, is_nested=not first and self._is_nested(found, fold, around)))
        step = _flat_map(loop, around) if first else as_map(loop, around, found.arrays.keys())
        return (*first, step) if step else None

    def _is_nested(self, found: Dependences, fold: Fold, around: Surroundings) -> bool:
        """Whether the threads of a block may share the loop inside."""
        *lead, inner = found.loop.body
        is_plain = all(isinstance(each, Declare) and each.name not in around.assigned for each in lead)
        if (
            not (is_plain and isinstance(inner, Loop))
            or fold.carried.turns
            or trips(inner, self._scope) < _WORTH_A_LAUNCH
        ):
            return False
        own = Dependences(found.analysis, inner, around.serial.requirements, around.serial.aliases)
        return not own.exit and own.variables <= found.variables and own.arrays.keys() <= found.arrays.keys()

    def _rearranged(self, found: Dependences, around: Surroundings, may_split: bool, is_needed: bool) -> Iterator[Body]:
        """The ways to run it as several."""
        if may_split and len(pieces := distributed(found.loop, around)) > 1:
            with suppress(BeyondAnalysisError):
                yield self._pieces(pieces, around)
        if found.is_parallel or found.exit:
            return
        for body, inside in self._rewritten(found, around, is_needed):
            with suppress(BeyondAnalysisError):
                if _launches_in_parallel(steps := self.block(body, inside)) and not any(find(steps, Single)):
                    yield steps
                    return

    def _rewritten(
        self, found: Dependences, around: Surroundings, is_needed: bool
    ) -> Iterator[tuple[Body, Surroundings]]:
        for idiom in IDIOMS:
            if body := idiom(found, self._names):
                inside = around
                for each in find(body, Declare):
                    inside = inside if each.name in declared(found.loop) else inside.with_variable(each)
                yield body, inside
        copies = [expanded(found, array, around.serial) for array in found.arrays if not found.variables]
        for temporary, body in filter(None, (*copies, through_a_copy(found, around.serial))):
            self.added.append(temporary)
            serial = replace(around.serial, temporaries=(*around.serial.temporaries, temporary))
            yield body, replace(around, serial=serial)
        if is_needed and (parts := _around_a_pivot(found, around)):
            yield parts, around

    def _pieces(self, pieces: list[Loop], around: Surroundings) -> Body:
        """Neighbours go back together where that costs no more."""
        done: list[tuple[Loop, Body]] = []
        for piece in pieces:
            steps = self._loop(piece, around, may_split=False)
            if done:
                both = fused(done[-1][0], piece)
                together = next(self._kernels(around.dependences(both), around), None)
                if together and cost(together, self._scope) <= cost((*done[-1][1], *steps), self._scope):
                    done[-1] = both, together
                    continue
            done.append((piece, steps))
        return tuple(step for _, steps in done for step in steps)

    def _host_loop(self, loop: Loop | While, around: Surroundings, found: Dependences | None = None) -> Body:
        """Its turns run in order, each as launches of its own."""
        refusal = why_not_parallel(found) if found else why_not_counted(loop)
        head = replace(loop, body=())
        if (
            not around.is_on_host(head)
            or any(exits(loop.body))
            or not any(isinstance(each, Loop) for each in find(loop.body, Stmt))
        ):
            raise refusal
        inside = around.inside(loop) if isinstance(loop, Loop) else around
        for each in loop.setup if isinstance(loop, While) else ():
            inside = inside.after(each)
        steps = self.block(loop.body, inside)
        wide = [each for each in find(steps, Kernel) if self._is_wide(each)]
        if found and _walks_arrays(found):
            # A launch for each element of a recurrence, or for each of a matrix, would be slower than any CPU.
            is_deep = any(each in self._walking for each in find(steps, Loop))
            if is_deep or all(isinstance(each, Fold) for each in wide):
                raise refusal
            self._walking.append(replace(loop, body=steps))
        if not wide:
            raise refusal
        return (replace(loop, body=steps),)

    def _is_wide(self, kernel: Kernel) -> bool:
        loops = find(kernel.loop, Loop) if isinstance(kernel, Map | Scan | Fold) else ()
        return any(trips(each, self._scope) >= _WORTH_A_LAUNCH for each in loops)


def _flat_map(loop: Loop, around: Surroundings) -> Map:
    return Map(loop, (turns_of(loop),) * around.is_on_host(replace(loop, body=())))


def _walks_arrays(found: Dependences) -> bool:
    """Whether its counter picks the elements that it writes, as a time loop's does not."""
    return any(
        each.writes
        and each.array in found.arrays
        and (each.offset is None or each.scope.varies(each.offset, found.loop.counter))
        for each in found.touches
    )


def _guarded(statement: Stmt, guard: If) -> Body:
    """The test goes inside the loops, where the threads can make it."""
    match statement:
        case Declare(type, name, value) if value is not None and not statement.extents:
            return Declare(type.plain, name), replace(guard, then=(Do(Assign("=", Name(name), value)),))
        case Declare():
            return (statement,)
        case Loop(body=(Loop() as inner,)):
            return (replace(statement, body=_guarded(inner, guard)),)
        case Loop():
            return (replace(statement, body=(replace(guard, then=statement.body),)),)
        case If() | While() if any(isinstance(each, Loop | While) for each in find(statement, Stmt)):
            raise beyond_analysis("whether this loop runs depends on data that only the device has", statement)
    return (replace(guard, then=(statement,)),)


def _around_a_pivot(found: Dependences, around: Surroundings) -> Body | None:
    """The turns before an outer loop's counter, that turn, and those after it, if only that one links the rest."""
    loop, scope = found.loop, found.analysis.inside(found.loop)
    for outer in around.loops if loop.step == ONE and not found.variables else ():
        pivot, facts = Name(outer.counter), Facts(found.analysis).enter(found.scope)
        gaps = (atom(pivot) - scope.value(loop.start), scope.value(loop.end) - atom(pivot) - 1)
        if outer.counter in names(loop.body) and all(facts.holds(each, found.scope) for each in gaps):
            before, after = replace(loop, stop=pivot, is_inclusive=False), replace(loop, start=pivot + 1)
            if around.dependences(before).is_parallel and around.dependences(after).is_parallel:
                return mapped((before, *substituted(loop.body, {loop.counter: pivot}), after), replace)
    return None
