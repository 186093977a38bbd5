"""What the host interpreter computes with. Every number remembers the names that it came from."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from warpwise.domain.launch import ValueType
from warpwise.workload.c_types import AUTO, TypeName

STATED = "<stated>"
"""The home of the names that a spec's or a comment's expressions use."""
LAUNCH = "<launch>"
"""The home of the names that are given to parts of the launch itself."""
ARGUMENT = "<argument>"
"""The home of a spec's scalar arguments."""


class Root(NamedTuple):
    """A value that is not computed from others: a variable set to a constant, or one that nothing in sight sets."""

    name: str
    home: str
    """The function that it belongs to; empty at file scope."""
    type: ValueType | None = None
    constant: int | float | None = None


Roots: TypeAlias = frozenset[Root]
NO_ROOTS: Roots = frozenset()


class Number(NamedTuple):
    value: int | float
    type: ValueType
    roots: Roots = NO_ROOTS
    steers: Roots = NO_ROOTS
    """The roots of the conditions that chose this value."""
    copy_of: Root | None = None

    @property
    def sources(self) -> Roots:
        return self.roots | self.steers

    def steered(self, roots: Roots) -> "Number":
        return Number(self.value, self.type, self.roots, self.steers | roots, self.copy_of)


class Unknown(NamedTuple):
    needs: Roots = NO_ROOTS
    """Values for these would make it known. Empty if nothing would."""
    copy_of: Root | None = None
    problem: str | None = None
    """Why it has no value at all, such as a division by zero."""


UNKNOWN = Unknown()
ZERO = Number(0, "int")


@dataclass(eq=False, slots=True)
class Cell:
    """A variable, or a member or element of one."""

    name: str | None
    """None for temporaries and the locals of helpers, which never become names of the launch."""
    home: str = ""
    type: TypeName = AUTO
    value: "Value | None" = None
    length: "Value | None" = None
    """Of an array."""


@dataclass(eq=False, slots=True)
class Record:
    """A struct or an array. Members come into being when they are first used."""

    owner: Cell
    cells: dict[str | int, Cell] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Memory:
    name: str | None
    size_bytes: Number | Unknown = UNKNOWN
    contents: Cell | None = None
    """For the host's own structs and tables behind a pointer."""


class Pointer(NamedTuple):
    memory: Memory
    pointee: TypeName
    offset_bytes: Number | Unknown = ZERO


class Address(NamedTuple):
    cell: Cell


Value: TypeAlias = Number | Unknown | Pointer | Address | Record


def unknown_from(*values: Value) -> Unknown:
    """The result of an operation that these operands do not decide."""
    unknowns = [value for value in values if isinstance(value, Unknown)]
    for unknown in unknowns:
        if unknown.problem:
            return unknown
    if all(unknown.needs for unknown in unknowns):
        return Unknown(NO_ROOTS.union(*(unknown.needs for unknown in unknowns)))
    return UNKNOWN


def either(condition: Unknown, taken: Value, skipped: Value, *, named: bool) -> Value:
    """What a condition that we cannot decide leaves: for a variable that the user can name, its default."""
    if taken == skipped:
        return taken
    for value in (skipped, taken):
        if isinstance(value, Unknown) and value.needs & condition.needs:
            return unknown_from(condition, value)
    if isinstance(taken, Number) and isinstance(skipped, Number):
        if not named:
            return Unknown(condition.needs)
        is_size = taken.value > 1 or any(root.constant is None for root in taken.roots)
        return taken if skipped.value <= 0 and is_size else skipped
    return max((skipped, taken), key=_usefulness)


def _usefulness(value: Value) -> int:
    if isinstance(value, Number):
        return 2 if value.value > 0 else 0
    if isinstance(value, Pointer):
        return 3 if isinstance(value.memory.size_bytes, Number) else 2
    return 1 if isinstance(value, Unknown) else 2
