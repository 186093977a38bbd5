"""What is guessed where the files leave it open."""

import numpy as np
import pytest

from tests.workload.conftest import DEVICE
from warpwise.domain.errors import CompileError, UnsupportedError
from warpwise.domain.launch import Fill
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import program_for
from warpwise.engine.loading import workloads_at
from warpwise.engine.requests import Request
from warpwise.workload.data import generate

X = "int i = blockIdx.x * blockDim.x + threadIdx.x;"


def first(workload):
    return workload.launch(workload.sizes[0])


def profile(workload):
    return profile_launch(program_for(workload.compiled(first(workload))), first(workload))


@pytest.mark.parametrize(
    ("head", "body", "grid", "block"),
    [
        ("", f"{X} if (i >= w * h) return; a[i] = 0;", (24, 1, 1), (256, 1, 1)),
        ("", f"{X} int row = i / 32; if (row < h) a[row] = w;", (8, 1, 1), (256, 1, 1)),
        ("__launch_bounds__(64)", f"{X} for (; 4 * i < w; i += gridDim.x) a[i] = h;", (1, 1, 1), (64, 1, 1)),
        (
            "",
            "int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;"
            "if (x < 1 || x >= w || y >= h) return; a[y * w + x] = 0;",
            (4, 8, 1),
            (32, 8, 1),
        ),
        (
            "",
            "__shared__ float s[4][16 + 1]; s[threadIdx.y][threadIdx.x] = w; if (blockIdx.x < h) *a = s[0][1];",
            (60, 1, 1),
            (16, 4, 1),
        ),
    ],
)
def test_a_kernel_with_no_launch_gets_the_shape_that_it_expects(workloads, head, body, grid, block):
    (workload,) = workloads(f"__global__ void {head} k(float* a, int w, int h) {{ {body} }}")
    launch = workload.launch({"w": 100, "h": 60})
    assert (launch.grid, launch.block) == (grid, block)
    assert workload.origins["block.x"] == "assumed" and workload.guess == "its grid and block"


def test_template_arguments_are_guessed_until_the_kernel_compiles(workloads):
    text = "template <class T, int K> __global__ void k(T* a) {{ static_assert({}); a[K] ^= 1; }}"
    (workload,) = workloads(text.format("K > 0"))
    assert first(workload).kernel == "k<int, 4>" and workload.origins["K"] == workload.origins["T"] == "assumed"
    with pytest.raises(CompileError, match="warpwise: K=VALUE"):
        workloads(text.format("K == 77"))


def test_functions_tags_and_packs_as_template_arguments(workloads):
    text = """template <bool B> struct Tag {};
    __device__ float twice(float x) { return 2 * x; }
    template <float (*op)(float), bool Add, class... More>
    __global__ void k(float* a, Tag<Add>, More... more) { *a = op(*a) + Add + (more + ...); }
    template <float (*op)(float)> void run(float* a) { k<op><<<1, 1>>>(a, Tag<false>{}, 2, 3.5); }
    void f(float* a) { run<twice>(a); }"""
    (workload,) = workloads(text)
    assert first(workload).kernel == "k<twice, false, int, double>" and workload.guess is None


def test_constructors_bases_and_struct_templates(workloads):
    text = """enum class Mode : short { a }; struct Base { int rows; Mode mode; };
    template <class T, int N> struct View : Base { T* data; T pad[N]; };
    struct Plan { dim3 grid; int block; Plan(int n, int b = 64) : grid(n / b, 2) { block = b; }
        Plan(long n, int b = 64) : grid(n / b, 2), block(b) {} };
    __global__ void k(View<double, 2> v) { v.data[v.rows] = 0; }
    void f(double* p, int n) { View<double, 2> v; v.rows = n; v.data = p; Plan l(n); k<<<l.grid, l.block>>>(v); }"""
    (workload,) = workloads(text)
    launch = workload.launch({"n": 640})
    assert (launch.grid, launch.block, launch.arguments[0].size_bytes) == ((10, 2, 1), (64, 1, 1), 32)
    assert launch.arguments[0].members[0][1].value == 640


def test_assumed_values_move_until_the_host_reaches_the_launch(workloads):
    kernel = f"__global__ void k(float* a, int n, int m) {{ {X} if (i < n) a[i] = m; }}\n"
    host = "void f(float* a, int n, int m) {{ MY_ASSERT({}); k<<<n / 128, 128>>>(a, n, m); }}"
    (workload,) = workloads(kernel + host.format("n > 4096 && m == 32"))
    assert first(workload).block == (128, 1, 1) and workload.guess is None
    (stand_in,) = workloads(kernel + host.format("n * 7 % 1000 == 3"))
    assert first(stand_in) and stand_in.guess and [each.site.line for each in stand_in.replaces] == [2]


