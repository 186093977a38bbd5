"""`pow` takes some hundred instructions, and a division or a square root ten to twenty. A multiplication takes one.

The first proposal makes products and roots of constant powers, divides by a root through `rsqrt`, multiplies by the
reciprocal of a divisor that is constant, shared or fixed during a loop, and takes a sine and a cosine from one call. It
uses only the library's accurate functions, so results change in the last bits, and it leaves alone a division that is
rounded to an integer. The others are exact: a neighbour's index wraps round by comparison, a loop counts `i / n` and
`i % n` along, and a flat index that the kernel takes apart becomes a grid of several dimensions.

Before:

```cuda
__global__ void field(const float* q, const float* x, float* v, int n, int m) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0.0f;
    for (int j = 0; j < m; ++j) {
        float r = sqrtf(powf(x[j] - i, 2) + 1.0f);
        sum += q[j] / r;
    }
    v[i] = sum;
}

void launch(const float* q, const float* x, float* v, int n, int m) {
    field<<<(n + 255) / 256, 256>>>(q, x, v, n, m);
}
```

After:

```cuda
__global__ void field(const float* q, const float* x, float* v, int n, int m) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0.0f;
    for (int j = 0; j < m; ++j) {
        float inv_r = rsqrtf((x[j] - i) * (x[j] - i) + 1.0f);
        sum += q[j] * inv_r;
    }
    v[i] = sum;
}

void launch(const float* q, const float* x, float* v, int n, int m) {
    field<<<(n + 255) / 256, 256>>>(q, x, v, n, m);
}
```
"""

from collections.abc import Callable, Iterator, Mapping

from warpwise.ir.angles import with_joint_angles
from warpwise.ir.hoisting import moves_loads
from warpwise.ir.mapping_notes import GRID_INDICES
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import WARP, as_expr
from warpwise.ir.powers import with_products
from warpwise.ir.reciprocals import with_inverse_roots, with_reciprocals
from warpwise.ir.remainders import with_counters, with_wraps_compared
from warpwise.ir.sampling import sampled
from warpwise.ir.scheduling import arranged, unfused
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.phrases import listed
from warpwise.rewrites.technique import Proposal, Technique

_Steps = Mapping[str, Callable[[Nest], Nest]]
_POWERS: _Steps = {"products for powers": lambda nest: with_products(nest, with_roots=True)}
_WRAPS: _Steps = {"comparisons for remainders": with_wraps_compared}
_ALL: _Steps = {
    **_POWERS,
    "rsqrt for divisions by roots": with_inverse_roots,
    "reciprocals for divisions": with_reciprocals,
    "one call for a sine and a cosine": with_joint_angles,
    **_WRAPS,
}
_THREADS = 256


def _proposals(nest: Nest) -> Iterator[Proposal]:
    # The second round rounds less differently, in case the first is not accurate enough.
    for steps in (_ALL, {**_POWERS, **_WRAPS}, {"counters for divisions of a loop's index": with_counters}):
        result, done = nest, []
        for name, step in steps.items():
            if (new := step(result)) is not result:
                result = new
                done.append(name)
        if done:
            why = "Powers, roots and divisions take tens of instructions each."
            yield Proposal(result, f"Used {listed(done)}.", why, needs_separate_buffers=moves_loads(nest, result))
    yield from _grids(nest)


def _grids(nest: Nest) -> Iterator[Proposal]:
    space = unbind(nest)
    digits = unfused(space, space.axes[0].name) if space and len(space.axes) == 1 else None
    if space is None or digits is None:
        return
    opened, order = digits
    widths = sampled(opened.scope, opened.axis(order[0]).extent)
    if any(each < WARP // 2 for each in widths):
        return
    for width in (2 * WARP, WARP) if all(each >= 2 * WARP for each in widths) else (WARP,):
        arrangement = arranged(opened, order, (as_expr(width), as_expr(_THREADS // width)))
        if arrangement and (result := arrangement.bound()):
            yield Proposal(
                arrangement.noted(result, GRID_INDICES),
                f"Took {listed(order)} from the grid, in blocks of {width} by {_THREADS // width}.",
                "Every thread divided its flat index to find them.",
            )


TECHNIQUE = Technique("reduce_strength", "Use cheaper arithmetic", _proposals)
