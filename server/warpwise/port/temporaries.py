"""The arrays that a function makes for itself outside its loops, which the launcher allocates on the device."""

from dataclasses import replace

from warpwise.ir.building import expr
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Body,
    Braces,
    Call,
    Cast,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Name,
    RawExpr,
    RawStmt,
    Stmt,
)
from warpwise.ir.scope import Scope
from warpwise.ir.tree import laid_out, names, replaced
from warpwise.ir.types import SIZE, Type
from warpwise.port.containers import container_of
from warpwise.port.declining import declined
from warpwise.port.library import counted_loop, elements_in
from warpwise.port.places import with_sizes
from warpwise.port.reading import CONSTRUCTED
from warpwise.port.serial import Parameter, Serial
from warpwise.source.tokens import after_group, spell, text_at, tokenize


def with_temporaries(serial: Serial) -> Serial:
    """A table that is never written stays a local, and goes into each kernel that reads it."""
    for statement in serial.body:
        if isinstance(statement, Declare) and (made := _Temporary(serial, statement).lowered()):
            return with_temporaries(made)
    return serial


class _Temporary:
    def __init__(self, serial: Serial, declare: Declare) -> None:
        self._serial, self._declare, self._name = serial, declare, Name(declare.name)
        self._scope: Scope = serial.analysis.before(declare)

    def lowered(self) -> Serial | None:
        declare = self._declare
        value = declare.value.operand if isinstance(declare.value, Cast) else declare.value
        element = Type(declare.type.base)
        if (container := container_of(declare.type)) and isinstance(value, Call) and value.name == CONSTRUCTED:
            if container.extent:
                return self._array(
                    container.element.plain, (expr(container.extent),), next(iter(value.arguments), None)
                )
            return self._vector(container.element.plain, value.arguments) if container.kind == "vector" else None
        if declare.extents:
            is_table = declare.value is not None and declare.name not in self._serial.analysis.stored
            is_kept = is_table or "static" in declare.type.qualifiers or declare.extents[0] == RawExpr("")
            return None if is_kept else self._array(element, declare.extents, declare.value)
        if declare.type.pointers != 1:
            return None
        after = self._serial.analysis.end
        match value:
            case Call(name="malloc", arguments=(size,)) if count := elements_in(size, self._name, after):
                return self._made(element, (count,), ())
            case Call(name="calloc", arguments=(number, size)) if count := elements_in(
                number * size, self._name, after
            ):
                return self._made(element, (count,), self._filled((count,), ZERO))
            case RawExpr(text) if count := _new_count(text):
                return self._made(element, (count,), self._filled((count,), ZERO) if text[-1] in ")}" else ())
        return None

    def _vector(self, element: Type, arguments: tuple[Expr, ...]) -> Serial | None:
        if container_of(element) or not 1 <= len(arguments) <= 2 or isinstance(arguments[0], Braces):
            return None
        first = arguments[0]
        if isinstance(first, Name) and (other := self._serial.arrays.get(first.text)):
            size = Name(other.size_name) if other.size_name else other.rows
            return self._made(element, (size,), self._filled((size,), first, copies=True)) if size else None
        if not self._scope.is_integer(first):
            return None
        zero = ZERO if self._scope.resolved(element).scalar else Braces((), element.base)
        return self._made(element, (first,), self._filled((first,), (*arguments, zero)[1]))

    def _array(self, element: Type, extents: tuple[Expr, ...], value: Expr | None) -> Serial | None:
        if value is None:
            return self._made(element, extents, ())
        is_zero = isinstance(value, Braces) and all(_is_zero(each) for each in value.items)
        return self._made(element, extents, self._filled(extents, ZERO)) if is_zero else None

    def _filled(self, extents: tuple[Expr, ...], value: Expr, copies: bool = False) -> Body:
        counters = [self._serial.names.fresh("i", "j", "k", "index") for _ in extents]
        target: Expr = self._name
        for counter in counters:
            target = Index(target, Name(counter))
        body: Body = (Do(Assign("=", target, Index(value, Name(counters[0])) if copies else value)),)
        for counter, extent in reversed(list(zip(counters, extents, strict=True))):
            body = (laid_out(counted_loop(counter, extent, self._scope, body), line=self._declare.layout.line),)
        return body

    def _made(self, element: Type, extents: tuple[Expr, ...], filling: Body) -> Serial:
        serial = self._serial
        first, *others = (self._scope.inlined(each) for each in extents)
        is_known = serial.analysis.is_stable(first, self._scope) and not (
            names((first, *others)) & (self._scope.variables.keys() - serial.scalars.keys() | serial.arrays.keys())
        )
        if not is_known:
            raise declined(f"the size of `{self._name.text}` is not known before the loops", self._declare)
        ended = [each for each in serial.body if self._ends(each)]
        body = replaced(serial.body, (self._declare, filling), *((each, ()) for each in ended))
        size = first if self._scope.type_of(first).scalar == "uint64" else Cast(SIZE, first)
        array = Parameter(self._name.text, element, "", True, first, tuple(others))
        return replace(serial, body=with_sizes(body, self._name, size), temporaries=(*serial.temporaries, array))

    def _ends(self, statement: Stmt) -> bool:
        """It frees the array, or gives up if the allocation failed."""
        match statement:
            case Do(Call(name="free", arguments=(Name() as pointer,))):
                return pointer == self._name
            case Do(RawExpr(text)) | RawStmt(text):
                return [each.text for each in tokenize(text)][:4] == ["delete", "[", "]", self._name.text]
            case If(condition, _, ()):
                name = self._name.text
                return condition in map(expr, (f"!{name}", f"{name} == NULL", f"{name} == nullptr"))
        return False


def _is_zero(value: Expr) -> bool:
    if isinstance(value, Braces):
        return all(map(_is_zero, value.items))
    return value != ONE and getattr(value, "text", "x").rstrip("fF").strip("0.") == ""


def _new_count(text: str) -> Expr | None:
    """Of `new T[n]` or `new T[n]()`."""
    tokens = tokenize(text)
    opening = next((at for at, each in enumerate(tokens) if each.text == "["), None)
    if text_at(tokens, 0) != "new" or opening is None:
        return None
    end = after_group(tokens, opening)
    return expr(spell(tokens[opening + 1 : end - 1])) if spell(tokens[end:]) in ("", "()", "{}") else None
