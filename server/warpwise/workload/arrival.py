"""Following a route through the host code to its launch."""

import zlib
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from warpwise.domain.device import Device
from warpwise.domain.launch import FLOAT_TYPES
from warpwise.workload import formula
from warpwise.workload.arithmetic import convert, truth
from warpwise.workload.c_types import AUTO, DIM3, SPELLING, TypeName
from warpwise.workload.calls import Calls
from warpwise.workload.program import Program
from warpwise.workload.routes import Route
from warpwise.workload.spec import SpecArgument
from warpwise.workload.state import Bindings
from warpwise.workload.statements import Jump
from warpwise.workload.terms import Function, TemplateParameter, Term
from warpwise.workload.values import (
    ARGUMENT,
    LAUNCH,
    NO_ROOTS,
    STATED,
    UNKNOWN,
    Cell,
    Memory,
    Number,
    Pointer,
    Root,
    Roots,
    Unknown,
    Value,
    unknown_from,
)

Purpose: TypeAlias = Literal["grid", "block", "shared", "template", "integer", "float", "offset", "allocation"]
MAX_NAMED_MEMBERS = 32
"""In a larger struct, unknown array elements are data and get no names."""


@dataclass(frozen=True)
class Passed:
    """One argument of the kernel: its scalars and pointers, each with its byte offset."""

    name: str
    type: TypeName
    leaves: tuple[tuple[int, str, TypeName, Value], ...]
    size_bytes: int | None


@dataclass(frozen=True)
class Arrival:
    """What the host holds when it comes to the launch."""

    grid: tuple[Value, ...]
    block: tuple[Value, ...]
    shared_bytes: Value
    template: tuple[tuple[TemplateParameter, TypeName | Value], ...]
    arguments: tuple[Passed, ...]
    obstacles: tuple[Roots, ...]
    """The roots of each condition that would have led the host elsewhere."""
    wishes: Mapping[Root, int | float]
    """The values at which such conditions would hold."""
    counters: Roots
    divisors: Set[Root]
    margins: Set[Root]
    equal: Mapping[Root, Root]
    """Pairs that the host refuses to go on with unless they are equal."""
    copies: Mapping[str, Root]
    earlier: Mapping[Root, int | float]
    open_types: Mapping[str, TypeName]
    """The type parameters that the file leaves open, as they were filled."""
    symbols: Mapping[str, Value]
    """The integers that the host has copied to variables of the device which the kernel uses."""
    steps: int

    @property
    def has_undefined_value(self) -> bool:
        """Such as an argument that comes from a division by zero."""
        return any(isinstance(value, Unknown) and value.problem for use, value in self.uses() if use != "allocation")

    def uses(self) -> Iterator[tuple[Purpose, Number | Unknown]]:
        return ((purpose, value) for purpose, value in self._uses() if isinstance(value, Number | Unknown))

    def _uses(self) -> Iterator[tuple[Purpose, object]]:
        for argument in self.arguments:
            for _, _, type, value in argument.leaves:
                if isinstance(value, Pointer):
                    yield "offset", value.offset_bytes
                    yield "allocation", value.memory.size_bytes
                elif not type.pointers:
                    yield "float" if type.scalar in FLOAT_TYPES else "integer", value
        yield from (("integer", value) for value in self.symbols.values())
        yield from (("grid", value) for value in self.grid)
        yield from (("block", value) for value in self.block)
        yield from (("template", value) for _, value in self.template)
        yield "shared", self.shared_bytes


def guessed_float(name: str) -> float:
    """Neither 0 nor 1, and as a rule different for each name, so that a dropped or swapped factor shows."""
    return (17 + zlib.crc32(name.encode(errors="replace")) % 43) / 64


