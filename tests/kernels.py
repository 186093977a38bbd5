"""Small files that the tests of both front ends use."""

from tests.corpus import ROOT

MATMUL = (ROOT / "examples" / "matmul.cu").read_text()
TECHNIQUE = "coalesce_access"
"""One that pays on MATMUL. A test that names it is quick, and does not depend on what else the search knows."""
SCALE = """__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2.0f;
}
void run(float* x, int n) { scale<<<(n + 255) / 256, 256>>>(x, n); }
"""
SUMS = """// warpwise: rows=512 cols=256
__global__ void sums(const float* __restrict__ x, float* __restrict__ y, int rows, int cols) {
    int row = blockIdx.x * 64 + threadIdx.x;
    if (row >= rows) return;
    for (int c = 0; c < cols; ++c) y[row] += exp(0.3 * x[c * rows + row]);
}
void run(const float* x, float* y, int rows, int cols) { sums<<<(rows + 63) / 64, 64>>>(x, y, rows, cols); }
"""
# A rule for the emulated GPU, by which SUMS takes 3.1 times as long as its single-precision rewrite.
DOUBLES_ARE_SLOW = {"ptx": "mul.f64", "us": 310}
# MATMUL with its kernel in a header, and a launch that has to change with it.
MATMUL_FILES = {
    "matmul.cuh": MATMUL.partition("void multiply")[0],
    "main.cu": '#include "matmul.cuh"\n' + "".join(MATMUL.partition("void multiply")[1:]),
}
