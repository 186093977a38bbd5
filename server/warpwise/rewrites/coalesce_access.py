"""A warp's lanes are neighbours in `threadIdx.x`. If x picks the row, each lane touches another sector of memory,
and the warp moves up to eight times the bytes that it uses.

This swaps two thread axes in the kernel and in every launch, so that x runs along memory. Each thread's work is
done by exactly one thread as before. If the swap leaves the block narrower than a warp, it is also offered with a
wider one. A grid has at most 65535 blocks in y and z, so the rewrite states the size at which that is reached.
A second form leaves the blocks where they are and swaps only the threads inside them. It needs no such limit, and is
the one offered when it is about as fast. It declines for kernels with warp operations, or with helpers that read the
thread's position and serve other code too.

Before:

```cuda
__global__ void brighten(float* image, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && col < cols) image[row * cols + col] += 0.5f;
}

void launch(float* image, int rows, int cols) {
    dim3 block(16, 16);
    dim3 grid((rows + 15) / 16, (cols + 15) / 16);
    brighten<<<grid, block>>>(image, rows, cols);
}
```

After:

```cuda
__global__ void brighten(float* image, int rows, int cols) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows && col < cols) image[row * cols + col] += 0.5f;
}

void launch(float* image, int rows, int cols) {
    dim3 block(16, 16);
    dim3 grid((cols + 15) / 16, (rows + 15) / 16);
    brighten<<<grid, block>>>(image, rows, cols);
}
```
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from warpwise.rewrites.algebra import BUILTINS, Algebra
from warpwise.rewrites.coverage import size_condition
from warpwise.rewrites.dimensions import AXES
from warpwise.rewrites.editing import (
    Edit,
    applied,
    indentation,
    insertion,
    line_start,
    newline,
    start_with_pragmas,
    starts_line,
)
from warpwise.rewrites.launches import BLOCK, Shape, Site, editable_sites, reshaped
from warpwise.rewrites.leftovers import without_leftovers
from warpwise.rewrites.phrases import operator_of, substituted
from warpwise.rewrites.resizing import Resizable, resizable
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.rewrites.threads import kernel_words, uses_warps
from warpwise.rewrites.tune_block import described, fits, other_blocks
from warpwise.rewrites.variables import Code, code_of
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import code_children, descendants
from warpwise.source.tokens import text_at
from warpwise.workload.limits import MAX_BLOCK, MAX_GRID

_WARP = 32
_SMALL_STRIDE = 4
_T = TypeVar("_T")


@dataclass(frozen=True)
class _Swap:
    first: int
    second: int
    moves_blocks: bool

    def block(self, extents: Sequence[_T]) -> tuple[_T, ...]:
        other = {self.first: self.second, self.second: self.first}
        return tuple(extents[other.get(axis, axis)] for axis in range(len(AXES)))

    def grid(self, extents: Sequence[_T]) -> tuple[_T, ...]:
        return self.block(extents) if self.moves_blocks else tuple(extents)


def propose(subject: Subject) -> Iterator[Rewrite]:
    code, kernel = code_of(subject.source), subject.kernel
    sites, positions = editable_sites(code, kernel), _positions(code, kernel)
    if not sites or not positions or uses_warps(kernel_words(code, kernel)):
        return
    for swap in _swaps(subject, code, sites):
        renamed = dict(zip(BLOCK, swap.block(BLOCK), strict=True))
        shapes = {
            site: Shape(swap.grid([substituted(t, renamed) for t in site.shape.grid]), swap.block(site.shape.block))
            for site in sites
        }
        edits = [*_remark(code, kernel, positions, swap), *_kernel_edits(code, positions, swap)]
        edits += reshaped(code, kernel, shapes)
        text = without_leftovers(code, applied(code, edits))
        if (free := _resizable(subject, text)) and {swap.first, swap.second} <= free.axes.keys():
            # `BLOCK_X` should still be the extent in x.
            text = free.with_names_exchanged(swap.first, swap.second) or text
        conditions = dict(_conditions(code, sites, swap))
        axes = f"{AXES[swap.first]} and {AXES[swap.second]} axes" + ("" if swap.moves_blocks else " within each block")
        summary = f"Swapped the threads' {axes}, so that neighbouring lanes touch neighbouring addresses"
        yield Rewrite(text, f"{summary}.", tuple(conditions.values()), changes_launch=True)
        yield from _widened(subject, text, swap, summary, conditions)


def _resizable(subject: Subject, text: str) -> Resizable | None:
    source = subject.source.with_text(text)
    return resizable(code_of(source), source.kernels[subject.source.kernels.index(subject.kernel)])


def _widened(subject: Subject, text: str, swap: _Swap, summary: str, conditions: dict[int, str]) -> Iterator[Rewrite]:
    kernel = _resizable(subject, text)
    if kernel is None or all((block[0] or 0) >= _WARP for block in kernel.blocks):
        return
    shapes = [(swap.grid(launch.grid), swap.block(launch.block)) for _, launch in subject.launches()]
    wide = (block for block in other_blocks(subject, kernel) if block.get(0, 0) >= _WARP)
    if block := next((block for block in wide if fits(kernel, block, shapes)), None):
        resized = kernel.resized(block)
        assumes = tuple({**conditions, **resized.conditions}.values())
        yield Rewrite(
            resized.text, f"{summary}, in blocks of {described(kernel, block)}.", assumes, changes_launch=True
        )


def _positions(code: Code, kernel: Kernel) -> list[int]:
    """The tokens `threadIdx`, `blockDim` and so on that the kernel reaches. None at all unless all can be edited."""
    private = code.private_to(kernel.span)
    shared = [each for each in code.reach(code.tokens_in(kernel.span)) if each not in private]
    if any(token.text in BUILTINS for each in shared for token in each.tokens):
        return []
    spans = [kernel.span, *(each.span for each in private)]
    mentions = (index for name in BUILTINS for index in code.mentions(name))
    found = [index for index in mentions if any(start <= code.tokens[index].start < end for start, end in spans)]
    is_plain = all(text_at(code.tokens, at + 1) == "." and text_at(code.tokens, at + 2) in AXES for at in found)
    return found if is_plain and not any(name in code.variables for name in BUILTINS) else []


def _kernel_edits(code: Code, positions: Sequence[int], swap: _Swap) -> Iterator[Edit]:
    for index in positions:
        names = swap.block(AXES) if code.tokens[index].text in ("threadIdx", "blockDim") else swap.grid(AXES)
        member = code.tokens[index + 2]
        yield Edit((member.start, member.end), names[AXES.index(member.text)])


def _remark(code: Code, kernel: Kernel, positions: Sequence[int], swap: _Swap) -> list[Edit]:
    """`blockIdx.x` beside `threadIdx.y` would otherwise read as a slip."""
    mentions = [code.tokens[index].start for index in positions]
    statements = (
        each for each in code_children(kernel.body) if any(each.start_byte <= at < each.end_byte for at in mentions)
    )
    first = next(statements, None)
    if swap.moves_blocks or first is None or not starts_line(code, first.start_byte):
        return []
    axes = f"{AXES[swap.first]} and {AXES[swap.second]}"
    remark = f"// The threads' {axes} are swapped within each block, so that a warp's accesses are coalesced."
    at = start_with_pragmas(code, first)
    return [insertion(line_start(code, at), indentation(code, first.start_byte) + remark + newline(code, at))]


def _swaps(subject: Subject, code: Code, sites: Sequence[Site]) -> Iterator[_Swap]:
    algebra, along = Algebra(code), _accesses_along(code, subject.kernel)
    blocks = [[algebra.value(text, site.at).constant for text in site.shape.block] for site in sites]
    grids = [[algebra.value(text, site.at).constant for text in site.shape.plain_grid] for site in sites]
    for first, second in sorted(((0, 1), (0, 2), (1, 2)), key=lambda pair: (pair[0], -along[pair[1]])):
        is_flat = all(1 in (block[first], block[second]) for block in blocks)
        is_within_warp = first == 0 or any((block[0] or 0) < _WARP for block in blocks)
        is_useful = along[second] > 0 or (first == 0 and not along)
        is_allowed = all((block[first] or MAX_BLOCK[first]) <= MAX_BLOCK[second] for block in blocks)
        if is_flat or not (is_within_warp and is_useful and is_allowed):
            continue
        known = [*(grid[first] or 1 for grid in grids), *(launch.grid[first] for _, launch in subject.launches())]
        is_tiled = any(1 not in (grid[first], grid[second]) for grid in grids)
        swap = _Swap(first, second, is_tiled and max(known) <= MAX_GRID[second])
        yield swap
        if any(_conditions(code, sites, swap)):
            yield _Swap(first, second, moves_blocks=False)


def _accesses_along(code: Code, kernel: Kernel) -> Counter[int]:
    """For each thread axis, how many accesses move through memory in small steps along it."""
    algebra, along = Algebra(code), Counter[int]()
    for node in descendants(kernel.body, "subscript_expression", "pointer_expression"):
        parent = node.parent or node
        if operator_of(node) == "&" or (parent.type == node.type and parent.children[0] == node):
            continue
        base, *rest = code_children(node)
        offsets = [algebra.of(each) for indices in rest for each in code_children(indices)]
        address = sum(offsets, algebra.of(base) if base.type != node.type else algebra.value("0", base.start_byte))
        for axis, name in enumerate(AXES):
            if 0 < abs(address.slope(f"threadIdx.{name}") or 0) <= _SMALL_STRIDE:
                along[axis] += 1
    return along


def _conditions(code: Code, sites: Sequence[Site], swap: _Swap) -> Iterator[tuple[int, str]]:
    """Moving the blocks along x to y or z puts a limit on them, unless they were as many as those already there."""
    algebra = Algebra(code)
    for site in sites if swap.moves_blocks and swap.first == 0 else ():
        grid = site.shape.plain_grid
        blocks = [algebra.value(text, site.at) for text in grid]
        if blocks[0].constant is None and blocks[0] not in blocks[1:]:
            yield swap.second, size_condition(code, site, grid[0], site.shape.block[0], swap.second)
