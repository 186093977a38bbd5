"""Our comments on how threads map to indices, which a later step can make untrue."""

from warpwise.ir.nest import Launch, Nest
from warpwise.ir.nodes import GRID_SIZE, ONE, Stmt
from warpwise.ir.tree import find, names

FLAT_INDEX = "One flat index, so that every block is full whatever the sizes."
GRID_INDICES = "The grid gives each index, so that none is divided out of a flat one."
ALONG_X = "threadIdx.x runs along"
LANES_OF_A_ROW = "The blockDim.x lanes of a row share its turns over"
CAPPED_GRID = "Each thread takes several elements once the grid is at its cap."
_OPENINGS = tuple(f"// {note}" for note in (FLAT_INDEX, GRID_INDICES, ALONG_X, LANES_OF_A_ROW))


def outdated_notes(old: Nest, new: Nest) -> set[str]:
    """Those of the old kernel whose launch dimensions, or whose loop over the grid, the new one no longer has."""
    openings = _OPENINGS if _dimensions(old.launch) != _dimensions(new.launch) else ()
    if not names(GRID_SIZE) & names(new.body):
        openings += (f"// {CAPPED_GRID}",)
    return {line for each in find(old.body, Stmt) for line in each.layout.comments if line.startswith(openings)}


def _dimensions(launch: Launch) -> list[bool]:
    return [each != ONE for each in (*launch.grid, *launch.block)]
