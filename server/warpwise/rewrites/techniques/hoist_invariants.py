"""The compiler moves plain arithmetic out of a loop, but seldom a math function, a division under a condition, or a
load that some store in the loop might change.

This works such values out before the loop. A load goes under the loop's own test, so that a loop that never runs
touches no memory. A second proposal takes costly values that depend on the parameters alone, such as
`powf(beta, step)`, and has one thread work them out for its block. Results do not change.

Before:

```cuda
__global__ void decay(float* x, int n, int steps, float rate, float dt) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    for (int t = 0; t < steps; ++t)
        x[t * n + i] *= powf(rate, dt);
}

void launch(float* x, int n, int steps, float rate, float dt) {
    decay<<<(n + 255) / 256, 256>>>(x, n, steps, rate, dt);
}
```

After:

```cuda
__global__ void decay(float* x, int n, int steps, float rate, float dt) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float pow_rate = powf(rate, dt);
    for (int t = 0; t < steps; ++t)
        x[t * n + i] *= pow_rate;
}

void launch(float* x, int n, int steps, float rate, float dt) {
    decay<<<(n + 255) / 256, 256>>>(x, n, steps, rate, dt);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.hoisting import moves_loads
from warpwise.ir.invariants import with_invariants_hoisted, with_uniform_values_shared
from warpwise.ir.nest import Nest
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    if (hoisted := with_invariants_hoisted(nest)) is not nest:
        yield Proposal(
            hoisted,
            "Worked out before the loop what does not change in it.",
            "Every turn repeated a load, a division or a math function with the same result.",
            needs_separate_buffers=moves_loads(nest, hoisted),
        )
    if (shared := with_uniform_values_shared(nest)) is not nest:
        yield Proposal(
            shared,
            "Had one thread of each block work out what depends on the parameters alone.",
            "Every thread called the same costly functions on the same arguments.",
        )


TECHNIQUE = Technique("hoist_invariants", "Hoist invariant work", _proposals)
