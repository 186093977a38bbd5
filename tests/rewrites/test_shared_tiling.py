import pytest

from tests.rewrites.subjects import first, proposals, subject_of
from tests.rewrites.tiles import MATMUL, along_vector, assert_same_results, over_matrix
from warpwise.rewrites.registry import TECHNIQUES

BATCHED = """__global__ void kernel(const float* a, const float* b, float* c, int m, int n, int k) {
    int col = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    if (row < n && col < n) {
        a += blockIdx.z * n * k;
        const float* own = a + row * k;
        float product = 1.0f;
        for (int p = 0; p < k; ++p) product *= own[p] + b[p * n + col];
        c[(blockIdx.z * n + row) * n + col] = product;
    }
}

void launch(const float* a, const float* b, float* c, int m, int n, int k) {
    kernel<<<dim3((n + 15) / 16, (n + 15) / 16, m), dim3(16, 16)>>>(a, b, c, m, n, k);
}
"""
PERMUTE = """// warpwise: n=2 c=3 h=64 w=64
__global__ void kernel(const float* in, float* out, int n, int c, int h, int w) {
    int at = blockIdx.x * 256 + threadIdx.x;
    if (at >= n * c * h * w) return;
    int x = at % w, y = at / w % h, channel = at / w / h % c, image = at / w / h / c;
    out[((image * h + y) * w + x) * c + channel] = in[at] - channel;
}

void launch(const float* in, float* out, int n, int c, int h, int w) {
    kernel<<<(n * c * h * w + 255) / 256, 256>>>(in, out, n, c, h, w);
}
"""


def test_a_batched_contraction_needs_no_neutral_element():
    assert_same_results(BATCHED, first("shared_tiling", BATCHED).text, {"m": 2, "n": 17, "k": 9})


def test_loads_that_all_threads_share():
    text = along_vector(
        "float sum = 0; for (int j = 0; j < n; ++j) { if (j == i) continue; sum += a[2 * j] * b[i]; } c[i] = sum;"
    )
    after = first("shared_tiling", text).text
    assert "a_tile[turn]" in after
    assert_same_results(text, after, {"n": 131, "k": 1}, {"n": 1, "k": 1})


def test_a_window_is_staged_with_its_halo_if_it_fits():
    text = over_matrix("""float best = -9.0f;
    for (int dy = 0; dy < k; ++dy)
        for (int dx = -1; dx <= 1; ++dx)
            if (row + dy < m) best = fmaxf(best, a[(row + dy) * n + min(max(col + dx, 0), n - 1)]);
    c[row * n + col] = best;""")
    after = first("shared_tiling", text).text
    assert "a_tile[" in after
    assert_same_results(text, after, {"m": 11, "n": 35, "k": 4}, {"m": 3, "n": 2, "k": 34})


def test_a_window_whose_loop_starts_at_the_thread():
    text = along_vector("float sum = 0; for (int j = max(i - k, 0); j < min(i + 2, n); ++j) sum += a[j]; c[i] = sum;")
    assert_same_results(text, first("shared_tiling", text).text, {"n": 259, "k": 7})


def test_a_permutation_gets_narrow_tiles_for_a_short_axis():
    after = next(TECHNIQUES["shared_tiling"].propose(subject_of(PERMUTE))).text
    assert "kernel<4>" in after
    sizes = [{"n": 2, "c": c, "h": h, "w": 3} for c, h in ((3, 90), (35, 12), (260, 1))]
    assert_same_results(PERMUTE, after, *sizes)


@pytest.mark.parametrize(
    "text",
    [
        over_matrix("c[row * n + col] = a[row * n + col];"),
        over_matrix("if (b[row] > 0) c[col * m + row] = a[row * n + col];"),
        MATMUL.replace("p < k", "p < row + col"),
        MATMUL.replace("sum += a", "if (sum < 1) sum += a"),
        MATMUL.replace("sum += a", "if (sum > 1) break; else sum += a"),
        along_vector("float sum = 0; for (int j = 0; j < k; ++j) sum += a[i * k + j]; c[i] = sum;"),
        along_vector("for (int j = 0; j < k; ++j) c[k + i] += c[j];"),
        along_vector("float sum = 0; for (int j = 0; j < k; ++j) if (j != 3) sum += a[i + j]; c[i] = sum;"),
    ],
)
def test_loads_that_may_not_happen_or_are_not_shared_stay(text):
    assert proposals("shared_tiling", text) == []
