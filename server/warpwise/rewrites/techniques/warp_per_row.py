"""A thread that walks a whole row alone reads far from its neighbours, and a few rows leave most of the GPU idle.

Here up to a warp shares each row. Its lanes take neighbouring turns of the row's loops and combine their results with
shuffles. The launch picks the number of lanes from the sizes, so short rows stay cheap. It applies to loops that are
parallel, reductions (also arg-max) or scans, and to rows whose bounds are loaded, as in CSR. Float sums are reordered.

Before:

```cuda
__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int c = 0; c < cols; ++c) sum += x[row * cols + c];
    sums[row] = sum;
}

void launch(const float* x, float* sums, int rows, int cols) {
    row_sums<<<(rows + 255) / 256, 256>>>(x, sums, rows, cols);
}
```

After:

```cuda
constexpr int BLOCK_THREADS = 256;
constexpr int MAX_LANES = 32;  // for one row
constexpr int BUSY_THREADS = 131072;  // enough to fill a large GPU

// Every lane gets the sum over the lanes of its warp that share its row.
__device__ __forceinline__ float warp_sum(float value) {
    for (int offset = blockDim.x / 2; offset > 0; offset /= 2) {
        value += __shfl_xor_sync(0xffffffffu, value, offset);
    }
    return value;
}

static inline int lanes_per_row(long long rows, long long length) {
    int lanes = 1;
    // Neighbouring lanes read neighbouring elements, but each should keep a few turns.
    while (lanes < MAX_LANES && length >= 8 * lanes) lanes *= 2;
    // Few rows need more lanes to fill the GPU.
    while (lanes < MAX_LANES && length > lanes && rows * lanes < BUSY_THREADS) lanes *= 2;
    return lanes;
}

__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    // The blockDim.x lanes of a row share its turns over c.
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    int lane = threadIdx.x;
    float sum = 0.0f;
    for (int c = lane; c < cols; c += blockDim.x) sum += x[row * cols + c];
    sum = warp_sum(sum);
    if (lane == 0) sums[row] = sum;
}

void launch(const float* x, float* sums, int rows, int cols) {
    const int lanes = lanes_per_row(rows, cols);
    const dim3 block(lanes, BLOCK_THREADS / lanes);
    const dim3 grid((rows + block.y - 1) / block.y);
    row_sums<<<grid, block>>>(x, sums, rows, cols);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.nest import Nest
from warpwise.ir.nodes import WARP
from warpwise.ir.rows import Plan, Width, in_rows, plans
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    for plan in plans(nest):
        for width in _widths(plan):
            if result := in_rows(plan, width):
                summary = f"Shared each row's turns over {plan.counter} among up to {WARP} lanes."
                yield Proposal(result, summary, plan.why, needs_separate_buffers=plan.moves_stores)


def _widths(plan: Plan) -> list[Width]:
    if not plan.length:
        return [Width(WARP, least) for least in (4, 2, 8, WARP)]
    if plan.coalesces:
        return [Width(WARP, turns_in_warp=turns) for turns in (4, 2, 8)]
    return [Width(WARP)]


TECHNIQUE = Technique("warp_per_row", "Give each row a group of lanes", _proposals)
