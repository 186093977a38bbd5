"""Unroll-and-jam: one thread does the work of several points, statement by statement."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Analysis
from warpwise.ir.building import code
from warpwise.ir.cleaning import unused, without_unused
from warpwise.ir.effects import root
from warpwise.ir.jumps import exits, without_exits
from warpwise.ir.library import acts_outside
from warpwise.ir.logic import all_of
from warpwise.ir.nodes import (
    ONE,
    ZERO,
    Assign,
    Binary,
    Block,
    Body,
    Braces,
    Call,
    Choice,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Layout,
    Literal,
    Loop,
    Name,
    Node,
    RawExpr,
    RawStmt,
    Stmt,
    Unary,
)
from warpwise.ir.scope import Scope
from warpwise.ir.tree import Tree, declared, find, mapped, names, replaced, substituted, walk
from warpwise.ir.types import INT, UNKNOWN, Type

_GUARDED = "$guarded"
"""It must not run for a point that is past the edge."""
_UNSURE = "$unsure"
"""Past the edge it is a number without meaning, which is safe to compute with."""
_BARRIER = code("__syncthreads();")[0]


@dataclass(frozen=True)
class Lane:
    """The points that a thread takes along one axis."""

    counter: str
    count: Expr
    index: Declare
    """The axis's variable, from the counter."""
    clamped: Declare | None = None
    """The same, kept in range. None if it always is."""
    test: Expr | None = None
    """Whether `index` is in range."""


def unrolled(counter: str, count: Expr, body: Body, step: Expr = ONE) -> Loop:
    is_short = len(body) == 1 and isinstance(body[0], Do)
    layout = Layout(pragmas=("#pragma unroll",), shape="inline" if is_short else "braces")
    return Loop(INT, counter, ZERO, count, step, body, layout=layout)


def without_jumps(body: Body, scope: Scope) -> Body | None:
    """With conditions in place of `return`, and of `continue` where that can be done."""

    def change(node: Node) -> Loop | None:
        if not (isinstance(node, Loop) and any(exits(node.body))):
            return None
        inner = without_exits(node.body, "continue", scope.negated)
        return None if inner is None else replace(node, body=inner)

    return without_exits(mapped(body, change), "return", scope.negated)


def jammed(
    outer: Analysis, body: Body, lanes: Sequence[Lane], tests: Sequence[Expr] = (), to_come: Body = ()
) -> Body | None:
    """What no lane changes is done once, and the rest in unrolled loops, with arrays for the locals that outlive one.

    The body sees the names of the analysed function, and has no `return`. A point that is past the edge, or fails
    `tests`, does the arithmetic of its `clamped` twin and touches no buffer that is written. Barriers stay barriers.
    The locals that `to_come` uses are kept, since the caller will put it in.
    """
    fixed = [each for each in outer.function.body if isinstance(each, Declare) and each.name not in declared(body)]
    idle = {each.name for each in unused(outer.function.body)} | (names(to_come) - declared(to_come))
    body = without_unused(outer.nest, replace(outer.function, body=body), idle).body
    analysis = Analysis(outer.nest, replace(outer.function, body=(*fixed, *body)))
    if not _is_plain(analysis, body):
        return None
    jam = _Jam(analysis, lanes, tests, _deduced_types(outer))
    jam.settle(body)
    if lanes and (split := _with_loads_first(analysis, body, jam)) is not body:
        return jammed(outer, split, lanes, tests, to_come)
    return jam.block(body, {}) if jam.is_possible(body) else None


def _deduced_types(analysis: Analysis) -> dict[str, Type]:
    """Of the locals that are declared `auto`, which an array cannot be."""
    found: dict[str, Type] = {}
    for each in find(analysis.function.body, Declare):
        if each.type.base == "auto":
            type = analysis.before(each).type_of(each.value) if each.value else UNKNOWN
            found[each.name] = type if found.get(each.name, type) == type else UNKNOWN
    return found


def _with_loads_first(analysis: Analysis, body: Body, jam: "_Jam") -> Body:
    """A store's value gets a local, so that all points load before any stores. The compiler may not reorder those."""
    parameters = {each.name for each in analysis.nest.kernel.parameters}
    for statement in jam.leaves(body):
        match statement:
            case Do(Assign("=", Index() as target, value)) if not jam.touches_memory(value):
                scope = analysis.before(statement)
                buffers = [each.buffer in parameters for each in analysis.accesses(statement)]
                if len(buffers) > 1 and all(buffers) and (type := scope.type_of(target)).base != "auto":
                    nest = analysis.nest.with_function(analysis.function)
                    local = nest.local(nest.spelled(type), nest.fresh("value", "result", "output"), value)
                    return replaced(body, (statement, (local, Do(Assign("=", target, Name(local.name))))))
    return body


