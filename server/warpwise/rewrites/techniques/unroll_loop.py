"""A thread waits for a load only when it needs the value. An unrolled loop starts the loads of several turns before it
waits for the first, and tests its counter less often.

This asks the compiler to unroll the innermost loops that load from memory and whose length it does not know.

Before:

```cuda
__global__ void column_sums(const float* x, float* sums, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= cols) return;
    float sum = 0.0f;
    for (int row = 0; row < rows; ++row) sum += x[row * cols + col];
    sums[col] = sum;
}

void launch(const float* x, float* sums, int rows, int cols) {
    column_sums<<<(cols + 255) / 256, 256>>>(x, sums, rows, cols);
}
```

After:

```cuda
__global__ void column_sums(const float* x, float* sums, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= cols) return;
    float sum = 0.0f;
    #pragma unroll 8
    for (int row = 0; row < rows; ++row) sum += x[row * cols + col];
    sums[col] = sum;
}

void launch(const float* x, float* sums, int rows, int cols) {
    column_sums<<<(cols + 255) / 256, 256>>>(x, sums, rows, cols);
}
```
"""

from collections.abc import Iterator
from dataclasses import replace

from warpwise.ir.analysis import Analysis, analyse
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Loop, While
from warpwise.ir.tree import find, laid_out, replaced
from warpwise.rewrites.technique import Proposal, Technique

_FACTORS = (8, 4, 2)
_SHORT = 32
_WHY = "Each turn waited for its own loads before the next could start."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    analysis = analyse(nest)
    loops = [each for each in find(nest.body, Loop) if _may_gain(analysis, each)]
    for factor in _FACTORS if loops else ():
        unrolled = ((each, laid_out(replace(each), pragmas=(f"#pragma unroll {factor}",))) for each in loops)
        summary = (
            f"Unrolled the loop over {' and '.join(dict.fromkeys(each.counter for each in loops))} {factor} times."
        )
        yield Proposal(nest.with_body(replaced(nest.body, *unrolled)), summary, _WHY)


def _may_gain(analysis: Analysis, loop: Loop) -> bool:
    inner = [each for each in find(loop.body, Loop) if not _is_short(analysis, each)]
    is_innermost = not inner and not any(find(loop.body, While))
    loads = any(each.reads for each in analysis.accesses(loop.body))
    return is_innermost and loads and not (loop.layout.pragmas or _is_short(analysis, loop))


def _is_short(analysis: Analysis, loop: Loop) -> bool:
    """The compiler unrolls such a loop whole by itself."""
    length = analysis.before(loop).constant(loop.end - loop.start)
    return length is not None and length <= _SHORT


TECHNIQUE = Technique("unroll_loop", "Unroll loops", _proposals, suits_any_launch=True)
