"""Turns all that a function reaches outside itself into the launcher's parameters: scalars, and pointers to arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from warpwise.ir.building import expr
from warpwise.ir.effects import root
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Binary,
    Body,
    Call,
    Declare,
    Expr,
    Index,
    Member,
    Name,
    Node,
    RawExpr,
    Unary,
)
from warpwise.ir.normalising import in_each_block
from warpwise.ir.printing import text_of
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, mapped, names, rewritten, walk
from warpwise.ir.types import SIZE, Type
from warpwise.port.containers import container_of
from warpwise.port.declining import DeclinedError
from warpwise.port.serial import Names, Parameter


def members_of(type: Type, aliases: Mapping[str, Type]) -> dict[str, Type]:
    prefix = f"{type.base.removeprefix('struct ')}."
    return {name.removeprefix(prefix): each for name, each in aliases.items() if name.startswith(prefix)}


def element_scalar(type: Type, scope: Scope) -> tuple[Type, int] | None:
    """What an array of that type is made of, and how many to an element. None unless they are all alike."""
    parts = [scope.resolved(each).plain for each in members_of(type, scope.nest.context.aliases).values()]
    parts = parts or [scope.resolved(type).plain]
    is_uniform = len({each.scalar for each in parts}) == 1 and parts[0].scalar not in (None, "half", "bfloat16")
    return (parts[0], len(parts)) if is_uniform else None


class Places:
    def __init__(self, body: Body, scope: Scope, fresh: Names, line: int) -> None:
        self.body = body
        self.parameters: list[Parameter] = []
        self._scope, self._fresh, self._line = scope, fresh, line

    def add(self, declare: Declare, is_shared: bool = False) -> None:
        """`is_shared` for a variable at file scope, whose value outlives the call as a reference's does."""
        type = replace(declare.type, is_reference=declare.type.is_reference or is_shared)
        self._add(Name(declare.name), declare.name, type, declare.extents)

    def _add(self, place: Expr, name: str, type: Type, extents: tuple[Expr, ...] = ()) -> None:
        host = _host_text(place)
        element = Type(type.base.removeprefix("struct "), 0, ("const",) * type.is_const)
        members = members_of(element, self._scope.nest.context.aliases)
        depth = self._scope.resolved(type).pointers
        if container := container_of(type):
            if container_of(container.element) or container.element.pointers:
                raise self._declined(f"the rows of `{host}` are allocated one by one, so it chases pointers")
            if container.kind == "vector" and container.element.base == "bool":
                raise self._declined(f"`{host}` is a vector of bits, which has no array to copy")
            if container.kind != "span" and not type.is_reference and self._is_written(place):
                raise self._declined(f"`{host}` is a copy that the function changes; take it by reference")
            size = self._fresh.fresh(f"{name}_size")
            self._add_array(
                place,
                Parameter(name, container.element, f"{host}.data()", True, length=f"{host}.size()", size_name=size),
            )
            fixed = expr(container.extent) if container.extent else None
            self.body = with_sizes(self.body, Name(name), fixed or Name(size))
            self.parameters.append(Parameter(size, SIZE, f"{host}.size()"))
        elif depth > 1 or (depth and extents):
            raise self._declined(f"`{host}` is an array of pointers into host memory, so it chases pointers")
        elif members and not extents and (not depth or self._is_one_struct(place)):
            self._add_members(Index(place, ZERO) if depth else place, name, members, bool(depth or type.is_reference))
        elif depth or extents:
            rows = extents[0] if extents and extents[0] != RawExpr("") else None
            first = f"({element}*){host}" if len(extents) > 1 else host
            self._add_array(place, Parameter(name, element, first, True, rows, extents[1:]))
        elif not self._scope.resolved(element).scalar:
            raise self._declined(f"`{host}` is a `{type.base}`, which the port cannot pass to a kernel")
        elif type.is_reference and self._is_written(place):
            self._replace(place, Index(Name(name), ZERO))
            self.parameters.append(Parameter(name, element, f"&{host}", True, ONE, length="1"))
        else:
            self._replace(place, Name(name))
            self.parameters.append(Parameter(name, element.plain, host))

    def _add_array(self, place: Expr, array: Parameter) -> None:
        if self._uses(place) and element_scalar(array.type, self._scope) is None:
            wanted = "only arrays of numbers, or of structs of one number type, can be checked"
            raise self._declined(f"`{_host_text(place)}` is an array of `{array.type.base}`; {wanted}")
        self._replace(place, Name(array.name))
        self.parameters.append(array)

    def _add_members(self, place: Expr, name: str, members: Mapping[str, Type], is_reference: bool) -> None:
        uses = self._uses(place)
        if len(uses) != sum(each.base == place for each in find(self.body, Member)):
            raise self._declined(f"the struct `{name}` is used as a whole, and not member by member")
        for member, type in members.items():
            if self._uses(inner := Member(place, member)):
                self._add(inner, self._fresh.fresh(f"{name}_{member}"), replace(type, is_reference=is_reference))

    def _uses(self, place: Expr) -> list[Node]:
        return [each for each in walk(self.body) if each == place]

    def _is_one_struct(self, pointer: Expr) -> bool:
        """It is only ever used as `p->member`."""
        return len(self._uses(pointer)) == sum(each.base == Index(pointer, ZERO) for each in find(self.body, Member))

    def _is_written(self, place: Expr) -> bool:
        return any(place in walk(_base_of(each)) for each in _targets(self.body))

    def _replace(self, place: Expr, new: Expr) -> None:
        self.body = rewritten(self.body, lambda node: replace(new) if node == place else None)

    def _declined(self, reason: str) -> DeclinedError:
        return DeclinedError(reason, None, self._line)


