"""Each way to write a launch must come to the same launch as the plain one."""

import random
import re
from contextlib import suppress

import pytest

from warpwise.domain.errors import InputError
from warpwise.gpu.catalogue import device_named
from warpwise.source.file import SourceFile
from warpwise.workload.workload import WorkloadOptions, workloads_of

KERNEL = """template <class T> __global__ void scale(T* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}
"""
WRAPPER = """template <class K, class... A> void start(K kernel, int count, A&&... rest) {
    int n = 128;
    kernel<<<(count + n - 1) / n, n>>>(std::forward<A>(rest)...);
}"""
FORMS = {
    "spaced": ("", "scale<float> << <8, 128 >> > (x, n);"),
    "after a macro of statements": (
        "#define LOCALS int a = 1; int b = 2;",
        "LOCALS\n float* y = x; scale<<<8, 128>>>(y, n);",
    ),
    "macro": ("#define GO(T, g) scale<T><<<g, 128>>>(x, n)", "GO(float, n / 125);"),
    "macro with locals": (
        "#define GO(k, ...) do { int t = 128; dim3 g((n + t - 1) / t); k<<<g, {t, 1}>>>(__VA_ARGS__); } while (0)",
        "GO(scale, x, n);",
    ),
    "macro of chevrons": ("#define SHAPE(g, b) <<< g, b >>>", "scale SHAPE(8, 128) (x, n);"),
    "macro that binds a name": (
        "#define WITH(NAME, ...) [&] { constexpr int NAME = 128; __VA_ARGS__(); }()",
        "WITH(THREADS, [&] { scale<<<8, THREADS>>>(x, n); });",
    ),
    "runtime": ("", "void* list[] = {&x, (void*)&n}; cudaLaunchKernel((void*)scale<float>, 8, dim3(128), list, 0, 0);"),
    "cooperative": (
        "",
        "void* list[2]; list[0] = &x; list[1] = &n; "
        "CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(&scale<float>), 8, 128, list));",
    ),
    "configured": (
        "",
        "cudaLaunchConfig_t c = {}; c.gridDim = 8; c.blockDim = 128; cudaLaunchKernelEx(&c, scale<float>, x, n);",
    ),
    "wrapper": (WRAPPER, "start(scale<float>, n, x, n);"),
    "wrapper of a wrapper": (
        WRAPPER + "template <void (*K)(float*, int)> void outer(float* p, int m) { start(K, m, p, m); }",
        "outer<scale<float>>(x, n);",
    ),
    "wrapper with a pointer": (
        "namespace my {"
        "void start(void (*scale)(float*, int), float* p, int m, int t = 128) { scale<<<8, t>>>(p, m); } }",
        "my::start(&scale<float>, x, n);",
    ),
}


def host(before, launch):
    main = f"int main() {{\n int n = 1000; float* x; cudaMalloc(&x, n * sizeof(float));\n {launch}\n}}"
    return SourceFile("a.cu", f"{KERNEL}{before}\n{main}")


def launches(source, position=0):
    workloads = workloads_of(source, source.kernels[position], device_named("h200"), WorkloadOptions())
    return [(each.site, launch) for each in workloads if (launch := each.launch(each.sizes[0]))]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_plain_launch(form):
    source = host(*FORMS[form])
    ((site, launch),) = launches(source)
    assert (launch.kernel, launch.grid, launch.block) == ("scale<float>", (8, 1, 1), (128, 1, 1))
    assert (launch.arguments[0].count, launch.arguments[1].value) == (1000, 1000)
    assert site.line == source.text.count("\n")
    assert site.is_written_out == (form in ("spaced", "after a macro of statements"))


def test_a_macros_conditions_choose_among_its_launches():
    source = host("#define GO if (sizeof(*x) == 4) scale<<<8, 128>>>(x, n); else scale<<<4, 256>>>(x, n)", "GO;")
    first, second = source.launches_of(source.kernels[0])
    assert (source.text_of(first.block), source.text_of(second.block)) == ("128", "256")
    assert first.node.parent.parent.type == "if_statement"


def test_a_runtime_launch_whose_arguments_are_out_of_sight_is_no_site():
    source = host("extern void** list;", "cudaLaunchKernel((void*)scale<float>, 8, 128, list, 0, 0);")
    assert source.launches_of(source.kernels[0]) == ()


def test_a_dispatch_launches_each_of_its_types():
    source = SourceFile(
        "a.cu",
        f"""#include <torch/extension.h>
        {KERNEL}
        void run(torch::Tensor x, int n) {{
            AT_DISPATCH_FLOATING_TYPES_AND(at::ScalarType::Half, x.scalar_type(), "scale", ([&] {{
                scale<scalar_t><<<(n + 255) / 256, 256>>>(x.data_ptr<scalar_t>(), n);
            }}));
        }}""",
    )
    found = launches(source)
    assert [launch.arguments[0].type for _, launch in found] == ["float", "double", "half"]
    assert found[2][1].kernel == "scale<at::ScalarType::Half>"
    assert {site.line for site, _ in found} == {9}


def test_overloads_and_specialisations_get_their_own_launches():
    source = SourceFile(
        "a.cu",
        """__global__ void k(float* x) { x[0] = 1; }
        __global__ void k(double* x) { x[0] = 2; }
        template <int N> __global__ void k(int* x) { x[0] = N; }
        template <> __global__ void k<2>(int* x) { x[1] = 3; }
        void run(float* f, const double* d, int* i) {
            k<<<1, 1>>>(f);
            k<<<1, 2>>>((double*)d);
            k<1><<<1, 3>>>(i);
            k<2><<<1, 4>>>(i);
        }""",
    )
    found = [launches(source, position) for position in range(4)]
    assert [[launch.block[0] for _, launch in each] for each in found] == [[1], [2], [3, 4], [4]]


def test_no_half_typed_launch_raises_anything_but_an_input_error():
    generator = random.Random(6)
    sites = 0
    for _ in range(400):
        parts = re.findall(r"\w+|<<<|>>>|\W", host(*generator.choice(list(FORMS.values()))).text.removeprefix(KERNEL))
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(parts))
            parts[at : at + generator.randint(0, 4)] = generator.choices(parts, k=generator.randint(0, 1))
        with suppress(InputError):
            source = SourceFile("a.cu", KERNEL + "".join(parts))
            sites += sum(len(source.launches_of(kernel)) for kernel in source.kernels)
    assert sites > 80


@pytest.mark.parametrize(
    ("macros", "opening", "closing"),
    [
        ("#define BEGIN namespace lib {\n#define END }", "BEGIN", "END"),
        ("#define BEGIN(name) namespace name { inline namespace v1 {\n#define END }}", "BEGIN(lib)", "END"),
        ("#define BEGIN namespace lib {", "BEGIN", "}"),
        ("#define END }", "namespace lib {", "END"),
    ],
)
def test_a_macro_may_open_or_close_the_kernels_namespace(macros, opening, closing):
    host = "void run(float* x) { lib::scale<float><<<8, 128>>>(x, 1000); }"
    source = SourceFile("a.cu", f"{macros}\n{opening}\n{KERNEL}{closing}\n{host}\n")
    (kernel,) = source.kernels
    assert kernel.qualified_name.startswith("lib::") and kernel.template_parameters
    assert [launch.grid for _, launch in launches(source)] == [(8, 1, 1)]
