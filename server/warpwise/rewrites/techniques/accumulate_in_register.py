"""The compiler cannot keep `out[i]` in a register while a loop adds to it, since another pointer might read it. So
every iteration waits for a store, and often a load.

This keeps each such element in a local and stores it once. It takes over an assignment to the element before the loop,
and updates after it. Without those the store goes under a test, so that a loop that never runs touches no memory. It
declines across barriers, atomics and returns, and where another use of the buffer may reach the same element. Unless
`__restrict__` or the launch's own allocations show that the buffers are apart, the rewrite says that it assumes so.

Before:

```cuda
__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    sums[row] = 0.0f;
    for (int col = 0; col < cols; ++col)
        sums[row] += x[row * cols + col];
}

void launch(const float* x, float* sums, int rows, int cols) {
    row_sums<<<(rows + 255) / 256, 256>>>(x, sums, rows, cols);
}
```

After:

```cuda
__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float acc = 0.0f;
    for (int col = 0; col < cols; ++col)
        acc += x[row * cols + col];
    sums[row] = acc;
}

void launch(const float* x, float* sums, int rows, int cols) {
    row_sums<<<(rows + 255) / 256, 256>>>(x, sums, rows, cols);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.nest import Nest
from warpwise.ir.promotion import promoted
from warpwise.rewrites.phrases import listed
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    result, elements = promoted(nest)
    if elements:
        place = "a register" if len(elements) == 1 else "registers"
        yield Proposal(
            result,
            f"Kept {listed(elements)} in {place} during the loop, with one store after it.",
            "Every turn of the loop stored to memory, in case another pointer would read it.",
            needs_separate_buffers=True,
        )


TECHNIQUE = Technique("accumulate_in_register", "Accumulate in a register", _proposals)
