"""Loops whose turns may write the same element: as atomic updates, or with the last turn's store alone."""

from dataclasses import dataclass, replace

from warpwise.ir.building import code, expr
from warpwise.ir.nodes import ONE, ZERO, Assign, Body, Call, Cast, Do, Expr, If, Index, Loop, Name, Stmt, Unary
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, holds, mapped
from warpwise.ir.types import INT, LONG, Type
from warpwise.ir.updates import Update, update_of
from warpwise.port.dependences import Dependences
from warpwise.port.serial import Names, Parameter
from warpwise.port.slices import sliced
from warpwise.port.touches import Touch

_WORDS = ("int", "unsigned", "int64", "uint64")
_ATOMICS = {
    "+": ("atomicAdd", (*_WORDS, "float", "double")), "min": ("atomicMin", _WORDS), "max": ("atomicMax", _WORDS),
    "&": ("atomicAnd", _WORDS), "|": ("atomicOr", _WORDS), "^": ("atomicXor", _WORDS),
}  # fmt: skip
_WIDE = Type("unsigned long long")


def is_indirect(touch: Touch) -> bool:
    """Whether more than the counters and the sizes choose its element."""
    counters = [each.counter for each in touch.scope.loops]

    def is_plain(part: Expr) -> bool:
        return isinstance(part, Name) and (part.text in counters or not touch.scope.varies(part, *counters))

    return touch.offset is None or not all(map(is_plain, touch.offset.atoms))


def atomic_updates(found: Dependences, array: str) -> list[tuple[Stmt, Body]] | None:
    """Each statement that touches the array and its atomic form, if they all commute."""
    touches = [each for each in found.touches if each.array == array]
    updates: list[Update] = []
    for statement in find(found.loop.body, Stmt):
        own = [each for each in touches if holds(statement, each.node)]
        update = update_of(statement, found.analysis.before(statement)) if own else None
        if update and not any(holds(each.statement, statement) for each in updates):
            places = [each for each in find(statement, Expr) if each == update.target]
            if not update.companions and all(holds(places, each.node) for each in own):
                updates.append(update)
    is_whole = all(any(holds(each.statement, touch.node) for each in updates) for touch in touches)
    if not is_whole or len({each.operator for each in updates}) != 1:
        return None
    calls = [_atomic(each, found.analysis.before(each.statement)) for each in updates]
    return [(each.statement, call) for each, call in zip(updates, calls, strict=True) if call] if all(calls) else None


def _atomic(update: Update, scope: Scope) -> Body | None:
    name, types = _ATOMICS.get(update.operator, ("", ()))
    type, term = scope.type_of(update.target).plain, update.term
    given = scope.type_of(term)
    is_narrowed = update.operator in ("min", "max") and (given.size_bytes or 8) > (type.size_bytes or 0)
    if type.scalar not in types or (type.is_integer and not given.is_integer) or is_narrowed:
        return None
    address: Expr = Unary("&", update.target)
    if type.is_integer and type.size_bytes == 8:
        type = LONG if type.scalar == "int64" and update.operator in ("min", "max") else _WIDE
        address = Cast(replace(type, pointers=1), address)
    if given.scalar != type.scalar and not (term.whole is not None and type.scalar == "int"):
        term = Cast(type, term)
    body: Body = (Do(Call(Name(name), (address, term)), layout=replace(update.statement.layout, shape="braces")),)
    for guard in reversed(update.guards):
        body = (If(guard, body),)
    return body


@dataclass(frozen=True)
class Election:
    """Of the turns that store to one element, the last is found first, and it alone stores."""

    owners: Parameter
    count: Parameter
    clearing: Loop
    claiming: Loop
    stores: list[tuple[Stmt, Body]]


def election(found: Dependences, array: Parameter, fresh: Names) -> Election | None:
    loop, analysis = found.loop, found.analysis
    touches = [each for each in found.touches if each.array == array.name]
    is_plain = all(
        isinstance(each.statement, Do)
        and isinstance(each.statement.expr, Assign)
        and each.statement.expr.target is each.node
        and len(each.subscripts) == 1
        and not each.reads
        for each in touches
    )
    if not is_plain or not any(map(is_indirect, touches)) or not array.host:
        return None
    type = INT if found.scope.resolved(loop.type).scalar == "int" else _WIDE
    count = Parameter(fresh.fresh(f"{array.name}_count"), LONG, "", counts=array.name)
    owners = Parameter(fresh.fresh(f"{array.name}_turns"), type, "", True, Name(count.name))
    turn = Name(loop.counter) - loop.start + 1
    turn = turn if type == INT else Cast(type, turn)
    slots = [Index(Name(owners.name), mapped(each.subscripts[0], replace)) for each in touches]
    claims = [
        (each.statement, code("atomicMax(&$slot, $turn);", slot=slot, turn=turn))
        for each, slot in zip(touches, slots, strict=True)
    ]
    claiming = mapped(replace(loop, body=sliced(analysis, loop.body, claims)), replace)
    loaded = {
        name
        for each in find(claiming, Index)
        if isinstance(each.base, Name)
        for name in analysis.effects.buffers_behind(each.base.text)
    }
    if loaded & analysis.effects.stored(loop):
        return None
    at = fresh.fresh("slot")
    clearing = Loop(LONG, at, ZERO, Name(count.name), ONE, code("$owners[$at] = 0;", owners=owners.name, at=at))
    stores: list[tuple[Stmt, Body]] = [
        (each.statement, (If(expr("$slot == $turn", slot=slot, turn=turn), (replace(each.statement),)),))
        for each, slot in zip(touches, slots, strict=True)
    ]
    return Election(owners, count, clearing, claiming, stores)
