"""Arrays of arrays as plain pointers, which is how kernels take them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import mul

from warpwise.ir.nodes import ONE, ZERO, Cast, Expr, Index, Name, Node
from warpwise.ir.scope import Scope
from warpwise.ir.tree import SameTree, mapped, rewritten
from warpwise.ir.types import SIZE
from warpwise.port.serial import Parameter

_MOST_INT = 2**31 - 1


def flattened(tree: SameTree, arrays: Mapping[str, Parameter], scope: Scope) -> SameTree:
    def change(node: Node) -> Expr | None:
        base, subscripts = node, list[Expr]()
        while isinstance(base, Index):
            subscripts.insert(0, base.index)
            base = base.base
        array = arrays.get(base.text) if isinstance(base, Name) and subscripts else None
        if array is None or not array.row_shape or not isinstance(base, Name):
            return None
        first, *rest = (rewritten(each, change) for each in subscripts)
        size = array.rows and scope.constant(reduce(mul, array.row_shape, array.rows))
        offset = first if (size and size <= _MOST_INT) or first == ZERO else Cast(SIZE, first)
        for at, extent in enumerate(mapped(array.row_shape, replace)):
            offset = offset * extent + (rest[at] if at < len(rest) else ZERO)
        return Index(base, offset) if len(rest) == len(array.row_shape) else base + offset

    return rewritten(tree, change)


def count_of(array: Parameter) -> Expr:
    """Of a temporary."""
    return reduce(mul, array.row_shape, Cast(SIZE, array.rows or ONE) if array.row_shape else array.rows or ONE)
