"""Works a value out once, before the loop that does not change it or the statements that share it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from warpwise.ir.analysis import Analysis
from warpwise.ir.entering import entry_test
from warpwise.ir.library import acts_outside
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    TRUE,
    ZERO,
    Binary,
    Block,
    Body,
    Call,
    Choice,
    Declare,
    Expr,
    If,
    Index,
    Loop,
    Member,
    Name,
    Node,
    Stmt,
    While,
)
from warpwise.ir.scope import Scope
from warpwise.ir.tree import children, declared, find, laid_out, mapped, names, replaced, walk
from warpwise.ir.types import Type
from warpwise.ir.visiting import blocks, own_functions

_MOST_VALUES = 24


@dataclass(frozen=True, eq=False)
class Wish:
    """A part of a statement that would be cheaper with a value at hand."""

    node: Expr
    scope: Scope
    value: Expr
    type: Type
    words: str
    """For the name of the local."""
    using: Callable[[Name], Expr]
    """What takes the node's place."""


Wisher: TypeAlias = Callable[[Analysis, Stmt], Iterator[Wish]]
"""Gives the wishes inside a statement, the best first. Those that cannot be granted before it do no harm."""


def gathered(nest: Nest, wisher: Wisher) -> Nest:
    """In the kernel and its own helpers. The very same nest if no wish is worth granting."""
    for function in own_functions(nest):
        for _ in range(_MOST_VALUES):
            analysis = Analysis(nest, function)
            body = next(filter(None, (_granted(analysis, each, wisher) for each in blocks(function.body))), None)
            if body is None:
                break
            function = replace(function, body=body)
            nest = nest.with_function(function)
    return nest


def reads_memory(expr: Expr, scope: Scope) -> bool:
    """Other than a thread's own arrays."""

    def is_memory(name: str) -> bool:
        context, variable = scope.nest.context, scope.variables.get(name)
        if variable is None:
            return name in context.globals or not context.globals.keys().isdisjoint(context.reached.get(name, ()))
        return variable.statement.type.is_shared or (variable.type.pointers > 0 and not variable.extents)

    return any(map(is_memory, names(expr))) or any(isinstance(each.base, Member) for each in find(expr, Index))


def moved_before(analysis: Analysis, statement: Stmt, value: Expr, scope: Scope) -> Expr | None:
    """The value from inside a statement, as it is spelled before it. None if it may change there."""
    outer = analysis.before(statement)
    moved = scope.inlined(value, keeping=outer.variables)
    return moved if _is_fixed(analysis, moved, outer, (statement,)) else None


def local_name(analysis: Analysis, *wishes: str) -> str:
    return analysis.nest.fresh(*wishes, avoiding={*declared(analysis.function), *names(analysis.function)})


def words_for(expr: Expr) -> str:
    """The first thing that it names, to name a local after."""
    callees = {id(each.callee) for each in find(expr, Call)}
    found = (each.text for each in find(expr, Name) if id(each) not in callees and each.text.isidentifier())
    word = next(found, "value")
    return word.lower() if word.isupper() else word


def preceded(statement: Stmt, *new: Stmt) -> Body:
    """The comments above the statement stay on top."""
    return (
        laid_out(new[0], comments=(*statement.layout.comments, *new[0].layout.comments)),
        *new[1:],
        laid_out(statement, comments=()),
    )


def _granted(analysis: Analysis, block: Body, wisher: Wisher) -> Body | None:
    groups: dict[tuple[Expr, Type], list[tuple[int, Wish]]] = {}
    for at, statement in enumerate(block):
        for wish in wisher(analysis, statement):
            if value := moved_before(analysis, statement, wish.value, wish.scope):
                groups.setdefault((value, wish.type), []).append((at, wish))
    for (value, type), group in groups.items():
        first, wish = group[0]
        scope = analysis.before(block[first])
        served = [pair for pair in group if _is_fixed(analysis, value, scope, block[first : pair[0] + 1])]
        safe = _safe(analysis, block[first], value, [each for at, each in served if at == first])
        if safe is None or not _pays(block, served):
            continue
        local = Name(local_name(analysis, wish.words))
        declare = analysis.nest.local(type, local.text, mapped(safe, replace))
        inner = {at: block[at] for at, _ in served}
        for at in inner:
            inner[at] = _with_local(block[at], [each for place, each in served if place == at], local)
        pairs = [(block[at], preceded(new, declare) if at == first else new) for at, new in inner.items()]
        return replaced(analysis.function.body, *pairs)
    return None


def _with_local(statement: Stmt, wishes: Sequence[Wish], local: Name) -> Stmt:
    """What stands for one node may hold another's, so the outer ones go first."""
    order = {id(each): at for at, each in enumerate(walk(statement))}
    for wish in sorted(wishes, key=lambda each: order[id(each.node)]):
        statement = replaced(statement, (wish.node, wish.using(local)))
    return statement


def _pays(block: Body, served: Sequence[tuple[int, Wish]]) -> bool:
    """What is wanted only inside one `if` is left for there."""
    statements = [block[at] for at, _ in served]
    plain = [each for each in statements if not isinstance(each, If | Block)]
    return any(isinstance(each, Loop | While) for each in plain) or (len(served) > 1 and bool(plain))


def _is_fixed(analysis: Analysis, value: Expr, scope: Scope, region: Body) -> bool:
    if not (names(value).isdisjoint(declared(region)) and analysis.is_stable(value, scope, region)):
        return False
    if any(each.name in scope.variables for each in find(value, Call)) or _is_aliased(analysis, value):
        return False
    # Behind a barrier or a flag may come another thread's store.
    is_shared = reads_memory(value, scope) and not analysis.is_stable(value, scope)
    return not (is_shared and acts_outside(analysis.words(region)))


def _is_aliased(analysis: Analysis, value: Expr) -> bool:
    """Whether a reference, a pointer or a lambda may change one of its variables out of sight."""
    declares = (
        each
        for each in find(analysis.function.body, Declare)
        if not each.type.size_bytes or each.type.is_reference or each.type.pointers
    )
    return any(analysis.effects.assigned(each) & names(value) for each in declares)


def _safe(analysis: Analysis, statement: Stmt, value: Expr, wishes: Sequence[Wish]) -> Expr | None:
    """A load or an integer division must not run where it did not."""
    scope = analysis.before(statement)
    divisors = (each.right for each in find(value, Binary) if each.operator in "/%" and scope.is_integer(each))
    calls_helper = any(each.name in analysis.nest.functions for each in find(value, Call))
    if not (any(find(value, Index)) or calls_helper or any(not scope.constant(each) for each in divisors)):
        return value
    test = next(filter(None, (entry_test(analysis, statement, each.node) for each in wishes)), None)
    return test and (value if test == TRUE else Choice(test, value, ZERO))


def scoped(analysis: Analysis, statement: Stmt) -> Iterator[tuple[Node, Scope]]:
    """Every node in a statement, each before its parts, with its scope."""
    for each in find(statement, Stmt):
        scope = analysis.inside(each) if isinstance(each, While) else analysis.before(each)
        parts = (part for part in children(each) if isinstance(part, Expr))
        yield from ((node, scope) for part in parts for node in walk(part))


def moves_loads(old: Nest, new: Nest) -> bool:
    """Whether one of the locals that were added loads from memory, perhaps ahead of a store."""
    known = declared((old.kernel, *old.helpers))
    added = [each for each in find((new.kernel, *new.helpers), Declare) if each.name not in known]
    return any(find(added, Index))
