"""Halving an array in shared memory takes a barrier at every level, with most threads idle, and an atomic from every
thread on one address is served one at a time. The lanes of a warp can exchange values directly instead.

This replaces such a loop with shuffles and one pass through shared memory, whatever order it takes the elements in.
Where all threads make an atomic on one address, each warp combines its values first. The block must be a constant
multiple of 32 threads, in one dimension.

Before:

```cuda
__global__ void sum(const float* x, float* total, int n) {
    __shared__ float partial[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = i < n ? x[i] : 0.0f;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

void launch(const float* x, float* total, int n) {
    sum<<<(n + 255) / 256, 256>>>(x, total, n);
}
```

After:

```cuda
// Every lane gets the sum over its warp.
__device__ __forceinline__ float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset /= 2) {
        value += __shfl_xor_sync(0xffffffffu, value, offset);
    }
    return value;
}

// Every thread gets the sum over the block.
__device__ __forceinline__ float block_sum(float value) {
    __shared__ float partial[32];
    value = warp_sum(value);
    const unsigned lane = threadIdx.x % 32;
    if (lane == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = lane < blockDim.x / 32 ? partial[lane] : 0.0f;
    __syncthreads();  // The next call writes partial again.
    return warp_sum(value);
}

__global__ void sum(const float* x, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float partial = i < n ? x[i] : 0.0f;
    partial = block_sum(partial);
    if (threadIdx.x == 0) atomicAdd(total, partial);
}

void launch(const float* x, float* total, int n) {
    sum<<<(n + 255) / 256, 256>>>(x, total, n);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.analysis import Analysis
from warpwise.ir.atomics import with_warp_atomics
from warpwise.ir.building import code
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import WARP, Name
from warpwise.ir.scope import Scope
from warpwise.ir.trees import with_shuffles
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    threads, *others = map(Scope(nest).constant, nest.launch.block)
    if not threads or threads % WARP or others != [1, 1]:
        return
    result = nest
    for function in (nest.kernel, *(each for each in nest.helpers if each.name in nest.context.editable)):
        result = with_shuffles(Analysis(result, function), threads) or result
    if result is not nest:
        why = "Each level of the reduction waited at a barrier, with most threads idle."
        yield Proposal(_asserted(result), "Reduced with shuffles in place of a tree in shared memory.", why)
    if combined := with_warp_atomics(Analysis(nest, nest.kernel)):
        why = "Every thread waited its turn for an atomic on the same address."
        yield Proposal(_asserted(combined), "Combined each warp's values with shuffles before the atomic.", why)


def _asserted(nest: Nest) -> Nest:
    """Another build may give a macro another value."""
    size = nest.launch.block[0]
    if not isinstance(size, Name):
        return nest
    check = code(f'static_assert({size.text} % {WARP} == 0, "the shuffles need whole warps");')
    return nest if check[0] in nest.body else nest.with_body((*check, *nest.body))


TECHNIQUE = Technique("warp_shuffle", "Reduce with warp shuffles", _proposals)
