"""Longer rows for a shared array, so that the elements of a column lie in different banks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import BLOCK_SIZE, THREAD_INDEX, WARP, Binary, Declare, Expr, Node, as_expr
from warpwise.ir.ranges import is_below
from warpwise.ir.scope import Scope
from warpwise.ir.shared_arrays import SharedArray, indices_of, shared_arrays
from warpwise.ir.tree import commented, find, names, replaced, substituted

_BANKS, _BANK_BYTES = 32, 4
_PADS = (0, 1, 2, 4, 8)
_MOST_BYTES = 48 * 1024
_TURNS_OF_A_LOOP = 8


@dataclass(frozen=True)
class _Use:
    access: Access
    row: Expr
    column: Expr
    pitch: Expr
    """In a flat array, the very node that the row is multiplied by."""


def padded(analysis: Analysis) -> tuple[Nest, list[str]] | None:
    """With the names of the arrays that have fewer bank conflicts that way. None if none has."""
    changes: list[tuple[Node, Node]] = []
    arrays, spare = [], _spare_bytes(analysis)
    for array in shared_arrays(analysis):
        uses, scope = _uses(array), analysis.before(array.declare)
        pitch = scope.constant(uses[0].pitch) if uses else None
        if not (pitch and spare is not None):
            continue
        lanes = [(each, _lanes(each)) for each in uses]
        whole_words = [pad for pad in _PADS if pad * array.element_bytes % _BANK_BYTES == 0]
        pad = min(whole_words, key=lambda pad: _replays(lanes, pitch + pad, array.element_bytes))
        extra = (_bytes(scope, array.declare) or 0) * pad // pitch
        if pad and extra <= spare:
            spare -= extra
            arrays.append(array.declare.name)
            changes += _changes(array, uses, pad, scope)
    return (analysis.nest.with_body(replaced(analysis.function.body, *changes)), arrays) if arrays else None


def _changes(array: SharedArray, uses: list[_Use], pad: int, scope: Scope) -> Iterator[tuple[Node, Node]]:
    *outer, last = array.declare.extents
    pitch = uses[0].pitch
    if outer:
        longer = last + pad
    else:
        yield from ((each.pitch, each.pitch + pad) for each in uses)
        is_product = isinstance(last, Binary) and last.operator == "*" and scope.value(last.right) == scope.value(pitch)
        rows = last.left if isinstance(last, Binary) and is_product else (last + pitch - 1) // pitch
        longer = rows * (pitch + pad)
    note = "// Rows are padded, so that the elements of a column lie in different banks."
    yield array.declare, commented(replace(array.declare, extents=(*outer, longer)), note)


def _uses(array: SharedArray) -> list[_Use]:
    """Empty unless every access can be told into a row and a column."""
    *outer, last = array.declare.extents
    found = []
    for access in array.accesses:
        *rows, column = indices_of(access.node)
        flat: Expr = as_expr(0)
        for extent, index in zip(outer, rows, strict=True):
            flat = flat * extent + index
        use = _Use(access, flat, column, last) if outer else _flat_use(access, column)
        # As in `tile[0][i]`, which runs on into the rows below.
        overruns = outer and access.scope.constant(flat) is not None and not is_below(access.scope, column, last)
        if use is None or overruns:
            return []
        found.append(use)
    pitches = {each.access.scope.constant(each.pitch) for each in found}
    is_local = outer or all(each.access.scope.variables.keys().isdisjoint(names(each.pitch)) for each in found[:1])
    return found if len(pitches) == 1 and is_local else []


def _flat_use(access: Access, index: Expr) -> _Use | None:
    """Of `row * PITCH + column`, in any order."""
    if not (isinstance(index, Binary) and index.operator == "+"):
        return None
    for product, column in ((index.left, index.right), (index.right, index.left)):
        if isinstance(product, Binary) and product.operator == "*":
            for row, pitch in ((product.left, product.right), (product.right, product.left)):
                if is_below(access.scope, column, pitch):
                    return _Use(access, row, column, pitch)
    return None


def _lanes(use: _Use) -> set[tuple[int, int]]:
    """The row and column of each lane of the first warp, at the first turn of each loop. Empty if data decides."""
    scope = use.access.scope
    width = scope.constant(BLOCK_SIZE[0]) or WARP
    parts = tuple(scope.inlined(each) for each in (use.row, use.column))
    for loop in reversed(scope.loops):
        parts = substituted(parts, {loop.counter: scope.inlined(loop.start)})
    places = []
    for lane in range(WARP):
        thread = dict(
            zip((each.text for each in THREAD_INDEX), map(as_expr, (lane % width, lane // width, 0)), strict=True)
        )
        places.append([scope.value(substituted(each, thread)) for each in parts])
    is_known = len({(row - row.offset, column - column.offset) for row, column in places}) == 1
    return {(row.offset, column.offset) for row, column in places} if is_known else set()


def _replays(lanes: list[tuple[_Use, set[tuple[int, int]]]], pitch: int, element_bytes: int) -> int:
    total = 0
    for use, places in lanes:
        starts = [(row * pitch + column) * element_bytes for row, column in places]
        words = {(start + at) // _BANK_BYTES for start in starts for at in range(0, element_bytes, _BANK_BYTES)}
        worst = max(Counter(word % _BANKS for word in words).values(), default=0)
        total += worst * _TURNS_OF_A_LOOP ** len(use.access.scope.loops)
    return total


def _spare_bytes(analysis: Analysis) -> int | None:
    """Of static shared memory."""
    shared = [each for each in find(analysis.function.body, Declare) if each.type.is_shared]
    sizes = [_bytes(analysis.before(each), each) for each in shared if "extern" not in each.type.qualifiers]
    return None if None in sizes else _MOST_BYTES - sum(each or 0 for each in sizes)


def _bytes(scope: Scope, declare: Declare) -> int | None:
    total = max(each.size_bytes or 0 for each in scope.instances(declare.type))
    for extent in declare.extents:
        total *= scope.constant(extent) or 0
    return total or None
