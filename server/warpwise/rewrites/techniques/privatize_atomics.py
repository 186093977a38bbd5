"""Atomics on a few hot addresses are served one at a time, and each travels to the L2 cache. In shared memory they are
far cheaper, and only one block competes for them.

This gives each block its own copy of a histogram, lets a limited number of blocks loop over the data, and adds the
copies to the real one at the end. The number of bins is taken from the workload. An update past that number goes
straight to device memory as before, so the result does not depend on the guess.

Before:

```cuda
__global__ void histogram(const unsigned char* x, unsigned* bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[x[i]], 1u);
}

void launch(const unsigned char* x, unsigned* bins, int n) {
    histogram<<<(n + 255) / 256, 256>>>(x, bins, n);
}
```

After:

```cuda
constexpr int SHARED_BINS = 256;
constexpr int BLOCK_SIZE = 512;
constexpr int MAX_BLOCKS = 512;

__global__ void histogram(const unsigned char* x, unsigned* bins, int n) {
    // The block gathers its updates in shared memory, and hands each bin on once.
    __shared__ unsigned block_bins[SHARED_BINS];
    for (int b = threadIdx.x; b < SHARED_BINS; b += blockDim.x) block_bins[b] = 0;
    __syncthreads();

    for (int i = blockIdx.x * BLOCK_SIZE + threadIdx.x; i < n; i += gridDim.x * BLOCK_SIZE) {
        atomicAdd(&block_bins[x[i]], 1u);
    }

    __syncthreads();
    for (int b = threadIdx.x; b < SHARED_BINS; b += blockDim.x) {
        if (block_bins[b] != 0) atomicAdd(&bins[b], block_bins[b]);
    }
}

void launch(const unsigned char* x, unsigned* bins, int n) {
    const int needed_blocks = (n + BLOCK_SIZE - 1) / BLOCK_SIZE;
    const dim3 grid(needed_blocks < MAX_BLOCKS ? needed_blocks : MAX_BLOCKS);
    histogram<<<grid, BLOCK_SIZE>>>(x, bins, n);
}
```
"""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations
from math import prod
from operator import mul

from warpwise.ir.atomics import Atomic, atomics_by_buffer, privatised
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Expr, Index, Name, as_expr
from warpwise.ir.space import Space
from warpwise.ir.strides import stride
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.technique import Proposal, Technique

_SHAPES = ((512, 512), (1024, 256), (256, 1024))
"""Threads, and the most blocks."""
_SHARED_BYTES = 48 << 10
_GUESSED_BINS = 1024
_WHY = "Many threads waited their turn for atomics on the same few addresses in device memory."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    space = unbind(nest)
    if space is None:
        return
    for buffer, group in atomics_by_buffer(space.analysis).items():
        is_scattered = any(stride(each.access, axis.name) not in (0, 1) for each in group for axis in space.axes)
        size = _size(space, buffer, group[0]) if is_scattered else None
        for threads, blocks in _SHAPES if size else ():
            if size and (result := privatised(space, group, *size, threads, blocks)):
                summary = f"Gave each of at most {blocks} blocks its own copy of {buffer} in shared memory."
                yield Proposal(result, summary, _WHY)


def _size(space: Space, buffer: str, atomic: Atomic) -> tuple[Expr, int] | None:
    """A guess at the number of bins, and the room to keep for them. None if they seldom fit."""
    samples, most = space.nest.context.samples, _SHARED_BYTES // (atomic.type.size_bytes or 8)
    counts = [each.counts.get(buffer, 0) for each in samples]
    if not counts or not all(counts):
        node = atomic.access.node
        is_byte = isinstance(node, Index) and atomic.access.scope.type_of(node.index).size_bytes == 1
        return (as_expr(256), 256) if is_byte else (as_expr(_GUESSED_BINS), _GUESSED_BINS)
    if min(counts) > most:
        return None
    room = min(1 << (max(counts) - 1).bit_length(), most)
    sizes = [each.name for each in space.nest.kernel.parameters if space.scope.is_integer(Name(each.name))]
    for factors in (each for count in (1, 2, 3) for each in combinations(sizes, count)):
        if counts == [prod(sample.values.get(name, 0) for name in factors) for sample in samples]:
            return reduce(mul, map(as_expr, factors)), room
    return as_expr(room), room


TECHNIQUE = Technique("privatize_atomics", "Gather atomics in shared memory", _proposals)