def _is_plain(analysis: Analysis, body: Body) -> bool:
    """No text that cannot be read, and no second name for a local."""
    arrays = {each.name for each in find(body, Declare) if each.extents and not each.type.is_shared}
    for node in walk(body):
        if isinstance(node, RawStmt) or (isinstance(node, RawExpr) and node.text and not analysis.is_pure(node)):
            return False
        if isinstance(node, Declare) and (node.type.is_reference or "static" in node.type.qualifiers):
            return False
        if isinstance(node, Declare | Assign) and node.value and not isinstance(node.value, Index | Call):
            is_pointer = analysis.effects.may_point(node.name) if isinstance(node, Declare) else True
            taken = [each for each in find(node.value, Unary) if each.operator == "&"]
            indexed = {id(each.base) for each in find(node.value, Index)}
            bare = {each.text for each in find(node.value, Name) if id(each) not in indexed}
            if is_pointer and (bare & arrays or any(_is_local(each.operand, arrays) for each in taken)):
                return False
    return True


def _is_local(lvalue: Expr, arrays: set[str]) -> bool:
    return not any(find(lvalue, Index)) or bool(root(lvalue) & arrays)


class _Jam:
    """A statement's needs are the counters of the lanes that it differs along, and the marks above."""

    def __init__(
        self, analysis: Analysis, lanes: Sequence[Lane], tests: Sequence[Expr], deduced: Mapping[str, Type]
    ) -> None:
        self._analysis, self._lanes, self._deduced = analysis, lanes, deduced
        self._tests = [*(each.test for each in lanes if each.test), *tests]
        self._needs = {name: {each.counter} for each in lanes for name in (each.counter, each.index.name)}
        declares = [each for each in find(analysis.function.body, Declare) if not each.type.is_shared]
        self._locals = {each.name for each in declares}
        self._memory = analysis.stored - self._locals
        self._floats = self._locals - {each.name for each in declares if not self._is_float(each)}

    def settle(self, body: Body) -> None:
        known = -1
        while known != (size := sum(map(len, self._needs.values()))):
            known = size
            for statement in self.leaves(body):
                needs = self._needs_of(statement)
                for name in self._written(statement):
                    is_soft = _GUARDED in needs and name in self._floats
                    self._needs.setdefault(name, set()).update(needs - {_GUARDED} | {_UNSURE} if is_soft else needs)

    def is_possible(self, body: Body) -> bool:
        for statement in self.leaves(body):
            if not self._needs_of(statement):
                continue
            if "__syncthreads" in self._analysis.words(statement) or self._written(statement) - self._locals:
                return False
            if isinstance(statement, Declare):
                is_listed = statement.extents and statement.value and not _is_zero(statement.value)
                if is_listed or self._typed(statement).type.base == "auto":
                    return False
        return True

    def block(self, body: Body, elements: Mapping[str, Expr]) -> Body:
        """`elements` has the current point's part of each local that has become an array."""
        groups = self._groups(body)
        result: list[Stmt] = []
        for at, (needs, group) in enumerate(groups):
            if not needs:
                result += (self._kept(each, elements) for each in group)
                continue
            later = names([each for _, others in groups[at + 1 :] for each in others])
            outliving = [self._typed(each) for each in group if isinstance(each, Declare) and each.name in later]
            result += map(self._array, outliving)
            own = {each.name: self._element(each.name) for each in outliving}
            elements = {**elements, **own}
            inner = tuple(new for each in group for new in _assigning(each, own))
            result += self._in_lanes(substituted(inner, elements), needs) if inner else ()
        return tuple(result)

    def _groups(self, body: Body) -> list[tuple[set[str], list[Stmt]]]:
        groups: list[tuple[set[str], list[Stmt]]] = []
        for statement in body:
            needs = set() if self._is_kept(statement) else self._needs_of(statement)
            last = groups[-1][0] if groups else None
            if last == needs - {_UNSURE} or (_UNSURE in needs and last == needs - {_UNSURE} | {_GUARDED}):
                groups[-1][1].append(statement)
            elif last and not needs and isinstance(statement, Declare) and self._analysis.is_pure(statement):
                groups.insert(-1, (needs, [statement]))
            else:
                groups.append((needs - {_UNSURE}, [statement]))
        return groups

    def _kept(self, statement: Stmt, elements: Mapping[str, Expr]) -> Stmt:
        if not (self._is_kept(statement) and any(map(self._needs_of, self.leaves((statement,))))):
            return statement
        if isinstance(statement, If):
            then, otherwise = self.block(statement.then, elements), self.block(statement.otherwise, elements)
            return replace(statement, then=then, otherwise=otherwise)
        assert isinstance(statement, Loop | Block)
        return replace(statement, body=self.block(statement.body, elements))

    def _in_lanes(self, body: Body, needs: set[str]) -> Body:
        if _GUARDED in needs:
            body = (If(all_of(self._tests), body, layout=Layout(shape="inline")),)
        for lane in reversed([each for each in self._lanes if each.counter in needs]):
            index = lane.index if _GUARDED in needs else lane.clamped or lane.index
            own = (replace(index),) if index.name in names(body) else ()
            body = (unrolled(lane.counter, lane.count, (*own, *body)),)
        return body

    def _array(self, declare: Declare) -> Declare:
        needs = self._needs[declare.name]
        counts = tuple(each.count for each in self._lanes if each.counter in needs)
        is_zeroed = _UNSURE in needs or (declare.value is not None and _is_zero(declare.value))
        value = Braces(()) if is_zeroed else None
        return Declare(declare.type.plain, declare.name, value, (*counts, *declare.extents), layout=declare.layout)

    def _element(self, name: str) -> Expr:
        element: Expr = Name(name)
        for lane in self._lanes:
            element = Index(element, Name(lane.counter)) if lane.counter in self._needs[name] else element
        return element

    def leaves(self, body: Body) -> Iterator[Stmt]:
        for statement in body:
            if not self._is_kept(statement):
                yield statement
            elif isinstance(statement, If):
                yield from self.leaves((*statement.then, *statement.otherwise))
            elif isinstance(statement, Loop | Block):
                yield from self.leaves(statement.body)

    def _is_kept(self, statement: Stmt) -> bool:
        """Whether all lanes take one way through it."""
        match statement:
            case Loop() if not any(exits(statement.body)):
                head: Tree = (statement.start, statement.stop, statement.step)
            case If(condition):
                head = condition
            case _:
                return isinstance(statement, Block)
        return not self._needs_of(head) and self._analysis.is_pure(head)

    def _needs_of(self, tree: Tree) -> set[str]:
        own = {tree.name} if isinstance(tree, Declare) else set()
        needs = set[str]().union(*(self._needs.get(name, ()) for name in names(tree) | own))
        if self.touches_memory(tree) or (_UNSURE in needs and not self._is_arithmetic(tree)):
            needs |= {each.counter for each in self._lanes} | ({_GUARDED} if self._tests else set())
        return needs

    def touches_memory(self, tree: Tree) -> bool:
        """That of the written buffers."""
        if tree == _BARRIER or (isinstance(tree, Declare) and tree.type.is_shared):
            return False
        effects, words = self._analysis.effects, self._analysis.words(tree) - {"__syncthreads"}
        is_load = any(isinstance(each, Index | Call) for each in walk(tree))
        is_alias = isinstance(tree, Declare | Do) and not is_load
        reached = {buffer for name in words for buffer in effects.buffers_behind(name)}
        return acts_outside(words) or (not is_alias and bool(reached & self._memory))

    def _is_arithmetic(self, tree: Tree) -> bool:
        """Whether no address and no branch depends on an unsure number."""
        if not (isinstance(tree, Declare | Do) and self._written(tree) <= self._floats):
            return False
        for node in walk(tree):
            is_helper = isinstance(node, Call) and node.name in self._analysis.nest.functions
            is_branch = isinstance(node, Choice) or (isinstance(node, Binary) and node.operator in ("&&", "||"))
            part = node.index if isinstance(node, Index) else node if is_helper or is_branch else ZERO
            if any(_UNSURE in self._needs.get(name, ()) for name in names(part)):
                return False
        return True

    def _written(self, statement: Stmt) -> set[str]:
        own = {statement.name} if isinstance(statement, Declare) and not statement.type.is_shared else set()
        return own | (self._analysis.effects.assigned(statement) - (self._memory - self._parameters))

    @property
    def _parameters(self) -> set[str]:
        return {each.name for each in self._analysis.function.parameters}

    def _is_float(self, declare: Declare) -> bool:
        return all(each.is_float for each in self._analysis.start.instances(self._typed(declare).type))

    def _typed(self, declare: Declare) -> Declare:
        return replace(declare, type=self._deduced[declare.name]) if declare.type.base == "auto" else declare


def _assigning(statement: Stmt, elements: dict[str, Expr]) -> Body:
    """The declaration of what is now an array only gives its value."""
    if not (isinstance(statement, Declare) and statement.name in elements):
        return (statement,)
    if statement.value is None or _is_zero(statement.value):
        return ()
    return (Do(Assign("=", Name(statement.name), statement.value)),)


def _is_zero(value: Expr) -> bool:
    if isinstance(value, Braces):
        return all(map(_is_zero, value.items))
    return isinstance(value, Literal) and not value.text.lower().strip("0.ful")
