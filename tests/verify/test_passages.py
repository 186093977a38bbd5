"""Candidates that do one launch's work in several, within a host function that does other things too."""

import pytest

from warpwise.engine.checks import verify_kernel
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named

TREE = """
    __shared__ float sums[64];
    float sum = 0;
    for (int i = blockIdx.x * 64 + threadIdx.x; i < n; i += gridDim.x * 64) sum += x[i];
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x == 0) { for (int t = 1; t < 64; ++t) sum += sums[t]; out[blockIdx.x] = sum; }
"""
ATOMIC = "int i = blockIdx.x * 64 + threadIdx.x; if (i < n) atomicAdd(out, x[i]);"
CLEARED = "cudaMemset(d_out, 0, sizeof(float)); total<<<(n + 63) / 64, 64>>>(d_x, d_out, n);"
PASSES = "total<<<blocks, 64>>>(d_x, part, n); total<<<1, 64>>>(part, d_out, blocks);"
ALLOCATE = "int blocks = min((n + 63) / 64, 100); float* part; cudaMalloc(&part, blocks * sizeof(float));"


def program(body, launches, early="", late="", names=("total",)):
    kernels = "".join(f"__global__ void {name}(const float* x, float* out, int n) {{ {body} }}\n" for name in names)
    return f"""{kernels}
int main() {{
    int n = 50000;
    float *d_x, *d_out, *d_other, h_x[50000], h_out;
    cudaMalloc(&d_x, n * sizeof(float));
    cudaMalloc(&d_other, n * sizeof(float));
    cudaMalloc(&d_out, sizeof(float));
    {early}
    cudaMemcpy(d_x, h_x, n * sizeof(float), cudaMemcpyHostToDevice);
    {launches}
    cudaMemcpy(&h_out, d_out, sizeof(float), cudaMemcpyDeviceToHost);
    {late}
}}"""


def judged(candidate, original=None):
    texts = (original or program(ATOMIC, CLEARED), candidate)
    before, after = (Request(f"{at}.cu", text, device_named("h200")) for at, text in enumerate(texts))
    return verify_kernel(before, 0, after, allow_lower_precision=False)


@pytest.mark.parametrize(
    "candidate",
    [
        program(TREE, f"{ALLOCATE} {PASSES} cudaFree(part);"),
        program(TREE, PASSES, early=ALLOCATE, late="cudaFree(part);"),
        program(
            TREE,
            f"{ALLOCATE} {PASSES.replace('total', 'first', 1).replace('total', 'second')} cudaFree(part);",
            names=("first", "second"),
        ),
    ],
    ids=["one kernel twice", "allocated earlier", "other names"],
)
def test_two_passes_in_place_of_a_memset_and_atomics(candidate):
    verdict = judged(candidate)
    assert (verdict.outcome, verdict.numerics) == ("equivalent", "reordered"), verdict.reason


@pytest.mark.parametrize(
    ("launches", "outcome"),
    [
        (f"{ALLOCATE} {PASSES.replace('d_out, blocks', 'd_out, blocks / 2 * 2')} cudaFree(part);", "different"),
        (f"{ALLOCATE} {PASSES.replace('part', 'd_x')} cudaFree(part);", "different"),
        (f"{ALLOCATE} {PASSES.replace('part', 'd_other')} cudaFree(part);", "undecided"),
        (f"{ALLOCATE} {PASSES}", "undecided"),
        (f"{ALLOCATE} for (int k = 0; k < 2; ++k) {{ {PASSES} }} cudaFree(part);", "undecided"),
    ],
    ids=["drops a partial", "spoils its input", "borrows the host's memory", "leaks", "in a new loop"],
)
def test_wrong_passes(launches, outcome):
    verdict = judged(program(TREE, launches))
    assert verdict.outcome == outcome, verdict.reason


@pytest.mark.parametrize(("update", "outcome"), [("=", "equivalent"), ("+=", "undecided")])
def test_partials_in_a_device_variable(update, outcome):
    first = program(TREE.replace("out[blockIdx.x] =", f"parts[blockIdx.x] {update}"), "@")
    second = "__global__ void finish(float* out) { *out = parts[0] + parts[1]; }"
    candidate = first.replace("@", "total<<<2, 64>>>(d_x, d_out, n); finish<<<1, 1>>>(d_out);")
    verdict = judged(f"__device__ float parts[2];\n{second}\n{candidate}")
    assert verdict.outcome == outcome, verdict.reason


@pytest.mark.parametrize(("byte", "outcome"), [(0, "equivalent"), (1, "different")])
def test_a_candidate_that_adds_a_memset(byte, outcome):
    original = program(TREE, "total<<<1, 64>>>(d_x, d_out, n);")
    assert judged(program(ATOMIC, CLEARED.replace("0,", f"{byte * 64},")), original).outcome == outcome
