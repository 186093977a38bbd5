"""The standard containers."""

from dataclasses import dataclass

from warpwise.ir.nodes import Call, Expr, Member
from warpwise.ir.types import Type, read_type
from warpwise.workload.c_types import TypeName

_KINDS = ("vector", "span", "array")


@dataclass(frozen=True)
class Container:
    kind: str
    element: Type
    extent: str | None
    """Of a `std::array`, or of a span that has one."""


def container_of(type: Type) -> Container | None:
    name = TypeName(type.base)
    if name.stem not in _KINDS or not name.arguments or type.pointers:
        return None
    element = read_type(name.arguments[0])
    is_const = type.is_const and name.stem != "span"
    extent = name.arguments[1] if name.stem != "vector" and len(name.arguments) > 1 else None
    return Container(name.stem, element.qualified("const") if is_const else element, extent)


def method(base: Expr, name: str) -> Call:
    return Call(Member(base, name), ())
