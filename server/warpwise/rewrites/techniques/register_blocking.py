"""A thread that computes one output uses each value that it loads or works out once. One that computes several
neighbours can keep such a value in a register and use it for all of them.

This unrolls one or two axes into small arrays, and does once what is the same along them:

- A contraction, such as a matrix product, is tiled in shared memory too, with up to 8×8 outputs a thread.
- Elsewhere a thread takes a strip along the axis that shares most: rows of a convolution or a stencil, heads that share
  an angle, planes that share their weights. A strip that is away from the edges drops its boundary tests.
- In a kernel that is already tiled, a smaller block works on the same tiles.

Fewer threads lose on a small problem, so the launch picks the number of outputs by size. It does not apply to code
with shuffles, inline assembly or references to locals.

Before:

```cuda
__global__ void damp(const float* rate, const float* x, float* y, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y;
    if (col >= cols) return;
    float factor = expf(-rate[col]);
    y[row * cols + col] = factor * x[row * cols + col];
}

void launch(const float* rate, const float* x, float* y, int rows, int cols) {
    dim3 grid((cols + 127) / 128, rows);
    damp<<<grid, 128>>>(rate, x, y, rows, cols);
}
```

After:

```cuda
template <int PER_THREAD>
__global__ void damp(const float* rate, const float* x, float* y, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row_strip = blockIdx.y;
    if (col >= cols) return;
    // A point past the edge repeats the last one, and is not stored.
    int first_row = row_strip * PER_THREAD;
    float factor = expf(-rate[col]);
    float value[PER_THREAD];
    #pragma unroll
    for (int i = 0; i < PER_THREAD; ++i) {
        int row = min(first_row + i, rows - 1);
        value[i] = factor * x[row * cols + col];
    }
    #pragma unroll
    for (int i = 0; i < PER_THREAD; ++i) {
        int row = first_row + i;
        if (row < rows) y[row * cols + col] = value[i];
    }
}

void launch(const float* rate, const float* x, float* y, int rows, int cols) {
    // Small problems need all the threads they can get.
    const size_t outputs = (size_t)cols * rows;
    if (outputs >= 262144 && rows >= 4) {
        const dim3 grid((cols + 127) / 128, (rows + 3) / 4);
        damp<4><<<grid, 128>>>(rate, x, y, rows, cols);
    } else {
        const dim3 grid((cols + 127) / 128, rows);
        damp<1><<<grid, 128>>>(rate, x, y, rows, cols);
    }
}
```
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from math import isqrt
from operator import mul

from warpwise.ir.analysis import analyse
from warpwise.ir.contractions import SIDE, Contraction, by_coalescing, find_contraction, opened, tiled
from warpwise.ir.merging import merged
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import WARP, Expr
from warpwise.ir.sampling import sampled
from warpwise.ir.scheduling import arranged
from warpwise.ir.sizing import at_least, with_choice, with_points
from warpwise.ir.space import Space
from warpwise.ir.strides import is_global, stride
from warpwise.ir.strips import in_strips, reuse_along
from warpwise.ir.tiling import flattened
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.technique import Proposal, Technique

_LADDERS = ((4, 2, 1), (8, 4, 2, 1), (4,), (2,))
"""Outputs along each side for a thread, from the largest problems down."""
_BLOCKS_TO_FILL = 96
_THREADS_TO_FILL = 65536
_WORTHWHILE = 0.12
_FLAT_THREADS = 128
_WIDEST_RECORD = 4
_WHY = "Each value that was loaded or worked out served only one output."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    bound = unbind(nest)
    space = bound and opened(bound)
    if space is None:
        yield from _merges(nest)
        return
    found = find_contraction(space)
    widths = sampled(found.space.scope, found.space.axis(found.axes[0]).extent) if found else []
    # A tile would be mostly empty on a batch of small matrices.
    tiles = _contractions(found) if found and max(widths, default=4 * SIDE) > 2 * SIDE else iter(())
    first = next(tiles, None)
    yield from chain([first], tiles) if first else _strips(space)


def _contractions(found: Contraction) -> Iterator[Proposal]:
    for counts in _LADDERS:
        least = [(_BLOCKS_TO_FILL * (SIDE * each) ** 2 * max(each // 4, 1), 12 * each * (each > 2)) for each in counts]
        if counts != _LADDERS[0] and not _suits(found.space, counts, least[0][0]):
            continue
        space, count = _sized(found.space, found.axes, counts, least)
        if result := tiled(found, space.nest, count, max(counts[-1], 2)):
            summary = f"Tiled the loop over {found.loop.counter}, with up to {counts[0]}×{counts[0]} outputs a thread."
            yield Proposal(result, summary, _WHY, needs_separate_buffers=True)


def _strips(space: Space) -> Iterator[Proposal]:
    order = by_coalescing(space)
    stores = [each for each in space.analysis.accesses(space.body) if each.writes and is_global(each)]
    if not any(stride(each, order[0]) in range(1, _WIDEST_RECORD + 1) for each in stores):
        return
    shares = {name: reuse_along(space, name).share for name in order[1:] or order}
    axes = [name for name in sorted(shares, key=lambda name: -shares[name]) if shares[name] >= _WORTHWHILE]
    if not axes:
        return
    plans = [(axes[0], (4, 1)), (axes[0], (8, 2, 1)), *((name, (4, 1)) for name in axes[1:2]), (axes[0], (4,))]
    for axis, counts in plans:
        if not _suits(space, counts, _THREADS_TO_FILL * counts[0]):
            continue
        sized, count = _sized(space, [axis], counts, [(_THREADS_TO_FILL * each, each * 3 // 4 + 1) for each in counts])
        strips = in_strips(sized, [axis], count, order[0])
        if result := strips and _bound(strips[0], [strips[1].get(name, name) for name in order], strips[1][axis]):
            summary = f"Gave each thread up to {counts[0]} values of {axis}, so that they share loads and arithmetic."
            yield Proposal(result, summary, _WHY, needs_separate_buffers=True)


def _suits(space: Space, counts: Sequence[int], least: int) -> bool:
    """Whether the workload has a size for the largest count, and for a lone count, no size that is too small."""
    points = sampled(space.scope, reduce(mul, (each.extent for each in space.axes)))
    return not points or (max(points) if counts[1:] else min(points)) >= least


def _sized(
    space: Space, axes: Sequence[str], counts: Sequence[int], least: Sequence[tuple[int, int]]
) -> tuple[Space, Expr]:
    """Each count but the last needs so many points in all, and so many along each of the axes."""
    counted, points = with_points(space)
    extents = dict.fromkeys(space.for_host(space.axis(name).extent) for name in axes)
    if len(space.axes) == 2 == len(axes) and len(extents) == 1:
        sides = [
            ([at_least(next(iter(extents)), isqrt(total))], count)
            for count, (total, _) in zip(counts, least, strict=True)
        ]
        return with_choice(space, "per thread", [*sides[:-1], ([], counts[-1])])
    options = [
        ([at_least(points, total), *(at_least(each, along) for each in extents if along)], count)
        for count, (total, along) in zip(counts[:-1], least, strict=False)
    ]
    return with_choice(counted if options else space, "per thread", [*options, ([], counts[-1])])


def _bound(space: Space, order: Sequence[str], strip: str) -> Nest | None:
    """As the user bound it, if that keeps warps full and along memory. Otherwise by one flat index."""
    x = space.axis(order[0])
    widths = sampled(space.scope, x.block_extent) or [space.scope.constant(x.block_extent) or 0]
    is_kept = x.thread == 0 and min(widths) >= WARP // 2 and space.axis(strip).grid is not None
    if is_kept and all((each.grid, each.thread) != (None, None) and not each.is_strided for each in space.axes):
        result = space.bound()
        # No axis has grown, so the launch has no new limit.
        return result and replace(result, limits=space.nest.limits)
    nest, threads = space.nest.with_constant("block size", _FLAT_THREADS)
    flat = flattened(replace(space, nest=nest), order)
    packed = arranged(flat[0], [flat[1]], [threads]) if flat else None
    result = packed.bound() if packed else None
    return result and replace(result, bounds=(threads,) if nest.bounds else ())


def _merges(nest: Nest) -> Iterator[Proposal]:
    analysis = analyse(nest)
    x, y, _ = (analysis.start.constant(each) or 0 for each in nest.launch.block)
    shared = [
        each
        for each in analysis.accesses(nest.body)
        if (own := each.scope.variables.get(each.buffer)) and own.type.is_shared
    ]
    if not shared or x * y < 8 * WARP or (y == 1 and not any(each.scope.loops for each in shared)):
        return
    for across, down in ((4, 1), (8, 1)) if y == 1 else ((1, 4), (2, 4), (2, 2), (4, 4)):
        if x * y >= 2 * WARP * across * down and (result := merged(nest, (across, down))):
            summary = f"Gave each thread the work of {across * down}, in a smaller block over the same tiles."
            yield Proposal(result, summary, _WHY, needs_separate_buffers=True)


TECHNIQUE = Technique("register_blocking", "Compute several outputs in each thread", _proposals)
