"""Shared memory has 32 banks, and lanes of a warp that want different words of one bank take turns. In an array whose
rows are 32 words long, a whole column lies in one bank.

This works out which banks a warp's lanes touch at each access, and lengthens the rows by the least that gives the
fewest conflicts. It applies to arrays of a constant size that are only ever indexed, so not where one is passed on or
cast. A flat array is padded if every index reads `row * PITCH + column`, with a column that is sure to be below the
pitch.

Before:

```cuda
__global__ void flip_tiles(const float* in, float* out) {
    __shared__ float tile[32][32];
    int at = blockIdx.x * 1024 + threadIdx.y * 32 + threadIdx.x;
    tile[threadIdx.y][threadIdx.x] = in[at];
    __syncthreads();
    out[at] = tile[threadIdx.x][threadIdx.y];
}

void launch(const float* in, float* out, int tiles) {
    flip_tiles<<<tiles, dim3(32, 32)>>>(in, out);
}
```

After:

```cuda
__global__ void flip_tiles(const float* in, float* out) {
    // Rows are padded, so that the elements of a column lie in different banks.
    __shared__ float tile[32][33];
    int at = blockIdx.x * 1024 + threadIdx.y * 32 + threadIdx.x;
    tile[threadIdx.y][threadIdx.x] = in[at];
    __syncthreads();
    out[at] = tile[threadIdx.x][threadIdx.y];
}

void launch(const float* in, float* out, int tiles) {
    flip_tiles<<<tiles, dim3(32, 32)>>>(in, out);
}
```
"""

from collections.abc import Iterator

from warpwise.ir.analysis import analyse
from warpwise.ir.nest import Nest
from warpwise.ir.padding import padded
from warpwise.rewrites.technique import Proposal, Technique


def _proposals(nest: Nest) -> Iterator[Proposal]:
    if found := padded(analyse(nest)):
        result, arrays = found
        yield Proposal(
            result,
            f"Padded the rows of {' and '.join(arrays)}.",
            "Lanes of a warp went down a column, whose elements shared a bank of shared memory.",
        )


TECHNIQUE = Technique("pad_shared", "Pad shared arrays against bank conflicts", _proposals)
