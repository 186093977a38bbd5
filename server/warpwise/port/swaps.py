"""Exchanges: of two pointers between the steps of a time loop, of two containers, and of two values."""

from dataclasses import replace
from itertools import pairwise

from warpwise.ir.building import code
from warpwise.ir.nodes import Assign, Binary, Body, Call, Declare, Do, Expr, Index, Member, Name, Stmt
from warpwise.ir.tree import find, laid_out, names, replaced
from warpwise.ir.visiting import blocks
from warpwise.port.library import counted_loop
from warpwise.port.serial import Serial, Swap


def with_swaps(serial: Serial, containers: set[str]) -> Serial:
    """`containers` trade their contents, where pointers trade their addresses."""
    body = serial.body
    for block in blocks(serial.body):
        if (rotated := _rotations(block, serial)) is not block:
            changes = ((each, rotated if each is block[0] else ()) for each in block)
            return with_swaps(replace(serial, body=replaced(body, *changes)), containers)
    lowering = _Lowering(serial, containers)
    body = replaced(body, *((each, new) for each in find(body, Do) if (new := lowering.of(each))))
    swapped = {name for each in find(body, Swap) for name in (each.first, each.second)}
    handles = {
        each.name: each.value.text
        for each in body
        if isinstance(each, Declare) and each.name in swapped and isinstance(each.value, Name)
        if each.value.text in serial.arrays and each.value.text not in swapped
    }
    if swapped - handles.keys() - serial.arrays.keys() or len(set(handles.values())) < len(handles):
        return serial
    body = replaced(body, *((each, ()) for each in body if isinstance(each, Declare) and each.name in handles))
    return replace(serial, body=body, handles=handles, requirements=tuple(dict.fromkeys(lowering.requirements)))


def with_swapped_names(body: Body, new: dict[str, str]) -> Body:
    changed = ((each, Swap(*(new.get(name, name) for name in (each.first, each.second)))) for each in find(body, Swap))
    return replaced(body, *changed)


def _rotations(block: Body, serial: Serial) -> Body:
    """`kept = a; a = b; b = c; c = kept;` is a swap of `a` with `b`, and then of `b` with `c`."""
    moves = [_move(each) for each in block]
    for at, first in enumerate(moves):
        if first is None or not serial.analysis.before(block[at]).type_of(first[1]).pointers:
            continue
        (kept, source), ring = first, [first[1]]
        for move in moves[at + 1 :]:
            if move is None or move[0] != ring[-1] or ring[-1] == kept:
                break
            ring.append(move[1])
        end = at + len(ring)
        is_private = isinstance(block[at], Declare) or sum(each == kept for each in find(serial.body, Name)) == 2
        if len(ring) > 2 and ring[-1] == kept and kept != source and is_private and kept.text not in names(block[end:]):
            swaps = (Do(Call(Name("std::swap"), pair), layout=block[at].layout) for pair in pairwise(ring[:-1]))
            return (*block[:at], *swaps, *_rotations(block[end:], serial))
    return block


def _move(statement: Stmt) -> tuple[Name, Name] | None:
    match statement:
        case Declare(_, name, Name() as source):
            return Name(name), source
        case Do(Assign("=", Name() as target, Name() as source)):
            return target, source
    return None


class _Lowering:
    def __init__(self, serial: Serial, containers: set[str]) -> None:
        self._serial, self._containers = serial, containers
        self.requirements: list[Expr] = [*serial.requirements]

    def of(self, statement: Do) -> Body | None:
        match statement.expr:
            case Call(Member(a, "swap"), (b,)) | Call(name="swap", arguments=(a, b)):
                new = self._swap(statement, a, b)
            case Assign("=", Name() as a, Name() as b) if {a.text, b.text} <= self._containers:
                new = self._each_element(statement, a, b, "$a = $b;")
            case _:
                return None
        return tuple(laid_out(each, line=statement.layout.line) for each in new)

    def _swap(self, statement: Stmt, a: Expr, b: Expr) -> Body:
        serial = self._serial
        type = serial.analysis.before(statement).type_of(a)
        if isinstance(a, Name) and isinstance(b, Name) and type.pointers:
            is_own = all(any(each.name == name.text for each in serial.temporaries) for name in (a, b))
            if not {a.text, b.text} <= self._containers:
                return (Swap(a.text, b.text),)
            if is_own and serial.arrays[a.text].rows == serial.arrays[b.text].rows:
                return (Swap(a.text, b.text),)
            kept = serial.names.fresh("kept")
            return self._each_element(statement, a, b, f"{type.element.plain} {kept} = $a; $a = $b; $b = {kept};")
        kept = serial.names.fresh("kept")
        return code(f"{type.plain} {kept} = $a; $a = $b; $b = {kept};", a=a, b=b)

    def _each_element(self, statement: Stmt, a: Name, b: Name, text: str) -> Body:
        serial = self._serial
        sizes = [
            Name(each.size_name) if each.size_name else each.rows
            for each in map(serial.arrays.__getitem__, (a.text, b.text))
        ]
        first, second = (each for each in sizes if each is not None)
        if serial.scope.value(first) != serial.scope.value(second):
            self.requirements.append(Binary("==", first, second))
        at = Name(serial.names.fresh("i", "k", "index"))
        body = code(text, a=Index(a, at), b=Index(b, at))
        return (counted_loop(at.text, first, serial.analysis.before(statement), body),)
