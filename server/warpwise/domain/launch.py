"""One concrete launch of a kernel: its shape and its arguments."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, TypeAlias

Dim3: TypeAlias = tuple[int, int, int]
Size: TypeAlias = Mapping[str, int | float]
"""Values for the free names of a launch formula, such as `{"M": 1024, "N": 512}`."""

ValueType: TypeAlias = Literal[
    "bool", "int8", "uint8", "int16", "uint16", "int", "unsigned", "int64", "uint64",
    "half", "bfloat16", "float", "double",
]  # fmt: skip
Role: TypeAlias = Literal["in", "out", "inout"]
FillKind: TypeAlias = Literal["uniform", "sorted", "randint", "zeros", "constant", "permutation", "offsets"]
StandIn: TypeAlias = Literal["texture", "pointers"]
"""Memory that a forecast can do without, and that no data can be made for."""

FLOAT_TYPES: frozenset[ValueType] = frozenset({"half", "bfloat16", "float", "double"})
TYPE_BYTES: Mapping[ValueType, int] = {
    "bool": 1, "int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "int": 4, "unsigned": 4, "int64": 8, "uint64": 8,
    "half": 2, "bfloat16": 2, "float": 4, "double": 8,
}  # fmt: skip


@dataclass(frozen=True)
class Fill:
    """What a buffer holds before the launch.

    `randint` excludes `high`. `offsets` rise from 0 to `high`, or without end by `low` on average. With `pointers`, an
    element has `high` words, and the bits of `low` mark those that are pointers.
    """

    kind: FillKind | StandIn
    low: int | float = 0
    high: int | float = 1


@dataclass(frozen=True)
class Scalar:
    name: str
    type: ValueType
    value: int | float
    guessed: bool = False
    """The value is a default of ours, not something that the user's files say."""


@dataclass(frozen=True)
class Buffer:
    """Device memory. Arguments with the same name are the same memory."""

    name: str
    type: ValueType
    """Of one element. A `float4*` is a buffer of `float`."""
    count: int | None
    """None where nothing states it; the emulator then takes it from the accesses."""
    role: Role
    fill: Fill | None
    """None for memory that holds nothing until the kernel writes it."""
    guessed: bool = False
    """The role and the fill are defaults of ours, not from a spec."""
    offset: int = 0
    """The element that the kernel's pointer points at."""


@dataclass(frozen=True)
class Struct:
    """A struct or vector passed by value: its leaf members, each at its byte offset."""

    name: str
    size_bytes: int
    members: tuple[tuple[int, Scalar | Buffer], ...]


Argument: TypeAlias = Scalar | Buffer | Struct


@dataclass(frozen=True)
class Launch:
    kernel: str
    """The function as C++ names it from file scope, with any template arguments: `math::scale<float, 4>`."""
    grid: Dim3
    block: Dim3
    shared_bytes: int
    arguments: tuple[Argument, ...]
    """In the kernel's order."""
    variables: tuple[Buffer, ...] = ()
    """The `__constant__` and `__device__` variables without an initialiser, named as in the PTX."""

    @property
    def blocks(self) -> int:
        return prod(self.grid)

    @property
    def threads_per_block(self) -> int:
        return prod(self.block)

    def leaves(self) -> Iterator[Scalar | Buffer]:
        """Every scalar and buffer that the kernel is given, struct members and variables included."""
        for argument in (*self.arguments, *self.variables):
            if isinstance(argument, Struct):
                yield from (member for _, member in argument.members)
            else:
                yield argument

    @property
    def buffers(self) -> dict[str, Buffer]:
        return {leaf.name: leaf for leaf in self.leaves() if isinstance(leaf, Buffer)}

    def with_leaves(self, change: Callable[[Scalar | Buffer], Scalar | Buffer]) -> "Launch":
        def changed(argument: Argument) -> Argument:
            if isinstance(argument, Struct):
                return replace(argument, members=tuple((offset, change(leaf)) for offset, leaf in argument.members))
            return change(argument)

        variables = tuple(leaf for leaf in map(change, self.variables) if isinstance(leaf, Buffer))
        return replace(self, arguments=tuple(map(changed, self.arguments)), variables=variables)

    def with_buffers(self, change: Callable[[Buffer], Buffer]) -> "Launch":
        return self.with_leaves(lambda leaf: change(leaf) if isinstance(leaf, Buffer) else leaf)


def describe_size(size: Size) -> str:
    return " ".join(f"{name}={value if isinstance(value, int) else format(value, 'g')}" for name, value in size.items())
