"""PTX as data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

SINK = "_"


@dataclass(frozen=True)
class FloatBits:
    """A literal such as `0f3F800000`."""

    bits: int
    size_bytes: int


@dataclass(frozen=True)
class Symbol:
    """The name of a variable, parameter, function or label."""

    name: str
    offset: int = 0


@dataclass(frozen=True)
class Address:
    base: str | Symbol | int
    offset: int = 0


@dataclass(frozen=True)
class Negated:
    register: str


Operand: TypeAlias = "str | int | float | FloatBits | Symbol | Address | Negated | tuple[Operand, ...]"
"""A `str` is a register. A tuple is a vector `{a, b}`, a pair of results `a|b`, or a call's list `(a, b)`."""

_NO_RESULT = frozenset({"st", "red", "bra", "brx", "call", "cp", "nanosleep", "prefetch", "prefetchu", "pmevent"})


@dataclass(frozen=True, eq=False)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    line: int | None
    """In the kernel's own file. Code inlined from elsewhere has the line that called it."""
    guard: str | Negated | None = None

    @property
    def name(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    @property
    def has_result(self) -> bool:
        if self.opcode in ("bar", "barrier"):
            return "red" in self.modifiers
        return bool(self.operands) and self.opcode not in _NO_RESULT and not isinstance(self.operands[0], Address)

    def writes(self) -> list[str]:
        written = list(registers_in(self.operands[0])) if self.has_result else []
        return [*written, CARRY] if "cc" in self.modifiers else written

    def reads(self) -> list[str]:
        read = list(registers_in(self.operands[1:] if self.has_result else self.operands))
        return [*read, CARRY] if self.opcode in ("addc", "subc", "madc") else read


CARRY = "%carry"


def registers_in(operand: Operand) -> Iterator[str]:
    if isinstance(operand, str):
        if operand != SINK:
            yield operand
    elif isinstance(operand, tuple):
        for item in operand:
            yield from registers_in(item)
    elif isinstance(operand, Address):
        yield from registers_in(operand.base)
    elif isinstance(operand, Negated):
        yield operand.register


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Variable:
    name: str
    space: str
    size_bytes: int
    """0 for `extern __shared__`, which the launch sizes."""
    initial: bytes | None = None
    pointers: tuple[tuple[int, Symbol], ...] = ()
    """The addresses in its initialiser, each at its byte offset."""


@dataclass
class Function:
    name: str
    parameters: list[Variable]
    results: list[Variable]
    max_threads: int | None
    body: list[Instruction | Label] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    register_types: dict[str, str] = field(default_factory=dict)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)
