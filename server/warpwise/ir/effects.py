"""What a piece of code may change, as far as its text shows. Where in doubt, the answer is that it does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal as OneOf
from typing import TypeAlias

from warpwise.ir.nodes import (
    Assign,
    Binary,
    Call,
    Cast,
    Choice,
    Declare,
    Expr,
    Function,
    Index,
    Member,
    Name,
    Node,
    RawExpr,
    RawStmt,
    Unary,
)
from warpwise.ir.tree import Tree, find, names, walk

Passing: TypeAlias = OneOf["reads", "writes", "atomic"]

_READING_METHODS = ("shfl", "thread_rank", "meta_group", "size", "num_threads", "sync", "ballot", "stride", "numel")
_READERS = frozenset({"__ldg", "__ldcs", "__ldca", "__ldcg", "__ldlu", "__ldcv", "printf", "sizeof"})


def root(expr: Expr) -> set[str]:
    """The variables that an lvalue or a pointer is reached from."""
    match expr:
        case Name(text):
            return {text}
        case Index(base) | Member(base) | Cast(_, base) | Unary(_, base) | Assign(_, base):
            return root(base)
        case Binary("+" | "-", left, right):
            return root(left) | root(right)
        case Choice(_, then, otherwise):
            return root(then) | root(otherwise)
        case Call() | RawExpr():
            return names(expr)
    return set()


def is_atomic(call: Call) -> bool:
    return call.name.startswith("atomic") and bool(call.arguments)


@dataclass(frozen=True, eq=False)
class Effects:
    """For the code of one function."""

    function: Function
    functions: Mapping[str, Sequence[Function]] = field(default_factory=dict)
    globals: Mapping[str, Declare] = field(default_factory=dict)
    callers: frozenset[str] = frozenset()

    def assigned(self, tree: Tree) -> set[str]:
        """The variables that may get another value, or for a local array or struct, another element."""
        return {name for name, is_pointed_at in self._changes(tree) if not is_pointed_at}

    def stored(self, tree: Tree) -> set[str]:
        """The buffers that may be written: parameters, globals and arrays, seen through local pointers."""
        pointers = {name for name, is_pointed_at in self._changes(tree) if is_pointed_at or self._is_array(name)}
        return {buffer for name in pointers for buffer in self.buffers_behind(name)}

    def buffers_behind(self, name: str, seen: frozenset[str] = frozenset()) -> set[str]:
        if name in seen or not self.may_point(name):
            return set()
        is_own = self._is_array(name) or name in self.globals or any(name == p.name for p in self.function.parameters)
        sources = (self.buffers_behind(each, seen | {name}) for each in self._pointer_sources.get(name, ()))
        return ({name} if is_own else set()).union(*sources)

    def may_point(self, name: str) -> bool:
        """A struct, an alias or an `auto` may hold an address too."""
        types = (each.type for each in self._declarations.get(name, ()))
        return self._is_array(name) or any(each.is_reference or each.pointers or not each.size_bytes for each in types)

    def is_pointer(self, name: str) -> bool:
        return any(each.type.pointers for each in self._declarations.get(name, ()))

    def passing(self, call: Call, position: int) -> Passing:
        """What a call may do to an argument that is an lvalue, or to what a pointer points at."""
        if overloads := self.functions.get(call.name):
            return "writes" if any(self._writes_parameter(each, position) for each in overloads) else "reads"
        if is_atomic(call):
            return "atomic" if position == 0 else "reads"
        if isinstance(call.callee, Member):
            return "reads" if call.callee.name.startswith(_READING_METHODS) else "writes"
        argument = call.arguments[position]
        is_functor = call.name in self._declarations
        is_address = isinstance(argument, Unary | Binary | Cast | Name) and self._is_address(argument)
        return "writes" if call.name not in _READERS and (is_functor or is_address or call.name == "swap") else "reads"

    def _is_address(self, expr: Expr) -> bool:
        match expr:
            case Unary("&"):
                return True
            case Name(text):
                return any(each.type.pointers or each.extents for each in self._declarations.get(text, ()))
            case Cast(type):
                return type.pointers > 0
            case Binary("+" | "-", left, right):
                return self._is_address(left) or self._is_address(right)
        return False

    def _writes_parameter(self, callee: Function, position: int) -> bool:
        parameter = callee.parameters[position] if position < len(callee.parameters) else None
        if parameter is None or callee.name in self.callers:
            return parameter is not None
        if parameter.type.is_const or not (
            parameter.type.is_reference or not parameter.type.size_bytes or parameter.type.pointers
        ):
            return False
        inner = self._inside(callee)
        is_assigned = parameter.type.is_reference and parameter.name in inner.assigned(callee.body)
        return is_assigned or parameter.name in inner.stored(callee.body)

    def _inside(self, callee: Function) -> "Effects":
        if id(callee) not in self._callees:
            self._callees[id(callee)] = Effects(callee, self.functions, self.globals, self.callers | {callee.name})
        return self._callees[id(callee)]

    @cached_property
    def _callees(self) -> dict[int, "Effects"]:
        return {}

    def _changes(self, tree: Tree) -> Iterator[tuple[str, bool]]:
        """Each variable, and whether it is what the variable points at that changes."""
        for top in (tree,) if isinstance(tree, Node) else tree:
            if id(top) not in self._known_changes:
                self._known_changes[id(top)] = top, {each for node in walk(top) for each in self._real_changes(node)}
            yield from self._known_changes[id(top)][1]

    @cached_property
    def _known_changes(self) -> dict[int, tuple[Node, set[tuple[str, bool]]]]:
        """By identity. Each node is held, so that no other can take its id."""
        return {}

    def _real_changes(self, node: Node) -> Iterator[tuple[str, bool]]:
        for name, is_pointed_at in self._own_changes(node):
            known = self._declarations.get(name, ())
            if not all(each.type.is_const and (is_pointed_at or not each.type.pointers) for each in known):
                yield name, is_pointed_at
                if not is_pointed_at and any(each.type.is_reference for each in known):
                    yield name, True

    def _own_changes(self, node: Node) -> Iterator[tuple[str, bool]]:
        match node:
            case Assign(_, target) | Unary("++" | "--" | "post++" | "post--", target):
                yield from self._lvalue(target)
            case Declare(type, _, Expr() as value) if type.is_reference and not type.is_const:
                yield from self._lvalue(value)
            case Unary("&", operand) if not any(find(operand, Index)):
                # A pointer to a local may be written through at any time.
                yield from ((name, False) for name in root(operand) if not self._is_shared(name))
            case Call():
                yield from self._call_changes(node)
            case RawExpr(text) | RawStmt(text) if text.startswith(("sizeof", "alignof", "static_assert")):
                pass
            case RawExpr() | RawStmt():
                yield from ((name, is_pointed_at) for name in names(node) for is_pointed_at in (False, True))

    def _call_changes(self, call: Call) -> Iterator[tuple[str, bool]]:
        for position, argument in enumerate(call.arguments):
            if self.passing(call, position) != "reads":
                yield from self._pointed_at(argument) if self._is_address(argument) else self._lvalue(argument)
                yield from ((name, True) for name in root(argument) if isinstance(argument, Name))
        if isinstance(call.callee, Member) and not call.callee.name.startswith(_READING_METHODS):
            yield from (*self._lvalue(call.callee.base), *self._pointed_at(call.callee.base))
        for callee in self.functions.get(call.name, ()):
            if callee.name not in self.callers:
                changes = self._inside(callee)._changes(callee.body)
                yield from (each for each in changes if each[0] in self.globals)

    def _lvalue(self, target: Expr) -> Iterator[tuple[str, bool]]:
        if any(find(target, Index)) or isinstance(target, Call):
            yield from self._pointed_at(target)
        elif isinstance(target, Name | Member | Cast | Choice):
            yield from ((name, False) for name in root(target))

    def _pointed_at(self, pointer: Expr) -> Iterator[tuple[str, bool]]:
        for name in root(pointer):
            if self.may_point(name):
                yield name, True
            if self._is_array(name) and all(name != each.name for each in self.function.parameters):
                yield name, False

    def _is_shared(self, name: str) -> bool:
        return any(each.type.is_shared for each in self._declarations.get(name, ()))

    def _is_array(self, name: str) -> bool:
        """Shared and global scalars count, since they are memory too."""
        return name in self.globals or any(
            each.extents or each.type.is_shared for each in self._declarations.get(name, ())
        )

    @cached_property
    def _declarations(self) -> dict[str, list[Declare]]:
        found: dict[str, list[Declare]] = {}
        for each in find(self.function, Declare):
            found.setdefault(each.name, []).append(each)
        return {name: [each] for name, each in self.globals.items()} | found

    @cached_property
    def _pointer_sources(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for node in walk(self.function.body):
            match node:
                case Declare(_, name, Expr() as value) | Assign(_, Name(name), value):
                    # A value that was loaded is no address, unless it is declared as one.
                    is_loaded = isinstance(value, Index) and not self._is_declared_address(name)
                    found.setdefault(name, set()).update(() if is_loaded else root(value))
        return found

    def _is_declared_address(self, name: str) -> bool:
        return any(each.type.pointers or each.type.is_reference for each in self._declarations.get(name, ()))
