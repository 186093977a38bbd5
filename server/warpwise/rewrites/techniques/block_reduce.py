"""Atomics on one address are served one at a time, so a total that every thread adds to holds up the whole grid.

Here each thread gathers its updates in a register, over several elements, and the block combines those with shuffles
and makes one update. It applies to sums, minima, maxima and bitwise updates whose old value is not used, at an address
that is the same for all threads.

Before:

```cuda
__global__ void count_positive(const float* x, int* count, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && x[i] > 0.0f) atomicAdd(count, 1);
}

void launch(const float* x, int* count, int n) {
    count_positive<<<(n + 255) / 256, 256>>>(x, count, n);
}
```

After:

```cuda
constexpr int BLOCK_SIZE = 256;
constexpr int MAX_BLOCKS = 1024;

// Every lane gets the sum over its warp.
__device__ __forceinline__ int warp_sum_int(int value) {
    for (int offset = 16; offset > 0; offset /= 2) {
        value += __shfl_xor_sync(0xffffffffu, value, offset);
    }
    return value;
}

// Every thread gets the sum over the block.
__device__ __forceinline__ int block_sum_int(int value) {
    __shared__ int partial[32];
    value = warp_sum_int(value);
    const unsigned lane = threadIdx.x % 32;
    if (lane == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = lane < blockDim.x / 32 ? partial[lane] : 0;
    __syncthreads();  // The next call writes partial again.
    return warp_sum_int(value);
}

__global__ void count_positive(const float* x, int* count, int n) {
    int block_count = 0;
    for (int i = blockIdx.x * BLOCK_SIZE + threadIdx.x; i < n; i += gridDim.x * BLOCK_SIZE) {
        if (x[i] > 0.0f) ++block_count;
    }

    // One atomic for the whole block.
    block_count = block_sum_int(block_count);
    if (threadIdx.x == 0 && block_count != 0) atomicAdd(count, block_count);
}

void launch(const float* x, int* count, int n) {
    const int needed_blocks = (n + BLOCK_SIZE - 1) / BLOCK_SIZE;
    const dim3 grid(needed_blocks < MAX_BLOCKS ? needed_blocks : MAX_BLOCKS);
    count_positive<<<grid, BLOCK_SIZE>>>(x, count, n);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.atomics import Atomic, atomics_by_buffer, gathered
from warpwise.ir.nest import Nest
from warpwise.ir.space import Space
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.technique import Proposal, Technique

_SHAPES = ((256, 1024), (256, 8192), (128, 32768))
"""Threads, and the most blocks. Few blocks suit light work, and many keep heavy work even."""
_WHY = "Every thread waited its turn for an atomic on the same address."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    space = unbind(nest)
    groups = list(_by_address(space).values()) if space else []
    for threads, blocks in _SHAPES if groups else ():
        if space and (result := gathered(space, groups, threads, blocks)):
            summary = f"Combined the updates of each of at most {blocks} blocks into one atomic."
            yield Proposal(result, summary, _WHY)


def _by_address(space: Space) -> dict[object, list[Atomic]]:
    groups: dict[object, list[Atomic]] = {}
    for buffer, atomics in atomics_by_buffer(space.analysis).items():
        for each in atomics:
            scope, pointer = each.access.scope, each.call.arguments[0]
            moving = scope.variables.keys() - {parameter.name for parameter in space.nest.kernel.parameters}
            if not scope.varies(scope.inlined(pointer), *moving) and space.analysis.is_stable(pointer, scope):
                groups.setdefault((buffer, each.access.offset), []).append(each)
    return groups


TECHNIQUE = Technique("block_reduce", "Combine atomics within the block", _proposals)
