"""The library's `expf`, `logf`, `sinf` and float division are accurate to about the last bit, and take ten to a hundred
instructions. The hardware has rougher forms that take two or three.

This uses `__expf`, `__logf`, `__fdividef` and their like, in the kernel and in the helpers that only it reaches. Their
error grows with the argument, and `__powf` needs a positive base, so it is tried only where lower precision is allowed.
A second proposal leaves out angles and powers. Arithmetic that is rounded to an integer stays as it is.

Before:

```cuda
__global__ void sigmoid(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 1.0f / (1.0f + expf(-x[i]));
}

void launch(const float* x, float* y, int n) {
    sigmoid<<<(n + 255) / 256, 256>>>(x, y, n);
}
```

After:

```cuda
__global__ void sigmoid(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = __fdividef(1.0f, 1.0f + __expf(-x[i]));
}

void launch(const float* x, float* y, int n) {
    sigmoid<<<(n + 255) / 256, 256>>>(x, y, n);
}
```
"""

from collections.abc import Collection, Iterator

from warpwise.ir.analysis import Analysis
from warpwise.ir.exactness import exact_expressions
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Binary, Body, Call, Expr, Name, Node
from warpwise.ir.powers import is_call_of, real_of, with_products
from warpwise.ir.scope import Scope
from warpwise.ir.tree import mapped, names
from warpwise.ir.types import FLOAT
from warpwise.ir.visiting import with_each_function, with_expressions
from warpwise.rewrites.technique import Proposal, Technique

_STEADY = ("exp", "exp10", "log", "log2", "log10")
_TOUCHY = ("sin", "cos", "tan", "sincos", "pow")
_WHY = "The accurate functions take many times as many instructions as the hardware's own."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    # A whole power may have a negative base.
    plain = with_products(nest)
    for functions, which in (((*_STEADY, *_TOUCHY), "math functions"), (_STEADY, "exponentials, logarithms")):
        if (result := _with_intrinsics(plain, functions)) is not plain:
            yield Proposal(result, f"Used the hardware's fast {which} and division.", _WHY)


def _with_intrinsics(nest: Nest, functions: Collection[str]) -> Nest:
    exact = exact_expressions(nest)

    def fast(node: Node, scope: Scope) -> Expr | None:
        if not isinstance(node, Binary | Call) or node in exact or names(node).isdisjoint(scope.variables):
            return None
        if isinstance(node, Binary):
            is_division = node.operator == "/" and real_of(node, scope) == FLOAT
            is_constant = names(node.right).isdisjoint(scope.variables)
            return Call(Name("__fdividef"), (node.left, node.right)) if is_division and not is_constant else None
        name = next((each for each in functions if is_call_of(node, each, nest)), None)
        is_float = name and (node.name == f"{name}f" or real_of(node, scope) == FLOAT)
        return Call(Name(f"__{name}f"), node.arguments) if is_float else None

    def change(analysis: Analysis) -> Body:
        return with_expressions(analysis, lambda expr, _, scope: mapped(expr, lambda node: fast(node, scope)))

    return with_each_function(nest, change)


TECHNIQUE = Technique(
    "fast_intrinsics", "Use fast math intrinsics", _proposals, suits_any_launch=True, lowers_precision=True
)
