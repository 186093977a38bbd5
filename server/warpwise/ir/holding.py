"""Keeps in registers what a loop loads, for a later loop over the same elements or for its own next turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.building import code
from warpwise.ir.entering import entry_test
from warpwise.ir.hoisting import preceded, words_for
from warpwise.ir.jumps import exits
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import TRUE, ZERO, Assign, Binary, Body, Choice, Declare, Do, Expr, Index, Loop, Name, Unary
from warpwise.ir.polynomial import Polynomial
from warpwise.ir.tree import commented, declared, find, mapped, names, replaced, substituted, walk
from warpwise.ir.types import UNKNOWN, Type
from warpwise.ir.visiting import always_evaluated, blocks

_TURN = Name("$turn")


@dataclass(frozen=True, eq=False)
class Load:
    node: Index
    value: Expr
    """As it is spelled before its loop, with `$turn` for the counter."""
    type: Type
    offset: Polynomial | None
    buffer: str
    is_sure: bool
    """Every turn makes it."""


@dataclass(frozen=True, eq=False)
class Passes:
    """Loops with one range, of which the later ones load again what the first does."""

    loops: tuple[Loop, ...]
    loads: tuple[Load, ...]
    """One of the first loop's for each element."""


def passes(nest: Nest) -> Iterator[Passes]:
    analysis = analyse(nest)
    for block in blocks(nest.body):
        for at, first in enumerate(block):
            if not (isinstance(first, Loop) and (own := _range(analysis, first))):
                continue
            loads = {each.value: each for each in _loads(analysis, first) if each.is_sure}
            later = [each for each in find(block[at + 1 :], Loop) if loads and _range(analysis, each) == own]
            again = [(loop, {each.value for each in _loads(analysis, loop)} & loads.keys()) for loop in later]
            if wanted := {value for _, values in again for value in values}:
                loops = (first, *(loop for loop, values in again if values))
                yield Passes(loops, tuple(each for each in loads.values() if each.value in wanted))


def held(nest: Nest, found: Passes, turns: int) -> Nest:
    """The first `turns` of each loop take their elements from arrays. The loop itself does the rest, if any."""
    analysis, first = analyse(nest), found.loops[0]
    nest, count = nest.with_constant("held items", turns, "of each thread, in registers")
    item = nest.fresh("k", "item")
    arrays: dict[Expr, str] = {}
    for load in found.loads:
        arrays[load.value] = nest.fresh(f"{words_for(load.node)} held", avoiding=arrays.values())

    def unrolled(loop: Loop, body: Body) -> Body:
        counter = Name(loop.counter)
        index = nest.local(loop.type, loop.counter, loop.start + Name(item) * loop.step)
        test = Binary("<=" if loop.is_inclusive else "<", counter, loop.stop)
        head = f"#pragma unroll\nfor (int {item} = 0; {item} < $count; ++{item})"
        text = head + " {\n$index;\nif ($test) $body;\n}"
        return code(text, count=count, index=(index,), test=test, body=body)

    def split(loop: Loop) -> Body:
        loads = (each for each in _loads(analysis, loop) if each.value in arrays)
        body = replaced(loop.body, *((each.node, Index(Name(arrays[each.value]), Name(item))) for each in loads))
        rest = replace(loop, start=loop.start + count * loop.step, layout=replace(loop.layout, comments=()))
        return (*unrolled(loop, body), rest)

    declares = [Declare(each.type, arrays[each.value], extents=(count,)) for each in found.loads]
    declares[0] = commented(declares[0], "// Loaded once for all passes. What does not fit is loaded again by each.")
    fills = (
        Assign("=", Index(Name(name), Name(item)), _at(value, Name(first.counter))) for value, name in arrays.items()
    )
    opening = (*declares, *unrolled(first, tuple(map(Do, fills))), *split(first))
    return nest.with_body(replaced(nest.body, (first, opening), *((each, split(each)) for each in found.loops[1:])))


def carried(nest: Nest) -> Nest:
    """A turn that loads what the turn before it did takes that from a local. The very same nest if none does."""
    analysis = analyse(nest)
    body = next(filter(None, (_carried(analysis, each) for each in find(nest.body, Loop))), None)
    return carried(nest.with_body(body)) if body else nest


def _range(analysis: Analysis, loop: Loop) -> tuple[Polynomial, ...] | None:
    """Of a loop whose turns are shared among threads, and whose body may stand twice."""
    scope, parts = analysis.before(loop), (loop.start, loop.end, loop.step)
    is_plain = not (
        any(exits(loop.body)) or any(find(loop.body, Loop)) or any(each.type.is_shared for each in find(loop, Declare))
    )
    if not (
        is_plain and scope.varies(loop.start, "threadIdx.x") and all(analysis.is_stable(each, scope) for each in parts)
    ):
        return None
    values = tuple(map(scope.value, parts))
    # What `held` leaves of a loop starts some whole steps in.
    is_rest = values[0].offset > 0 or not values[2].atoms.isdisjoint(values[0].atoms - {Name("blockDim.x")})
    return None if is_rest or (values[2].constant is None and values[0].split("blockDim.x")[0].offset) else values


