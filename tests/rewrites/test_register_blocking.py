import random
import re

import pytest

from tests.rewrites.subjects import bare_subject, first, proposals, subject_of
from tests.rewrites.tiles import MATMUL, along_vector, assert_same_results, over_matrix
from warpwise.ir.vector_tiles import with_vector_tiles
from warpwise.rewrites.emitting import emit
from warpwise.rewrites.lifting import lift

RAGGED = {"m": 67, "n": 37, "k": 19}
TILED_BY_HAND = """#define TILE 16
__global__ void kernel(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * blockDim.y + ty, col = blockIdx.x * TILE + tx;
    float sum = 0.0f;
    for (int t = 0; t < k; t += TILE) {
        left[ty][tx] = row < m && t + tx < k ? a[row * k + t + tx] : 0.0f;
        right[ty][tx] = t + ty < k && col < n ? b[(t + ty) * n + col] : 0.0f;
        __syncthreads();
        for (int p = 0; p < TILE; ++p) sum += left[ty][p] * right[p][tx];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = sum;
}

void launch(const float* a, const float* b, float* c, int m, int n, int k) {
    dim3 block(TILE, TILE);
    kernel<<<dim3((n + block.x - 1) / block.x, (m + block.y - 1) / block.y), block>>>(a, b, c, m, n, k);
}
"""


def with_four_outputs(text):
    """The proposal that blocks even a small problem."""
    return next(each.text for each in proposals("register_blocking", text) if "PER_THREAD = 4" in each.text)


def generated_contraction(seed):
    pick = random.Random(seed).choice
    left, right = pick(["a[row * k + p]", "__ldg(&a[p * m + row])"]), pick(["b[p * n + col]", "b[col * k + p]"])
    start = pick(["1.0f", "c[row * n + col]", "a[row]"])
    step = pick([
        f"sum = fminf(sum, {left} + {right} + 2.0f);",
        f"{{ float x = {left}; norm += x * x; sum += x * {right}; }}",
        f"{{ auto d = {left} - {right}; if (d < 0) continue; sum += d + p; }}",
        f"c[row * n + col] += {left} * {right};",
    ])  # fmt: skip
    loop = f"for (int p = {pick('01')}; p < k; ++p) {step}"
    body = f"float sum = {start}, norm = 1.0f;\n{loop}\nc[row * n + col] += sum / norm;"
    return over_matrix(body, index=pick(["int", "size_t", "unsigned"]), x=pick(["row", "col"]))


@pytest.mark.parametrize("seed", range(6))
def test_generated_contractions_keep_their_results(seed):
    text = generated_contraction(seed)
    after = with_four_outputs(text)
    assert "__shared__" in after
    assert_same_results(text, after, RAGGED)


def test_a_triangle_leaves_the_rest_alone():
    body = "float sum = 0; for (int p = 0; p < k; ++p) sum += a[row * k + p] * a[col * k + p]; c[row * n + col] += sum;"
    text = over_matrix(body, "const float* a, float* c", guard="row >= n || col > row").replace("(m +", "(n +")
    after = with_four_outputs(text)
    assert "outside the triangle" in after
    assert_same_results(text, after, {"m": 1, "n": 70, "k": 5})


@pytest.mark.parametrize(
    "body",
    [
        """float sum = 0;
        for (int d = -k; d <= k; ++d) {
            int y = row + d; if (y < 0 || y >= m) continue; sum += a[y * n + col] * b[d + k];
        }
        c[row * n + col] = sum;""",
        """float sum = 0;
        for (int d = 0; d < 3; ++d) { unsigned y = row + d - 1; if (y < m) sum += a[y * n + col] * b[d]; }
        c[row * n + col] = sum;""",
        "c[row * n + col] = a[max(row - 1, 0) * n + col] * b[col] + (row != m - 1 ? a[(row + 1) * n + col] : 0.0f);",
        "float scale = expf(b[col]); if (a[row * n + col] < 0) return; atomicAdd(&c[col], scale);",
    ],
)
def test_strips_keep_their_results_at_the_edges(body):
    text = over_matrix(body)
    assert_same_results(text, with_four_outputs(text), {"m": 19, "n": 5, "k": 2}, {"m": 2, "n": 3, "k": 1})


def test_strips_along_the_only_axis_keep_warps_together():
    text = along_vector("float sum = 0; for (int p = 0; p < k; ++p) sum += sqrtf(fabsf(b[p])) * a[i]; c[i] = sum;")
    after = with_four_outputs(text)
    assert "* i_step" in after
    assert_same_results(text, after, {"n": 301, "k": 3})


def test_a_kernel_that_is_tiled_gets_a_smaller_block():
    by_hand = proposals("register_blocking", TILED_BY_HAND)[-1].text
    assert "sum[ROWS_PER_THREAD][COLUMNS_PER_THREAD]" in by_hand
    assert_same_results(TILED_BY_HAND, by_hand, RAGGED)
    assert_same_results(MATMUL, first("register_blocking", first("shared_tiling", MATMUL).text).text, RAGGED)


def vectorised(text):
    lifted = lift(bare_subject(text))
    return [next(iter(emit(lifted, each).values())) for each in with_vector_tiles(lifted.nest)]


