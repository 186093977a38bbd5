"""A space cut into tiles, one for each block, whose threads all reach every barrier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.ir.building import expr
from warpwise.ir.jamming import Lane, jammed
from warpwise.ir.logic import less
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import BLOCK_INDEX, ONE, THREAD_INDEX, Binary, Body, Declare, Expr, Name, Stmt, as_expr
from warpwise.ir.scheduling import fused, index_type
from warpwise.ir.scope import Scope
from warpwise.ir.sizing import Namer, constant_name
from warpwise.ir.space import Axis, Space
from warpwise.ir.tree import commented, declared, laid_out, names, replaced
from warpwise.ir.types import INT, UNSIGNED, Type

EDGE_NOTE = "// A point past the edge repeats the last one, and is not stored."


@dataclass(frozen=True)
class Cover:
    """How a block covers an axis. The first of a tiling runs along `threadIdx.x`."""

    name: str
    threads: Expr
    count: Expr = ONE
    """Points for each thread."""
    is_adjacent: bool = False
    """A thread's points are neighbours. If not, neighbouring threads' are."""


@dataclass(frozen=True)
class Side:
    """A stretch of an axis or of a loop."""

    name: str
    type: Type
    first: Expr
    size: Expr
    end: Expr
    """Of the whole axis or loop, which may cut the stretch short."""
    place: Expr
    """How far into the stretch the current point is."""


def plus(left: Expr, right: Expr) -> Expr:
    """Without parentheses round a sum on the right."""
    return left + right.left + right.right if isinstance(right, Binary) and right.operator == "+" else left + right


def clamped(scope: Scope, type: Type, index: Expr, end: Expr) -> Expr:
    """The index, which has that type, or else the last one."""
    return expr("min($index, $last)", index=index, last=as_type(scope, type, end - 1))


def as_type(scope: Scope, type: Type, value: Expr) -> Expr:
    """`min` takes two of a kind."""
    own, wanted = scope.type_of(value), scope.resolved(type)
    is_same = own.base == wanted.base or (own.scalar == wanted.scalar and own.size_bytes == 4)
    return value if is_same else scope.nest.cast(type, value)


def with_one_batch(space: Space, tiled: Sequence[str]) -> Space | None:
    """With so few other axes that each can have a dimension of the grid."""
    others = [each.name for each in reversed(space.axes) if each.name not in tiled]
    if not all(each.is_known_to_kernel for each in space.axes):
        return None
    return space if len(space.axes) <= 3 else fused(space, others, UNSIGNED)


def first_work(space: Space, tiled: Sequence[str]) -> Stmt:
    """The first statement that is more than a declaration for the whole block."""
    own = (each for each in space.body if not isinstance(each, Declare) or space.scope.varies(each, *tiled))
    return next(own, space.body[-1])


def flattened(space: Space, order: Sequence[str]) -> tuple[Space, str] | None:
    """The axes as one, and its name."""
    flat = fused(space, order, index_type(space)) if len(order) > 1 else space
    return (flat, flat.axes[-1].name if len(order) > 1 else order[0]) if flat else None


class Tiling:
    """For a space of at most three axes. Those that are not covered get a block for each value."""

    def __init__(self, space: Space, covers: Sequence[Cover]) -> None:
        self.space, self.covers, self.fresh = space, covers, Namer(space)
        self.sides: dict[str, Side] = {}
        self.constants: list[Stmt] = []
        self.threads = covers[0].threads * (covers[1].threads if covers[1:] else ONE)
        self._own = [Name(self.fresh(f"t{letter}", f"thread {letter}")) for letter in "xy"[: len(covers)]]
        self.thread = Name(self.fresh("tid", "thread")) if covers[1:] else self._own[0]
        """Counted through the block."""
        self._counters: dict[str, str] = {}
        self._sizes: dict[Expr, Expr] = {}
        for cover, own in reversed(list(zip(covers, self._own, strict=True))):
            self.sides[cover.name] = self._side(cover, own)

    def constant(self, words: str, value: Expr) -> Name:
        """Inside the kernel, where it may depend on a template parameter."""
        name = constant_name(self.space.nest, words)
        self.constants.append(Declare(INT.qualified("constexpr"), name, value))
        return Name(name)

    def after_setup(self, statement: Stmt) -> Body:
        """The space's body, with the statement after the leading declarations that the whole block shares."""
        return replaced(self.space.body, (first := first_work(self.space, list(self.sides)), (statement, first)))

    def jammed(self, body: Body, fills: Body, tests: Sequence[Expr] = ()) -> Body | None:
        """One point's body, for all the points of a thread, whether or not those are in range."""
        space, lanes, singles, own_tests = self.space, [], [], []
        for side in self.sides.values():
            index = plus(side.first, side.place)
            inside = space.nest.local(side.type, side.name, clamped(space.scope, side.type, index, side.end))
            if counter := self._counters.get(side.name):
                count = next(each.count for each in self.covers if each.name == side.name)
                test = less(Name(side.name), side.end)
                lanes.append(Lane(counter, count, space.nest.local(side.type, side.name, index), inside, test))
            else:
                singles.append(inside)
                own_tests.append(less(index, side.end))
        result = jammed(space.analysis, body, lanes, (*own_tests, *tests), fills)
        if result is None:
            return None
        singles = [each for each in singles if each.name in names(result)]
        at = next((at for at, each in enumerate(result) if names(each) & declared(singles)), 0)
        noted = (*singles, *result[at:])
        comments = ("", EDGE_NOTE, *filter(None, noted[0].layout.comments))
        return (*result[:at], laid_out(noted[0], comments=comments), *noted[1:])

    def launched(self, shared: Body, body: Body, order: Sequence[str], least: Sequence[int]) -> Nest:
        """`order` has the axes for the grid's x, y and z. `least` has the sides of the tile of a very long axis."""
        space, nest = self.space, self.space.nest
        sizes = {each.name: each.threads * each.count for each in self.covers}
        reach = {each.name: as_expr(side) for each, side in zip(self.covers, least, strict=True)}
        axes = [
            Axis(each.name, each.type, each.extent, at, 0 if each.name in sizes else None, reach.get(each.name, ONE))
            for at, each in enumerate(map(space.axis, order))
        ]
        grid = {
            at: nest.rounded_up(space.for_host(each.extent), sizes.get(each.name, ONE)) for at, each in enumerate(axes)
        }
        block = {at: each.threads for at, each in enumerate(self.covers)}
        indices = [nest.local(INT, each.text, THREAD_INDEX[at]) for at, each in enumerate(self._own)]
        if self.covers[1:]:
            indices.append(nest.local(INT, self.thread.text, self._own[1] * self.covers[0].threads + self._own[0]))
        whole = (
            *self.constants,
            *shared,
            commented(indices[0], ""),
            *indices[1:],
            *space.head,
            *map(self._origin, axes),
        )
        result = space.with_axes(*axes).launched((*whole, *body), block, grid)
        return replace(result, bounds=(self.threads,) if nest.bounds else ())

    def _origin(self, axis: Axis) -> Declare:
        nest, block, side = self.space.nest, BLOCK_INDEX[axis.grid or 0], self.sides.get(axis.name)
        is_wide = self.space.scope.resolved(axis.type).size_bytes == 8
        if side is None:
            new = nest.local(axis.type, axis.name, block)
        else:
            assert isinstance(side.first, Name)
            new = nest.local(
                axis.type, side.first.text, (nest.cast(axis.type, block) if is_wide else block) * side.size
            )
        old = origin.statement if (origin := self.space.origins.get(axis.name)) else None
        return commented(new, *filter(None, old.layout.comments)) if old else new

    def _side(self, cover: Cover, own: Expr) -> Side:
        axis, size, place = self.space.axis(cover.name), cover.threads, own
        if cover.count != ONE:
            counter = self._counters[cover.name] = self.fresh("i", "j", "u", "v", "part")
            place = own * cover.count + Name(counter) if cover.is_adjacent else own + Name(counter) * cover.threads
            size = cover.threads * cover.count
            if size not in self._sizes:
                self._sizes[size] = self.constant(
                    "tile" if cover.threads == self.covers[0].threads else "tile height", size
                )
            size = self._sizes[size]
        return Side(axis.name, axis.type, Name(self.fresh(f"first {axis.name}")), size, axis.extent, place)
