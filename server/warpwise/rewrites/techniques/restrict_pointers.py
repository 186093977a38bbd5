"""Unless it is told that two pointers never reach the same memory, the compiler keeps every load behind the stores that
come before it, and does not use the read-only cache.

This marks the pointer parameters `__restrict__`. It applies where the kernel writes through one unmarked pointer and
reads through another. It leaves unmarked a buffer that threads may pass values through, around a barrier or a fence.
Unless the launch's own allocations show that the buffers are apart, the rewrite says that it assumes so.

Before:

```cuda
__global__ void split(const float* x, float* low, float* high, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    low[i] = fminf(x[i], 0.0f);
    high[i] = fmaxf(x[i], 0.0f);
}

void launch(const float* x, float* low, float* high, int n) {
    split<<<(n + 255) / 256, 256>>>(x, low, high, n);
}
```

After:

```cuda
__global__ void split(const float* __restrict__ x, float* __restrict__ low, float* __restrict__ high, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    low[i] = fminf(x[i], 0.0f);
    high[i] = fmaxf(x[i], 0.0f);
}

void launch(const float* x, float* low, float* high, int n) {
    split<<<(n + 255) / 256, 256>>>(x, low, high, n);
}
```
"""

from collections.abc import Iterator
from dataclasses import replace

from warpwise.ir.analysis import analyse
from warpwise.ir.library import acts_outside
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Declare
from warpwise.rewrites.phrases import listed
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    analysis = analyse(nest)
    read = {each.buffer for each in analysis.accesses(nest.body) if each.reads and not each.is_atomic}
    # The compiler may move an access through a restricted pointer across a barrier.
    exchanged = read & analysis.stored if acts_outside(analysis.words(nest.body)) else set()
    marked = [each.name for each in nest.kernel.parameters if _is_plain_pointer(each) and each.name not in exchanged]
    if not any(one != other for one in read.intersection(marked) for other in analysis.stored.intersection(marked)):
        return
    parameters = tuple(_restricted(each) if each.name in marked else each for each in nest.kernel.parameters)
    yield Proposal(
        nest.with_function(replace(nest.kernel, parameters=parameters)),
        f"Marked {listed(marked)} as __restrict__.",
        "The compiler had to assume that each store changes what the other pointers read.",
        needs_separate_buffers=True,
    )


def _is_plain_pointer(parameter: Declare) -> bool:
    type = parameter.type
    return type.pointers == 1 and not (type.is_restricted or parameter.extents or "volatile" in type.qualifiers)


def _restricted(parameter: Declare) -> Declare:
    qualifiers = (*parameter.type.pointer_qualifiers, "__restrict__")
    return replace(parameter, type=replace(parameter.type, pointer_qualifiers=qualifiers))


TECHNIQUE = Technique("restrict_pointers", "Mark pointers __restrict__", _proposals)