def test_an_integer_copied_to_a_symbol_follows_the_size(workloads):
    text = f"""__constant__ int count; cudaDeviceProp device;
    __global__ void k(float* a) {{ {X} if (i < count) a[i] = 0; }}
    void f(float* a, int n) {{ cudaMemcpyToSymbol(count, &n, 4); k<<<device.multiProcessorCount, 32>>>(a); }}"""
    (workload,) = workloads(text)
    launch = workload.launch({"n": 77})
    assert launch.variables[0].fill == Fill("constant", 77) and launch.grid == (132, 1, 1)


def test_tensors_and_their_accessors(workloads):
    text = """#include <torch/extension.h>
    template <class T> using View = torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits>;
    template <class T>
    __global__ void k(const torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> x, View<T> y, T* z, int n) {
        y[blockIdx.y][threadIdx.x] = x[blockIdx.y][threadIdx.x] + z[n - 1]; }
    void f(torch::Tensor x) {
        const int rows = x.size(0);
        auto y = torch::empty_like(x), z = torch::zeros({rows, 3}, x.options());
        AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "k", [&] {
            k<scalar_t><<<dim3(x.size(1) / 32, rows), 32>>>(
                x.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(),
                y.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(), z.data_ptr<scalar_t>(), z.numel());
        });
    }"""
    single, double = workloads(text)
    launch = single.launch({"rows": 5, "x.size1": 64})
    x, y, z, n = launch.arguments
    assert (launch.kernel, first(double).kernel, launch.grid) == ("k<float>", "k<double>", (2, 5, 1))
    for view in (x, y):
        assert view.members[0][1].count == 320 and [each.value for _, each in view.members[1:]] == [5, 64, 64, 1]
    assert (z.count, n.value, len(launch.buffers)) == (15, 15, 3)


@pytest.mark.parametrize(
    ("body", "fill"),
    [
        ("y[i] = x[at[i]];", Fill("randint", 0, 600)),
        ("int row = at[i]; y[i] = x[row * w + 1];", Fill("randint", 0, 100)),
        ("x[at[i]] = y[i];", Fill("permutation")),
        ("for (int j = at[i]; j < at[i + 1]; j++) y[i] += x[j];", Fill("offsets", 0, 600)),
        ("for (int j = at[i]; j < at[i + 1]; j++) y[j] = 0;", Fill("offsets", 8, 0)),
        ("__shared__ int bins[40]; y[i] = atomicAdd(&bins[at[i]], 1);", Fill("randint", 0, 40)),
        ("y[i] = x[at[i]] + x[i + at[i]];", Fill("randint", 0, 16)),
    ],
)
def test_indices_reach_what_they_index(workloads, body, fill):
    text = f"""__global__ void k(const int* at, float* x, float* y, int w) {{ int i = threadIdx.x; {body} }}
    void f(float* y) {{ int* at; float* x; cudaMalloc(&at, 33 * 4); cudaMalloc(&x, 2400);
        k<<<1, 32>>>(at, x, y, 6); }}"""
    (workload,) = workloads(text)
    indices = first(workload).arguments[0]
    assert indices.fill == fill
    assert fill.kind != "offsets" or (np.diff(generate(indices, 0)) >= 0).all()


@pytest.mark.parametrize(
    ("parameter", "value", "cause"),
    [("cudaTextureObject_t t", "tex1Dfetch<float>(t, i)", "texture"), ("float** t", "t[blockIdx.x][i]", "pointers")],
)
def test_textures_and_pointer_tables_are_profiled_but_get_no_data(workloads, parameter, value, cause):
    (workload,) = workloads(f"__global__ void k({parameter}, float* y, int n) {{ {X} if (i < n) y[i] = {value}; }}")
    found = profile(workload)
    assert found.unknown_instructions if cause == "texture" else sum(site.kind == "load" for site in found.sites) == 2
    with pytest.raises(UnsupportedError, match=cause):
        generate(first(workload).arguments[0], 0)


def test_a_caller_in_another_file_gives_the_size(tmp_path):
    text = "__global__ void k(float* a, int n) { a[n] = 0; }\nvoid run(float* a, int n) { k<<<n / 8, 8>>>(a, n); }"
    (tmp_path / "k.cu").write_text(text)
    (tmp_path / "main.cpp").write_text("void run(float* a, int n);\nint main() { int count = 640; run(0, count); }")
    for comment, count in (("", 640), ("// warpwise: count=64\n", 64)):
        (workload,) = workloads_at(Request(str(tmp_path / "k.cu"), comment + text, DEVICE, workspace=str(tmp_path)), 0)
        assert workload.sizes == ({"count": count},) and first(workload).grid == (count // 8, 1, 1)


def test_a_macro_may_declare_the_sizes(workloads):
    text = """#define SIZES(m) const int rows = m->rows; const int twice = 2 * rows;
    __global__ void k(float* a, int n) { a[n] = 0; }
    void f(Matrix* m) { SIZES(m)
        float* a = m->data; k<<<rows, 32>>>(a, twice); }"""
    (workload,) = workloads(text)
    launch = workload.launch({"rows": 9})
    assert (launch.grid, launch.arguments[1].value) == ((9, 1, 1), 18)
