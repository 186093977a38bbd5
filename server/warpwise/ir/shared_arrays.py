"""A kernel's arrays in shared memory whose every use is in sight, so that their layout may change."""

from collections.abc import Iterator
from dataclasses import dataclass

from warpwise.ir.analysis import Access, Analysis
from warpwise.ir.nodes import Declare, Expr, Index, Name, RawExpr, Unary
from warpwise.ir.tree import find, is_named_in_raw_text


@dataclass(frozen=True)
class SharedArray:
    declare: Declare
    accesses: tuple[Access, ...]
    """Each names one element, with an index for every extent."""
    element_bytes: int


def shared_arrays(analysis: Analysis) -> Iterator[SharedArray]:
    body = analysis.function.body
    for declare in find(body, Declare):
        if not (declare.type.is_shared and declare.extents) or any(isinstance(e, RawExpr) for e in declare.extents):
            continue
        sizes = {each.size_bytes or 0 for each in analysis.start.instances(declare.type)}
        own = {id(each.node): each for each in analysis.accesses(body) if each.buffer == declare.name}
        taken = {id(each.operand) for each in find(body, Unary) if each.operator == "&"}
        is_direct = all(
            len(indices_of(each.node)) == len(declare.extents) and (each.is_atomic or id(each.node) not in taken)
            for each in own.values()
        )
        uses = sum(each.text == declare.name for each in find(body, Name))
        is_alone = sum(each.name == declare.name for each in find(body, Declare)) == 1
        is_in_sight = uses == len(own) and not is_named_in_raw_text(body, {declare.name})
        if own and is_direct and is_alone and is_in_sight and all(sizes):
            yield SharedArray(declare, tuple(own.values()), max(sizes))


def indices_of(element: object) -> list[Expr]:
    """Outermost first."""
    return [*indices_of(element.base), element.index] if isinstance(element, Index) else []