def _loads(analysis: Analysis, loop: Loop) -> Iterator[Load]:
    """From the parameters' buffers that the kernel never writes."""
    scope = analysis.before(loop)
    given = {each.name for each in analysis.function.parameters} - analysis.stored
    sure = {id(node) for statement in loop.body for node in always_evaluated(statement)}
    taken = {id(node) for each in find(loop, Unary) if each.operator == "&" for node in walk(each)}
    written = {id(each) for each in find(loop.body, Index)} - taken
    for access in analysis.accesses(loop.body):
        node = access.node
        if not (isinstance(node, Index) and id(node) in written and access.buffer in given):
            continue
        value, type = access.scope.inlined(node, keeping=scope.variables), access.scope.type_of(node)
        is_known = loop.counter in names(value) and names(value).isdisjoint(declared(loop.body))
        is_fixed = analysis.is_stable(value, analysis.inside(loop)) and "volatile" not in type.qualifiers
        if is_known and is_fixed and not type.pointers and type.base != UNKNOWN.base:
            spelled = substituted(value, {loop.counter: _TURN})
            yield Load(node, spelled, analysis.nest.spelled(type.plain), access.offset, access.buffer, id(node) in sure)


def _at(value: Expr, turn: Expr) -> Expr:
    return mapped(substituted(value, {_TURN.text: turn}), _folded)


def _folded(node: Expr) -> Expr:
    if not isinstance(node, Binary) or node.operator not in "+-*":
        return replace(node)
    numbers = (node.left.whole, node.right.whole)
    if None in numbers and 0 not in numbers:
        return replace(node)
    return {"+": node.left + node.right, "-": node.left - node.right, "*": node.left * node.right}[node.operator]


def _carried(analysis: Analysis, loop: Loop) -> Body | None:
    """For the longest chain of loads, each of which is one turn ahead of the one before it."""
    if any(exits(loop.body)) or any(find(loop.body, Loop)):
        return None
    scope = analysis.inside(loop)
    loads = [
        each
        for each in _loads(analysis, loop)
        if scope.resolved(each.type).scalar or each.type.base in scope.nest.context.instances
    ]
    sure = {(each.buffer, each.offset): each for each in loads if each.is_sure and each.offset}

    def chain(load: Load) -> list[Load]:
        slope = scope.slope(load.offset, loop.counter) if load.offset else None
        ahead = load.offset + slope * scope.value(loop.step) if load.offset and slope and slope.terms else None
        following = sure.get((load.buffer, ahead)) if ahead and ahead != load.offset else None
        return [load, *chain(following)] if following else [load]

    longest = max(map(chain, sure.values()), key=len, default=[])
    test = entry_test(analysis, loop, longest[0].node) if len(longest) > 1 else None
    return _with_window(analysis, loop, longest, loads, test) if test and analysis.is_pure(loop.start) else None


def _with_window(analysis: Analysis, loop: Loop, chain: Sequence[Load], loads: Sequence[Load], test: Expr) -> Body:
    word, newest = words_for(chain[0].node), chain[-1]
    window: list[Name] = []
    for at in range(len(chain)):
        window.append(
            Name(analysis.nest.fresh(f"{word}{at}", f"{word} window{at}", avoiding=[each.text for each in window]))
        )
    locals = {each.offset: name for each, name in zip(chain, window, strict=True)}
    uses = (each for each in loads if each.buffer == newest.buffer and each.offset in locals)
    body = replaced(loop.body, *((each.node, locals[each.offset]) for each in uses))
    start = (
        loop.start
        if analysis.before(loop).type_of(loop.start).size_bytes == analysis.start.resolved(loop.type).size_bytes
        else analysis.nest.cast(loop.type, loop.start)
    )
    firsts = (_at(each.value, start) for each in chain[:-1])
    values = (each if test == TRUE else Choice(test, each, analysis.nest.cast(newest.type, ZERO)) for each in firsts)
    opening = [Declare(newest.type, name.text, value) for name, value in zip(window, values, strict=False)]
    opening[0] = commented(opening[0], "// Each turn hands the elements that it shares with the next on in registers.")
    load = analysis.nest.local(newest.type, window[-1].text, _at(newest.value, Name(loop.counter)))
    shifts = (Do(Assign("=", older, newer)) for older, newer in pairwise(window))
    return replaced(analysis.function.body, (loop, preceded(replace(loop, body=(load, *body, *shifts)), *opening)))
