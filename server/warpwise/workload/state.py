"""The host interpreter's variables and types, and the points at which a value becomes a name of the launch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from warpwise.domain.device import Device
from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES
from warpwise.source.tokens import Token, spell, tokenize
from warpwise.workload.arithmetic import convert, narrow
from warpwise.workload.c_types import AUTO, VECTORS, Layout, TypeName
from warpwise.workload.program import Program
from warpwise.workload.terms import OPAQUE, Function, Term
from warpwise.workload.values import (
    NO_ROOTS,
    STATED,
    UNKNOWN,
    Cell,
    Memory,
    Number,
    Pointer,
    Record,
    Root,
    Unknown,
    Value,
)

MAX_TYPE_DEPTH = 8
MAX_STRUCT_LEAVES = 1024
FLOAT = TypeName("float")


@dataclass(frozen=True)
class Bindings:
    """What one run of the host code is given."""

    values: Mapping[Root, int | float] = field(default_factory=dict)
    fixed: frozenset[Root] = NO_ROOTS
    """Constants that are not sizes. What is computed from these alone is a constant of its own."""
    types: Mapping[str, TypeName] = field(default_factory=dict)
    """For template parameters that no caller sets."""
    assumed_type: TypeName = FLOAT
    """For those that the user does not set either."""


@dataclass
class Frame:
    home: str
    named: bool
    """The function lies on the way to the launch, so the user can name its variables."""
    scopes: list[dict[str, Cell]] = field(default_factory=lambda: [{}])
    types: dict[str, TypeName] = field(default_factory=dict)
    closures: dict[str, Function] = field(default_factory=dict)
    owner: str = ""
    """The class of a member function."""
    in_doubt: bool = False
    """It may have returned already, under a condition that we cannot decide."""


class State(ABC):
    def __init__(self, program: Program, device: Device, bindings: Bindings) -> None:
        self.program = program
        self.device = device
        self.bindings = bindings
        self.frame = Frame("", named=True)
        self.globals: dict[str, Cell] = {}
        self.journal: list[tuple[Cell, Value | None]] | None = None
        """The writes to undo, while a branch is only being tried."""
        self.copies: dict[str, Root] = {}
        """Variables that hold nothing but a root, and so are other names for it."""
        self.divisors: set[Root] = set()
        self.margins: set[Root] = set()
        """The roots that were taken off a constant, as a halo is off a tile."""
        self.earlier: dict[Root, int | float] = {}
        """The constant that a variable held before something unknown replaced it."""
        self.symbols: dict[str, Cell] = {}
        """The device's variables that the host has copied to."""

    @abstractmethod
    def evaluate(self, term: Term) -> Value: ...

    @abstractmethod
    def initialize(self, cell: Cell, initializer: Term) -> None: ...

    @abstractmethod
    def template_frame(self, type: TypeName) -> Frame:
        """The frame in which the members of a struct mean what they do for this instance of it."""

    @abstractmethod
    def unset_accessor(self, cell: Cell) -> Value: ...

    @contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    def resolve(self, type: TypeName) -> TypeName:
        """With template parameters and typedefs replaced."""
        for _ in range(MAX_TYPE_DEPTH):
            meaning = self.frame.types.get(type.name) or self.program.alias(type.name)
            if meaning is None or meaning.name == type.name:
                break
            # A typedef of an array keeps no length, so a pointer to one has no known stride.
            rows = type.rows or meaning.rows or (OPAQUE,) * (meaning.is_array and type.pointers > 0)
            type = replace(type, name=meaning.name, pointers=type.pointers + meaning.pointers, rows=rows)
        return replace(type, name=spell(map(self._instantiated, tokenize(type.name)))) if "<" in type.name[1:] else type

    def _instantiated(self, token: Token) -> Token:
        """For a name among a type's template arguments."""
        cell = self.local(token.text)
        if cell and isinstance(cell.value, Number):
            value = cell.value.value
            return token._replace(text=str(bool(value)).lower() if cell.value.type == "bool" else str(value))
        return token._replace(text=str(self.frame.types.get(token.text, token.text)))

    def members(self, type: TypeName) -> Mapping[str, Term] | None:
        struct = None if type.pointers or type.is_array or type.is_tensor else self.program.struct(type.name)
        return struct.fields if struct else None

    def layout(self, type: TypeName, depth: int = 0) -> Layout | None:
        if type.pointers or type.scalar:
            size = TYPE_BYTES[type.scalar] if type.scalar else 8
            return Layout(size, size, ((0, (), type),))
        fields = self.members(type)
        if depth > MAX_TYPE_DEPTH:
            return None
        if not fields:
            underlying = None if type.is_array else self.program.underlying(type.name)
            return self.layout(self.resolve(underlying), depth + 1) if underlying else None
        with self.within(self.template_frame(type)):
            return self._struct_layout(type, fields, depth)

    def _struct_layout(self, type: TypeName, fields: Mapping[str, Term], depth: int) -> Layout | None:
        end, alignment = 0, 1
        leaves: list[tuple[int, tuple[str | int, ...], TypeName]] = []
        for name, member in fields.items():
            declared = self.resolve(member.type or AUTO)
            inner = self.layout(replace(declared, is_array=False), depth + 1)
            length = self.evaluate(member.template[0]) if declared.is_array else Number(1, "int")
            if inner is None or not isinstance(length, Number) or length.value * len(inner.leaves) > MAX_STRUCT_LEAVES:
                return None
            end += -end % inner.alignment
            alignment = max(alignment, inner.alignment)
            for index in range(int(length.value)):
                path = (name, index) if declared.is_array else (name,)
                leaves += [(end + offset, (*path, *rest), leaf) for offset, rest, leaf in inner.leaves]
                end += inner.size
        if type.name in VECTORS and len(fields) != 3:
            alignment = min(end, 16)
        return Layout(end + -end % alignment, alignment, tuple(leaves))

    def declare(self, name: str, type: TypeName) -> Cell:
        cell = Cell(name if self.frame.named else None, self.frame.home, self.resolve(type))
        self.frame.scopes[-1][name] = cell
        return cell

    def local(self, name: str) -> Cell | None:
        for scope in reversed(self.frame.scopes):
            if name in scope:
                return scope[name]
        return None

    def variable(self, name: str) -> Cell:
        return self.local(name) or self.globals.get(name) or self._global(name)

    def _global(self, name: str) -> Cell:
        cell = self.globals[name] = Cell(name)
        declaration = self.program.variable(name)
        if declaration is None:
            return cell
        outer = self.frame, self.journal
        self.frame, self.journal = Frame("", named=True), None
        try:
            cell.type = self.resolve(declaration.type or AUTO)
            cell.length = self.evaluate(declaration.template[0]) if declaration.template else None
            if declaration.parts:
                self.initialize(cell, declaration.parts[0])
        finally:
            self.frame, self.journal = outer
        if isinstance(cell.value, Number) and cell.value.value <= 0 and not cell.type.is_const:
            cell.value = None  # A placeholder, which code out of our sight replaces.
        return cell

    def read(self, cell: Cell) -> Value:
        if cell.value is None:
            cell.value = self._unset(cell)
        return cell.value

    def write(self, cell: Cell, value: Value | None) -> None:
        if self.journal is not None:
            self.journal.append((cell, cell.value))
        cell.value = value

    def member(self, owner: Cell, key: str | int) -> Cell:
        record = owner.value
        if not isinstance(record, Record):
            record = owner.value = Record(owner)
        if isinstance(key, int) and owner.type.is_tensor:
            key = f"size{key}"  # Of its `sizes()`.
        if key not in record.cells:
            declaration = (self.members(owner.type) or {}).get(str(key))
            type = AUTO
            if declaration:
                with self.within(self.template_frame(owner.type)):
                    type = self.resolve(declaration.type or AUTO)
            name = owner.name and (f"{owner.name}[{key}]" if isinstance(key, int) else f"{owner.name}.{key}")
            record.cells[key] = Cell(name, owner.home, owner.type.element if isinstance(key, int) else type)
        return record.cells[key]

    def store(self, cell: Cell, value: Value) -> None:
        scalar = cell.type.scalar
        if scalar and not isinstance(value, Number | Unknown):
            value = UNKNOWN
        if isinstance(value, Record):
            self._copy(cell, value)
            return
        if isinstance(value, Number) and cell.type.name == "dim3" and not cell.type.pointers and not cell.type.is_array:
            for axis, extent in zip("xyz", (value, Number(1, "int"), Number(1, "int")), strict=True):
                self.store(self.member(cell, axis), extent)
            return
        if isinstance(value, Number) and scalar:
            value = convert(value, scalar)
        if isinstance(value, Unknown):
            if not value.problem and (not value.needs or cell.type.is_pointer):
                self.forget(cell)
                return
            if cell.type.name == "dim3" and not cell.type.pointers and not cell.type.is_array:
                self.store(cell, Number(1, "int"))
                cell = self.member(cell, "x")
        elif isinstance(value, Pointer):
            value.memory.name = value.memory.name or cell.name
            if cell.type.is_pointer and cell.type.name != "auto":
                value = value._replace(pointee=cell.type.element)
        elif isinstance(value, Number) and cell.name and not cell.type.pointers:
            value = self._named(cell, value)
        self.write(cell, value)

    def forget(self, cell: Cell) -> None:
        """Something that we cannot see has set it."""
        before = cell.value
        if cell.name and isinstance(before, Number) and before.value > 0 and before.sources:
            origin = before.copy_of
            if origin and origin.constant is not None:
                self.earlier[Root(cell.name, cell.home, cell.type.scalar)] = before.value
        self.write(cell, None)

    def free(self, root: Root) -> Number | Unknown:
        if root not in self.bindings.values:
            return Unknown(frozenset({root}), root)
        value = self.bindings.values[root]
        type = root.type or ("double" if isinstance(value, float) else "int64" if root.home == STATED else "int")
        return Number(narrow(value, type), type, frozenset({root}), NO_ROOTS, root)

    def _unset(self, cell: Cell) -> Value:
        if cell.type.is_pointer:
            return Pointer(Memory(cell.name), cell.type.element)
        if cell.type.is_accessor:
            return self.unset_accessor(cell)
        if cell.type.is_array or cell.type.is_tensor or self.members(cell.type):
            return Record(cell)
        return self.free(Root(cell.name, cell.home, cell.type.scalar)) if cell.name else UNKNOWN

    def _named(self, cell: Cell, number: Number) -> Number:
        assert cell.name
        if number.copy_of:
            self.copies.setdefault(cell.name, number.copy_of)
            return number
        if not all(root in self.bindings.fixed or not can_be_size(root) for root in number.sources):
            return number
        if any(root.constant is None for root in number.roots) and number.type in FLOAT_TYPES:
            return number
        root = Root(cell.name, cell.home, number.type, number.value)
        value = narrow(self.bindings.values[root], number.type) if root in self.bindings.values else number.value
        return Number(value, number.type, number.roots | {root}, number.steers, root)

    def _copy(self, cell: Cell, record: Record) -> None:
        if record.owner.type.is_tensor or record.owner.type.is_accessor:
            cell.type = record.owner.type if cell.type.name == "auto" or not cell.type.is_accessor else cell.type
            self.write(cell, record)
            return
        if cell.type.is_pointer or record.owner.type.is_array:
            self.write(cell, record)
            return
        if cell.type.name == "auto":
            cell.type = record.owner.type
        fields = self.members(cell.type)
        if not fields and record.owner.name:
            self.write(cell, record)  # Its members are not known, so both variables must find the same ones.
            return
        if record.owner is not cell:
            for key in list(fields or record.cells):
                self.store(self.member(cell, key), self.read(self.member(record.owner, key)))


def can_be_size(root: Root) -> bool:
    """Constants below 2 are flags and first indices."""
    return root.type not in (*FLOAT_TYPES, "bool", "int8", "uint8") and (root.constant is None or root.constant >= 2)
