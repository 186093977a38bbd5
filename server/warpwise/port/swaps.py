"""Exchanges: of two pointers between the steps of a time loop, of two containers, and of two values."""

from dataclasses import replace

from warpwise.ir.building import code
from warpwise.ir.nodes import Assign, Binary, Body, Call, Declare, Do, Expr, Index, Member, Name, Stmt
from warpwise.ir.normalising import in_each_block
from warpwise.ir.tree import find, laid_out, names, replaced
from warpwise.port.library import counted_loop
from warpwise.port.serial import Serial, Swap


def with_swaps(serial: Serial, containers: set[str]) -> Serial:
    """`containers` trade their contents, where pointers trade their addresses."""
    body = in_each_block(serial.body, lambda block: _three_lines(block, serial))
    serial = replace(serial, body=body)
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


def _three_lines(block: Body, serial: Serial) -> Body:
    for at in range(len(block) - 2):
        match block[at : at + 3]:
            case (
                Declare(type, kept, Name() as a) as first,
                Do(Assign("=", target, Name() as b)),
                Do(Assign("=", other, Name(value))),
            ) if (target, other, value) == (a, b, kept) and kept not in names(block[at + 3 :]):
                if type.pointers or a.text in serial.arrays:
                    swap = Do(Call(Name("std::swap"), (a, b)), layout=first.layout)
                    return (*block[:at], swap, *_three_lines(block[at + 3 :], serial))
    return block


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
