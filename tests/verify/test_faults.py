"""Faults in the user's own kernel, and what cannot be decided."""

import pytest

from tests.verify.kernels import INDEX, scale, scale_spec
from warpwise.verify.diagnosis import likely_fault
from warpwise.verify.faults import find_fault

UNGUARDED = scale(body=f"{INDEX} y[i] = a * x[i];")
RACY = scale(
    body=f"""__shared__ float s[128]; {INDEX} s[threadIdx.x] = i < n ? x[i] : 0;
    if (i < n) y[i] = s[127 - threadIdx.x];"""
)
SCATTER = """__global__ void scatter(const int* to, float* y, int n) {
    int i = blockIdx.x * 128 + threadIdx.x; if (i < n) y[to[i] % 7] = i; }
void run(int* to, float* y) { scatter<<<8, 128>>>(to, y, 1000); }"""


def test_a_right_kernel_has_no_fault(workloads):
    assert find_fault(*workloads(scale(), scale_spec())) is None


@pytest.mark.parametrize(
    ("text", "spec", "kind", "line", "guessed"),
    [
        (UNGUARDED, scale_spec(), "out_of_bounds", 2, False),
        (UNGUARDED, scale_spec("{ n = 1024 }, { n = 3000001 }, { n = 4194304 }"), "out_of_bounds", 2, False),
        (RACY, scale_spec(), "race", 3, False),
        (RACY, None, "race", 3, True),
        (SCATTER, None, "race", 2, True),
        (scale(host="scale<<<1, n>>>(x, y, a, n);"), scale_spec(), "launch", 5, False),
    ],
    ids=["stated size", "sampled size", "race", "assumed size", "guessed data", "launch"],
)
def test_a_fault_is_certain_only_on_what_the_user_stated(workloads, text, spec, kind, line, guessed):
    fault = find_fault(*workloads(text, spec))
    assert (fault.kind, fault.line, fault.guessed) == (kind, line, guessed)


@pytest.mark.parametrize("original", [UNGUARDED, RACY], ids=["out of bounds", "race"])
def test_an_original_with_a_fault_is_undecided(verdict, original):
    found = verdict(original, scale(), scale_spec())
    assert found.outcome == "undecided"
    assert found.reason.startswith("the original has a fault of its own: line ")


def test_a_size_that_breaks_only_the_originals_own_limits_is_skipped(verdict):
    assert verdict(UNGUARDED, scale(), scale_spec("{ n = 1024 }")).outcome == "equivalent"


def test_a_race_in_the_candidate_is_different(verdict):
    found = verdict(RACY.replace("if (i < n) y", "__syncthreads(); if (i < n) y"), RACY, scale_spec())
    assert found.outcome == "different"
    assert "with nothing to order the two" in found.reason


def test_an_unknown_instruction_is_named_with_its_line(verdict):
    body = f'{INDEX} unsigned v;\nasm volatile("vabsdiff4.u32.u32.u32 %0, %1, %1, %1;" : "=r"(v) : "r"(i));\n'
    found = verdict(scale(), scale(body=f"{body} if (i < n) y[i] = a * x[i] + v;"), scale_spec())
    assert found.outcome == "undecided"
    assert "k.cu:3: " in found.reason
    assert "vabsdiff4" in found.reason


def test_an_original_that_writes_nothing_is_undecided(verdict):
    idle = scale(body=f"{INDEX} if (i < n && x[i] > 1e30f) y[i] = 1;")
    assert verdict(idle, idle, scale_spec()).outcome == "undecided"


ALLOCATING = "cudaMalloc(&x, n * 4); cudaMalloc(&y, n * 4); scale<<<(n + 127) / 128, 128>>>(x, y, a, n);"
COUNTING = """__global__ void count(const int* x, int* y, int n) {
    __shared__ int bins[128]; bins[threadIdx.x] = 0; atomicAdd(&bins[x[threadIdx.x]], 1);
    __syncthreads(); atomicAdd(y + threadIdx.x, bins[threadIdx.x]); }
void run(int* x, int* y, int n) { count<<<n, 128>>>(x, y, n); }"""
TWO_SIZES = """__global__ void rows(float* y, int w, int step) { y[blockIdx.x * step + threadIdx.x] += w; }
void run(float* y, int w, int steps) { rows<<<w, 32>>>(y, w, steps); }"""


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (RACY, "race"),
        (COUNTING, "race"),
        (scale(body=f"{INDEX} if (i < n) y[0] += x[i];"), "race"),
        (scale("x[i + 1]", host=ALLOCATING), "out_of_bounds"),
        (scale(host="scale<<<n, 2048>>>(x, y, a, n);"), "launch"),
        (scale("x[i - 1]"), None),
        (scale("table[i]", head="__constant__ float table[1024];"), None),
        (SCATTER, None),
        (TWO_SIZES, None),
        (RACY.partition("void run")[0], None),
    ],
    ids=["barrier", "bins", "sum", "halo", "block", "unseen memory", "capacity", "data", "two sizes", "no launch"],
)
def test_a_fault_that_only_follows_from_guesses_is_not_told(workloads, text, kind):
    (workload,) = workloads(text)
    assert find_fault(workload)
    assert getattr(likely_fault(workload), "kind", None) == kind


def test_nothing_is_proved_on_a_guessed_launch(verdict):
    unlaunched = scale().partition("void run")[0]
    assert verdict(unlaunched, unlaunched).outcome == verdict(scale(), unlaunched).outcome == "undecided"
    unreached = scale(host=f"if (n == -1) {{ {ALLOCATING} }}")
    assert verdict(scale(), unreached).outcome == "different"
