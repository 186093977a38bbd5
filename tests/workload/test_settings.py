"""Specs, comments and --set, on top of what the host code says."""

from dataclasses import replace

import pytest

from warpwise.domain.errors import InputError
from warpwise.domain.launch import Buffer, Fill
from warpwise.workload.guesses import comment_for
from warpwise.workload.spec import spec_problems
from warpwise.workload.workload import check_settings

KERNEL = "__global__ void k(float* y, const float* x, int n, float alpha) { y[n] = alpha * x[0]; }\n"
MAIN = """int main() {
    int count = 512; float *p, *q;
    cudaMalloc(&p, count * 4); cudaMalloc(&q, count * 4);
    k<<<count / 32, 32>>>(p, q, count, 2.f);
}"""
SPEC = """sizes = [{ len = 64 }, { len = 128 }]
requires = "len % 32 == 0"
args = [
  { name = "x", type = "float", count = "len + 1", role = "in", fill = "uniform", low = 2, high = 3 },
  { name = "y", type = "float", count = "len", role = "out" },
  { name = "n", type = "int", value = "len" },
  { name = "alpha", type = "float", value = 0.5 },
]
"""


def test_precedence(workloads, spec_from):
    spec = spec_from("sizes = [{ count = 128 }]")
    commented = "// warpwise: count=1u << 8\n" + KERNEL + MAIN
    cases = [
        (workloads(KERNEL + MAIN), 512, "constant"),
        (workloads(commented), 256, "comment"),
        (workloads(commented, spec), 128, "spec"),
        (workloads(commented, spec, count=64), 64, "--set"),
        (workloads(commented, n=96), 96, "--set"),
    ]
    for (workload,), value, origin in cases:
        assert workload.sizes == ({"count": value},) and workload.origins == {"count": origin}
        assert workload.launch(workload.sizes[0]).grid == (value // 32, 1, 1)


@pytest.mark.parametrize(
    "rest",
    [
        "void run(const float* in, float* out, long m, float a) { k<<<m / 32, 32>>>(out, in, (int)m, a); }",
        "void run(float* y, int n, float alpha, float* x, cudaStream_t s) { k<<<n / 32, 32, 0, s>>>(y, x, n, alpha); }",
        MAIN,
    ],
)
def test_a_spec_binds_by_order_by_name_or_to_the_kernel(workloads, spec_from, rest):
    (workload,) = workloads(KERNEL + rest, spec_from(SPEC))
    launch = workload.launch({"len": 96})
    y, x, n, alpha = launch.arguments
    assert (y, x) == (Buffer("y", "float", 96, "out", None), Buffer("x", "float", 97, "in", Fill("uniform", 2, 3)))
    assert (launch.grid, n.value, alpha.value, alpha.guessed) == ((3, 1, 1), 96, 0.5, False)
    assert workload.sizes == ({"len": 64}, {"len": 128})
    assert workload.allows({"len": 96}) and not workload.allows({"len": 97})


def test_a_spec_gives_the_shape_of_a_kernel_launched_elsewhere(workloads, spec_from):
    (workload,) = workloads(
        KERNEL, spec_from(SPEC + 'grid = ["(len + 63) // 64", 2]\nblock = 64\nshared_bytes = "n * 4"')
    )
    launch = workload.launch({"len": 65})
    assert (launch.grid, launch.block, launch.shared_bytes) == ((2, 2, 1), (64, 1, 1), 260)
    assert launch.buffers["x"].count == 66


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_comment_gives_the_shape_and_the_template_arguments(workloads, newline):
    text = """#define TILE 16
// warpwise: M=N=100, T=unsigned int U=4
// Scales a matrix.
// warpwise: grid=(N+TILE-1)/TILE, ceil(M / 16) block=(TILE, TILE)
template <typename T, int U>
__global__ void k(T* a, int M, int N) { a[M * N] = U; }"""
    (workload,) = workloads(text.replace("\n", newline))
    launch = workload.launch({"M": 17, "N": 33})
    assert workload.sizes == ({"M": 100, "N": 100},) and workload.origins["T"] == "comment"
    assert (launch.kernel, launch.grid, launch.block) == ("k<unsigned int, 4>", (3, 2, 1), (16, 16, 1))


@pytest.mark.parametrize(
    ("comment", "cause"),
    [
        ("cuont=4", "does not depend on cuont; its names are count, n"),
        ("count", "NAME=VALUE"),
        ("count=", "no value"),
        ("count=4 +", "not an expression"),
        ("count=many", "needs a number"),
        ("grid=1,2,3,4", "too many dimensions"),
    ],
)
def test_a_bad_comment_is_refused_at_its_line(workloads, comment, cause):
    with pytest.raises(InputError, match=cause) as error:
        workloads(f"\n// warpwise: {comment}\n{KERNEL}{MAIN}")
    assert error.value.line == 2


def test_names_that_match_nothing_are_refused(workloads, spec_from):
    found = workloads(KERNEL + MAIN, other=1)
    check_settings(["count"], found)
    with pytest.raises(InputError, match="does not depend on other; its names are count, n"):
        check_settings(["other"], found)
    with pytest.raises(InputError, match="does not depend on m;"):
        workloads(KERNEL + MAIN, spec_from("sizes = [{ m = 1 }]"))
    with pytest.raises(InputError, match="`z` is no parameter of k"):
        workloads(KERNEL + MAIN, spec_from('args = [{ name = "z", type = "float" }]'))


@pytest.mark.parametrize(
    "text",
    [
        KERNEL + MAIN,
        KERNEL,
        KERNEL + "void f(float* p, int n, int first) { if (first > 0) k<<<n, 32>>>(p + first, p, n, 1.f); }",
        "__global__ void k(float* a, int w, int h) { extern __shared__ float s[];"
        " int x = blockIdx.x * blockDim.x + threadIdx.x; if (x < w) a[blockIdx.y * w + x] = s[h]; }",
        KERNEL + "void f(float* p, Dims d[2], float a, int block) { k<<<d[1].w / block, block>>>(p, p, d[1].w, a); }",
        "template <class T> __global__ void k(T* y, int n) { y[n] = 1; }\n"
        "template <class U> void f(U* y, int n) { k<<<n, 32>>>(y, n); }",
    ],
)
def test_the_comment_of_guesses_gives_the_same_launch_with_nothing_assumed(workloads, text):
    (before,) = workloads(text)
    (after,) = workloads(f"{comment_for(before)}\n{text}")
    launches = [each.launch(each.sizes[0]) for each in (before, after)]
    first, second = (each.with_leaves(lambda leaf: replace(leaf, guessed=False)) for each in launches)
    assert first == second and set(after.origins.values()) == {"comment"}
    assert comment_for(after) == comment_for(before)


def test_each_table_of_a_project_file_has_its_mistake_on_its_line():
    text = """defines = ["A=1"]
include_dirs = ["inc"]
[[kernels]]
size = 1
[[kernels]]
kernel = "fine"
[[kernels]]
tolerance = -1"""
    assert [problem.line for problem in spec_problems("warpwise.toml", text)] == [4, 8]
    assert spec_problems("warpwise.toml", 'defines = ["A"]\nsizes = [{ n = 1 }]') == ()
    assert [str(each) for each in spec_problems("w", "\ndefines = 1")] == ["w:2: `defines` must be a list of strings"]
