"""Calls in host code: small helpers are run, and anything else may have set what it was handed."""

from collections.abc import Sequence

from warpwise.workload.arithmetic import truth
from warpwise.workload.c_types import AUTO, SPELLING, TypeName
from warpwise.workload.library import call_library
from warpwise.workload.state import Frame
from warpwise.workload.statements import MAX_STEPS, Jump, Statements
from warpwise.workload.terms import EXITS, Function, Term
from warpwise.workload.values import (
    NO_ROOTS,
    UNKNOWN,
    Address,
    Cell,
    Number,
    Pointer,
    Record,
    Value,
    unknown_from,
)

MAX_CALL_DEPTH = 8


class Calls(Statements):
    depth = 0

    def call(self, term: Term) -> Value:
        name = term.text
        if name in EXITS:
            raise Jump("exit")
        if name == "assert" and term.parts:
            holds = truth(self.evaluate(term.parts[0]))
            if isinstance(holds, Number) and not holds.value:
                raise Jump("exit", steers=holds.sources)
            return UNKNOWN
        if type := self.type_named(Term("name", name)):
            return self.cast(type, Term("braces", parts=term.parts))
        function = self.program.helper(term)
        if function and self.depth < MAX_CALL_DEPTH and self.steps < MAX_STEPS:
            return self._call_helper(function, term)
        result = None if function else call_library(self, term)
        return self._call_unknown(term) if result is None else result

    def _call_unknown(self, term: Term) -> Value:
        for part in term.parts:
            if part.kind == "name":
                cell = self.local(part.text)
                if cell and cell.type.is_pointer and isinstance(cell.value, Number):
                    self.forget(cell)  # A null pointer is passed by reference, to be allocated.
            elif isinstance(value := self.evaluate(part), Address) and not term.text.startswith("cudaMemcpy"):
                self.forget(value.cell)
        return UNKNOWN

    def _call_helper(self, function: Function, term: Term) -> Value:
        caller, steers = self.frame, NO_ROOTS
        arguments = self.enter(function, term, named=False)
        self.depth += 1
        returned: Value = UNKNOWN
        try:
            self.run(function.body)
        except Jump as jump:
            if jump.kind == "exit" and not self.frame.in_doubt:
                raise
            returned, steers = jump.value, jump.steers
        finally:
            callee, self.frame = self.frame, caller
            self.depth -= 1
        if not isinstance(returned, Number):
            return returned
        if callee.in_doubt:
            return unknown_from(*arguments)
        # An early return that was not taken has chosen the result too.
        given = (argument.sources for argument in arguments if isinstance(argument, Number))
        return returned.steered(steers.union(*given))

    def enter(self, function: Function, call: Term, *, named: bool) -> list[Value]:
        """Evaluates the call's arguments, and moves into a frame of the function with them."""
        frame = Frame(function.name, named)
        explicit = [self.type_named(part) or self.evaluate(part) for part in call.template]
        pairs = list(zip(function.parameters, call.parts, strict=False))
        cells = [self._argument(parameter.type or AUTO, part) for parameter, part in pairs]
        values = [self.read(cell) for cell in cells]
        self.frame = frame
        for parameter, meaning in zip(function.template, explicit, strict=False):
            self.bind_template(parameter.name, meaning)
        for parameter in function.template[len(explicit) :]:
            if deduced := deduce(parameter.name, function.parameters, values):
                frame.types[parameter.name] = deduced
            elif parameter.default:
                self.bind_template(
                    parameter.name, self.type_named(parameter.default) or self.evaluate(parameter.default)
                )
        for (declared, part), cell, value in zip(pairs, cells, values, strict=True):
            type = declared.type or AUTO
            if type.is_reference and part.is_place:
                frame.scopes[-1][declared.text] = cell
            else:
                self.store(self.declare(declared.text, type), value)
        for declared in function.parameters[len(pairs) :]:
            self.define(declared)
        return values

    def bind_template(self, name: str, meaning: TypeName | Value) -> None:
        if isinstance(meaning, TypeName):
            self.frame.types[name] = meaning
        else:
            self.frame.scopes[-1][name] = Cell(None, value=meaning)

    def _argument(self, type: TypeName, part: Term) -> Cell:
        return Cell(None, value=self.cast(type, part)) if part.kind == "braces" else self.place(part)


def deduce(name: str, parameters: Sequence[Term], values: Sequence[Value]) -> TypeName | None:
    """The type that a call's arguments give the template parameter."""
    for parameter, value in zip(parameters, values, strict=False):
        declared, actual = parameter.type or AUTO, _type_of(value)
        if declared.name == name and actual and actual.name != "auto" and actual.pointers >= declared.pointers:
            return TypeName(actual.name, actual.pointers - declared.pointers)
    return None


def _type_of(value: Value) -> TypeName | None:
    if isinstance(value, Number):
        return TypeName(SPELLING[value.type])
    if isinstance(value, Pointer):
        return TypeName(value.pointee.name, value.pointee.pointers + 1)
    if isinstance(value, Address):
        return TypeName(value.cell.type.name, value.cell.type.pointers + 1)
    if isinstance(value, Record):
        return value.owner.type
    type = value.copy_of and value.copy_of.type
    return TypeName(SPELLING[type]) if type else None
