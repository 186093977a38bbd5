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
