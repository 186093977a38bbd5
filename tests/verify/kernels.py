"""Small kernels to rewrite. In each, the body starts on line 2."""

INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
LAUNCH = "scale<<<(n + 127) / 128, 128>>>(x, y, a, n);"
STRIDED = f"{INDEX} for (; i < n; i += gridDim.x * blockDim.x) y[i] = a * x[i];"


def scale(value="a * x[i]", *, body=None, host=LAUNCH, head="", x="const float*"):
    body = body or f"{INDEX} if (i < n) y[i] = {value};"
    return (
        f"{head} __global__ void scale({x} x, float* y, float a, int n) {{\n{body}\n}}\n"
        f"void run(float* x, float* y, float a, int n, cudaStream_t stream) {{\n{host}\n}}\n"
    )


def scale_spec(sizes="{ n = 1000 }, { n = 3000000 }", fill="low = -1, high = 1", y='role = "out"', more=""):
    return f"""
    sizes = [{sizes}]
    {more}
    args = [
      {{ name = "x", type = "float", count = "n", role = "in", fill = "uniform", {fill} }},
      {{ name = "y", type = "float", count = "n", {y} }},
      {{ name = "a", type = "float", value = 1.0 }},
      {{ name = "n", type = "int", value = "n" }},
    ]
    """


ROW = "int r = blockIdx.x * blockDim.x + threadIdx.x; if (r >= rows) return;"
ROW_SUM = f"{ROW} float s = 0; for (int c = 0; c < cols; c++) s += x[(size_t)r * cols + c]; y[r] = s;"


def rows(body=ROW_SUM, shape="(rows + 31) / 32, 32", head=""):
    return (
        f"{head}__global__ void reduce(const float* x, float* y, int rows, int cols) {{\n{body}\n}}\n"
        f"void run(const float* x, float* y, int rows, int cols) {{ reduce<<<{shape}>>>(x, y, rows, cols); }}\n"
    )


def rows_spec(sizes="{ rows = 40, cols = 50 }, { rows = 4096, cols = 512 }", fill="low = -1, high = 1", more=""):
    return f"""
    sizes = [{sizes}]
    {more}
    args = [
      {{ name = "x", type = "float", count = "rows * cols", role = "in", fill = "uniform", {fill} }},
      {{ name = "y", type = "float", count = "rows", role = "out" }},
      {{ name = "rows", type = "int", value = "rows" }},
      {{ name = "cols", type = "int", value = "cols" }},
    ]
    """
