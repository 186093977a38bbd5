"""A reduction that a few blocks run alone leaves most of the device idle. Atomics could share it among more blocks only
if nothing but a plain sum came of it.

Here a first kernel runs each thread's loop in parts, on many blocks, and stores the partial results in a temporary from
`cudaMallocAsync`. In the kernel itself, each thread then combines its parts, and all that follows the loop stays as it
was. It applies to sums, products, minima, maxima, their indices and bitwise reductions, several at a time, in a loop of
1,024 turns or more that stores nothing. With a shorter loop, or if the allocation fails, the kernel runs as before.
Sums of floats are rounded in another order, which is the same in every run.

Both launches and the allocation are verified and forecast as one sequence. By default CUDA's memory pool gives its
memory back at each synchronisation, which makes the next allocation slow. If you synchronise between calls, raise
its `cudaMemPoolAttrReleaseThreshold`.

Before:

```cuda
__global__ void l2_norm(const float* x, float* result, int n) {
    __shared__ float sums[256];
    float sum = 0.0f;
    for (int i = threadIdx.x; i < n; i += 256) sum += x[i] * x[i];
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int other = 1; other < 256; ++other) sum += sums[other];
    *result = sqrtf(sum);
}

void launch(const float* x, float* result, int n, cudaStream_t stream) {
    l2_norm<<<1, 256, 0, stream>>>(x, result, n);
}
```

After:

```cuda
// Into how many parts to split each thread's loop. A short loop does not repay a second launch and an allocation.
inline int count_parts(long long length, long long step, long long blocks) {
    if (step < 1 || blocks < 1 || length / step < 1024) return 1;
    const long long wanted = length / step / 16, room = 512 / blocks;
    return (int)(wanted < room ? wanted : room);
}

// The first pass of l2_norm: each of its threads' loops is run in parts, by many blocks at once.
static __global__ void l2_norm_first_pass(const float* x, int n, float* partials) {
    float sum = 0.0f;
    #pragma unroll 4
    for (long long next = (long long)blockIdx.x * 256 + threadIdx.x; next < n; next += (long long)gridDim.x * 256) {
        int i = (int)next;
        sum += x[i] * x[i];
    }
    partials[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

__global__ void l2_norm(const float* x, float* result, int n, const float* partials, int parts) {
    __shared__ float sums[256];
    float sum = 0.0f;
    if (partials) {
        // The first pass has run this thread's loop, in parts.
        #pragma unroll 16
        for (int part = 0; part < parts; ++part) {
            sum += partials[part * blockDim.x + threadIdx.x];
        }
    } else {
        for (int i = threadIdx.x; i < n; i += 256) sum += x[i] * x[i];
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int other = 1; other < 256; ++other) sum += sums[other];
    *result = sqrtf(sum);
}

void launch(const float* x, float* result, int n, cudaStream_t stream) {
    const int parts = count_parts(n, 256, 1);
    float* partials = nullptr;
    if (parts > 1 && cudaMallocAsync(&partials, sizeof(float) * parts * 256, stream) == cudaSuccess) {
        l2_norm_first_pass<<<parts, 256, 0, stream>>>(x, n, partials);
    }
    l2_norm<<<1, 256, 0, stream>>>(x, result, n, partials, parts);
    if (partials) cudaFreeAsync(partials, stream);
}
```
"""

from collections.abc import Iterator
from functools import partial, reduce
from operator import mul

from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Expr
from warpwise.ir.passes import in_two_passes, long_loops
from warpwise.ir.sampling import sampled
from warpwise.ir.scope import Scope
from warpwise.rewrites.first_pass import FEWEST_TURNS, emit_passes
from warpwise.rewrites.technique import Proposal, Technique

_MOST_BLOCKS = (512, 128, 2048)
"""Of the first pass. More keep the device busier, and leave the second pass more to combine."""
_FEW_BLOCKS = 64
_WHY = "A few blocks each ran a long loop, and the rest of the device was idle."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    loops = sorted(long_loops(nest), key=lambda each: -_most_turns(nest, *each[1:]))
    for loop, length, step in loops:
        if _most_turns(nest, length, step) >= FEWEST_TURNS and (passes := in_two_passes(nest, loop, length, step)):
            for most in _MOST_BLOCKS:
                summary = f"Gave the loop over {loop.counter} to a first pass of up to {most} blocks, with a temporary."
                yield Proposal(passes.nest, summary, _WHY, emit=partial(emit_passes, passes=passes, most_blocks=most))


def _most_turns(nest: Nest, length: Expr, step: Expr) -> int:
    """At those of the workload's sizes where the blocks are few."""
    counts = (sampled(Scope(nest), each) for each in (length, step, reduce(mul, nest.launch.grid)))
    sizes = zip(*counts, strict=False)
    return max((length // step for length, step, blocks in sizes if step > 0 and blocks <= _FEW_BLOCKS), default=0)


TECHNIQUE = Technique("two_pass_reduction", "Reduce in two passes", _proposals)
