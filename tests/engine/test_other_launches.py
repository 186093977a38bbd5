import pytest

from tests.kernels import MATMUL, SCALE
from warpwise.engine.editions import Edition, built
from warpwise.engine.loading import workloads_at
from warpwise.engine.offers import SearchOptions
from warpwise.engine.optimization import optimize_with
from warpwise.engine.other_launches import files_that_may_launch
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.rewrite import Subject


def others(path, workspace=None, text=MATMUL):
    workloads = workloads_at(Request(str(path), text, device_named("h200")), 0)
    return files_that_may_launch(Subject(workloads[0].source, workloads[0].kernel, workloads), workspace)


def test_only_a_file_that_uses_the_kernel_without_defining_it_counts(tmp_path):
    (tmp_path / "copy.cu").write_text(MATMUL)
    (tmp_path / "remark.cu").write_text("// matmul<<<1, 1>>>\nint matmul = 3;")
    assert others(tmp_path / "a.cu") is None
    (tmp_path / "api.hh").write_text("__global__ void matmul(const float*, const float*, float*, int, int, int);")
    assert others(tmp_path / "a.cu") == "api.hh"


@pytest.mark.parametrize("marker", ["git", "workspace"])
def test_the_whole_project_is_looked_through(tmp_path, marker):
    for folder in ("src", "app", *[".git"] * (marker == "git")):
        (tmp_path / folder).mkdir()
    (tmp_path / "src" / "a.cu").write_text(MATMUL)
    (tmp_path / "app" / "main.cu").write_text('#include "../src/a.cu"\nvoid* f() { return (void*)matmul; }')
    assert others(tmp_path / "src" / "a.cu", str(tmp_path) if marker == "workspace" else None) == "app/main.cu"


def test_a_file_whose_launches_are_among_the_workloads_is_not_named(tmp_path):
    (tmp_path / "a.cuh").write_text(SCALE)
    launch = "scale<<<1, 32>>>(x, 32)"
    (tmp_path / "launch.h").write_text(f'#include "a.cuh"\n#define GO {launch}')
    (tmp_path / "main.cu").write_text('#include "launch.h"\nvoid f(float* x) { GO; }')
    assert others(tmp_path / "a.cuh", text=SCALE) is None
    (tmp_path / "debug.cu").write_text('#include "launch.h"\n#if DEBUG\nvoid g(float* x) { GO; }\n#endif')
    assert others(tmp_path / "a.cuh", text=SCALE) == "debug.cu"


def test_a_header_that_nothing_includes_may_be_launched_from_elsewhere(tmp_path):
    assert others(tmp_path / "a.cuh") == "the files that include this one"


def test_separate_buffers_at_one_launch_prove_nothing_of_another_file(tmp_path):
    text = """__global__ void sums(const float* x, float* y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) for (int k = 0; k < n; ++k) y[i] += x[k * n + i];
    }
    void run() {
        int n = 2048; float *x, *y;
        cudaMalloc(&x, n * n * sizeof(float)); cudaMalloc(&y, n * sizeof(float));
        sums<<<(n + 63) / 64, 64>>>(x, y, n);
    }"""

    def conditions():
        request = Request(str(tmp_path / "a.cu"), text, device_named("h200"))
        options = SearchOptions(technique="accumulate_in_register")
        return optimize_with(None, request, 0, options, None, lambda _: None).offer.conditions

    assert conditions() == ()
    (tmp_path / "b.cu").write_text("void other(float* x) { sums<<<1, 8>>>(x, x + 8, 8); }")
    assert "launches in b.cu were not checked" in conditions()[-1]


@pytest.mark.parametrize(
    ("other", "is_reshaped"),
    [
        ("__global__ void matmul(const float*, const float*, float*, int, int, int);", True),
        ('#include "a.cu"\nvoid* f() { return (void*)matmul; }', False),
        ('#include "a.cu"\n#if DEBUG\nvoid f(float* x) { matmul<<<1, 1>>>(x, x, x, 1, 1, 1); }\n#endif', False),
    ],
)
def test_a_use_that_cannot_be_edited_keeps_the_launch_as_it_is(tmp_path, other, is_reshaped):
    (tmp_path / "a.cu").write_text(MATMUL)
    (tmp_path / "b.cu").write_text(other)
    subject = built(Edition(Request(str(tmp_path / "a.cu"), MATMUL, device_named("h200")), 0)).subject
    assert any(TECHNIQUES["tune_block"].propose(subject)) == is_reshaped
