"""A warp's lanes are neighbours in `threadIdx.x`. If x picks the row, each lane touches another sector of memory, and
most of every sector is wasted.

This gives x to the index that runs along memory. That may be another axis of the launch, a loop whose turns are
independent, or a digit of a flat index. Where threads share memory, or it is not clear what the grid covers, it only
swaps dimensions within the block. A grid has at most 65,535 blocks in y and z, so an axis that moves there may bring a
limit on a size, which the rewrite then states.

Before:

```cuda
__global__ void add(float* a, const float* b, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && col < cols) a[row * cols + col] += b[row * cols + col];
}

void launch(float* a, const float* b, int rows, int cols) {
    dim3 block(32, 8);
    dim3 grid((rows + block.x - 1) / block.x, (cols + block.y - 1) / block.y);
    add<<<grid, block>>>(a, b, rows, cols);
}
```

After:

```cuda
__global__ void add(float* a, const float* b, int rows, int cols) {
    // threadIdx.x runs along col, so that a warp touches neighbouring elements.
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows && col < cols) a[row * cols + col] += b[row * cols + col];
}

void launch(float* a, const float* b, int rows, int cols) {
    dim3 block(32, 8);
    dim3 grid((cols + block.x - 1) / block.x, (rows + block.y - 1) / block.y);
    add<<<grid, block>>>(a, b, rows, cols);
}
```
"""

from collections.abc import Iterator, Sequence

from warpwise.ir.analysis import analyse
from warpwise.ir.mapping_notes import ALONG_X
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ONE, THREAD_INDEX, WARP, Expr, as_expr
from warpwise.ir.scheduling import arranged, distributed, last_loop, unfused, with_threads_swapped
from warpwise.ir.space import Space
from warpwise.ir.strides import traffic
from warpwise.ir.tree import commented, names
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.technique import Proposal, Technique

_WORTHWHILE = 0.8
_SHAPES = ((32, 8), (32, 4))


def _proposals(nest: Nest) -> Iterator[Proposal]:
    space = unbind(nest)
    yield from _remapped(space) if space and all(each.is_known_to_kernel for each in space.axes) else _swapped(nest)


def _swapped(nest: Nest) -> Iterator[Proposal]:
    accesses = analyse(nest).accesses(nest.body)
    for other in (1, 2):
        name = THREAD_INDEX[other].text
        is_better = name in names(nest.body) and traffic(accesses, name) <= _WORTHWHILE * traffic(
            accesses, "threadIdx.x"
        )
        if is_better and (result := with_threads_swapped(nest, other)):
            note = f"// The block's x and {name[-1]} are swapped, so that a warp touches neighbouring elements."
            body = (commented(result.body[0], note), *result.body[1:])
            why = "Neighbouring threads touched elements that lie far apart in memory."
            yield Proposal(result.with_body(body), f"Swapped x and {name[-1]} within each block.", why)


def _remapped(space: Space) -> Iterator[Proposal]:
    along_x = next((each.name for each in space.axes if each.thread == 0), space.axes[0].name)
    for opened, before in _openings(space, along_x):
        accesses = opened.analysis.accesses(opened.body)
        costs = {each.name: traffic(accesses, each.name) for each in opened.axes}
        order = sorted(costs, key=lambda name: (costs[name], opened.axis(name).thread is None))
        if costs[order[0]] > _WORTHWHILE * costs[before]:
            continue
        for arrangement in _arrangements(space, opened, order):
            if result := arrangement.bound():
                note = f"{ALONG_X} {order[0]}, so that a warp touches neighbouring elements."
                yield Proposal(
                    arrangement.noted(result, note),
                    f"Gave neighbouring threads neighbouring values of {order[0]}.",
                    f"They took neighbouring values of {before}, which lie far apart in memory.",
                    needs_separate_buffers=len(opened.axes) > len(space.axes) and last_loop(space.body) is not None,
                )


def _openings(space: Space, along_x: str) -> Iterator[tuple[Space, str]]:
    """With more and more of the work as axes. Each comes with the axis that runs along x now."""
    yield space, along_x
    opened: Space | None = space
    while opened and (loop := last_loop(opened.body)) and (opened := distributed(opened, loop)):
        yield opened, along_x
    if digits := unfused(space, along_x):
        yield digits[0], digits[1][0]


def _arrangements(space: Space, opened: Space, order: Sequence[str]) -> Iterator[Space]:
    """First with the grid in the block's order. Then with the grid as it was, which brings no new limit."""
    known = [each.name for each in sorted(opened.axes, key=lambda each: 3 if each.grid is None else each.grid)]
    own = [
        space.for_host(each.threads)
        for each in sorted(space.axes, key=lambda each: each.thread or 0)
        if each.threads != ONE
    ]
    widths = [space.scope.constant(each) for each in own]
    blocks: list[Sequence[Expr]] = [own] if len(own) > 1 and None not in widths else []
    if not blocks or (widths[0] or 0) < WARP:
        blocks += [tuple(map(as_expr, shape)) for shape in _SHAPES[: 2 - len(blocks)]]
    for block in blocks:
        for grid_order in (order, known):
            if result := arranged(opened, order, block, grid_order):
                yield result


TECHNIQUE = Technique("coalesce_access", "Remap threads to coalesce memory accesses", _proposals)
