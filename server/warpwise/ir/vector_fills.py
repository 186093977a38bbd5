"""The loops that `staging` writes to fill a tile, with one vector load for a thread's four elements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.building import code, expr
from warpwise.ir.logic import all_of
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ZERO, Assign, Binary, Body, Call, Declare, Do, Expr, If, Index, Loop, Member, Name
from warpwise.ir.polynomial import Polynomial, atom, number, total
from warpwise.ir.ranges import is_below
from warpwise.ir.scope import Scope
from warpwise.ir.tree import commented, find, laid_out, names, replaced, substituted

_LANES = 4
_VECTORS = {"float": "float4", "int": "int4", "unsigned": "uint4"}


@dataclass(frozen=True)
class _Fill:
    """Each thread copies the elements `slot = pass + thread`, of which `slot % width` runs along memory."""

    loop: Loop
    slot: Declare
    thread: Expr
    along: Declare
    """`min(first + slot % width, last)`."""
    first: Expr
    width: Expr
    last: Expr
    others: Body
    target: Expr
    source: Index


def with_vector_fills(nest: Nest, instances: Sequence[Analysis]) -> Nest | None:
    """A tile that is cut short, or whose rows are not aligned, is filled as before. One analysis for each launch."""
    analysis = analyse(nest)
    for outer in find(nest.body, Loop):
        fills = []
        for statement in outer.body:
            fill = _fill_of(statement) if isinstance(statement, Loop) else None
            tests = _tests(analysis, fill, outer) if fill and all(_is_even(each, fill) for each in instances) else None
            if fill is None or tests is None:
                break
            fills.append((fill, tests))
        if fills and instances:
            condition = all_of(dict.fromkeys(test for _, tests in fills for test in tests))
            plain = tuple(laid_out(fill.loop, comments=()) for fill, _ in fills)
            both = If(condition, _vectorised(analysis, [fill for fill, _ in fills]), plain)
            note = "// Where a tile's rows are whole and aligned, each thread loads four elements at once."
            new = commented(both, *fills[0][0].loop.layout.comments, note)
            return nest.with_body(replaced(nest.body, (outer, replace(outer, body=(new, *outer.body[len(fills) :])))))
    return None


def _fill_of(loop: Loop) -> _Fill | None:
    match loop.body:
        case (
            Declare(value=Binary("+", Name(loop.counter), thread)) as slot,
            *indices,
            Do(Assign("=", Index() as target, Index(Name()) as source)),
        ) if loop.start == ZERO and all(isinstance(each, Declare) for each in indices):
            for each in indices:
                match each:
                    case Declare(
                        value=Call(
                            name="min", arguments=(Binary("+", first, Binary("%", Name(slot.name), width)), last)
                        )
                    ):
                        others = tuple(other for other in indices if other is not each)
                        return _Fill(loop, slot, thread, each, first, width, last, others, target, source)
    return None


def _is_even(analysis: Analysis, fill: _Fill) -> bool:
    """Whether the block's threads, four slots each, take just the slots that they did, and no four span two rows."""
    scope, loop = analysis.before(fill.loop), fill.loop
    flat = expr("(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x")
    threads = scope.constant(expr("blockDim.x * blockDim.y * blockDim.z"))
    spare = scope.value(flat) - scope.value(fill.thread)
    is_flat = is_below(scope, spare.expr, number(1).expr)
    width = scope.constant(fill.width)
    is_whole = threads and scope.constant(loop.step) == threads and scope.constant(loop.end) == _LANES * threads
    return bool(is_flat and is_whole and width and width % _LANES == 0)


def _tests(analysis: Analysis, fill: _Fill, outer: Loop) -> list[Expr] | None:
    """What must hold for the vector load to be aligned, and for the `min` to do nothing."""
    scope, inside, slot = analysis.before(fill.loop), analysis.inside(fill.loop), fill.slot.name
    element, address = inside.type_of(fill.source), inside.address(fill.source)
    tile = inside.address(fill.target) if isinstance(fill.target, Index) else None
    is_staging = tile and tile.buffer in inside.variables and inside.variables[tile.buffer].type.is_shared
    if element.scalar not in _VECTORS or address is None or address.buffer in analysis.stored or not is_staging:
        return None
    across = replaced(
        fill.others, *((each, ZERO) for each in find(fill.others, Binary) if each == Name(slot) // fill.width)
    )
    own = {slot, fill.loop.counter}
    is_steady = not (own | {fill.along.name}) & names((*across, fill.first, fill.last)) and not own & names(fill.source)
    if not is_steady or fill.loop.counter in names(fill.target) or fill.along.name in names(fill.target):
        return None
    if scope.varies((fill.first, fill.last), "threadIdx.x", "threadIdx.y", "threadIdx.z"):
        return None
    rows = [each.name for each in fill.others if isinstance(each, Declare)]
    rest = scope.value(fill.source.index) - atom(fill.along.name)
    parts = [rest.split(name)[0] for name in rows] + [total(t for t in rest.terms if names(t[0]).isdisjoint(rows))]
    if fill.along.name in names(list(rest.atoms)) or any(names(list(each.atoms)) & {*rows} for each in parts):
        return None
    if any(names(each) & {*rows} and not isinstance(each, Name) for each in rest.atoms):
        return None
    parts.append(scope.value(fill.first) if fill.first != Name(outer.counter) else _start_of(scope, outer, fill))
    return [
        Binary("<=", fill.first + fill.width, fill.last + 1),
        *(expr("$part % 4 == 0", part=each.expr) for each in parts if each.divided_exactly(number(_LANES)) is None),
        expr("$address % 16 == 0", address=expr("reinterpret_cast<size_t>($pointer)", pointer=fill.source.base)),
    ]


def _start_of(scope: Scope, outer: Loop, fill: _Fill) -> Polynomial:
    """A counter that steps by whole tiles is as well aligned as its start."""
    return scope.value(outer.start if outer.step == fill.width else fill.first)


def _vectorised(analysis: Analysis, fills: Sequence[_Fill]) -> Body:
    """All loads come before the first store, so that they are under way together."""
    nest, loads, stores = analysis.nest, list[Declare](), list[Do]()
    for fill in fills:
        scope = analysis.inside(fill.loop)
        vector = _VECTORS[scope.type_of(fill.source).scalar or ""]
        name = nest.fresh(f"{names(fill.source.base).pop()} run", avoiding=[each.name for each in loads])
        slot = fill.thread * _LANES
        indices = {each.name: each.value for each in fill.others if isinstance(each, Declare) and each.value}
        indices[fill.along.name] = fill.first + Name(fill.slot.name) % fill.width
        source = substituted(substituted(fill.source, indices), {fill.slot.name: slot})
        (load,) = code(f"const {vector} {name} = *reinterpret_cast<const {vector}*>(&$source);", source=source)
        assert isinstance(load, Declare)
        loads.append(load)
        for lane, member in enumerate("xyzw"):
            target = substituted(substituted(fill.target, indices), {fill.slot.name: slot + lane})
            stores.append(Do(Assign("=", target, Member(Name(name), member))))
    return (*loads, *stores)
