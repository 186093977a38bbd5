"""Removes with a temporary the dependences that come only from reusing memory."""

from dataclasses import replace

from warpwise.ir.logic import all_of
from warpwise.ir.nodes import ONE, ZERO, Assign, Body, Choice, Do, Expr, If, Index, Loop, Name
from warpwise.ir.polynomial import atom
from warpwise.ir.tree import find, holds, mapped, names, replaced
from warpwise.port.dependences import Dependences
from warpwise.port.facts import Facts
from warpwise.port.idioms import runs
from warpwise.port.serial import Parameter, Serial
from warpwise.port.touches import Touch


def expanded(found: Dependences, array: str, serial: Serial) -> tuple[Parameter, Body] | None:
    """Each turn of the nest gets its own copy of an array of scratch. The last turn's ends up in the old array."""
    touches = [each for each in found.touches if each.array == array]
    first = touches[0]
    *outer, filling = first.scope.loops[len(found.scope.loops) :]
    is_store = (
        not first.reads
        and first.subscripts == (Name(filling.counter),)
        and any(each is first.statement for each in filling.body)
    )
    if not (outer and is_store and any(each is filling for each in outer[-1].body)) or len(
        first.scope.conditions
    ) > len(found.scope.conditions):
        return None
    loops = [*outer, filling]
    fixed = {*serial.scalars, *serial.context.constants}
    if any((each.start, each.step) != (ZERO, ONE) or not names(each.end) <= fixed for each in loops):
        return None
    if not all(holds(outer[-1], each.node) and _is_filled(found, each, filling, serial) for each in touches):
        return None
    shape = tuple(each.end for each in loops)
    copies = Parameter(
        serial.names.fresh(f"{array}_copies"), serial.arrays[array].type.plain, "", True, shape[0], shape[1:]
    )

    def element(turn: list[Expr], at: Expr) -> Expr:
        result: Expr = Name(copies.name)
        for each in (*turn, at):
            result = Index(result, mapped(each, replace))
        return result

    own: list[Expr] = [Name(each.counter) for each in outer]
    nest = replaced(found.loop, *((each.node, element(own, each.subscripts[0])) for each in touches))
    at = Name(filling.counter)
    keeping = replace(
        filling, body=(Do(Assign("=", Index(Name(array), at), element([each.end - 1 for each in outer], at))),)
    )
    is_needed = serial.arrays[array].host or array in names(
        replaced(serial.body, *((each, ()) for each in serial.body if each == found.loop))
    )
    return copies, (nest, If(all_of(map(runs, outer)), (keeping,))) if is_needed else (nest,)


def _is_filled(found: Dependences, touch: Touch, filling: Loop, serial: Serial) -> bool:
    """Whether the turn has stored to that element by then."""
    if len(touch.subscripts) != 1 or touch.offset is None:
        return False
    if holds(filling, touch.node):
        return touch.offset == atom(filling.counter)
    facts, scope = Facts(found.analysis, serial.requirements).enter(touch.scope), touch.scope
    return facts.holds(touch.offset, scope) and facts.holds(scope.value(filling.end) - touch.offset - 1, scope)


def through_a_copy(found: Dependences, serial: Serial) -> tuple[Parameter, Body] | None:
    """Where turns only overwrite what earlier ones have read, all the values are worked out before any is stored."""
    loop, stores = found.loop, [each for each in found.touches if each.writes]
    match loop.body:
        case (Do(Assign("=", target, value)) as statement,) if len(stores) == 1 and stores[0].node is target:
            type = stores[0].scope.type_of(target).plain
            is_known = loop.step == ONE and names((loop.start, loop.stop)) <= {
                *serial.scalars,
                *serial.context.constants,
            }
            is_free = not found.runs_back(stores, found.touches) and not any(
                find(target.index if isinstance(target, Index) else target, Index)
            )
            if type.scalar and is_known and is_free and not found.variables:
                count = Choice(runs(loop), loop.end - loop.start, ZERO)
                copy = Parameter(serial.names.fresh(f"{stores[0].array}_next"), type, "", True, count)
                slot = Index(Name(copy.name), Name(loop.counter) - loop.start)
                moves = (Assign("=", slot, value), Assign("=", target, slot))
                return copy, tuple(
                    mapped(replace(loop, body=(replace(statement, expr=each),)), replace) for each in moves
                )
    return None
