"""A thread that handles one element pays in full for its start, its indices and whatever else does not depend on that
element. With millions of such threads, the device spends much of its time starting blocks.

This caps the grid, and has each thread step through the elements that are left. What is the same for all of them is
worked out once. Small sizes get the launch that they had. It applies where threads do not cooperate, and to a
sum that each block adds to its result with an atomic.
To have each thread work on several outputs at once, see [register_blocking](#register_blocking).

Before:

```cuda
__global__ void decay(float* x, int n, float rate, float time) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float factor = expf(-rate * time);
    x[i] *= factor;
}

void launch(float* x, int n, float rate, float time) {
    decay<<<(n + 255) / 256, 256>>>(x, n, rate, time);
}
```

After:

```cuda
constexpr int MAX_BLOCKS = 4096;

__global__ void decay(float* x, int n, float rate, float time) {
    float factor = expf(-rate * time);
    // Each thread takes several elements once the grid is at its cap.
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        x[i] *= factor;
    }
}

void launch(float* x, int n, float rate, float time) {
    const int needed_blocks = (n + 255) / 256;
    const dim3 grid(needed_blocks < MAX_BLOCKS ? needed_blocks : MAX_BLOCKS);
    decay<<<grid, 256>>>(x, n, rate, time);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.mapping_notes import CAPPED_GRID
from warpwise.ir.nest import Nest
from warpwise.ir.sampling import sampled
from warpwise.ir.scheduling import capped
from warpwise.ir.spreading import with_blocks_summed
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.technique import Proposal, Technique

# Several times what the largest devices hold at once, so that the last wave is a small part.
_MOST_BLOCKS = (4096, 16384)
_MOST_SUMMING_BLOCKS = (1024, 2048)
_WHY = "Each thread did too little to pay for its start."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    for most in _MOST_SUMMING_BLOCKS:
        if result := with_blocks_summed(nest, most):
            summary = f"Had each of at most {most} blocks add up several blocks' values before it reduces them."
            yield Proposal(result, summary, "Every block paid for a whole reduction.")
    space = unbind(nest)
    if space is None or any(each.is_strided for each in space.axes):
        return
    spread = [each for each in space.axes if each.grid is not None]
    slowest = sorted(
        (each for each in spread if each.is_known_to_kernel), key=lambda each: (each.thread == 0, -(each.grid or 0))
    )
    for axis, most in [(each, _MOST_BLOCKS[0]) for each in slowest[:2]] + [
        (each, _MOST_BLOCKS[1]) for each in slowest[:1]
    ]:
        needed = sampled(space.scope, nest.launch.grid[0] * nest.launch.grid[1] * nest.launch.grid[2])
        coarse = (
            capped(space, axis.name, nest.launch.grid[axis.grid or 0], most)
            if max(needed, default=most + 1) > most
            else None
        )
        if coarse and (result := coarse.bound()):
            yield Proposal(
                coarse.noted(result, CAPPED_GRID),
                f"Capped the grid at about {most} blocks, which loop over {axis.name}.",
                _WHY,
            )


TECHNIQUE = Technique("coarsen_threads", "Give each thread several elements", _proposals)
