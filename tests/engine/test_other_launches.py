from tests.kernels import MATMUL
from warpwise.engine.loading import workloads_at
from warpwise.engine.other_launches import files_that_may_launch
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named
from warpwise.rewrites.rewrite import Subject


def others(path):
    workloads = workloads_at(Request(str(path), MATMUL, device_named("h200")), 0)
    return files_that_may_launch(Subject(workloads[0].source, workloads[0].kernel, workloads))


def test_only_a_neighbour_that_uses_the_kernel_without_defining_it_counts(tmp_path):
    (tmp_path / "copy.cu").write_text(MATMUL)
    (tmp_path / "remark.cu").write_text("// matmul\nint matmul_count;")
    assert others(tmp_path / "a.cu") is None
    (tmp_path / "main.cu").write_text('#include "a.cu"\nint main() { matmul<<<1, 1>>>(0, 0, 0, 1, 1, 1); }')
    assert others(tmp_path / "a.cu") == "main.cu"


def test_a_header_may_always_be_launched_from_elsewhere(tmp_path):
    assert others(tmp_path / "a.cuh") == "the files that include this one"
