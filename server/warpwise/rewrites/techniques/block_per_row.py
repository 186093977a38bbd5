"""A few long rows cannot fill the GPU even with a warp each.

This is [warp_per_row](#warp_per_row) with up to a whole block for a row. The warps combine their results through shared
memory. The launch picks the width from the sizes, so it needs a row length that the host can work out.

Before:

```cuda
__global__ void row_peaks(const float* x, float* peaks, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float peak = 0.0f;
    for (int c = 0; c < cols; ++c) peak = fmaxf(peak, fabsf(x[row * cols + c]));
    peaks[row] = peak;
}

void launch(const float* x, float* peaks, int rows, int cols) {
    row_peaks<<<(rows + 255) / 256, 256>>>(x, peaks, rows, cols);
}
```

After:

```cuda
constexpr int BLOCK_THREADS = 256;
constexpr int MAX_LANES = 1024;  // for one row
constexpr int BUSY_THREADS = 131072;  // enough to fill a large GPU

// Every lane gets the max over the lanes of its warp that share its row.
__device__ __forceinline__ float warp_max(float value) {
    for (int offset = min(blockDim.x, 32u) / 2; offset > 0; offset /= 2) {
        value = fmaxf(value, __shfl_xor_sync(0xffffffffu, value, offset));
    }
    return value;
}

// Every thread gets the max over its row. A row that is wider than a warp has the block to itself.
__device__ __forceinline__ float block_max(float value) {
    __shared__ float partial[32];
    value = warp_max(value);
    if (blockDim.x <= 32) return value;
    const unsigned lane = threadIdx.x % 32;
    if (lane == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = lane < blockDim.x / 32 ? partial[lane] : value;
    __syncthreads();  // The next call writes partial again.
    return warp_max(value);
}

static inline int lanes_per_row(long long rows, long long length) {
    int lanes = 1;
    // Neighbouring lanes read neighbouring elements, but each should keep a few turns.
    while (lanes < 32 && length >= 8 * lanes) lanes *= 2;
    while (lanes < MAX_LANES && length >= 64 * lanes) lanes *= 2;
    // Few rows need more lanes to fill the GPU.
    while (lanes < MAX_LANES && length > lanes && rows * lanes < BUSY_THREADS) lanes *= 2;
    return lanes;
}

__global__ void __launch_bounds__(MAX_LANES) row_peaks(const float* x, float* peaks, int rows, int cols) {
    // The blockDim.x lanes of a row share its turns over c.
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    int lane = threadIdx.x;
    float peak = 0.0f;
    for (int c = lane; c < cols; c += blockDim.x) peak = fmaxf(peak, fabsf(x[row * cols + c]));
    peak = block_max(peak);
    if (lane == 0) peaks[row] = peak;
}

void launch(const float* x, float* peaks, int rows, int cols) {
    const int lanes = lanes_per_row(rows, cols);
    const dim3 block(lanes, lanes > 32 ? 1 : BLOCK_THREADS / lanes);
    const dim3 grid((rows + block.y - 1) / block.y);
    row_peaks<<<grid, block>>>(x, peaks, rows, cols);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.nest import Nest
from warpwise.ir.rows import Width, in_rows, plans
from warpwise.rewrites.technique import Proposal, Technique

_WIDTHS = (Width(1024), Width(1024, turns_in_block=8), Width(256), Width(512, turns_in_block=128))


def _proposals(nest: Nest) -> Iterator[Proposal]:
    for plan in plans(nest):
        for width in _WIDTHS if plan.length else ():
            if result := in_rows(plan, width):
                summary = f"Shared each row's turns over {plan.counter} among up to {width.most} threads."
                yield Proposal(result, summary, plan.why, needs_separate_buffers=plan.moves_stores)


TECHNIQUE = Technique("block_per_row", "Give each row up to a whole block", _proposals)
