"""What the user must know before accepting a port, and what they have to do after."""

from collections.abc import Iterator
from pathlib import Path

from warpwise.ir.nodes import ZERO, Cast, Choice, Expr, Node
from warpwise.ir.printing import text_of
from warpwise.ir.tree import mapped
from warpwise.port.assembling import is_in_place
from warpwise.port.drafting import Drafting
from warpwise.rewrites.phrases import listed


def conditions_of(drafting: Drafting) -> Iterator[str]:
    serial, located, extents = drafting.extents.serial, drafting.lowered.located, drafting.extents.all
    outside = [name for name in extents if name not in (serial.result, serial.returned)]
    written = [f"`{name}`" for name in outside if extents[name].is_written]
    if written and len(outside) > 1:
        yield f"it assumes that {listed(written)} {'does' if len(written) == 1 else 'do'} not overlap any other array"
    for each in serial.requirements:
        yield f"it needs `{_plain(each)}`, and reports an error otherwise"
    lengths = [
        f"`{_plain(each.count)}` elements in `{name}`"
        for name, each in extents.items()
        if each.count and not each.array.length and not each.inspection
    ]
    if lengths:
        yield f"the wrapper takes it that there are {listed(lengths)}"
    if pointers := [f"`{name}`" for name in outside if not extents[name].array.length]:
        yield f"it assumes that no index into {listed(pointers)} is negative"
    first, last = located.body[0].start, located.body[-1].end
    if any(first < start < last for start, _ in drafting.lowered.reader.source.unit.files[located.path].inactive):
        yield "the function has an `#if` inside, and only this build's branches are ported"


def notes_of(drafting: Drafting) -> Iterator[str]:
    located = drafting.lowered.located
    if inspected := [f"`{name}`" for name, each in drafting.extents.all.items() if each.inspection]:
        yield (
            f"Nothing gives the length of {listed(inspected)}, so the wrapper first reads the indices on the host, "
            f"which the times leave out. A `std::span`, an array of a stated size, or {drafting.launcher} avoids that."
        )
    if not is_in_place(located.path):
        change = (
            "put its prototype, without `static`, in place of"
            if "static" in located.declaration.head.words
            else "remove"
        )
        yield f"{Path(located.path).name} is not changed: {change} its own {located.name}, and link the new file."


def _plain(value: Expr) -> str:
    return text_of(mapped(value, _without_noise))


def _without_noise(node: Node) -> Expr | None:
    """Casts, and the tests for sizes at which nothing is touched."""
    if isinstance(node, Choice) and node.otherwise == ZERO:
        return node.then
    return node.operand if isinstance(node, Cast) else None
