"""A 5,000-line file with 50 kernels, each with its own code and its own host function."""

KERNELS = 50
LINES_EACH = 100

_KERNEL = """\
// warpwise: rows={rows} cols=512
__global__ void kernel_{number}(const float* in, const float* weights, float* out, int rows, int cols) {{
    __shared__ float partial[256];
    int row = blockIdx.x;
    float sum = 0.0f;
    for (int col = threadIdx.x; col < cols; col += blockDim.x) {{
        float value = in[row * cols + col] * weights[col];
{arithmetic}
        sum += value;
    }}
    partial[threadIdx.x] = sum;
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {{
        if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
        __syncthreads();
    }}
    if (threadIdx.x == 0) out[row] = partial[0] * {number}.5f;
}}

void launch_{number}(const float* in, const float* weights, float* out, int rows, int cols) {{
    kernel_{number}<<<rows, 256>>>(in, weights, out, rows, cols);
}}

double checksum_{number}(const float* values, int count) {{
    double total = 0;
{host}
    return total;
}}

"""


def long_file():
    return "".join(map(_section, range(KERNELS)))


def _section(number):
    arithmetic = [f"        value = fmaxf(value * 0.{step + 1}f, value - {number + step}.0f);" for step in range(20)]
    host_lines = LINES_EACH - (_KERNEL.count("\n") - 2) - len(arithmetic)
    host = [f"    if (count > {step}) total += values[{step}] * {step + number};" for step in range(host_lines)]
    return _KERNEL.format(
        number=number, rows=4096 + 64 * number, arithmetic="\n".join(arithmetic), host="\n".join(host)
    )
