"""Kernels for the tiling techniques, and a quick comparison of two of them at one size."""

import numpy as np

from tests.rewrites.subjects import subject_of
from warpwise.verify.runs import run_first

_STEPS = 2e6


def over_matrix(body, parameters="const float* a, const float* b, float* c", index="int", x="col", guard=None):
    """A kernel with a thread for each `row` below `m` and `col` below `n`. It is given `k` too."""
    y = "row" if x == "col" else "col"
    extents = {"row": "m", "col": "n"}
    arguments = ", ".join(each.split()[-1] for each in parameters.split(", "))
    return f"""__global__ void kernel({parameters}, {index} m, {index} n, {index} k) {{
    {index} {x} = blockIdx.x * blockDim.x + threadIdx.x;
    {index} {y} = blockIdx.y * blockDim.y + threadIdx.y;
    if ({guard or "row >= m || col >= n"}) return;
    {body}
}}

void launch({parameters}, {index} m, {index} n, {index} k) {{
    dim3 grid(({extents[x]} + 15) / 16, ({extents[y]} + 15) / 16);
    kernel<<<grid, dim3(16, 16)>>>({arguments}, m, n, k);
}}
"""


def along_vector(body):
    """A kernel with a thread for each `i` below `n`. It is given `k` too."""
    return f"""__global__ void kernel(const float* a, const float* b, float* c, int n, int k) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    {body}
}}

void launch(const float* a, const float* b, float* c, int n, int k) {{
    kernel<<<(n + 255) / 256, 256>>>(a, b, c, n, k);
}}
"""


MATMUL = over_matrix("""float sum = 0.0f;
    for (int p = 0; p < k; ++p) sum += a[row * k + p] * b[p * n + col];
    c[row * n + col] = sum;""")


def assert_same_results(before, after, *sizes):
    """The buffers end at the last element that the original touches, and any race or stray access is a fault."""
    (old,), new = subject_of(before).workloads, subject_of(after).workloads
    for size in sizes:
        wanted = run_first(old, old.launch(size), "stated", 0, _STEPS)
        workload, launch = next((each, launch) for each in new for launch in [each.launch(size)] if launch)
        got = wanted.beside(run_first(workload, launch, "stated", 0, _STEPS).programs, launch, _STEPS)
        assert wanted.execution.fault is None and wanted.wrote_something
        assert got.execution.fault is None, f"{got.execution.fault}\n{after}"
        for name, values in wanted.execution.buffers.items():
            np.testing.assert_allclose(got.execution.buffers[name], values, rtol=1e-5, atol=1e-5, err_msg=after)
