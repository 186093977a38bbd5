"""When the lanes of a warp take different branches, the warp runs each path with part of its lanes idle. A bounds test
inside a loop is also paid for at every turn, though it matters only at the edges.

This moves such tests into the bounds of the loops whose counters they depend on. For a tree reduction that tests
`tid % (2 * stride)`, see [warp_shuffle](#warp_shuffle), and for rows of uneven length, [warp_per_row](#warp_per_row).

Before:

```cuda
__global__ void window_sums(const float* x, float* y, int n, int radius) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0.0f;
    for (int d = -radius; d <= radius; ++d) {
        if (i + d >= 0 && i + d < n) sum += x[i + d];
    }
    y[i] = sum;
}

void launch(const float* x, float* y, int n, int radius) {
    window_sums<<<(n + 255) / 256, 256>>>(x, y, n, radius);
}
```

After:

```cuda
__global__ void window_sums(const float* x, float* y, int n, int radius) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0.0f;
    // The bounds skip what lies outside, so the loop need not test for it.
    int d_begin = max(-radius, -i);
    int d_end = min(radius + 1, n - i);
    for (int d = d_begin; d < d_end; ++d) {
        sum += x[i + d];
    }
    y[i] = sum;
}

void launch(const float* x, float* y, int n, int radius) {
    window_sums<<<(n + 255) / 256, 256>>>(x, y, n, radius);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.clipping import clipped
from warpwise.ir.nest import Nest
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    result = nest
    while tighter := clipped(result):
        result = tighter
    if result is not nest:
        yield Proposal(result, "Moved bounds tests into the bounds of their loops.", "Every turn tested for the edges.")


TECHNIQUE = Technique("remove_divergence", "Move bounds tests out of loops", _proposals, suits_any_launch=True)
