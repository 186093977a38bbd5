import pytest

from tests.rewrites.subjects import first, proposals
from tests.rewrites.tiles import assert_same_results


def flipping(declaration, written, read):
    return f"""__global__ void kernel(const float* in, float* out, int n) {{
    __shared__ {declaration};
    int tx = threadIdx.x, ty = threadIdx.y;
    int at = blockIdx.x * 1024 + ty * 32 + tx;
    {written} = in[at];
    __syncthreads();
    out[at] = {read};
}}

void launch(const float* in, float* out, int n) {{
    kernel<<<n, dim3(32, 32)>>>(in, out, n);
}}
"""


@pytest.mark.parametrize(("type", "pitch"), [("float", 33), ("double", 33), ("short", 34), ("char", 36)])
def test_rows_grow_by_the_least_that_spreads_a_column(type, pitch):
    text = flipping(f"{type} tile[32][32]", "tile[ty][tx]", "tile[tx][ty]")
    assert f"tile[32][{pitch}]" in first("pad_shared", text).text


def test_a_flat_array_gets_a_longer_pitch():
    text = flipping("float tile[32 * 32]", "tile[ty * 32 + tx]", "tile[ty + 32 * tx]")
    after = first("pad_shared", text).text
    assert "tile[ty + 33 * tx]" in after
    assert_same_results(text, after, {"n": 2})


@pytest.mark.parametrize(
    "text",
    [
        flipping("float tile[32][32]", "tile[ty][tx]", "tile[ty][31 - tx]"),
        flipping("float tile[32][33]", "tile[ty][tx]", "tile[tx][ty]"),
        flipping("float tile[32][32]", "tile[0][ty * 32 + tx]", "tile[tx][ty]"),
        flipping("float tile[32][32]", "(&tile[0][0])[ty * 32 + tx]", "tile[tx][ty]"),
        flipping("float tile[32][32]", "((float*)tile)[ty * 32 + tx]", "tile[tx][ty]"),
        flipping("float tile[384][32]", "tile[ty][tx]", "tile[tx][ty]"),
        flipping("float tile[2048]", "tile[ty * 32 + tx]", "tile[tx * 32 + (ty + n)]"),
    ],
)
def test_what_has_no_conflict_no_room_or_a_hidden_use_stays(text):
    assert proposals("pad_shared", text) == []
