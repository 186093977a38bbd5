"""Where many threads of a block load the same elements, or load along one axis and store along another, the block can
copy a tile into shared memory once, coalesced, and read it there in any order.

This stages the loads of a buffer that the kernel does not write:

- in a contraction, whose loop has loads that each miss an axis, whatever their layout and the loop's arithmetic;
- in a loop whose loads all threads share, as over the bodies of an n-body problem;
- in loops over a sliding window, with a halo. A window that is too wide for the tile is read as before;
- in a transpose or a permutation, with tiles that are narrow where an axis is short.

It applies where threads do not cooperate yet. Threads past the edge repeat the last point and store nothing, so all
reach every barrier, and nothing is read that was not read before.

Before:

```cuda
__global__ void transpose(const float* in, float* out, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && col < cols) out[col * rows + row] = in[row * cols + col];
}

void launch(const float* in, float* out, int rows, int cols) {
    dim3 block(32, 32);
    dim3 grid((cols + 31) / 32, (rows + 31) / 32);
    transpose<<<grid, block>>>(in, out, rows, cols);
}
```

After:

```cuda
constexpr int TILE_WIDTH = 32;
constexpr int BLOCK_SIZE = 256;
constexpr int ROWS_PER_THREAD = 4;
constexpr int BLOCK_ROWS = BLOCK_SIZE / TILE_WIDTH;

__global__ void transpose(const float* in, float* out, int rows, int cols) {
    constexpr int TILE_HEIGHT = BLOCK_ROWS * ROWS_PER_THREAD;
    // Padded, so that a column lies in different banks.
    __shared__ float in_tile[TILE_HEIGHT][TILE_WIDTH + 1];

    int tx = threadIdx.x;
    int ty = threadIdx.y;
    int tid = ty * TILE_WIDTH + tx;
    int first_col = blockIdx.x * TILE_HEIGHT;
    int first_row = blockIdx.y * TILE_WIDTH;
    // Loads run along col and stores along row, so that both are coalesced.
    #pragma unroll
    for (int pass = 0; pass < BLOCK_SIZE * ROWS_PER_THREAD; pass += BLOCK_SIZE) {
        int slot = pass + tid;
        int col = min(first_col + slot % TILE_HEIGHT, cols - 1);
        int row = min(first_row + slot / TILE_HEIGHT, rows - 1);
        in_tile[slot % TILE_HEIGHT][slot / TILE_HEIGHT] = in[row * cols + col];
    }
    __syncthreads();

    // A point past the edge repeats the last one, and is not stored.
    int row = min(first_row + tx, rows - 1);
    #pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
        int col = first_col + ty + i * BLOCK_ROWS;
        if (col < cols && first_row + tx < rows) out[col * rows + row] = in_tile[ty + i * BLOCK_ROWS][tx];
    }
}

void launch(const float* in, float* out, int rows, int cols) {
    dim3 block(TILE_WIDTH, BLOCK_ROWS);
    dim3 grid((cols + BLOCK_ROWS * ROWS_PER_THREAD - 1) / (BLOCK_ROWS * ROWS_PER_THREAD),
              (rows + TILE_WIDTH - 1) / TILE_WIDTH);
    transpose<<<grid, block>>>(in, out, rows, cols);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.contractions import find_broadcast, find_contraction, opened, tiled
from warpwise.ir.halos import find_window, with_halo
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ONE, WARP, Binary, Expr, as_expr
from warpwise.ir.sampling import sampled
from warpwise.ir.sizing import with_choice
from warpwise.ir.space import Space
from warpwise.ir.transposing import THREADS, find_transposition, transposed
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.technique import Proposal, Technique

_NARROW = 4


def _proposals(nest: Nest) -> Iterator[Proposal]:
    space = unbind(nest)
    space = space and opened(space)
    if space:
        yield from _transposes(space)
        yield from _windows(space)
        yield from _loops(space)


def _transposes(space: Space) -> Iterator[Proposal]:
    found = find_transposition(space)
    if found is None:
        return

    def is_narrow(name: str) -> list[Expr]:
        return [Binary("<=", found.space.for_host(found.space.axis(name).extent), as_expr(2 * _NARROW))]

    by_size = [(is_narrow(found.stored_along), _NARROW), (is_narrow(found.loaded_along), THREADS), ([], WARP)]
    is_ever_narrow = any(any(sampled(found.space.scope, tests[0])) for tests, _ in by_size[:-1])
    for options in (by_size, by_size[-1:]) if is_ever_narrow else (by_size[-1:],):
        chosen, width = with_choice(found.space, "tile width", options)
        if result := transposed(found, chosen.nest, width):
            yield Proposal(
                result,
                f"Turned the data round in a tile in shared memory{', shaped by the sizes' if options[1:] else ''}.",
                f"Loads run along {found.loaded_along} and stores along {found.stored_along}, so one was scattered.",
                needs_separate_buffers=True,
            )


def _windows(space: Space) -> Iterator[Proposal]:
    found = find_window(space)
    if found and (result := with_halo(found)):
        yield Proposal(
            result,
            f"Staged the block's part of {found.load.access.buffer}, with its halo, in shared memory.",
            "Neighbouring threads' windows overlap, so each element was loaded many times.",
            needs_separate_buffers=True,
        )


def _loops(space: Space) -> Iterator[Proposal]:
    found = find_contraction(space) or find_broadcast(space)
    if found and (result := tiled(found, found.space.nest, ONE, 1)):
        buffers = " and ".join(dict.fromkeys(load.access.buffer for load, _ in found.loads))
        yield Proposal(
            result,
            f"Staged {buffers} in shared memory, a tile at a time.",
            f"In the loop over {found.loop.counter}, many threads of a block each loaded the same elements.",
            needs_separate_buffers=True,
        )


TECHNIQUE = Technique("shared_tiling", "Stage data in shared-memory tiles", _proposals)
