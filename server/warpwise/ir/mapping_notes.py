"""Our comments on how threads map to indices, which a later step can make untrue."""

from warpwise.ir.nest import Launch, Nest
from warpwise.ir.nodes import ONE, Stmt
from warpwise.ir.tree import find

FLAT_INDEX = "One flat index, so that every block is full whatever the sizes."
GRID_INDICES = "The grid gives each index, so that none is divided out of a flat one."
ALONG_X = "threadIdx.x runs along"
_OPENINGS = tuple(f"// {note}" for note in (FLAT_INDEX, GRID_INDICES, ALONG_X))


def outdated_notes(old: Nest, new: Nest) -> set[str]:
    """Those of the old kernel, if the new launch uses other dimensions."""
    if _dimensions(old.launch) == _dimensions(new.launch):
        return set()
    return {line for each in find(old.body, Stmt) for line in each.layout.comments if line.startswith(_OPENINGS)}


def _dimensions(launch: Launch) -> list[bool]:
    return [each != ONE for each in (*launch.grid, *launch.block)]
