"""How far a grid reaches along one axis."""

from collections.abc import Iterator

from warpwise.rewrites.algebra import Algebra
from warpwise.rewrites.dimensions import AXES, read_dimensions
from warpwise.rewrites.launches import Site
from warpwise.rewrites.phrases import free_names
from warpwise.rewrites.polynomial import Polynomial, atom, is_nonzero
from warpwise.rewrites.variables import Code
from warpwise.source.syntax import node_text, parse_expression, walk
from warpwise.workload.limits import MAX_GRID

_VALUES = ("identifier", "_expression", "number_literal")


def threads_covered(blocks: Polynomial, block: Polynomial) -> Polynomial:
    """A number of threads that the blocks are sure to hold: `n`, for any way to write `n / block` rounded up."""
    for each in blocks.outer_atoms:
        if each.name == "/" and each.operands[1] == block:
            dividend, rest = each.operands[0], blocks - atom("/", *each.operands)
            if rest == is_nonzero(atom("%", dividend, block)):
                return dividend
            if rest.constant is not None:
                return dividend - block + 1 + block * rest
    return blocks * block


def is_at_most(small: Polynomial, large: Polynomial) -> bool:
    difference = large - small
    is_counted = all(each.name == "counter" for each in difference.outer_atoms)
    return is_counted and all(factor > 0 for _, factor in difference.terms)


def spelling(code: Code, site: Site, extent: str, value: Polynomial) -> str | None:
    """The part of the host's own text for a grid extent that has this value at the launch."""
    algebra = Algebra(code)
    parts = (part for part in _parts(code, extent, site.at) if code.is_movable(part, site.at, site.at))
    return min((part for part in parts if algebra.value(part, site.at) == value), key=len, default=None)


def _parts(code: Code, text: str, at: int) -> Iterator[str]:
    for node in walk(parse_expression(text)):
        is_callee = node.parent is not None and node.parent.child_by_field_name("function") == node
        if node.type.endswith(_VALUES) and node.type not in ("field_identifier", "type_identifier") and not is_callee:
            yield node_text(node)
    for name in free_names(text):
        variable = code.variable(name, at)
        dimensions = read_dimensions(code, variable, at) if variable else None
        definition = code.definition(variable, at) if variable and not dimensions else None
        for span in dimensions.spans if dimensions else [definition and definition[0]]:
            if span and name not in free_names(code.text(span)):
                yield from _parts(code, code.text(span), span[0])


def size_condition(code: Code, site: Site, extent: str, block: str, axis: int) -> str:
    """What must hold for the blocks along the axis to stay within the device's limit."""
    algebra = Algebra(code)
    threads = algebra.value(block, site.at)
    size = spelling(code, site, extent, threads_covered(algebra.value(extent, site.at), threads))
    if size and threads.constant:
        return range_condition(size, threads.constant, axis)
    return range_condition(" ".join(extent.split()), 1, axis)


def range_condition(size: str, block: int, axis: int) -> str:
    return f"{size} is at most {MAX_GRID[axis] * block}, as a grid has at most {MAX_GRID[axis]} blocks in {AXES[axis]}"
