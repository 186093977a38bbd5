"""Staging: a block copies what its threads will load into shared memory, and they read it there."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Access
from warpwise.ir.building import code
from warpwise.ir.jamming import unrolled
from warpwise.ir.jumps import exits
from warpwise.ir.logic import all_of
from warpwise.ir.nodes import (
    Assign,
    Binary,
    Block,
    Body,
    Call,
    Choice,
    Declare,
    Do,
    Expr,
    If,
    Index,
    Layout,
    Loop,
    Member,
    Name,
    Node,
    Stmt,
    Unary,
)
from warpwise.ir.polynomial import Polynomial
from warpwise.ir.scope import Scope
from warpwise.ir.space import Space
from warpwise.ir.tiling import Side, Tiling, clamped
from warpwise.ir.tree import children, names
from warpwise.ir.types import INT, Type

MOST_BYTES = 40 * 1024
"""For a kernel's tiles before padding. Static shared memory ends at 48 KiB."""


@dataclass(frozen=True, eq=False)
class Load:
    """Of a parameter that the kernel does not write."""

    node: Expr
    """The element, a member of it, or `__ldg` of it."""
    access: Access
    type: Type
    size_bytes: int
    conditions: tuple[Expr, ...]
    """All that must hold for it to happen, within the body where it was found."""

    @property
    def scope(self) -> Scope:
        return self.access.scope

    def varies(self, *counters: str) -> bool:
        return self.scope.varies(self.node, *counters)

    def slope(self, counter: str) -> Polynomial | None:
        assert isinstance(self.access.node, Index)
        return self.scope.slope(self.access.offset or self.scope.value(self.access.node.index), counter)

    def step(self, counter: str) -> int | None:
        """In elements, if that is a constant."""
        slope = self.slope(counter)
        return None if slope is None or slope.constant is None else abs(slope.constant)


@dataclass(frozen=True)
class Stage:
    declarations: Body
    fill: Stmt
    reads: tuple[tuple[Expr, Expr], ...]
    """Each load, and the tile's element that takes its place."""


def loads_in(space: Space, body: Body) -> list[Load]:
    """Those whose conditions are all known. The body has no early exits but from loops, which are not looked into."""
    parameters = {each.name for each in space.nest.kernel.parameters}
    every = space.analysis.accesses(body)
    others = {id(each.node) for each in every if each.buffer in space.analysis.stored or each.buffer not in parameters}
    accesses = {id(each.node): each for each in every if id(each.node) not in others}

    def visit(node: Node, conditions: tuple[Expr, ...], scope: Scope) -> Iterator[Load]:
        scope = space.analysis.before(node) if isinstance(node, Stmt) else scope
        element = _element(node)
        if element and (access := accesses.get(id(element))) and isinstance(node, Expr):
            type = scope.type_of(node).plain
            sizes = [each.size_bytes or 0 for each in scope.instances(type)]
            if all(sizes) and not type.pointers and "volatile" not in scope.type_of(element).qualifiers:
                yield Load(node, access, type, max(sizes), conditions)
                return
        for part, tests in _branches(node, scope):
            yield from visit(part, (*conditions, *tests), scope)

    return [load for statement in body for load in visit(statement, (), space.scope)]


def portable(space: Space, scope: Scope, value: Expr, moving: Collection[str], place: Stmt) -> Expr | None:
    """The value, for any thread to work out just before `place`, given the variables that are `moving`."""
    analysis, there = space.analysis, space.analysis.before(place)
    changing = analysis.effects.assigned(place)
    fixed = {
        name for name in there.variables.keys() - changing if not there.varies(Name(name), *moving, *analysis.stored)
    }
    result = scope.inlined(value, keeping=fixed)
    is_known = names(result) & scope.variables.keys() <= {*fixed, *moving}
    return result if is_known and analysis.is_pure(result) and not changing & set(moving) else None


def staged(
    tiling: Tiling,
    loads: Sequence[tuple[Load, Expr]],
    sides: Sequence[Side],
    elements: Expr,
    padding: Expr,
    tests: Sequence[Expr] = (),
) -> Stage:
    """Loads, each with its `portable` form, as tiles with those sides. The block's threads divide `elements`.

    Past the edge a tile repeats its last element, so nothing is read that the kernel did not read before.
    """
    nest, scope = tiling.space.nest, tiling.space.scope
    slot, turn = Name(tiling.space.fresh("slot")), tiling.space.fresh("pass", "fill pass")
    fastest = min(reversed(sides), key=lambda side: loads[0][0].step(side.name) or float("inf"))
    places = [
        slot if len(sides) == 1 else slot % side.size if side is fastest else slot // fastest.size for side in sides
    ]
    extents = (*(side.size for side in sides[:-1]), sides[-1].size + padding)
    tiles: dict[Expr, Declare] = {}
    copies: list[Stmt] = []
    reads = []
    for load, value in loads:
        key = scope.value(value).expr
        if key not in tiles:
            tiles[key] = tile_for(tiling, load, extents)
            copies.append(Do(Assign("=", element_of(tiles[key].name, places), value)))
        reads.append((load.node, element_of(tiles[key].name, [side.place for side in sides])))
    indices = [
        nest.local(side.type, side.name, clamped(scope, side.type, side.first + place, side.end))
        for side, place in zip(sides, places, strict=True)
    ]
    guarded = (If(all_of(tests), tuple(copies), layout=Layout(shape="inline")),) if tests else copies
    body = (nest.local(INT, slot.text, Name(turn) + tiling.thread), *indices, *guarded)
    return Stage(tuple(tiles.values()), unrolled(turn, elements, body, tiling.threads), tuple(reads))


def tile_for(tiling: Tiling, load: Load, extents: tuple[Expr, ...]) -> Declare:
    member = f" {load.node.name}" if isinstance(load.node, Member) else ""
    name = tiling.fresh(f"{load.access.buffer}{member} tile")
    return Declare(replace(load.type, qualifiers=("__shared__",)), name, None, extents)


def element_of(array: str, places: Sequence[Expr]) -> Expr:
    element: Expr = Name(array)
    for place in places:
        element = Index(element, place)
    return element


def barrier() -> Stmt:
    return code("__syncthreads();")[0]


def _element(node: Node) -> Index | None:
    match node:
        case Index():
            return node
        case Member(Index() as element) | Call(name="__ldg", arguments=(Unary("&", Index() as element),)):
            return element
    return None


def _branches(node: Node, scope: Scope) -> Iterator[tuple[Node, Sequence[Expr]]]:
    """Its parts, each with what must hold for that to run."""
    match node:
        case If(condition, then, otherwise):
            yield condition, ()
            yield from ((each, scope.conjuncts(condition)) for each in then)
            yield from ((each, scope.conjuncts(scope.negated(condition))) for each in otherwise)
        case Choice(condition, first, second):
            yield condition, ()
            yield first, scope.conjuncts(condition)
            yield second, scope.conjuncts(scope.negated(condition))
        case Binary("&&" | "||" as operator, left, right):
            yield left, ()
            yield right, scope.conjuncts(left if operator == "&&" else scope.negated(left))
        case Loop() if any(exits(node.body)):
            pass
        case Declare(type) if type.is_reference:
            pass
        case Unary("&"):
            pass
        case Expr() | Do() | Declare() | Block() | Loop():
            yield from ((each, ()) for each in children(node))