class Journey(Calls):
    def __init__(self, program: Program, device: Device, bindings: Bindings) -> None:
        super().__init__(program, device, bindings)
        self.obstacles: list[Roots] = []
        self._wishes: dict[Root, int | float] = {}
        self._counters: set[Root] = set()
        self._open_types: dict[str, TypeName] = {}
        self._equal: dict[Root, Root] = {}
        self._stop: Term | None = None

    def approach(self, route: Route, stop: Term | None = None) -> None:
        """Runs up to the launch, or up to an earlier statement of its function."""
        self._stop = stop
        self._start(route)
        for leg, following in zip(route.legs, (*route.legs[1:], None), strict=True):
            self._seek(leg.function.body, stop.span.start if stop and not following else leg.at_byte)
            if following:
                self.enter(following.function, leg.call, named=True)

    def follow(self, route: Route, kernel: Function, variables: Collection[str]) -> Arrival:
        self.approach(route)
        grid, block = self._extents("grid", route.shape[0]), self._extents("block", route.shape[1])
        shared_bytes = self._settled("shared_bytes", TypeName("size_t"), self.evaluate(route.shape[2]))
        call = route.legs[-1].call
        template, arguments = self._launch(kernel.unpacked(call), call)
        return Arrival(
            grid, block, shared_bytes, template, arguments, tuple(self.obstacles), self._wishes,
            frozenset(self._counters), self.divisors, self.margins, self._equal,
            self.copies, self.earlier, self._open_types, self._symbols(variables), self.steps,
        )  # fmt: skip

    def _symbols(self, variables: Collection[str]) -> dict[str, Value]:
        copied = ((name, cell) for name, cell in self.symbols.items() if name in variables)
        integers = ((name, cell) for name, cell in copied if cell.type.scalar not in (None, *FLOAT_TYPES))
        return {name: self._settled(name, cell.type, self.read(cell)) for name, cell in integers}

    def _start(self, route: Route) -> None:
        function, given = route.legs[0].function.unpacked(route.instance), dict(route.given)
        self.enter(replace(function, parameters=()), route.instance, named=True)
        for index, template in enumerate(function.template):
            explicit = index < len(route.instance.template)
            if template.type is None and not explicit:
                typed = (
                    given.get(each.text) for each in function.parameters if (each.type or AUTO).name == template.name
                )
                stated = next((TypeName(SPELLING[each.type]) for each in typed if each), None)
                self.frame.types[template.name] = self._open_type(
                    template.name, stated or self.frame.types.get(template.name)
                )
            elif template.type and not explicit:
                cell = self.declare(template.name, template.type)
                if template.default:
                    self.initialize(cell, template.default)
        for parameter in function.parameters:
            cell = self.declare(parameter.text, parameter.type or AUTO)
            if parameter.text in given:
                self.store(cell, self._given(given[parameter.text]))
            elif parameter.parts:
                self.initialize(cell, parameter.parts[0])

    def _open_type(self, name: str, default: TypeName | None = None) -> TypeName:
        self._open_types[name] = self.resolve(self.bindings.types.get(name) or default or self.bindings.assumed_type)
        return self._open_types[name]

    def _given(self, argument: SpecArgument) -> Value:
        if argument.value is None:
            return Pointer(Memory(argument.name), TypeName(SPELLING[argument.type]))
        own = Root(argument.name, ARGUMENT, argument.type)
        values = {name: self.free(Root(name, STATED)) for name in formula.names_in(argument.value)}
        size = {name: value.value for name, value in values.items() if isinstance(value, Number)}
        if len(size) < len(values):
            return unknown_from(*values.values())
        value = self.bindings.values[own] if own in self.bindings.values else argument.value_at(size)
        roots = frozenset({own, *(Root(name, STATED) for name in size)})
        return convert(
            Number(value, "double" if isinstance(value, float) else "int64", roots, NO_ROOTS, own), argument.type
        )

    def _seek(self, term: Term, at_byte: int) -> None:
        """Runs what comes before the byte, and takes every branch that leads to it."""
        if at_byte not in term.span or term is self._stop:
            return
        match term.kind:
            case "block" | "sequence" | "lambda" | "case":
                if term.kind == "block":
                    self.frame.scopes.append({})
                self._seek_among(term.parts[1:] if term.kind == "case" else term.parts, at_byte)
            case "if":
                test, taken, skipped = term.parts
                if at_byte in taken.span or at_byte in skipped.span:
                    self._require(test, at_byte in taken.span)
                    self._seek(taken if at_byte in taken.span else skipped, at_byte)
            case "loop":
                self._seek_in_loop(term, at_byte)
            case "switch":
                self._seek_in_switch(term, at_byte)

    def _seek_among(self, parts: tuple[Term, ...], at_byte: int) -> None:
        for part in parts:
            if at_byte in part.span:
                self._seek(part, at_byte)
                return
            if part.kind == "declare" and any(each.kind == "call" for each in part.walk()):
                return  # The call that we are after is in this initialiser.
            self._note_equality(part)
            try:
                self.run(part)
            except Jump as jump:
                self.obstacles += [jump.steers] if jump.steers else []

    def _note_equality(self, term: Term) -> None:
        """`if (a != b) return;` or `assert(a == b)`."""
        test = term.parts[0] if term.parts else term
        if test.kind != "binary" or not all(part.is_place or part.kind == "method" for part in test.parts):
            return
        refuses = term.kind == "if" and test.text == "!=" and term.parts[1].leaves_function
        if refuses or (term.asserts and test.text == "=="):
            left, right = (getattr(self.evaluate(part), "copy_of", None) for part in test.parts)
            if left and right and left != right:
                self._equal[right] = left

    def _seek_in_loop(self, term: Term, at_byte: int) -> None:
        start, test, _, body = term.parts
        self.frame.scopes.append({})
        with suppress(Jump):
            self.run(start)
        for each in start.walk():
            if each.kind in ("declare", "assign"):
                cell = self.variable(each.text) if each.kind == "declare" else self.place(each.parts[0])
                value = cell.value
                if isinstance(value, Number) and value.copy_of and value.copy_of.name == cell.name:
                    self._counters.add(value.copy_of)
        if term.text != "do":
            self._require(test, True)
        self._seek(body, at_byte)

    def _seek_in_switch(self, term: Term, at_byte: int) -> None:
        subject, cases = term.parts[0], term.parts[1:]
        index = next((index for index, case in enumerate(cases) if at_byte in case.span), None)
        if index is None:
            return
        value = self.evaluate(subject)
        first = self.chosen_case(value, cases) if isinstance(value, Number) else len(cases)
        falls_through = not any(part.kind in ("break", "return") for case in cases[first:index] for part in case.walk())
        if first > index or not falls_through:
            self._wish(value, self.evaluate(cases[index].parts[0]))
            self.obstacles += [value.sources] if isinstance(value, Number) else []
        self._seek(cases[index], at_byte)

    def _require(self, test: Term, wanted: bool) -> None:
        with suppress(Jump):
            outcome = truth(self.evaluate(test))
            if isinstance(outcome, Number) and outcome.value == wanted:
                return
            self.obstacles += [outcome.sources] if isinstance(outcome, Number) else []
            if test.kind == "binary" and test.text == ("==" if wanted else "!="):
                left, right = (self.evaluate(part) for part in test.parts)
                self._wish(*((right, left) if test.parts[0].kind in ("number", "macro") else (left, right)))

    def _wish(self, subject: Value, wanted: Value) -> None:
        if isinstance(subject, Number | Unknown) and subject.copy_of and isinstance(wanted, Number):
            self._wishes[subject.copy_of] = wanted.value

    def _extents(self, name: str, term: Term) -> tuple[Value, ...]:
        cell = Cell(None, type=DIM3)
        self.initialize(cell, term)
        if cell.value is None:
            self.store(cell, Number(1, "int"))
            self.forget(self.member(cell, "x"))
        members = {axis: self.member(cell, axis) for axis in "xyz"}
        return tuple(self._settled(f"{name}.{axis}", each.type, self.read(each)) for axis, each in members.items())

    def _settled(self, name: str, type: TypeName, value: Value) -> Value:
        """What is still wholly unknown at the launch is named after its place there."""
        if isinstance(value, Pointer) and not type.scalar:
            value.memory.name = value.memory.name or name
            return value
        if not isinstance(value, Number | Unknown):
            value = UNKNOWN if type.scalar else value
        if not isinstance(value, Unknown) or value.problem:
            return value
        is_untyped_float = type.scalar in FLOAT_TYPES and any(root.type is None for root in value.needs)
        if value.needs and not is_untyped_float:
            return value
        return self.free(Root(value.copy_of.name if value.copy_of else name, LAUNCH, type.scalar))

    def _launch(
        self, kernel: Function, call: Term
    ) -> tuple[tuple[tuple[TemplateParameter, TypeName | Value], ...], tuple[Passed, ...]]:
        for parameter, written in zip(kernel.template, call.template, strict=False):
            if parameter.type is None and written.kind == "name" and self.type_named(written) is None:
                self.frame.types[written.text] = self._open_type(written.text)
        values = self.enter(kernel, call, named=False)
        template: list[tuple[TemplateParameter, TypeName | Value]] = []
        for index, parameter in enumerate(kernel.template):
            if index >= len(call.template) and parameter.default and not kernel.deduces(parameter.name):
                break
            if parameter.type is None:
                type = self.frame.types.get(parameter.name) or self._open_type(parameter.name)
                self.frame.types[parameter.name] = type
                template.append((parameter, type))
            elif parameter.name in self.frame.types:
                template.append((parameter, self.frame.types[parameter.name]))
            else:
                value = self.read(self.variable(parameter.name))
                template.append((parameter, self._settled(parameter.name, parameter.type, value)))
        values += [self.read(self.variable(each.text)) for each in kernel.parameters[len(values) :]]
        return tuple(template), tuple(map(self._passed, kernel.parameters, values))

    def _passed(self, parameter: Term, value: Value) -> Passed:
        name, type = parameter.text, self.resolve(parameter.type or AUTO)
        layout = self.layout(type) if self.members(type) else None
        if layout is None:
            if isinstance(value, Number) and type.scalar:
                value = convert(value, type.scalar)
            return Passed(name, type, ((0, name, type, self._leaf(name, type, value)),), None)
        leaves = []
        for offset, path, leaf_type in layout.leaves:
            cell = self.variable(name)
            for key in path:
                cell = self.member(cell, key)
            label = name + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
            held = self.read(cell)
            is_table_entry = len(layout.leaves) > MAX_NAMED_MEMBERS and label.endswith("]") and leaf_type.scalar
            is_data = is_table_entry and isinstance(held, Unknown)
            leaves.append((offset, label, leaf_type, UNKNOWN if is_data else self._leaf(label, leaf_type, held)))
        return Passed(name, type, tuple(leaves), layout.size)

    def _leaf(self, name: str, type: TypeName, value: Value) -> Value:
        if type.pointers and not isinstance(value, Pointer | Number):
            known_as = value.copy_of.name if isinstance(value, Unknown) and value.copy_of else name
            return Pointer(Memory(known_as), AUTO)
        return self._settled(name, type, value)
