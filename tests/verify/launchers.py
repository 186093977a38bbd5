"""Launchers of several kernels, each with the one thread that does the same."""

from warpwise.engine.requests import Request
from warpwise.engine.sequences import launcher_of
from warpwise.gpu.catalogue import device_named
from warpwise.workload.spec import Spec, SpecArgument


def launcher(text, spec, device=None):
    return launcher_of(Request("sequence.cu", text, device or device_named("h200")), "run", spec)


def floats(name, count, role):
    return SpecArgument(name, "float", count=count, role=role, fill=None if role == "out" else "uniform")


def size(name):
    return SpecArgument(name, "int", value=name)


def serial(parameters, body):
    names = ", ".join(each.split()[-1] for each in parameters.split(","))
    return f"__global__ void serial({parameters}) {{ {body} }}\nvoid run({parameters}) {{ serial<<<1, 1>>>({names}); }}"


SUM_SPEC = Spec(
    sizes=({"n": 1 << 24},),
    args=(floats("x", "n", "in"), floats("total", 1, "out"), size("n"), SpecArgument("scale", "float", value=0.75)),
)
SERIAL_SUM = serial(
    "const float* x, float* total, int n, float scale",
    "float sum = 0; for (int i = 0; i < n; ++i) sum += x[i]; *total = scale * sum;",
)
SUM = """constexpr int THREADS = 128, MAX_BLOCKS = 1000;
__global__ void add_up(const float* in, float* out, int n, float scale) {
    __shared__ float sums[THREADS];
    float sum = 0;
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS) sum += in[i];
    sums[threadIdx.x] = sum;
    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = scale * sums[0];
}
cudaError_t run(const float* x, float* total, int n, float scale, cudaStream_t stream) {
    if (n <= 0) return cudaErrorInvalidValue;
    const int blocks = std::min((n + THREADS - 1) / THREADS, MAX_BLOCKS);
    float* partials = nullptr;
    cudaError_t status = cudaMallocAsync(&partials, blocks * sizeof(float), stream);
    if (status == cudaSuccess) {
        add_up<<<blocks, THREADS, 0, stream>>>(x, partials, n, 1.0f);
        add_up<<<1, THREADS, 0, stream>>>(partials, total, blocks, scale);
        status = cudaGetLastError();
    }
    if (partials) cudaFreeAsync(partials, stream);
    return status;
}
"""

SMOOTH_SPEC = Spec(sizes=({"n": 1 << 20, "steps": 5000},), args=(floats("u", "n", "inout"), size("n"), size("steps")))
SERIAL_SMOOTH = serial(
    "float* u, int n, int steps",
    """for (int t = 0; t < steps; ++t) {
        float left = u[0];
        for (int i = 1; i < n - 1; ++i) { float own = u[i]; u[i] = (left + own + u[i + 1]) / 3; left = own; }
    }""",
)
SMOOTH = """__global__ void smooth(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
    if (i < n - 1) out[i] = (in[i - 1] + in[i] + in[i + 1]) / 3;
}
void run(float* u, int n, int steps, cudaStream_t stream) {
    if (n < 3) return;
    float* spare;
    cudaMallocAsync((void**)&spare, n * sizeof(*spare), stream);
    cudaMemcpyAsync(spare, u, n * sizeof(float), cudaMemcpyDeviceToDevice, stream);
    float *now = u, *next = spare;
    for (int t = 0; t < steps; ++t) {
        smooth<<<(n + 61) / 64, 64, 0, stream>>>(now, next, n);
        std::swap(now, next);
    }
    if (now != u) cudaMemcpyAsync(u, now, n * sizeof(float), cudaMemcpyDeviceToDevice, stream);
    cudaFreeAsync(spare, stream);
}
"""

SCALE_SPEC = Spec(
    sizes=({"rows": 4000, "cols": 4000},), args=(floats("a", "rows * cols", "inout"), size("rows"), size("cols"))
)
SERIAL_SCALE = serial(
    "float* a, int rows, int cols",
    "for (int r = 0; r < rows; ++r) for (int c = 0; c < cols; ++c) a[(size_t)r * cols + c] *= r + 1;",
)
SCALE = """__global__ void scale(float* a, int rows, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    for (int r = blockIdx.y * blockDim.y + threadIdx.y; r < rows; r += gridDim.y * blockDim.y)
        if (c < cols) a[(size_t)r * cols + c] *= r + 1;
}
void run(float* a, int rows, int cols) {
    dim3 block(32, 8), grid((cols + 31) / 32, (rows + 7) / 8 < 65535 ? (rows + 7) / 8 : 65535);
    scale<<<grid, block>>>(a, rows, cols);
}
"""

SOLVE_SPEC = Spec(
    sizes=({"n": 400},),
    requires="n <= 400",
    args=(floats("a", "400 * 400", "in"), floats("x", "n", "inout"), size("n")),
)
SERIAL_SOLVE = """__global__ void serial(const float a[400][400], float* x, int n) {
    for (int k = 0; k < n; ++k) for (int i = k + 1; i < n; ++i) x[i] -= a[k][i] * x[k];
}
void run(const float a[400][400], float* x, int n) { serial<<<1, 1>>>(a, x, n); }
"""
SOLVE = """#define N 400
__global__ void eliminate(const float* row, float* x, int k, int n) {
    int i = k + 1 + blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] -= row[i] * x[k];
}
void run(const float (*a)[N], float* x, int n, cudaStream_t stream) {
    for (int k = 0; k < n; ++k) {
        if (n > k + 1) eliminate<<<(n - k + 30) / 32, 32, 0, stream>>>(a[k], x, k, n);
    }
}
"""
