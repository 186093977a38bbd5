"""warp_per_row and block_per_row."""

import pytest

from tests.rewrites.subjects import assert_equivalent, first, proposals

EACH = "for (int c = 0; c < cols; ++c)"
X = "x[r * cols + c]"
Y = "y[r * cols + c]"


def program(body):
    return f"""// warpwise: rows=300 cols=700
__global__ void k(const float* x, float* y, int* at, int rows, int cols) {{
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= rows) return;
    {body}
}}
void run(const float* x, float* y, int* at, int rows, int cols) {{
    k<<<(rows + 127) / 128, 128>>>(x, y, at, rows, cols);
}}
"""


@pytest.mark.parametrize(
    ("technique", "body"),
    [
        ("warp_per_row", f"float s = 3.0f; {EACH} s += {X}; if (r % 3 == 0) {EACH} {Y} = {X} - s / cols;"),
        ("warp_per_row", f"y[r] = 1.0f; {EACH} y[r] += {X} * {X};"),
        (
            "block_per_row",
            f"float top = -2; int best = -1; {EACH} if ({X} >= top) {{ top = {X}; best = c; }} at[r] = best;",
        ),
        ("block_per_row", f"float s = 1.0f; {EACH} {{ {Y} = s; s += {X}; }}"),
        (
            "block_per_row",
            f"{EACH} {Y} = 2 * {X}; float s = 0; {EACH} s += y[r * cols + cols - 1 - c]; at[r] = s > 1e9f;",
        ),
    ],
)
def test_shared_rows_keep_their_meaning(technique, body):
    text = first(technique, program(body)).text
    assert "__shfl" in text
    assert_equivalent(program(body), text)


@pytest.mark.parametrize(
    "body",
    [
        f"float s = 0; {EACH} s = 0.5f * s + {X}; y[r] = s;",
        f"for (int c = 1; c < cols; ++c) {Y} = y[r * cols + c - 1] * {X} + 1.0f;",
        f"float s = 0; {EACH} {{ if ({X} < 0) break; s += {X}; }} y[r] = s;",
        f"int slot = atomicAdd(at, 1); float s = 0; {EACH} s += {X}; y[slot] = s;",
        f"float s = 0; {EACH} s += {X}; y[r] = s + threadIdx.x;",
        f"float s = 0; for (int c = 0; c < 3; ++c) s += {X}; y[r] = s;",
    ],
)
def test_a_row_that_cannot_or_need_not_be_shared_is_left_alone(body):
    assert proposals("warp_per_row", program(body)) == proposals("block_per_row", program(body)) == []
