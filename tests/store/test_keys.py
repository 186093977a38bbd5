from dataclasses import replace

import pytest

from tests.store.records import record
from warpwise.compiler.nvrtc import compile_kernel
from warpwise.domain.kernel import DeviceCode
from warpwise.domain.launch import Fill
from warpwise.store.record import code_key, workload_key

SOURCE = """
namespace { __device__ float table[4]; }
static __device__ __noinline__ float square(float x) { return x * x + table[1]; }
static __device__ float step(float x) { assert(x > 0); return x + 1; }
static __global__ void k(float* x, int n) {
    assert(threadIdx.x < n);
    if (n == 3) printf("three %d", 7);
    x[threadIdx.x] = step(square(x[0]));
}
"""


def key(text, path="/a/k.cu", architecture="sm_90"):
    return code_key(compile_kernel(DeviceCode(path, text, headers=("cassert",)), "k", architecture))


@pytest.mark.parametrize("path", ["/other/name.cu", "C:\\Users\\zoë\\k.cu", "/a//b/*c/k.cu"])
def test_comments_layout_and_path_leave_the_code_key(path):
    assert key("// A comment.\n" + SOURCE.replace("\n", "\n\n\t/* more */ "), path) == key(SOURCE)


def test_the_code_key_follows_the_code():
    edits = [("x + 1", "x + 2"), ("three", "four"), ("x > 0", "x > 1"), (", 7", ", 8")]
    keys = {key(SOURCE), key(SOURCE, architecture="sm_80"), *(key(SOURCE.replace(*edit)) for edit in edits)}
    assert len(keys) == 6


def test_the_workload_key_follows_what_the_launch_does():
    launch = record().launch
    restated = launch.with_leaves(lambda leaf: replace(leaf, guessed=not leaf.guessed))
    assert workload_key(restated) == workload_key(launch)
    changes = [{"count": 9}, {"offset": 1}, {"fill": Fill("sorted")}, {"type": "double"}, {"role": "in"}]
    others = [launch.with_buffers(lambda buffer, change=change: replace(buffer, **change)) for change in changes]
    others += [replace(launch, block=(64, 1, 1)), replace(launch, grid=(1, 2, 1)), replace(launch, shared_bytes=0)]
    assert len({workload_key(each) for each in (launch, *others)}) == 9
