"""The block's shape decides how many warps fit on a multiprocessor, and which threads share a warp. Tiny blocks
leave the device half empty, and a block narrower than 32 splits each warp over several rows of memory.

This tries other shapes, and recomputes the grid to cover the same range. It applies where each thread works from its
index in the grid, behind a bounds guard that the grid already covers, or in a grid-stride loop. It leaves alone
kernels that use shared memory, barriers or warp operations, and any whose work depends on how the grid is rounded.
A smaller block in y or z lowers the largest size that can be launched; the rewrite then states the new limit.

Before:

```cuda
__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2.0f;
}

void launch(float* x, int n) {
    dim3 block(32);
    dim3 grid((n + 31) / 32);
    scale<<<grid, block>>>(x, n);
}
```

After:

```cuda
__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2.0f;
}

void launch(float* x, int n) {
    dim3 block(256);
    dim3 grid((n + block.x - 1) / block.x);
    scale<<<grid, block>>>(x, n);
}
```
"""

from collections.abc import Iterable, Iterator, Sequence
from math import prod

from warpwise.domain.errors import InputError
from warpwise.rewrites.resizing import Resizable, resizable
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.rewrites.threads import kernel_words
from warpwise.rewrites.variables import code_of
from warpwise.workload.limits import MAX_BLOCK, MAX_GRID, MAX_THREADS_PER_BLOCK
from warpwise.workload.workload import Workload

_SHAPES = {
    1: ((256,), (128,), (512,), (64,)),
    2: ((32, 8), (32, 4), (16, 16), (64, 4), (32, 16)),
    3: ((32, 4, 2), (32, 8, 1), (16, 4, 4), (8, 8, 4)),
}
_REGISTERS_PER_BLOCK = 65536


def propose(subject: Subject) -> Iterator[Rewrite]:
    kernel = resizable(code_of(subject.source), subject.kernel)
    if kernel is None or _covers_by_chance(subject, kernel):
        return
    for block in other_blocks(subject, kernel):
        if fits(kernel, block, [(launch.grid, launch.block) for _, launch in subject.launches()]):
            resized = kernel.resized(block)
            summary = f"Changed the block to {described(kernel, block)} threads, over the same range."
            yield Rewrite(resized.text, summary, tuple(resized.conditions.values()), changes_launch=True)


def _covers_by_chance(subject: Subject, kernel: Resizable) -> bool:
    """Whether a grid such as `count / 32` holds all of a named size, but would fall short of the next one."""
    if "gridDim" in kernel_words(kernel.code, subject.kernel):
        return False
    ranges = {site.at: each for site, each in zip(kernel.sites, kernel.ranges, strict=True)}
    return any(
        _falls_short(workload, name, axis, kernel.axes[axis])
        for workload in subject.workloads
        if workload.site
        for axis, name in ranges.get(workload.site.node.start_byte, {}).items()
        if name in workload.sizes[0]
    )


def _falls_short(workload: Workload, name: str, axis: int, grid_axis: int) -> bool:
    value = workload.sizes[0][name]
    sizes = (workload.sizes[0], {**workload.sizes[0], name: value + 1})
    try:
        launches = [workload.launch(size) for size in sizes if workload.allows(size)]
    except InputError:
        return False
    return [each.grid[grid_axis] * each.block[axis] for each in launches if each] == [value, value]


def other_blocks(subject: Subject, kernel: Resizable) -> Iterator[dict[int, int]]:
    """New extents for the free axes, the likeliest first."""
    registers = max((workload.compiled(launch).registers for workload, launch in subject.launches()), default=1)
    limit = min(MAX_THREADS_PER_BLOCK, _REGISTERS_PER_BLOCK // (registers + -registers % 8))
    limit = limit if kernel.thread_limit is None else min(limit, kernel.thread_limit)
    for shape in _SHAPES[len(kernel.axes)]:
        block = dict(zip(sorted(kernel.axes), shape, strict=True))
        wholes = [tuple(block.get(axis, extent) for axis, extent in enumerate(old)) for old in kernel.blocks]
        is_allowed = all(prod(extent or limit + 1 for extent in whole) <= limit for whole in wholes)
        if wholes != kernel.blocks and is_allowed and all(block[axis] <= MAX_BLOCK[axis] for axis in block):
            yield block


def fits(kernel: Resizable, block: dict[int, int], shapes: Iterable[tuple[Sequence[int], Sequence[int]]]) -> bool:
    """Whether the new grid is within the device's limits wherever the old grid and block were one of the shapes."""
    return all(
        old_grid[grid_axis] * old_block[axis] <= MAX_GRID[grid_axis] * block[axis]
        for old_grid, old_block in shapes
        for axis, grid_axis in kernel.axes.items()
    )


def described(kernel: Resizable, block: dict[int, int]) -> str:
    extents = [block.get(axis, extent) for axis, extent in enumerate(kernel.blocks[0])]
    while len(extents) > 1 and extents[-1] == 1:
        extents.pop()
    return "×".join(map(str, extents))
