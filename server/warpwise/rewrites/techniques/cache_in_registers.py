"""A value that is loaded twice costs two trips to memory, or at best to a cache. The compiler keeps it only where it
sees that no store came between, and never from one loop to the next.

This has three forms. Where several loops pass over one row, as in a softmax or a normalisation, each thread loads its
first elements once into an array, and only the rest of a long row is loaded again. Where a loop's turn loads what the
turn before it did, as a stencil that marches along an axis does, that is handed on in a local. And an element that
straight-line code loads again after a store, or stores twice, is loaded once and stored once. The rewrite says which
buffers it takes to be apart.

Before:

```cuda
__global__ void step(float* x, float* v, const float* f, int n, float dt) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    v[i] += f[i] * dt;
    x[i] += v[i] * dt;
    v[i] *= 0.5f;
}

void launch(float* x, float* v, const float* f, int n, float dt) {
    step<<<(n + 255) / 256, 256>>>(x, v, f, n, dt);
}
```

After:

```cuda
__global__ void step(float* x, float* v, const float* f, int n, float dt) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float v_value = v[i] + f[i] * dt;
    x[i] += v_value * dt;
    v[i] = v_value * 0.5f;
}

void launch(float* x, float* v, const float* f, int n, float dt) {
    step<<<(n + 255) / 256, 256>>>(x, v, f, n, dt);
}
```
"""

from collections.abc import Iterator
from itertools import islice

from warpwise.ir.analysis import analyse
from warpwise.ir.holding import Passes, carried, held, passes
from warpwise.ir.nest import Nest
from warpwise.ir.printing import text_of
from warpwise.ir.promotion import cached
from warpwise.ir.sampling import sampled
from warpwise.rewrites.phrases import listed
from warpwise.rewrites.technique import Proposal, Technique

_MOST_BYTES = 128
_USUAL_TURNS = 4


def _proposals(nest: Nest) -> Iterator[Proposal]:
    for found in islice(passes(nest), 1):
        elements = listed([text_of(each.node) for each in found.loads])
        for turns in _turns(nest, found):
            yield Proposal(
                held(nest, found, turns),
                f"Kept each thread's first {turns} of {elements} in registers for all {len(found.loops)} passes.",
                "Each pass loaded the same elements again.",
                needs_separate_buffers=True,
            )
    result, places = cached(nest)
    if places:
        summary = f"Kept {listed(places)} in {'a register' if len(places) == 1 else 'registers'} between uses."
        why = "The same element was loaded again after a store, or stored twice."
        yield Proposal(result, summary, why, needs_separate_buffers=True)
    if (result := carried(nest)) is not nest:
        summary = "Handed the elements that a loop's turns share from one to the next in registers."
        yield Proposal(result, summary, "Each turn loaded them again.", needs_separate_buffers=True)


def _turns(nest: Nest, found: Passes) -> list[int]:
    """Enough for the longest row that fits, and half as many."""
    loop = found.loops[0]
    scope = analyse(nest).before(loop)
    room = _MOST_BYTES // sum(scope.resolved(each.type).size_bytes or 8 for each in found.loads)
    needed = max(sampled(scope, (loop.end + loop.step - 1) // loop.step), default=_USUAL_TURNS)
    fitting = [each for each in (32, 16, 8, 4, 2, 1) if each <= room and each < 2 * needed]
    return sorted(fitting[:2], key=lambda each: each > 16)


TECHNIQUE = Technique("cache_in_registers", "Keep reused values in registers", _proposals)
