"""A load of 16 bytes costs one instruction, as a load of 4 does, and keeps four times as much data in flight.

Where threads take the elements of an array in rotation, this gives each a few neighbours at a time. The pointers'
alignment is checked at run time, and the plain loop takes the tail, or everything if a pointer is not aligned. Where a
thread uses the fields of one record, they are moved together; that needs an aligned buffer, and the rewrite says so.
The tiles of a register-blocked contraction are read and filled with wide accesses too.

Before:

```cuda
__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2.0f;
}

void launch(float* x, int n) {
    scale<<<(n + 255) / 256, 256>>>(x, n);
}
```

After:

```cuda
constexpr int VECTOR_WIDTH = 4;

template <int N, typename T>
__device__ inline bool is_aligned(const T* p) { return reinterpret_cast<size_t>(p) % (sizeof(T) * N) == 0; }

// N neighbouring elements, aligned so that they move in wide accesses.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T v[N];
};

__global__ void scale(float* x, int n) {
    // Wide accesses where the pointers are aligned for them. The plain loop takes what is left.
    const bool aligned = is_aligned<VECTOR_WIDTH>(x);
    const int packed_end = aligned ? n / VECTOR_WIDTH * VECTOR_WIDTH : 0;
    for (long long first = (blockIdx.x * blockDim.x + threadIdx.x) * VECTOR_WIDTH; first < packed_end;
            first += gridDim.x * blockDim.x * VECTOR_WIDTH) {
        auto x_pack = *reinterpret_cast<const Pack<float, VECTOR_WIDTH>*>(x + first);
        #pragma unroll
        for (int k = 0; k < VECTOR_WIDTH; ++k) {
            x_pack.v[k] *= 2.0f;
        }
        *reinterpret_cast<Pack<float, VECTOR_WIDTH>*>(x + first) = x_pack;
    }
    for (long long rest = (long long)packed_end + (blockIdx.x * blockDim.x + threadIdx.x); rest < n;
            rest += gridDim.x * blockDim.x) {
        int i = rest;
        x[i] *= 2.0f;
    }
}

void launch(float* x, int n) {
    scale<<<(n + 256 * VECTOR_WIDTH - 1) / (256 * VECTOR_WIDTH), 256>>>(x, n);
}
```
"""

from collections.abc import Iterator
from dataclasses import replace

from warpwise.ir.analysis import analyse
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Loop, Name
from warpwise.ir.packing import WIDEST_BYTES, moves_past_a_write, packed, runs_along
from warpwise.ir.records import records, with_record
from warpwise.ir.sharing import may_deal_anew
from warpwise.ir.space import Space
from warpwise.ir.tree import find, holds
from warpwise.ir.unbinding import unbind
from warpwise.ir.vector_tiles import with_vector_tiles
from warpwise.rewrites.technique import Proposal, Technique

_WHY = "Each access moved one element, so few bytes were in flight for each instruction."


def _proposals(nest: Nest) -> Iterator[Proposal]:
    space = unbind(nest)
    yield from _by_axis(space) if space else _by_loop(nest)
    for tiled in with_vector_tiles(nest):
        yield Proposal(tiled, "Read and filled the tiles with wide accesses.", _WHY)
    result, moved = nest, set[str]()
    while record := next(records(analyse(result)), None):
        moved.add(record.run.accesses[0].buffer)
        result = with_record(result, record)
    if moved:
        summary = f"Moved the records of {' and '.join(sorted(moved))} with wide accesses."
        yield Proposal(result, summary, _WHY, needs_separate_buffers=True)


def _by_axis(space: Space) -> Iterator[Proposal]:
    """The axis along x becomes a loop, for which the launch has fewer blocks."""
    axis = next((each for each in space.axes if each.thread == 0 and each.is_known_to_kernel), None)
    if (
        axis is None
        or (axis.grid is None and not axis.is_strided)
        or any(each.is_strided for each in space.axes if each is not axis)
    ):
        return
    looped = space.with_axes(replace(axis, is_strided=True)).bound()
    for width in _widths(looped) if looped else ():
        nest, name = space.nest.with_constant("vector width", width)
        blocks = axis.blocks if axis.is_strided else nest.rounded_up(space.for_host(axis.extent), axis.threads * name)
        fewer = replace(space, nest=nest).with_axes(replace(axis, is_strided=True, blocks=blocks)).bound()
        if fewer:
            yield _packed(fewer, name, width)


def _by_loop(nest: Nest) -> Iterator[Proposal]:
    for width in _widths(nest):
        yield _packed(*nest.with_constant("vector width", width), width)


def _loops(nest: Nest) -> list[Loop]:
    analysis = analyse(nest)
    loops = [each for each in find(nest.body, Loop) if runs_along(analysis, each) and may_deal_anew(analysis, each)]
    return [each for each in loops if not any(holds(each.body, other) for other in loops)]


def _widths(nest: Nest) -> list[int]:
    """As many as fill a wide access, and half that if it is still 4."""
    sizes = [run.element_bytes for loop in _loops(nest) for run in runs_along(analyse(nest), loop)]
    widest = WIDEST_BYTES // max(sizes) if sizes else 0
    return [widest, widest // 2][: (widest > 1) + (widest > 4)]


def _packed(nest: Nest, name: Name, width: int) -> Proposal:
    loops = _loops(nest)
    reorders = any(moves_past_a_write(analyse(nest), each) for each in loops)
    return Proposal(packed(nest, loops, name), f"Moved {width} elements with each access.", _WHY, reorders)


TECHNIQUE = Technique("vectorize_access", "Vectorise memory accesses", _proposals)
