"""The block's shape decides how many warps fit on a multiprocessor, and which threads share a warp. Tiny blocks
leave the device half empty, and a block narrower than 32 splits each warp over several rows of memory.

This tries other shapes, and recomputes the grid to cover the same range. Where the block's shape follows a size, it
also tries one flat index in blocks of a fixed size. It applies where threads do not cooperate, and leaves alone any
kernel whose work depends on how the grid is rounded. A smaller block in y or z lowers the largest size that can be
launched; the rewrite then states the new limit.

Before:

```cuda
#define THREADS 32

__global__ void scale(float* x, int n) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < n) x[i] *= 2.0f;
}

void launch(float* x, int n) {
    scale<<<(n + THREADS - 1) / THREADS, THREADS>>>(x, n);
}
```

After:

```cuda
#define THREADS 256

__global__ void scale(float* x, int n) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < n) x[i] *= 2.0f;
}

void launch(float* x, int n) {
    scale<<<(n + THREADS - 1) / THREADS, THREADS>>>(x, n);
}
```
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from warpwise.ir.mapping_notes import FLAT_INDEX
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Expr, Name, as_expr
from warpwise.ir.scheduling import arranged, free_constants, fused, index_type
from warpwise.ir.space import Axis, Space
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.technique import Proposal, Technique
from warpwise.workload.limits import MAX_BLOCK, MAX_THREADS_PER_BLOCK

_SHAPES = {
    1: ((256,), (128,), (512,), (64,)),
    2: ((32, 8), (32, 4), (16, 16), (64, 4), (128, 2)),
    3: ((32, 4, 2), (32, 8, 1), (16, 4, 4), (8, 8, 4)),
}
_FLAT_THREADS = 256
_WHY = "The block's shape sets how many warps run at once, and which threads share one."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    space = unbind(nest)
    if space is None:
        return
    threaded = sorted((each for each in space.axes if each.thread is not None), key=lambda each: each.thread or 0)
    most = (space.scope.constant(nest.bounds[0]) or 0) if nest.bounds else MAX_THREADS_PER_BLOCK
    if threaded and all((each.grid is not None or each.is_strided) and each.is_known_to_kernel for each in threaded):
        yield from _reshaped(space, threaded, most)
    elif most >= _FLAT_THREADS and not any(each.is_strided for each in space.axes):
        yield from _flattened(space, threaded)


def _reshaped(space: Space, axes: Sequence[Axis], most: int) -> Iterator[Proposal]:
    old = tuple(space.scope.constant(each.threads) for each in axes)
    for shape in _SHAPES[len(axes)]:
        fits = all(extent <= MAX_BLOCK[axis.thread or 0] for axis, extent in zip(axes, shape, strict=True))
        if shape != old and fits and prod(shape) <= most and (result := _with_block(space, axes, shape).bound()):
            yield Proposal(
                result, f"Changed the block to {'×'.join(map(str, shape))} threads, over the same range.", _WHY
            )


def _with_block(space: Space, axes: Sequence[Axis], shape: Sequence[int]) -> Space:
    """The user's constants get the new values if they mean nothing else."""
    nest = space.nest
    named = {
        each.threads.text: extent for each, extent in zip(axes, shape, strict=True) if isinstance(each.threads, Name)
    }
    is_agreed = all(
        isinstance(each.threads, Name) and named.get(each.threads.text) == n
        for each, n in zip(axes, shape, strict=True)
    )
    if is_agreed and named.keys() <= free_constants(space):
        for name, extent in named.items():
            nest = nest.with_constant_value(name, extent)
        return replace(space, nest=nest)
    extents: list[Expr] = [as_expr(each) for each in shape]
    if len(space.axes) == 1:
        nest, extents[0] = nest.with_constant("block size", shape[0])
    return replace(space, nest=nest).with_axes(
        *(replace(each, threads=n) for each, n in zip(axes, extents, strict=True))
    )


def _flattened(space: Space, threaded: Sequence[Axis]) -> Iterator[Proposal]:
    order = [each.name for each in (*threaded, *(each for each in reversed(space.axes) if each.thread is None))]
    nest, threads = space.nest.with_constant("block size", _FLAT_THREADS)
    flat = fused(replace(space, nest=nest), order, index_type(space)) if len(order) > 1 else replace(space, nest=nest)
    flat = flat and arranged(flat, [flat.axes[-1].name], [threads])
    if flat and (result := flat.bound()):
        summary = f"Packed the work into blocks of {_FLAT_THREADS} threads."
        yield Proposal(flat.noted(result, FLAT_INDEX), summary, _WHY)


TECHNIQUE = Technique("tune_block", "Tune the block shape", _proposals)