def test_a_naive_product_ends_tiled_blocked_and_vectorised():
    by_size = vectorised(first("register_blocking", MATMUL).text)[0]
    assert_same_results(MATMUL, by_size, {"m": 17, "n": 20, "k": 68})
    after = vectorised(with_four_outputs(MATMUL))[0]
    assert_same_results(MATMUL, after, RAGGED, {"m": 5, "n": 68, "k": 20})
    (workload,) = subject_of(after).workloads
    ptx = workload.compiled(workload.launch(RAGGED)).ptx
    assert "ld.global.v4" in ptx
    assert "ld.shared.v4" in ptx
    assert "ld.shared.f32" not in ptx
    assert vectorised(after) == []


@pytest.mark.parametrize(
    "text",
    [
        along_vector("c[i] = a[i] * b[i];"),
        over_matrix("float e = expf(a[col]); float& r = e; r += row; c[row * n + col] = e;"),
        over_matrix("float t[2] = {expf(a[col]), 1}; float* p = t; p[1] = row; c[row * n + col] = t[0] * t[1];"),
        over_matrix("b += row; c[row * n + col] = expf(a[col]) * b[0];"),
        TILED_BY_HAND.replace("c[row * n + col] = sum", "c[row * n + col] = __shfl_xor_sync(~0u, sum, 1)"),
        TILED_BY_HAND.replace("t < k; t", "t < k + ty; t"),
        TILED_BY_HAND.replace("float sum = 0.0f;", "uint3 own = threadIdx; float sum = own.y;"),
    ],
)
def test_what_is_declined(text):
    assert proposals("register_blocking", text) == []


def test_blocking_a_flat_index_leaves_no_empty_loop_and_no_untrue_comment():
    text = """__global__ void kernel(const float* a, const float* b, float* c, int count, int n) {
    const size_t first = static_cast<size_t>(blockIdx.x) * n * n;
    const int row = threadIdx.y;
    const int col = threadIdx.x;

    // The dot product.
    float sum = 0.0f;
    for (int p = 0; p < n; ++p) sum += a[first + row * n + p] * b[first + p * n + col];
    c[first + row * n + col] = sum;
}

void launch(const float* a, const float* b, float* c, int count, int n) {
    kernel<<<count, dim3(n, n)>>>(a, b, c, count, n);
}
"""
    flat = next(each.text for each in proposals("tune_block", text) if "One flat index" in each.text)
    blocked = [each.text for each in proposals("register_blocking", flat)]
    assert any("blockIdx.y" in each for each in blocked)
    for each in blocked:
        assert not re.search(r"\) \{\s*\}", each)
        assert ("One flat index" in each) == ("blockIdx.y" not in each)
        assert "// The dot product." in each


SMOOTH = """__global__ void kernel(const float* in, float* out, int rows, int cols, int depth) {
    const int col = blockIdx.x * 32 + threadIdx.x;
    const int row = blockIdx.y * 8 + threadIdx.y;
    if (col >= cols || row >= rows) return;
    for (int d = 0; d < depth; d++) {
        float sum = 0.0f;
        for (int tap = 0; tap < 3; tap++) {
            const int from = col + tap - 1;
            if (from >= 0 && from < cols) sum += in[(row * cols + from) * depth + d];
        }
        out[(row * cols + col) * depth + d] = sum;
    }
}

void launch(const float* in, float* out, int rows, int cols, int depth) {
    if (in) kernel<<<dim3((cols + 31) / 32, (rows + 7) / 8), dim3(32, 8)>>>(in, out, rows, cols, depth);
}
"""


@pytest.mark.parametrize("earlier", ["block_per_row", "coalesce_access", "coalesce_access coarsen_threads"])
def test_blocking_after_other_steps_leaves_tidy_code(earlier):
    before = SMOOTH
    for technique in earlier.split():
        before = first(technique, before).text
    blocked = [each.text for each in proposals("register_blocking", before)]
    assert blocked
    for text in blocked:
        assert not re.search(r"[-+] 0\b|[-+] \d+ [-+] \d", text[: text.index("void launch")])
        assert ("lanes_per_row" in text) == ("lanes of a row" in text) == bool(re.search(r"[(, ]lanes[,)]", text))
        assert ("at its cap" in text) == ("MAX_BLOCKS" in text)
        depth = 0
        for line in text[text.index("void launch") :].splitlines():
            assert line.startswith("    " * (depth - line.lstrip().startswith("}")) + line.lstrip())
            depth += line.count("{") - line.count("}")


def test_a_new_block_size_is_set_in_the_constant_of_a_launch_with_cases():
    text = """__global__ void kernel(const float* in, float* out, int rows, int cols) {
    const size_t index = (size_t)blockIdx.x * 256 + threadIdx.x;
    if (index >= (size_t)rows * cols) return;
    const int col = index % cols;
    const int row = index / cols;
    float sum = 0.0f;
    for (int tap = 0; tap < 3; tap++) sum += in[min(row + tap, rows - 1) * cols + col];
    out[index] = sum;
}

void launch(const float* in, float* out, int rows, int cols) {
    kernel<<<((size_t)rows * cols + 255) / 256, 256>>>(in, out, rows, cols);
}
"""
    blocked = next(each.text for each in proposals("register_blocking", text) if "(size_t)((" in each.text)
    tuned = first("tune_block", blocked).text
    assert tuned.count("dim3") == blocked.count("dim3")
    assert tuned.count("constexpr") == blocked.count("constexpr")
