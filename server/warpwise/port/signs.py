"""The signs that the lengths of plain pointers take for granted."""

from warpwise.ir.nodes import ZERO, Binary, Expr, Name
from warpwise.ir.tree import names
from warpwise.port.extents import Extents


def assumed_signs(extents: Extents, required: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """A negative offset or stride reaches other elements than the wrapper copies. A negative size only ends a loop."""
    serial = extents.serial
    placing: set[str] = set()
    ending = set(names(list(required)))
    for touch in extents.touches:
        scope = touch.scope
        ending |= {name for loop in scope.loops for name in scope.sources(loop.stop)}
        if touch.offset and not serial.arrays[touch.array].length:
            starts = [loop.start for loop in scope.loops if scope.varies(touch.offset, loop.counter)]
            placing |= names(list(touch.offset.atoms)) | scope.sources(starts)
    return tuple(
        Binary(">=", Name(name), ZERO)
        for name, scalar in serial.scalars.items()
        if name in placing - ending and (serial.scope.resolved(scalar.type).scalar or "").startswith("int")
    )
