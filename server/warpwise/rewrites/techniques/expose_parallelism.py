"""A grid with fewer blocks than the device has multiprocessors, or with few threads that each run a long loop, leaves
most of the device idle.

This shares a thread's long reduction among the threads of the block's y, and among blocks too where the sum is added to
memory. It spreads the loop of a single block over many, if all that follows only sums and scales. And it gives a loop
whose turns are independent a dimension of the grid. Sums of floats are then rounded in another order, and atomics make
that order vary from run to run.

Before:

```cuda
__global__ void column_sums(const float* x, float* sums, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= cols) return;
    float sum = 0.0f;
    for (int row = 0; row < rows; ++row) sum += x[row * cols + col];
    sums[col] = sum;
}

void launch(const float* x, float* sums, int rows, int cols) {
    column_sums<<<(cols + 255) / 256, 256>>>(x, sums, rows, cols);
}
```

After:

```cuda
constexpr int COLUMNS = 32;  // neighbouring outputs in a block
constexpr int PARTS = 32;  // threads that share one output

__global__ void column_sums(const float* x, float* sums, int rows, int cols) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    // Threads past the end repeat the last output, so that all of them reach the barrier.
    const bool inside = column < cols;
    const int col = inside ? column : cols - 1;
    float sum = 0.0f;
    // The threads along y each take a part of the loop.
    for (int row = threadIdx.y; row < rows; row += PARTS) sum += x[row * cols + col];
    __shared__ float sum_parts[PARTS][COLUMNS];
    sum_parts[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (!inside || threadIdx.y != 0) return;
    for (int part = 1; part < PARTS; ++part) {
        sum += sum_parts[part][threadIdx.x];
    }
    sums[col] = sum;
}

void launch(const float* x, float* sums, int rows, int cols) {
    const dim3 block(COLUMNS, PARTS);
    const dim3 grid((cols + COLUMNS - 1) / COLUMNS);
    column_sums<<<grid, block>>>(x, sums, rows, cols);
}
```
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import mul

from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Loop
from warpwise.ir.sampling import sampled
from warpwise.ir.scheduling import capped, distributed, last_loop
from warpwise.ir.space import Space
from warpwise.ir.splitting import split_reduction
from warpwise.ir.spreading import with_more_blocks
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.technique import Proposal, Technique

_SPLITS = ((8, True), (32, False), (16, False), (4, False))
"""The threads that share an output, and whether blocks share it too."""
_MOST_BLOCKS = (256, 1024)
_FULL_GRID = 8192
# More threads than any device runs at once.
_PLENTY = 1 << 19
_WHY = "Too few threads were at work to keep the device busy."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    for most in _MOST_BLOCKS:
        if result := with_more_blocks(nest, most):
            yield Proposal(result, f"Spread the loop over as many as {most} blocks.", _WHY, needs_separate_buffers=True)
    space = unbind(nest)
    if space and min(_threads(space), default=0) < _PLENTY:
        yield from _split(space)
        yield from _widened(space)


def _threads(space: Space) -> list[int]:
    launch = space.nest.launch
    return sampled(space.scope, reduce(mul, (*launch.grid, *launch.block)))


def _split(space: Space) -> Iterator[Proposal]:
    loop = next((each for each in space.body if isinstance(each, Loop)), None)
    for parts, across_blocks in _SPLITS if loop else ():
        if loop and (result := split_reduction(space, loop, parts, across_blocks)):
            among = f"{parts} threads" + " in each of several blocks" * across_blocks
            summary = f"Shared the loop over {loop.counter} among {among}."
            yield Proposal(result, summary, _WHY, needs_separate_buffers=True)


def _widened(space: Space) -> Iterator[Proposal]:
    """A loop of one block, or of one thread, gets the next free dimension of the grid."""
    free = next((at for at in range(3) if all(each.grid != at for each in space.axes)), None)
    axis = next((each for each in space.axes if each.is_strided and each.grid is None), None)
    opened: Space | None = space
    if axis is None and (loop := last_loop(space.body)) and (opened := distributed(space, loop)):
        axis = opened.axes[-1]
    if free is None or axis is None or opened is None:
        return
    needed = space.nest.rounded_up(opened.for_host(axis.extent), axis.threads)
    wider = capped(opened.with_axes(replace(axis, grid=free)), axis.name, needed, _FULL_GRID)
    if result := wider.bound():
        note = f"Several blocks share the loop over {axis.name} where the grid would be small."
        summary = f"Gave the loop over {axis.name} a dimension of the grid."
        yield Proposal(wider.noted(result, note), summary, _WHY, needs_separate_buffers=opened is not space)


TECHNIQUE = Technique("expose_parallelism", "Share long loops among more threads", _proposals)
