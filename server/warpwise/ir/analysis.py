"""One function's statements, each with its scope, and the memory that they touch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from warpwise.ir.effects import Effects, root
from warpwise.ir.feeds import feeds_of
from warpwise.ir.jumps import always_jumps
from warpwise.ir.library import acts_outside, uses_blocks, uses_warps
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    Assign,
    Block,
    Body,
    Call,
    Cast,
    Declare,
    Expr,
    Function,
    If,
    Index,
    Loop,
    Member,
    Name,
    Node,
    RawExpr,
    RawStmt,
    Stmt,
    Unary,
    While,
)
from warpwise.ir.polynomial import Polynomial, number
from warpwise.ir.scope import Scope, Variable
from warpwise.ir.tree import Tree, children, find, names, walk
from warpwise.source.tokens import tokenize


@dataclass(frozen=True, eq=False)
class Access:
    node: Expr | RawStmt
    """An `Index`, the `Name` of a shared or global scalar, or a pointer that is handed to code not looked into."""
    buffer: str
    """A parameter, a global, or a shared or local array. A pointer that may be either of two gives two accesses."""
    offset: Polynomial | None
    """None where it may be any element."""
    reads: bool
    writes: bool
    is_atomic: bool
    statement: Stmt
    """The innermost that holds it."""
    scope: Scope


@lru_cache(maxsize=16)
def analyse(nest: Nest) -> "Analysis":
    """Of the kernel."""
    return Analysis(nest, nest.kernel)


class Analysis:
    """Statements are known by identity, so analyse a nest again after changing it."""

    def __init__(self, nest: Nest, function: Function) -> None:
        self.nest, self.function = nest, function
        self.effects = Effects(function, nest.functions, nest.context.globals)
        self.stored = self.effects.stored(function.body)
        """The buffers that the function may write. Buffers are taken not to overlap."""
        self._before: dict[int, Scope] = {}
        self._inside: dict[int, Scope] = {}
        scope = Scope(nest, feeds_of(function, self.effects, nest.context.reached))
        for parameter in function.parameters:
            scope = self._declare(scope, parameter, function.body)
        self.start = scope
        self.end = self._enter(function.body, scope)
        """The scope after the last statement."""

    def before(self, statement: Stmt) -> Scope:
        return self._before[id(statement)]

    def inside(self, statement: Loop | While | If | Block) -> Scope:
        """At the end of its body, or of an `if`'s first branch."""
        return self._inside[id(statement)]

    def words(self, tree: Tree) -> set[str]:
        """Its names, keywords and methods, and those of all that it calls."""
        found = names(tree) | {each.name for each in find(tree, Member)}
        for node in walk(tree):
            if isinstance(node, Declare | Cast):
                found.update(token.text for token in tokenize(str(node.type)))
            elif isinstance(node, RawExpr | RawStmt) or (isinstance(node, Name) and "::" in node.text):
                found.update(token.text for token in tokenize(node.text))
        for each in reversed(self._objects):
            if each.name in found:
                texts = (each.type.base, *names(each.value or ()))
                found.update(token.text for text in texts for token in tokenize(text))
        added = {name: {token.text for token in tokenize(text)} for name, text in self.nest.definitions}
        return found.union(*(added.get(name) or self.nest.context.reached.get(name, ()) for name in found))

    @cached_property
    def _objects(self) -> list[Declare]:
        """Such as a cooperative group or a functor, whose use brings in the words of its type."""
        return [each for each in find(self.function, Declare) if not Scope(self.nest).resolved(each.type).size_bytes]

    def cooperates(self, tree: Tree) -> bool:
        """Whether it may matter which threads run it together: barriers, shuffles, shared memory and their like."""
        words = self.words(tree)
        is_shared = any(each.type.is_shared and each.name in words for each in find(self.function, Declare))
        return is_shared or uses_warps(words) or uses_blocks(words)

    def is_pure(self, tree: Tree) -> bool:
        """Whether running it twice, or not at all, changes nothing. It may read memory."""
        return not (self.effects.assigned(tree) or self.effects.stored(tree) or acts_outside(self.words(tree)))

    def is_stable(self, expr: Expr, scope: Scope, over: Tree | None = None) -> bool:
        """Whether it is pure, and has one value all through `over`, or else wherever its names are in scope.

        Loop counters count as fixed; ask `Scope.varies` about those. Barriers in `over` are not looked at.
        """
        mentioned = names(expr)
        if over is None:
            assigned = {name for name in mentioned if name in scope.variables and scope.variables[name].is_assigned}
        else:
            assigned = self.effects.assigned(over)
        stored = self.stored if over is None else self.effects.stored(over)
        loaded = {each.buffer for each in self._expression_accesses(expr, _NOWHERE, scope)}
        hidden = self.words(expr) & self.nest.context.globals.keys()
        moving = {name for name in assigned & mentioned if not _is_array(scope, name)}
        return self.is_pure(expr) and not (moving or (loaded | hidden) & stored)

    def accesses(self, tree: Tree) -> list[Access]:
        """Of the statements in the tree, in the order that they are written."""
        statements = {id(each) for each in find(tree, Stmt)}
        return [each for each in self._accesses if id(each.statement) in statements]

    @cached_property
    def _accesses(self) -> list[Access]:
        found: list[Access] = []
        for statement in find(self.function.body, Stmt):
            scope = self.before(statement)
            if isinstance(statement, RawStmt):
                found += self._anywhere(statement, names(statement), True, statement, scope)
            if isinstance(statement, While):
                scope = self.inside(statement)
            is_alias = isinstance(statement, Declare) and statement.type.is_reference and not statement.type.is_const
            for part in children(statement):
                if isinstance(part, Expr):
                    found += self._expression_accesses(part, statement, scope, True, is_alias)
        return found

    def _expression_accesses(
        self, expr: Node, statement: Stmt, scope: Scope, reads: bool = True, writes: bool = False, atomic: bool = False
    ) -> Iterator[Access]:
        def inner(part: Node, *mode: bool) -> Iterator[Access]:
            return self._expression_accesses(part, statement, scope, *mode)

        match expr:
            case Assign(operator, target, value):
                yield from (*inner(value), *inner(target, operator != "=", True))
            case Unary("++" | "--" | "post++" | "post--", target):
                yield from inner(target, True, True)
            case Unary("&", operand):
                yield from inner(operand, False, False)
            case Member(base):
                yield from inner(base, reads, writes, atomic)
            case Index(base, index):
                yield from (*inner(base, not isinstance(base, Index | Name), False), *inner(index))
                if reads or writes:
                    address = scope.address(expr)
                    for buffer in [address.buffer] if address else self._buffers(root(base)):
                        yield Access(expr, buffer, address and address.offset, reads, writes, atomic, statement, scope)
            case Name(text) if (reads or writes) and self._is_memory(text, scope):
                yield Access(expr, text, number(0), reads, writes, atomic, statement, scope)
            case Call():
                yield from self._call_accesses(expr, statement, scope)
            case RawExpr(text) if not text.startswith(("sizeof", "alignof")):
                yield from self._anywhere(expr, names(expr), True, statement, scope)
            case _:
                for part in children(expr):
                    yield from inner(part)

    def _call_accesses(self, call: Call, statement: Stmt, scope: Scope) -> Iterator[Access]:
        for position, argument in enumerate(call.arguments):
            passing = self.effects.passing(call, position)
            is_constant = self.stored.isdisjoint(self._buffers(root(argument)))
            mode = (True, passing != "reads" and not is_constant, passing == "atomic")
            is_pointer = scope.type_of(argument).pointers > 0
            if is_pointer and (passing == "atomic" or call.name == "__ldg"):
                element = argument.operand if isinstance(argument, Unary) else Index(argument, number(0).expr)
                yield from self._expression_accesses(element, statement, scope, *mode)
                continue
            yield from self._expression_accesses(argument, statement, scope, True, mode[1] and not is_pointer)
            if is_pointer or (isinstance(argument, Name) and not scope.type_of(argument).size_bytes):
                yield from self._anywhere(argument, root(argument), mode[1], statement, scope)
        hidden = self.nest.context.reached.get(call.name, frozenset()) & self.nest.context.globals.keys()
        for name in sorted(hidden):
            yield from self._anywhere(call, {name}, name in self.effects.stored(call), statement, scope)
        if isinstance(call.callee, Member):
            yield from self._anywhere(call, root(call.callee), not self.is_pure(call), statement, scope)

    def _anywhere(
        self, node: Expr | RawStmt, pointers: set[str], writes: bool, statement: Stmt, scope: Scope
    ) -> Iterator[Access]:
        for buffer in self._buffers(pointers):
            yield Access(node, buffer, None, True, writes and buffer in self.stored, False, statement, scope)

    def _buffers(self, pointers: set[str]) -> list[str]:
        return sorted({buffer for name in pointers for buffer in self.effects.buffers_behind(name)})

    def _is_memory(self, name: str, scope: Scope) -> bool:
        if variable := scope.variables.get(name):
            return variable.statement.type.is_shared and not variable.extents
        declare = self.nest.context.globals.get(name)
        return declare is not None and not (declare.extents or declare.type.is_const)

    def _enter(self, body: Body, scope: Scope) -> Scope:
        for at, statement in enumerate(body):
            self._before[id(statement)] = scope
            match statement:
                case Declare():
                    scope = self._declare(scope, statement, body[at + 1 :])
                case If(condition, then, otherwise):
                    self._inside[id(statement)] = self._enter(then, _assuming(scope, condition))
                    self._enter(otherwise, _assuming(scope, scope.negated(condition)))
                    if always_jumps(then):
                        scope = _assuming(scope, scope.negated(condition))
                case Loop():
                    variables = {**scope.variables, statement.counter: Variable(statement, scope)}
                    inner = replace(scope, variables=variables, loops=(*scope.loops, statement))
                    self._inside[id(statement)] = self._enter(statement.body, inner)
                case While(condition, inner_body, setup, updates):
                    inner = scope
                    for each in setup:
                        self._before[id(each)] = inner
                        if isinstance(each, Declare):
                            inner = self._declare(inner, each, (condition, *inner_body, *updates))
                    self._inside[id(statement)] = self._enter(inner_body, inner)
                case Block(inner_body):
                    self._inside[id(statement)] = self._enter(inner_body, scope)
        return scope

    def _declare(self, scope: Scope, declare: Declare, rest: Sequence[Node]) -> Scope:
        is_assigned = declare.name in self.effects.assigned(rest)
        is_fixed = not (is_assigned or declare.type.is_reference or "static" in declare.type.qualifiers)
        definition = declare.value if is_fixed and declare.value and self.is_stable(declare.value, scope) else None
        variable = Variable(declare, scope, is_assigned, definition)
        return replace(scope, variables={**scope.variables, declare.name: variable})


_NOWHERE = Block(())


def _assuming(scope: Scope, condition: Expr) -> Scope:
    return replace(scope, conditions=(*scope.conditions, *scope.conjuncts(condition)))


def _is_array(scope: Scope, name: str) -> bool:
    return name in scope.variables and bool(scope.variables[name].extents)
