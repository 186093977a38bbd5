"""One literal such as `0.5`, or a call such as `pow(x, 2)`, drags a whole float expression into double precision.
Most GPUs run that at a small fraction of the speed, and the result is rounded to float anyway.

This gives such literals an `f`, casts named constants, and uses the float forms of the math functions, in the kernel
and in the helpers that only it reaches. Small whole powers become products. A second, bolder proposal also makes
`double` locals, tables, shared arrays and helpers `float`; long sums then gather more rounding error. Results change in
the last bits. It leaves alone arithmetic on double data, sums that end in a double buffer, arithmetic that ends in an
integer, and constants that a float cannot hold.

Before:

```cuda
__global__ void falloff(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = exp(-0.5 * pow(x[i], 2));
}

void launch(const float* x, float* y, int n) {
    falloff<<<(n + 255) / 256, 256>>>(x, y, n);
}
```

After:

```cuda
__global__ void falloff(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = expf(-0.5f * (x[i] * x[i]));
}

void launch(const float* x, float* y, int n) {
    falloff<<<(n + 255) / 256, 256>>>(x, y, n);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.double_variables import with_float_variables
from warpwise.ir.narrowing import with_float_formulas
from warpwise.ir.nest import Nest
from warpwise.ir.powers import with_products
from warpwise.rewrites.technique import Proposal, Technique

_WHY = "Float data went through double arithmetic, which is several times slower."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    if (careful := with_float_formulas(nest)) is not nest:
        yield Proposal(with_products(careful), "Used float constants and functions in float arithmetic.", _WHY)
    if (bold := with_float_variables(nest)) is not nest:
        yield Proposal(with_products(bold), "Made the double locals, constants and functions float.", _WHY)


TECHNIQUE = Technique("single_precision", "Compute in single precision", _proposals, suits_any_launch=True)
