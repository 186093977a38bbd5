"""Calls in host code: small helpers are run, and anything else may have set what it was handed."""

from collections.abc import Sequence

from warpwise.workload.c_types import AUTO, SPELLING, TypeName
from warpwise.workload.library import call_library
from warpwise.workload.state import Frame
from warpwise.workload.statements import MAX_STEPS, Jump, Statements
from warpwise.workload.tensors import Tensor
from warpwise.workload.terms import EXITS, NOTHING, Function, Term
from warpwise.workload.values import (
    NO_ROOTS,
    UNKNOWN,
    Address,
    Cell,
    Memory,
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
        self.steps += len(term.parts) // 2
        if name in EXITS:
            raise Jump("exit")
        if term.asserts:
            holds = self.test(term.parts[0])
            if isinstance(holds, Number) and not holds.value:
                raise Jump("exit", steers=holds.sources)
            return UNKNOWN
        if type := self.type_named(Term("name", name)):
            return self.cast(self.resolve(term.type) if term.type else type, Term("braces", parts=term.parts))
        has_time = self.depth < MAX_CALL_DEPTH and self.steps < MAX_STEPS
        if has_time and (closure := self.frame.closures.get(name)) and closure.accepts(term):
            return self._call_helper(closure, term, self._visible())
        if has_time and self.frame.owner and (method := self.program.method(self.frame.owner, term)):
            return self._call_helper(method, term, self.frame.scopes[0])
        if has_time and (function := self.program.helper(term)):
            return self._call_helper(function, term)
        result = call_library(self, term)
        return self._call_unknown(term) if result is None else result

    def method(self, term: Term, name: str | None = None) -> Value:
        """An accessor such as `x.size(0)` or `v.data()` gives the same value each time; `name` is its first holder."""
        owner = self.object(term.parts[0])
        if isinstance(owner.value, Record) and owner.type == AUTO:
            owner.type = owner.value.owner.type
        if owner.type.is_tensor or owner.type.is_accessor or "packed_accessor" in term.text:
            self.read(owner)
            if (result := Tensor(self, owner).method(term, name)) is not None:
                return result
        if (result := self._call_method(owner, term)) is not None:
            return result
        arguments = [self.evaluate(part) for part in term.parts[1:]]
        if not all(isinstance(argument, Number) for argument in arguments):
            return UNKNOWN
        numbers = (str(argument.value) for argument in arguments if isinstance(argument, Number))
        cell = self.member(owner, term.text + "_".join(numbers).replace("-", "_back"))
        if cell.value is None and term.text in ("data", "data_ptr", "get"):
            pointee = self.type_named(term.template[0]) if term.template else None
            cell.value = Pointer(Memory(owner.name), pointee or AUTO)
        elif cell.value is None and name:
            cell.name = name
        return self.read(cell)

    def _call_method(self, owner: Cell, term: Term) -> Value | None:
        """None unless it is the project's own, and gives something that we can use."""
        fields = self.members(owner.type)
        if not fields or self.depth >= MAX_CALL_DEPTH or self.steps >= MAX_STEPS:
            return None
        call = term.without_object
        method = self.program.method(owner.type.name, call)
        members = {name: self.member(owner, name) for name in fields}
        result = self._call_helper(method, call, {"this": owner, **members}) if method else UNKNOWN
        return None if result == UNKNOWN else result

    def _visible(self) -> dict[str, Cell]:
        return {name: cell for scope in self.frame.scopes for name, cell in scope.items()}

    def unset_accessor(self, cell: Cell) -> Value:
        cell.value = Record(cell)
        element, rank = (self.program.template_argument(text) for text in cell.type.arguments[:2])
        return Tensor(self, cell).accessor(self.type_named(element), self.evaluate(rank))

    def template_frame(self, type: TypeName) -> Frame:
        struct = self.program.struct(type.name)
        if struct is None or not struct.template:
            return self.frame
        frame = Frame(type.stem, named=False)
        meanings = [self._meaning(self.program.template_argument(text)) for text in type.arguments]
        with self.within(frame):
            self._bind_templates(Function(type.stem, struct.template, (), NOTHING), meanings, ())
        return frame

    def run_constructor(self, cell: Cell, constructors: Sequence[Function], call: Term) -> None:
        fitting = [each for each in constructors if each.accepts(call)]
        # Overloads that differ only in their parameters' types are taken to do the same.
        signatures = {tuple(parameter.text for parameter in each.parameters) for each in fitting}
        if len(signatures) != 1 or self.depth >= MAX_CALL_DEPTH:
            return
        members = {name: self.member(cell, name) for name in self.members(cell.type) or ()}
        self._call_helper(fitting[0], call, {"this": cell, **members})

    def _call_unknown(self, term: Term) -> Value:
        for index, part in enumerate(term.parts):
            is_only_read = index > 0 and term.text.startswith(("cudaMemcpy", "memcpy"))
            if part.kind == "name":
                cell = self.local(part.text)
                if cell and cell.type.is_pointer and isinstance(cell.value, Number):
                    self.forget(cell)  # A null pointer is passed by reference, to be allocated.
            elif isinstance(value := self.evaluate(part), Address) and not is_only_read:
                self.forget(value.cell)
        return UNKNOWN

    def _call_helper(self, function: Function, term: Term, members: dict[str, Cell] | None = None) -> Value:
        caller, steers = self.frame, NO_ROOTS
        arguments = self.enter(function, term, named=False)
        self.frame.scopes.insert(0, members or {})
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
        frame = Frame(function.name, named, owner=function.owner)
        function, explicit = function.unpacked(call), [self._meaning(part) for part in call.template]
        pairs = list(zip(function.parameters, call.parts, strict=False))
        cells = [self._argument(parameter.type or AUTO, part) for parameter, part in pairs]
        values = [self.read(cell) for cell in cells]
        self.frame = frame
        self._bind_templates(function, explicit, values)
        for (declared, part), cell, value in zip(pairs, cells, values, strict=True):
            type = declared.type or AUTO
            is_converted = type.name == "dim3" and cell.type.name != "dim3" and type.is_const
            if type.is_reference and part.is_place and not is_converted:
                frame.scopes[-1][declared.text] = cell
            else:
                self.store(self.declare(declared.text, type), value)
        for declared in function.parameters[len(pairs) :]:
            self.define(declared)
        return values

    def _meaning(self, argument: Term) -> TypeName | Value:
        """Of a template argument. A function stands for itself, as a type does."""
        is_function = argument.kind == "name" and self.program.is_function(argument.text)
        if is_function and not self.local(argument.text) and argument.text not in self.frame.types:
            return self.resolve(argument.type or TypeName(argument.text))
        return self.type_named(argument) or self.evaluate(argument)

    def _bind_templates(
        self, function: Function, explicit: Sequence[TypeName | Value], values: Sequence[Value]
    ) -> None:
        for index, parameter in enumerate(function.template):
            meaning = explicit[index] if index < len(explicit) else deduce(parameter.name, function.parameters, values)
            if index >= len(explicit) and isinstance(meaning, TypeName) and parameter.type:
                meaning = self.evaluate(self.program.template_argument(meaning.name))
            if meaning is None and parameter.default:
                meaning = self._meaning(parameter.default)
            if isinstance(meaning, TypeName):
                self.frame.types[parameter.name] = meaning
            elif meaning is not None:
                self.frame.scopes[-1][parameter.name] = Cell(None, value=meaning)
            elif parameter.type:
                self.declare(parameter.name, parameter.type)

    def _argument(self, type: TypeName, part: Term) -> Cell:
        return Cell(None, value=self.cast(type, part)) if part.kind == "braces" else self.place(part)


def deduce(name: str, parameters: Sequence[Term], values: Sequence[Value]) -> TypeName | None:
    """The type that a call's arguments give the template parameter."""
    for parameter, value in zip(parameters, values, strict=False):
        declared, actual = parameter.type or AUTO, _type_of(value)
        if declared.name == name and actual and actual.name != "auto" and actual.pointers >= declared.pointers:
            return TypeName(actual.name, actual.pointers - declared.pointers)
        if actual and actual.stem == declared.stem and name in declared.arguments[: len(actual.arguments)]:
            return TypeName(actual.arguments[declared.arguments.index(name)])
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
