"""Keeps elements of memory in locals. Accesses move past writes to other buffers, so those must not overlap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeAlias

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.elements import Element, Elements, Use
from warpwise.ir.entering import entry_test, first_test, is_sure
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import (
    TRUE,
    ZERO,
    Assign,
    Binary,
    Body,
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
    Stmt,
    While,
)
from warpwise.ir.printing import text_of
from warpwise.ir.tree import commented, find, laid_out, replaced
from warpwise.ir.visiting import assignment_of, blocks

_Chooser: TypeAlias = Callable[[Analysis, Body], Iterator[Element]]


def promoted(nest: Nest) -> tuple[Nest, list[str]]:
    """Each element that a loop updates is kept in a local, and stored once. Also gives those elements, as text."""
    return _everywhere(nest, _accumulators, "acc")


def cached(nest: Nest) -> tuple[Nest, list[str]]:
    """Each element that is loaded again after a store, or stored twice, is kept in a local."""
    return _everywhere(nest, _repeated, "value")


def _everywhere(nest: Nest, choose: _Chooser, word: str) -> tuple[Nest, list[str]]:
    done: list[str] = []
    while True:
        analysis = analyse(nest)
        found = ((block, list(choose(analysis, block))) for block in blocks(nest.body))
        block, elements = next((each for each in found if each[1]), ((), []))
        if not elements:
            return nest, list(dict.fromkeys(done))
        done += [text_of(each.place) for each in elements]
        nest = nest.with_body(_Promotion(analysis, block).applied(elements, word))


def _looped(block: Body) -> set[int]:
    loops = (each for each in find(block, Stmt) if isinstance(each, Loop | While))
    return {id(each) for loop in loops for each in find(loop.body, Stmt)}


def _accumulators(analysis: Analysis, block: Body) -> Iterator[Element]:
    looped = _looped(block)
    if not looped:
        return
    elements = Elements(analysis, block)
    guarded: dict[int, Expr] = {}
    for group in elements.groups():
        updates = (each.at for each in group if each.access.writes and id(each.access.statement) in looped)
        held = ((at, _widest(elements, group, at)) for at in dict.fromkeys(updates))
        at, element = next((each for each in held if each[1]), (0, None))
        if element is None:
            continue
        if not _is_anchored(block, element):
            element = elements.held(group, at, at) or element
        if _is_anchored(block, element) or _is_sum(analysis, element):
            yield element
            continue
        test = _guard(analysis, block, element)
        if test and guarded.setdefault(at, test) == test:
            yield element


def _repeated(analysis: Analysis, block: Body) -> Iterator[Element]:
    elements, looped = Elements(analysis, block), _looped(block)
    for group in elements.groups():
        if any(each.access.writes and id(each.access.statement) in looped for each in group):
            continue
        sure = next((each.at for each in group if is_sure(block[each.at], each.node)), None)
        element = _widest(elements, group, sure) if len(group) > 1 and sure is not None else None
        if element is None or element.first == element.last:
            continue
        is_reloaded = any(each.access.reads and each.at > element.first for each in element.uses)
        is_stored_twice = len({each.at for each in element.uses if each.access.writes}) > 1
        if is_stored_twice or (
            is_reloaded and _stores_elsewhere(analysis, block[element.first : element.last], element)
        ):
            yield element


def _stores_elsewhere(analysis: Analysis, region: Body, element: Element) -> bool:
    """If not, the compiler keeps the value by itself."""
    own = {each.access for each in element.uses}
    given = {each.name for each in analysis.function.parameters}
    return any(each.writes and each not in own and each.buffer in given for each in analysis.accesses(region))


def _widest(elements: Elements, group: Sequence[Use], at: int) -> Element | None:
    """From that statement, as far back and then as far on as the element can be held."""
    element = elements.held(group, at, at)
    places = sorted({each.at for each in group})
    for other in (*(each for each in reversed(places) if each < at), *(each for each in places if each > at)):
        if element is None:
            return None
        element = elements.held(group, min(other, element.first), max(other, element.last)) or element
    return element


def _is_anchored(block: Body, element: Element) -> bool:
    """It is touched whatever happens, so it exists, and no other thread writes it."""
    return any(is_sure(block[each.at], each.node) for each in element.uses)


def _is_sum(analysis: Analysis, element: Element) -> bool:
    """It is only added to, so the local can start from 0."""
    type = analysis.start.resolved(element.type)

    def adds(use: Use) -> bool:
        update = assignment_of(use.access.statement)
        if update is None or update.target is not use.node or update.operator not in ("+=", "-="):
            return False
        return type.is_float or use.access.scope.is_integer(update.value)

    return type.scalar is not None and (type.size_bytes or 0) >= 4 and all(map(adds, element.uses))


def _guard(analysis: Analysis, block: Body, element: Element) -> Expr | None:
    """Under which the element is touched. Skipping the whole loop must be the same as running it for nothing."""
    loop = block[element.first]
    tests = (entry_test(analysis, loop, each.node) for each in element.uses)
    return next((each for each in tests if isinstance(loop, Loop | While) and each in (TRUE, first_test(loop))), None)


class _Promotion:
    def __init__(self, analysis: Analysis, block: Body) -> None:
        self._analysis, self._block = analysis, block
        self._locals: list[tuple[Node, Node]] = []
        self._own: dict[int, Stmt] = {}
        self._before: dict[int, list[Stmt]] = defaultdict(list)
        self._after: dict[int, list[tuple[Expr, Stmt]]] = defaultdict(list)
        self._guarded: dict[int, list[tuple[Expr, Stmt, Stmt]]] = defaultdict(list)

    def applied(self, elements: Sequence[Element], word: str) -> Body:
        taken: list[str] = []
        for element in elements:
            taken.append(self._analysis.nest.fresh(*self._wishes(element, elements, word), avoiding=taken))
            self._plan(element, Name(taken[-1]))
        pairs = [(old, self._in_place_of(at)) for at, old in enumerate(self._block)]
        return replaced(self._analysis.function.body, *pairs)

    @staticmethod
    def _wishes(element: Element, everyone: Sequence[Element], word: str) -> list[str]:
        first = element.uses[0]
        buffer = first.access.buffer.rpartition(".")[2]
        siblings = [each for each in everyone if each.uses[0].access.buffer == first.access.buffer]
        if len(siblings) == 1:
            return [word] * (len(everyone) == 1 and word == "acc") + [f"{buffer} {word}"]
        index = element.place.index if isinstance(element.place, Index) else None
        label = " ".join(first.members) or (index.text.lower() if isinstance(index, Name) else "")
        return [f"{buffer} {label}" if label else f"{buffer} {word}{siblings.index(element)}"]

    def _plan(self, element: Element, local: Name) -> None:
        analysis, block, place, at = self._analysis, self._block, element.place, element.first
        self._locals += [(each.node, local) for each in element.uses]
        load = Declare(element.type, local.text, replace(place))
        store = Do(Assign("=", replace(place), local))
        if _is_anchored(block, element):
            self._open(element, load)
            self._close(element, local, store)
        elif _is_sum(analysis, element):
            zero = {"float": Literal("0.0f"), "double": Literal("0.0")}.get(element.type.base, ZERO)
            tests = (entry_test(analysis, block[at], each.node) for each in element.uses)
            known = (each for each in tests if each and analysis.is_stable(each, analysis.before(block[at]), block[at]))
            self._before[at].append(replace(load, value=zero))
            self._after[at].append((next(known, Binary("!=", local, zero)), Do(Assign("+=", replace(place), local))))
        else:
            self._guarded[at].append((_guard(analysis, block, element) or TRUE, load, store))

    def _open(self, element: Element, load: Declare) -> None:
        """An assignment at the start becomes the declaration."""
        statement = self._block[element.first]
        first = assignment_of(statement)
        own = [each.node for each in element.uses if each.at == element.first]
        if first and len(own) == 1 and own[0] is first.target:
            self._own[element.first] = replace(load, value=_assigned(first, element.place), layout=statement.layout)
        elif element.is_written:
            self._before[element.first].append(load)
        else:
            self._before[element.first].append(self._analysis.nest.local(load.type, load.name, replace(element.place)))

    def _close(self, element: Element, local: Name, store: Do) -> None:
        """An assignment at the end becomes the store."""
        statement = self._block[element.last]
        last = assignment_of(statement)
        if last and element.first < element.last and any(each.node is last.target for each in element.uses):
            self._own[element.last] = Do(
                Assign("=", replace(element.place), _assigned(last, local)), layout=statement.layout
            )
        elif element.is_written:
            self._after[element.last].append((TRUE, store))

    def _in_place_of(self, at: int) -> Body:
        old = self._block[at]
        middle: Body = (replaced(self._own.get(at, old), *self._locals),)
        if not (self._before[at] or self._guarded[at] or self._after[at]):
            return middle
        middle = (laid_out(middle[0], comments=()),)
        if guarded := self._guarded[at]:
            middle = _under(guarded[0][0], (*(each[1] for each in guarded), *middle, *(each[2] for each in guarded)))
        stores = groupby(self._after[at], key=lambda pair: pair[0])
        after = (each for test, pairs in stores for each in _under(test, tuple(pair[1] for pair in pairs)))
        first, *rest = (*self._before[at], *middle, *after)
        return (commented(first, *old.layout.comments), *rest)


def _assigned(assign: Assign, old: Expr) -> Expr:
    return assign.value if assign.operator == "=" else Binary(assign.operator[:-1], replace(old), assign.value)


def _under(test: Expr, body: Body) -> Body:
    return body if test == TRUE else (If(test, body, layout=Layout(shape="inline")),)