def with_sizes(body: Body, container: Name, size: Expr) -> Body:
    """With a container's methods as what a pointer and a size can do."""

    def change(node: Node) -> Expr | None:
        match node:
            case Call(Member(base, name), arguments) if base == container:
                pass
            case Call(Name("std::begin" | "std::end" | "std::size" as text), (base,)) if base == container:
                name, arguments = text.removeprefix("std::"), ()
            case _:
                return None
        if name == "at" and len(arguments) == 1:
            return Index(base, arguments[0])
        meanings = {
            "size": size, "empty": Binary("==", size, ZERO), "data": base, "begin": base, "cbegin": base,
            "end": base + size, "cend": base + size, "front": Index(base, ZERO), "back": Index(base, size - 1),
        }  # fmt: skip
        return mapped(meanings[name], replace) if name in meanings and not arguments else None

    return mapped(body, change)


def _targets(body: Body) -> Iterator[Expr]:
    for node in walk(body):
        match node:
            case Assign(_, target) | Unary("++" | "--" | "post++" | "post--" | "&", target):
                yield target
            case Call(name="swap" | "fill" | "fill_n" | "iota" | "memset" | "memcpy"):
                yield from node.arguments[: 1 + (node.name == "swap")]
            case Call(name="copy" | "copy_n", arguments=(_, _, target)):
                yield target


def _base_of(target: Expr) -> Expr:
    """Without its subscripts, which are only read."""
    return mapped(target, lambda node: Index(node.base, ZERO) if isinstance(node, Index) else None)


def _host_text(place: Expr) -> str:
    match place:
        case Member(Index(base, _), name):
            return f"{_host_text(base)}->{name}"
        case Member(base, name):
            return f"{_host_text(base)}.{name}"
    return text_of(place)


def without_references(body: Body, assigned: set[str]) -> Body:
    """A local reference becomes what it refers to, if nothing can change which element that is."""
    for declare in find(body, Declare):
        place = declare.value
        if declare.type.is_reference and isinstance(place, Name | Index | Member):
            subscripts = [each.index for each in find(place, Index)]
            if not (names(subscripts) & assigned or any(find(subscripts, Index))) and root(place):
                return without_references(_in_its_block(body, declare, place), assigned)
    return body


def _in_its_block(body: Body, declare: Declare, place: Expr) -> Body:
    def change(block: Body) -> Body:
        at = next((index for index, each in enumerate(block) if each is declare), None)
        if at is None:
            return block
        rest = rewritten(block[at + 1 :], lambda node: mapped(place, replace) if node == Name(declare.name) else None)
        return (*block[:at], *rest)

    return in_each_block(body, change)
