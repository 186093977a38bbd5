"""Evaluating the host's C++ expressions."""

from abc import abstractmethod
from collections.abc import Sequence

from warpwise.domain.errors import InputError
from warpwise.domain.launch import FLOAT_TYPES
from warpwise.workload import formula
from warpwise.workload.arithmetic import binary, common_type, convert, truth, unary
from warpwise.workload.c_types import AUTO, TypeName
from warpwise.workload.limits import MAX_THREADS_PER_BLOCK
from warpwise.workload.queries import device_property
from warpwise.workload.state import State
from warpwise.workload.terms import Function, Term
from warpwise.workload.values import (
    LAUNCH,
    NO_ROOTS,
    STATED,
    UNKNOWN,
    ZERO,
    Address,
    Cell,
    Number,
    Pointer,
    Record,
    Root,
    Unknown,
    Value,
    either,
    unknown_from,
)

ONE = Number(1, "int")


class Expressions(State):
    @abstractmethod
    def call(self, term: Term) -> Value: ...

    @abstractmethod
    def method(self, term: Term, name: str | None = None) -> Value: ...

    @abstractmethod
    def run_constructor(self, cell: Cell, constructors: Sequence[Function], call: Term) -> None: ...

    def evaluate(self, term: Term) -> Value:
        if term.number is not None:
            return term.number
        parts = term.parts
        match term.kind:
            case "name" | "member" | "index" | "deref":
                return self.read(self.place(term))
            case "binary" | "dimensions":
                return self.operate(term.text, self.evaluate(parts[0]), self.evaluate(parts[1]))
            case "call":
                return self.call(term)
            case "unary":
                return unary(term.text, self.evaluate(parts[0]))
            case "assign" | "update":
                return self._assign(term)
            case "logical":
                return self._logical(term)
            case "conditional":
                return self._conditional(term)
            case "cast":
                return self.cast(term.type or AUTO, parts[0])
            case "address":
                return self._address(parts[0])
            case "sizeof":
                return self._sizeof(parts[0])
            case "method":
                return self.method(term)
            case "comma":
                return [self.evaluate(part) for part in parts][-1]
            case "macro":
                cell = Cell(term.text)
                self.initialize(cell, parts[0])
                return self.read(cell)
            case "stated":
                return self.free(Root(term.text, STATED))
            case "guess":
                return self._guess(term)
            case "formula":
                return self._formula(term)
        return UNKNOWN

    def test(self, term: Term) -> Number | Unknown:
        return self.truth_of(self.evaluate(term))

    def truth_of(self, value: Value) -> Number | Unknown:
        return truth(value)

    def place(self, term: Term) -> Cell:
        match term.kind:
            case "name":
                return self.variable(term.text)
            case "member":
                return self._member(term)
            case "deref":
                return self._target(self.evaluate(term.parts[0]))
            case "index":
                return self._element(term)
        return Cell(None, value=self.evaluate(term))

    def initialize(self, cell: Cell, initializer: Term) -> None:
        is_vector = cell.type.name.partition("<")[0].endswith("vector")
        if initializer.kind == "method" and cell.name:
            self.store(cell, self.method(initializer, cell.name))
        elif initializer.kind != "braces":
            self.store(cell, self.evaluate(initializer))
        elif cell.type.is_array or (is_vector and initializer.text == "{"):
            if not isinstance(cell.length, Number) and all(part.kind != "braces" for part in initializer.parts):
                cell.length = Number(len(initializer.parts), "int")
            for index, part in enumerate(initializer.parts):
                self.initialize(self.member(cell, index), part)
        elif fields := self.members(cell.type):
            struct = self.program.struct(cell.type.name)
            if struct and struct.constructors:
                self.run_constructor(cell, struct.constructors, initializer)
            else:
                self._construct(cell, list(fields.values()), initializer.parts)
        elif is_vector and initializer.parts:
            self.store(self.member(cell, "size"), self.evaluate(initializer.parts[0]))
        elif cell.type.scalar or cell.type.pointers or cell.type.name == "auto" or cell.type.is_tensor:
            self.initialize(cell, initializer.parts[0] if initializer.parts else Term("number", number=ZERO))

    def _construct(self, cell: Cell, fields: list[Term], parts: tuple[Term, ...]) -> None:
        if len(parts) == 1 and parts[0].kind not in ("braces", "designated"):
            value = self.evaluate(parts[0])
            if isinstance(value, Record):
                self.store(cell, value)
                return
            self._construct(cell, fields, ())
            self.store(self.member(cell, fields[0].text), value)
            return
        given = {field.text: part for field, part in zip(fields, parts, strict=False) if part.kind != "designated"}
        given |= {part.text: part.parts[0] for part in parts if part.kind == "designated"}
        for field in fields:
            default = field.parts[0] if field.parts else Term("braces")
            self.initialize(self.member(cell, field.text), given.get(field.text, default))

    def cast(self, type: TypeName, operand: Term) -> Value:
        type = self.resolve(type)
        if operand.kind == "braces":
            temporary = Cell(None, type=type)
            self.initialize(temporary, operand)
            if temporary.value is None and type.arguments:
                return Record(temporary)  # A tag, whose type says all there is to it.
            return self.read(temporary)
        value = self.evaluate(operand)
        if isinstance(value, Number) and type.scalar:
            return convert(value, type.scalar)
        if isinstance(value, Pointer) and type.is_pointer:
            return value._replace(pointee=type.element)
        return value

    def type_named(self, term: Term) -> TypeName | None:
        """The type that a template argument or an operand of `sizeof` stands for; the parser cannot tell."""
        if term.kind == "type":
            return self.resolve(term.type or AUTO)
        if term.kind != "name" or self.local(term.text):
            return None
        is_type = term.text in self.frame.types or self.program.is_type(term.text)
        is_type |= bool(term.type and term.type.arguments and not self.program.variable(term.text))
        return self.resolve(term.type or TypeName(term.text)) if is_type else None

    def size_of(self, type: TypeName | None) -> Number | Unknown:
        layout = self.layout(type) if type and not type.is_array else None
        size: Number | Unknown = Number(layout.size, "uint64") if layout else UNKNOWN
        for length in type.rows if type and not type.pointers else ():
            size = binary("*", size, self.evaluate(length))
        return size

    def _sizeof(self, operand: Term) -> Value:
        type = self.type_named(operand) or self._type_of(operand)
        length = self.place(operand).length if type and type.is_array and operand.is_place else None
        return binary("*", length, self.size_of(type.element)) if type and length else self.size_of(type)

    def _type_of(self, term: Term) -> TypeName | None:
        if term.kind in ("deref", "index"):
            outer = self._type_of(term.parts[0])
            return outer and outer.element
        return self.place(term).type if term.is_place else None

    def operate(self, op: str, left: Value, right: Value) -> Value:
        if op == "+" and isinstance(right, Pointer):
            left, right = right, left
        if isinstance(left, Pointer) and op in ("+", "-") and isinstance(right, Number | Unknown):
            if isinstance(right, Number) and right.value == 0:
                return left
            stride = _signed(self.size_of(left.pointee))
            return left._replace(offset_bytes=binary(op, left.offset_bytes, binary("*", _signed(right), stride)))
        result = binary(op, left, right)
        if op in ("/", "%") and isinstance(right, Number) and getattr(result, "type", None) not in FLOAT_TYPES:
            self.divisors |= right.roots
        if op == "-" and isinstance(left, Number) and isinstance(right, Number):
            self.margins |= right.roots if all(root.constant is not None for root in left.roots) else NO_ROOTS
        return result

    def _assign(self, term: Term) -> Value:
        cell = self.place(term.parts[0])
        if term.kind == "assign" and not term.text:
            self.initialize(cell, term.parts[1])
            # No value is assumed for the `c` of `while ((c = getopt(...)) != -1)`.
            return UNKNOWN if cell.value is None and term.parts[1].kind == "call" else self.read(cell)
        operand = self.evaluate(term.parts[1]) if term.kind == "assign" else ONE
        before = self.read(cell)
        self.store(cell, self.operate(term.text[0] if term.kind == "update" else term.text, before, operand))
        return before if term.text.endswith("post") else self.read(cell)

    def _logical(self, term: Term) -> Value:
        deciding = term.text == "||"
        left = self.test(term.parts[0])
        if isinstance(left, Number) and left.value == deciding:
            return left
        right = self.test(term.parts[1])
        if isinstance(right, Number) and (isinstance(left, Number) or right.value == deciding):
            return right.steered(left.sources) if isinstance(left, Number) else right
        return unknown_from(left, right)

    def _conditional(self, term: Term) -> Value:
        condition = self.test(term.parts[0])
        if isinstance(condition, Unknown):
            if condition.problem:
                return condition
            taken, skipped = self.evaluate(term.parts[1]), self.evaluate(term.parts[2])
            if isinstance(taken, Number) and isinstance(skipped, Number) and condition.needs and taken != skipped:
                return Unknown(condition.needs)
            return either(condition, taken, skipped, named=self.frame.named)
        chosen, other = term.parts[1:] if condition.value else term.parts[:0:-1]
        value = self.evaluate(chosen)
        if isinstance(value, Number):
            # The result has the type of both arms together.
            alternative = self.evaluate(other) if other.is_pure else None
            type = common_type(value.type, alternative.type) if isinstance(alternative, Number) else value.type
            return convert(value.steered(condition.sources), type)
        return value

    def _address(self, term: Term) -> Value:
        base = self.evaluate(term.parts[0]) if term.kind == "index" else None
        if isinstance(base, Pointer) and not base.pointee.pointers:
            return self.operate("+", base, self.evaluate(term.parts[1]))
        return Address(self.place(term))

    def _member(self, term: Term) -> Cell:
        cell = self.member(self.object(term.parts[0]), term.text)
        if cell.value is None and cell.type is AUTO:
            cell.value = device_property(self.device, term.text)  # Of a struct that was filled out of our sight.
        return cell

    def object(self, term: Term) -> Cell:
        """The struct on the left of `.` or `->`."""
        cell = self.place(term)
        value = self.read(cell) if cell.type.is_pointer else cell.value
        return self._target(value) if isinstance(value, Pointer | Address) else cell

    def _target(self, value: Value) -> Cell:
        if isinstance(value, Address):
            return value.cell
        if isinstance(value, Record):
            return self.member(value.owner, 0)
        if not isinstance(value, Pointer):
            return Cell(None)
        if value.memory.contents is None:
            value.memory.contents = Cell(value.memory.name, type=value.pointee)
        return value.memory.contents

    def _element(self, term: Term) -> Cell:
        cell = self.place(term.parts[0])
        base, index = self.read(cell), self.evaluate(term.parts[1])
        key = int(index.value) if isinstance(index, Number) and isinstance(index.value, int) else 0
        if isinstance(base, Record):
            return self.member(base.owner, key)
        if isinstance(base, Address) and key == 0:
            return base.cell
        if isinstance(base, Pointer) and base.pointee.rows and not base.pointee.pointers:
            row = self.operate("+", base, index)
            return Cell(None, value=row._replace(pointee=base.pointee.element) if isinstance(row, Pointer) else row)
        if isinstance(base, Pointer) and not base.pointee.scalar:
            element = self.member(self._target(base), key)
            element.type = base.pointee
            return element
        return Cell(None)

    def _guess(self, term: Term) -> Value:
        """A name of the launch. Its default is the least of the values that the kernel's code suggests or allows."""
        root = Root(term.text, LAUNCH, "unsigned")
        values = [each.value for each in map(self.evaluate, term.parts) if isinstance(each, Number)]
        if values and len(values) == len(term.parts) and 0 < min(values) <= MAX_THREADS_PER_BLOCK:
            self.earlier[root] = min(values)
        return self.free(root)

    def _formula(self, term: Term) -> Value:
        """A spec's or a comment's expression. Its parts are the meanings of its names."""
        values = dict(zip(formula.names_in(term.text), map(self.evaluate, term.parts), strict=True))
        numbers = {name: value for name, value in values.items() if isinstance(value, Number)}
        if len(numbers) < len(values):
            return unknown_from(*values.values())
        if term.text in numbers:
            return numbers[term.text]
        try:
            result = formula.evaluate(term.text, {name: number.value for name, number in numbers.items()}, whole=True)
        except InputError as error:
            return Unknown(problem=f"an expression with no value: {error.message}")
        roots = NO_ROOTS.union(*(number.roots for number in numbers.values()))
        return Number(result, "double" if isinstance(result, float) else "int64", roots)


def _signed(value: Number | Unknown) -> Number | Unknown:
    return convert(value, "int64") if isinstance(value, Number) else value
