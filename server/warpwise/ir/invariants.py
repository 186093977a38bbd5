"""Costly values that do not change from one turn of a loop to the next, or from one thread of a block to another."""

from collections.abc import Iterator

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.building import code
from warpwise.ir.hoisting import Wish, gathered, moved_before, reads_memory, scoped, words_for
from warpwise.ir.library import MATH_FUNCTIONS
from warpwise.ir.logic import all_of
from warpwise.ir.narrowing import arithmetic_type
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    ONE,
    THREAD_INDEX,
    ZERO,
    Assign,
    Binary,
    Call,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Loop,
    Member,
    Name,
    Node,
    Stmt,
    Unary,
    While,
)
from warpwise.ir.powers import real_of
from warpwise.ir.scope import Scope
from warpwise.ir.tree import commented, find, names, replaced, walk
from warpwise.ir.types import DOUBLE, Type

_CHEAP = ("fabs", "fmin", "fmax", "fma", "floor", "ceil", "rint", "trunc", "copysign")
# In instructions, roughly. A block's barrier is worth it from `_WORTH_SHARING` on.
_COSTS = {"pow": 80, "tgamma": 80, "lgamma": 80, "sin": 30, "cos": 30, "tan": 40, "log": 25, "atan2": 40}
_DIVISION, _FUNCTION, _WORTH_SHARING = 10, 12, 60


def with_invariants_hoisted(nest: Nest) -> Nest:
    """Divisions, math functions, and loads that a store to another buffer keeps in the loop."""
    return gathered(nest, _invariants)


def with_uniform_values_shared(nest: Nest) -> Nest:
    """One thread works out what depends on the parameters alone. The very same nest if that would not pay."""
    analysis = analyse(nest)
    by_all = (each for each in nest.body if not _is_for_first_thread(each))
    found = [each for statement in by_all for each in _uniform(analysis, statement)]
    values = {value: type for _, value, type in found}
    if sum(_cost(each, analysis.start) for each in values) < _WORTH_SHARING:
        return nest
    shared: dict[Expr, Name] = {}
    for value in values:
        shared[value] = Name(nest.fresh(f"{words_for(value)} term", avoiding=[each.text for each in shared.values()]))
    declares = [Declare(type.qualified("__shared__"), shared[value].text) for value, type in values.items()]
    axes = [each for each, extent in zip(THREAD_INDEX, nest.launch.block, strict=True) if extent != ONE]
    is_first = all_of(Binary("==", each, ZERO) for each in axes or THREAD_INDEX[:1])
    work = If(is_first, tuple(Do(Assign("=", name, value)) for value, name in shared.items()))
    first = commented(declares[0], "// These are the same for every thread, so one works them out for the block.")
    body = replaced(nest.body, *((node, shared[value]) for node, value, _ in found))
    return nest.with_body((first, *declares[1:], work, *code("__syncthreads();"), commented(body[0], ""), *body[1:]))


def _is_for_first_thread(statement: Stmt) -> bool:
    is_first = Binary("==", THREAD_INDEX[0], ZERO)
    return isinstance(statement, If) and not statement.otherwise and is_first in find(statement.condition, Binary)


def _cost(expr: Expr, scope: Scope) -> int:
    """Of the part that the compiler cannot fold."""
    total = 0
    for node in find(expr, Expr):
        if (
            isinstance(node, Call)
            and (stem := node.name if node.name in MATH_FUNCTIONS else node.name[:-1]) in MATH_FUNCTIONS
        ):
            cost = 0 if stem in _CHEAP else _COSTS.get(stem, _FUNCTION)
        elif isinstance(node, Binary) and node.operator in "/%":
            cost = _DIVISION * (scope.constant(node.right) is None)
        else:
            continue
        if not names(node).isdisjoint(scope.variables):
            total += cost * (2 if arithmetic_type(node, scope) == DOUBLE else 1)
    return total


def _invariants(analysis: Analysis, loop: Stmt) -> Iterator[Wish]:
    if not isinstance(loop, Loop | While):
        return
    given = {each.name for each in analysis.function.parameters if not each.type.is_restricted}
    keeps_loads = bool(analysis.effects.stored(loop) & given)
    skipped = _places(loop)
    for statement in loop.body:
        for node, scope in scoped(analysis, statement):
            if id(node) in skipped or not isinstance(node, Binary | Call | Index | Member):
                continue
            is_load = keeps_loads and isinstance(node, Index | Member) and reads_memory(node, scope)
            if not (is_load or _cost(node, scope)):
                continue
            type = real_of(node, scope) or analysis.nest.spelled(scope.type_of(node).plain)
            is_number = scope.resolved(type).scalar is not None or real_of(node, scope) is not None
            if is_number and moved_before(analysis, loop, node, scope):
                skipped |= {id(each) for each in walk(node)}
                yield Wish(node, scope, node, type, _words(node, is_load), lambda local: local)


def _words(node: Expr, is_load: bool) -> str:
    if isinstance(node, Call):
        return f"{node.name.removesuffix('f') if node.name[:-1] in MATH_FUNCTIONS else node.name} {words_for(node)}"
    return f"{words_for(node)} {'value' if is_load else 'term'}"


def _places(tree: Node) -> set[int]:
    """The nodes whose address is taken, or may be."""
    taken = [each.operand for each in find(tree, Unary) if each.operator == "&"]
    taken += [each.value for each in find(tree, Declare) if each.type.is_reference and each.value]
    return {id(node) for each in taken for node in walk(each)}


def _uniform(analysis: Analysis, statement: Stmt) -> Iterator[tuple[Expr, Expr, Type]]:
    """Each largest costly node that depends on the parameters alone, its value at the start, and its type."""
    start, skipped = analysis.start, _places(statement)
    for node, scope in scoped(analysis, statement):
        if id(node) in skipped or not isinstance(node, Binary | Call) or not _cost(node, scope):
            continue
        value, type = scope.inlined(node), real_of(node, scope)
        callees = {each.name for each in find(value, Call)}
        known = {*start.variables, *analysis.nest.context.constants, *(callees - analysis.nest.functions.keys())}
        divides = any(each.operator in "/%" and start.is_integer(each) for each in find(value, Binary))
        is_given = names(value) <= known and not (divides or reads_memory(value, start))
        if type and is_given and analysis.is_stable(value, start):
            skipped |= {id(each) for each in walk(node)}
            yield node, value, type
