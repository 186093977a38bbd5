"""From a function in its file to a `Serial`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.effects import Effects
from warpwise.ir.nest import Context, Nest
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Body,
    Call,
    Declare,
    Do,
    Expr,
    Function,
    Index,
    Loop,
    Name,
    Stmt,
    While,
)
from warpwise.ir.scope import Scope
from warpwise.ir.style import style_of
from warpwise.ir.tree import declared, find, names, renamed
from warpwise.port.containers import container_of
from warpwise.port.declining import DeclinedError
from warpwise.port.generalising import generalised, large_constants
from warpwise.port.helpers import Helpers, in_file
from warpwise.port.inlining import (
    Inliner,
    formula_of,
    free_names,
    takes_memory,
    with_callees,
    with_names,
    with_returns_as,
)
from warpwise.port.library import with_algorithms_as_loops, with_device_maths
from warpwise.port.locating import Located
from warpwise.port.loops import with_plain_loops
from warpwise.port.obstacles import check_runs_on_device, check_sizeof
from warpwise.port.places import Places, without_references
from warpwise.port.prologue import split_prologue
from warpwise.port.reading import Reader
from warpwise.port.serial import VOID, Names, Parameter, Serial, Swap
from warpwise.port.swaps import with_swapped_names, with_swaps
from warpwise.port.temporaries import with_temporaries
from warpwise.source.file import SourceFile

RESERVED = ("stream", "status", "grid", "block")
"""What the launcher and the wrapper call their own variables, and `min` and `max`, which they call."""


@dataclass(frozen=True)
class Lowered:
    serial: Serial
    located: Located
    function: Function
    """As it was read."""
    reader: Reader
    globals: tuple[str, ...]
    """The variables at file scope that have become parameters."""


def lower(source: SourceFile, located: Located) -> Lowered:
    """Raises DeclinedError for what no kernel can do."""
    with in_file(source.path):
        _check_kind(located)
        reader = Reader(source)
        function = reader.function(located)
        first = _Lowering(reader, located, function, set())
        serial = first.serial()
        if constants := large_constants(with_plain_loops(replace(serial, names=serial.names.copy()))):
            # A helper that uses one of them has to see the parameter too.
            users = {name for name, each in serial.context.constants.items() if _mentions(each, constants, serial)}
            serial = _Lowering(reader, located, function, users | names(constants)).serial()
            serial = generalised(serial, constants)
        return Lowered(serial, located, function, reader, tuple(first.globals))


def _mentions(value: Expr, constants: list[Expr], serial: Serial) -> bool:
    known = serial.context.constants
    return any(
        Name(name) in constants or _mentions(known[name], constants, serial) for name in names(value) & known.keys()
    )


def _check_kind(located: Located) -> None:
    head = located.declaration.head
    is_method = bool(head.qualifiers)
    reasons = {
        "it is CUDA already, or the program's `main`": not located.is_serial,
        "it is a template; port a function that has the types you need": "template" in head.words,
        "it is a member of a class or a namespace that is declared elsewhere; port a free function": is_method,
        "it takes a variable number of arguments": any(each.text == "..." for each in located.head),
    }
    for reason in (reason for reason, holds in reasons.items() if holds):
        raise DeclinedError(reason, located.path, located.line)


class _Lowering:
    def __init__(self, reader: Reader, located: Located, function: Function, lifted: set[str]) -> None:
        self._reader, self._located, self._function, self._lifted = reader, located, function, lifted
        self._vocabulary = reader.vocabulary
        source = reader.source
        own = {*declared(function), *names(function), *RESERVED, "min", "max"}
        self._names = Names({*own, *reader.code.defined_names, *source.macros_at(len(source.data))})
        self.globals: list[str] = []

    def serial(self) -> Serial:
        function = self._function
        prologue = split_prologue(function)
        body, helpers = self._with_helpers(prologue.rest)
        formulas = {each.name: formula for each in helpers if (formula := formula_of(each))}
        style = style_of([*self._located.head, *self._located.body], self._reader.code.tokens, "    ")
        context = Context(style, self._vocabulary.constants, formulas=formulas, aliases=self._vocabulary.aliases)
        whole = replace(function, body=body)
        places = Places(
            without_references(body, Effects(whole).assigned(body)),
            Scope(Nest(whole, context=context)),
            self._names,
            self._located.line,
        )
        outputs = [replace(each, value=None) for each in filter(None, [prologue.returned])]
        for each in function.parameters:
            places.add(each)
        for each in outputs:
            places.add(each, is_shared=True)
        self.globals = sorted(free_names(replace(whole, body=(*outputs, *body))) & self._vocabulary.globals.keys())
        for name in self.globals:
            places.add(self._vocabulary.globals[name], is_shared=True)
        containers = {each.name for each in places.parameters if each.size_name}
        containers |= {each.name for each in body if isinstance(each, Declare) and container_of(each.type)}
        serial = Serial(function.name, tuple(places.parameters), places.body, context, self._names, helpers)
        serial = replace(serial, prologue=prologue.lines, returned=outputs[0].name if outputs else None)
        serial = with_temporaries(serial)
        serial = replace(serial, body=with_algorithms_as_loops(serial.analysis, self._names))
        serial = with_swaps(serial, containers)
        serial = replace(serial, body=with_device_maths(serial.analysis, self._located.is_c))
        check_sizeof(serial.body, {*serial.arrays, *self.globals, *(each.name for each in function.parameters)})
        check_runs_on_device(serial.body, [each.name for each in helpers])
        if not any(isinstance(each, Loop | While) for each in find(serial.body, Stmt)):
            raise DeclinedError("it has no loop", None, self._located.line)
        return _without_unused(self._clear_of_reserved(self._with_result(serial)))

    def _with_helpers(self, body: Body) -> tuple[Body, tuple[Function, ...]]:
        helpers = Helpers(self._reader)
        helpers.follow(body, [self._function.name])
        inlined: dict[str, Function] = {}
        copied: dict[str, tuple[Located, Function]] = {}
        outer = self._lifted | self._vocabulary.globals.keys()
        for name, (located, helper) in helpers.read.items():
            is_tied = free_names(helper) & (outer | inlined.keys()) or "template" in located.declaration.head.words
            if takes_memory(helper) or is_tied or any(each.name in inlined for each in find(helper, Call)):
                inlined[name] = helper
            else:
                copied[name] = located, helper
        new = {name: self._names.fresh(f"{self._function.name}_{name}") for name in copied}
        result: list[Function] = []
        for located, helper in copied.values():
            helper = with_names(helper, new)
            context = Context(constants=self._vocabulary.constants, aliases=self._vocabulary.aliases)
            analysis = Analysis(Nest(helper, tuple(result), context=context), helper)
            result.append(replace(helper, body=with_device_maths(analysis, self._located.is_c)))
            with in_file(located.path):
                check_runs_on_device(result[-1].body, new.values(), allows_switch=True)
        return with_callees(Inliner(inlined, self._names, self._vocabulary.scope()).inlined(body), new), tuple(result)

    def _with_result(self, serial: Serial) -> Serial:
        """A `return` in a loop is left for the planner to decline, so that the model still has a reference."""
        type = self._function.result.plain
        if type == VOID or serial.returned:
            return replace(serial, body=with_returns_as(serial.body, Do))
        if not serial.scope.resolved(type).scalar:
            raise DeclinedError(
                f"it returns a `{type}`, and only a number or a vector can come back", None, self._located.line
            )
        name = self._names.fresh("result", "returned")
        body = with_returns_as(serial.body, lambda value: Do(Assign("=", Index(Name(name), ZERO), value)))
        result = Parameter(name, type, f"&{name}", True, ONE, length="1")
        return replace(serial, body=body, parameters=(*serial.parameters, result), result=name)

    def _clear_of_reserved(self, serial: Serial) -> Serial:
        clashing = sorted({*declared(serial.body), *serial.arrays, *serial.scalars} & {*RESERVED, "min", "max"})
        new = {name: self._names.fresh(f"{name}_value", f"own_{name}") for name in clashing}
        return _renamed(serial, new) if new else serial


def _renamed(serial: Serial, new: dict[str, str]) -> Serial:
    def changed(parameters: Iterable[Parameter]) -> tuple[Parameter, ...]:
        return tuple(
            replace(
                each,
                name=new.get(each.name, each.name),
                rows=each.rows and renamed(each.rows, new),
                row_shape=renamed(each.row_shape, new),
            )
            for each in parameters
        )

    body = with_swapped_names(
        with_callees(renamed(serial.body, new), {new[name]: name for name in ("min", "max") if name in new}), new
    )
    handles = {new.get(name, name): new.get(start, start) for name, start in serial.handles.items()}
    return replace(
        serial,
        body=body,
        parameters=changed(serial.parameters),
        temporaries=changed(serial.temporaries),
        handles=handles,
    )


def _without_unused(serial: Serial) -> Serial:
    shapes = [each for array in serial.arrays.values() for each in (*array.row_shape, array.rows) if each]
    swapped = {name for each in find(serial.body, Swap) for name in (each.first, each.second)}
    used = names((*serial.body, *shapes, *serial.requirements)) | {*serial.handles.values(), *swapped}
    return replace(serial, parameters=tuple(each for each in serial.parameters if each.name in used))
