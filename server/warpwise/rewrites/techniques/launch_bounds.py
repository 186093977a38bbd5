"""A kernel that needs many registers fits few warps on a multiprocessor, which leaves little to hide latency with. One
that is allowed too few spills them to local memory.

This tells the compiler the block's size, and tries several numbers of blocks that should fit on a multiprocessor
together. It applies where every launch has the same constant block, and replaces bounds that the kernel already has.

Before:

```cuda
__global__ void waves(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = sinf(x[i]);
}

void launch(float* x, int n) {
    waves<<<(n + 255) / 256, 256>>>(x, n);
}
```

After:

```cuda
__global__ void __launch_bounds__(256, 4) waves(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = sinf(x[i]);
}

void launch(float* x, int n) {
    waves<<<(n + 255) / 256, 256>>>(x, n);
}
```
"""

from collections.abc import Iterator
from dataclasses import replace

from warpwise.ir.nest import Nest
from warpwise.ir.nodes import as_expr
from warpwise.ir.scope import Scope
from warpwise.rewrites.technique import Proposal, Technique

# With 65,536 registers to a multiprocessor, these leave a thread 64 and 128. Every device holds that many threads.
_RESIDENT_THREADS = (1024, 512)
_WHY = "The compiler chose the registers without knowing how many threads should share a multiprocessor."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    x, y, z = nest.launch.block
    size = x * y * z
    threads = Scope(nest).constant(size)
    if not threads:
        return
    for blocks in dict.fromkeys(min(max(each // threads, 1), 16) for each in _RESIDENT_THREADS):
        summary = (
            f"Asked for {blocks} {'blocks' if blocks > 1 else 'block'} of {threads} threads on each multiprocessor."
        )
        yield Proposal(replace(nest, bounds=(size, as_expr(blocks))), summary, _WHY)


TECHNIQUE = Technique("launch_bounds", "Set launch bounds", _proposals)
