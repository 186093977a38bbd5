"""Launches that are inferred from the host code alone."""

import random
import shutil
import subprocess

import pytest

from tests.conftest import require
from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.domain.launch import Scalar
from warpwise.workload.data import generate

KERNEL = "__global__ void k(const float* a, float* b, int n) { int i = threadIdx.x; if (i < n) b[i] = a[i]; }\n"
LAUNCH = """
    float *d_a, *d_b;
    CHECK(cudaMalloc((void**)&d_a, n * sizeof(float)));
    cudaMalloc(&d_b, 2 * n * sizeof(*d_b));
    int threads = 128;
    k<<<(n + threads - 1) / threads, threads>>>(d_a, d_b, n);
"""
CHECK = "#define CHECK(call) do { if ((call) != cudaSuccess) exit(1); } while (0)\n"


def program(start, top="", launch=LAUNCH):
    return f"{CHECK}{top}\n{KERNEL}int main(int argc, char** argv) {{\n{start}\n{launch}}}\n"


def first(workload):
    return workload.launch(workload.sizes[0])


@pytest.mark.parametrize(
    ("top", "start", "name", "value", "origin"),
    [
        ("", "int n = 1 << 20;", "n", 1 << 20, "constant"),
        ("#define N (1 << 12)", "int n = N;", "N", 4096, "constant"),
        ("namespace c { constexpr int COUNT = 5000; }", "int n = c::COUNT;", "COUNT", 5000, "constant"),
        ("enum { A = 699, COUNT };", "int n = COUNT;", "COUNT", 700, "constant"),
        (
            "#define POLL { if (cudaGetLastError()) return 1; }",
            "int n = 900; POLL // no semicolon\n if (n > 1000) { n = 5; }",
            "n",
            900,
            "constant",
        ),
        ("", "int n = argc > 1 ? atoi(argv[1]) : 1024;", "n", 1024, "constant"),
        (
            "",
            "int n = 900; for (int i = 1; i < argc; i++) if (opt(argv[i])) n = atoi(argv[++i]);",
            "n",
            900,
            "constant",
        ),
        ("", "int n = 0; if (argc > 1) n = atoi(argv[1]); else exit(1);", "n", 1 << 22, "assumed"),
        ("", "int n = 0, *d_n; cudaMemcpy(&n, d_n, 4, cudaMemcpyDeviceToHost);", "n", 1 << 22, "assumed"),
        ("", "int n = 900, *d_n; cudaMemcpy(d_n, &n, 4, cudaMemcpyHostToDevice);", "n", 900, "constant"),
        ("", 'int n = 0; scanf("%d", &n); if (n <= 0) return 1;', "n", 1 << 22, "assumed"),
        (
            "",
            "int c, n = 800; while ((c = getopt(argc, argv, s)) != -1) switch (c) {"
            " case 'n': n = atoi(optarg); break; default: return 1; }",
            "n",
            800,
            "constant",
        ),
        ("", "int n = 0; std::cin >> n;", "n", 1 << 22, "assumed"),
        ("int count; void load() { count = read(); }", "load(); int n = count;", "count", 1 << 22, "assumed"),
    ],
)
def test_everything_follows_the_size(workloads, top, start, name, value, origin):
    (workload,) = workloads(program(start, top))
    assert workload.sizes == ({name: value},) and workload.origins == {name: origin}
    launch = workload.launch({name: 300})
    a, b, n = launch.arguments
    assert (launch.grid, launch.block, n.value) == ((3, 1, 1), (128, 1, 1), 300)
    assert [(each.name, each.count, each.role) for each in (a, b)] == [("d_a", 300, "in"), ("d_b", 600, "inout")]


def test_names_survive_a_rewrite_with_fresh_locals(workloads):
    fresh = """
    const int per_thread = 4;
    const dim3 k_block(64);
    const dim3 k_grid((n + k_block.x * per_thread - 1) / (k_block.x * per_thread));
    k<<<k_grid, k_block>>>"""
    launch = LAUNCH.replace("k<<<(n + threads - 1) / threads, threads>>>", fresh)
    (workload,) = workloads(program("int n = 5000;", launch=launch))
    assert workload.sizes == ({"n": 5000},) and workload.launch({"n": 257}).grid == (2, 1, 1)


def test_a_constant_that_the_kernel_uses_is_no_size(workloads):
    text = "#define W 64\n#define H 32\n__global__ void k(int* a, int h) { a[W * h] = 0; }\n"
    (workload,) = workloads(text + "void f(int* a) { k<<<H * W, 32>>>(a, H); }")
    assert workload.sizes == ({"H": 32},) and "W" not in workload.names


def test_constants_come_from_headers_and_callers(workloads, tmp_path):
    (tmp_path / "h.h").write_text("const int T = 96;\ninline int up(int a, int b) { return (a + b - 1) / b; }\n")
    host = "void f(float* p, int n) { k<<<up(n, T), T>>>(p, p + n, n); }\nvoid g(float* q) { f(q, 960); }"
    (workload,) = workloads(f'#include "h.h"\n{KERNEL}{host}')
    launch = workload.launch({"n": 97})
    assert workload.sizes == ({"n": 960},) and launch.grid == (2, 1, 1)
    assert [(each.name, each.offset, each.role) for each in launch.arguments[:2]] == [
        ("q", 0, "inout"),
        ("q", 97, "inout"),
    ]


def test_conditions_on_sizes_choose_the_site_and_others_lead_to_it(workloads):
    host = """void f(float* a, int n, bool on) {
        if (n == 7 || broken()) return;
        int lanes = 1;
        while (lanes < n && lanes < 64) lanes *= 2;
        if (lanes < 64) k<<<1, lanes>>>(a, a, n);
        else if (on) k<<<n / 64, 64>>>(a, a, n);
    }"""
    small, large = workloads(KERNEL + host)
    assert small.launch({"n": 20}).block == (32, 1, 1) and large.launch({"n": 20}) is None
    assert small.launch({"n": 640}) is None and large.launch({"n": 640}).grid == (10, 1, 1)
    assert small.launch({"n": 7}) is None
    assert first(small) and first(large)


def test_a_switch_on_the_block_size_gives_each_case_its_own(workloads):
    text = """template <typename T, int B> __global__ void k(T* a, int n) { a[B] = n; }
    template <typename T> void f(T* a, int n, int threads) {
        switch (threads) {
            case 64: k<T, 64><<<n / threads, threads, threads * sizeof(T)>>>(a, n); break;
            case 32: k<T, 32><<<n / threads, threads, threads * sizeof(T)>>>(a, n); break;
        }
    }
    template void f<double>(double*, int, int);"""
    launches = [(each.kernel, each.block[0], each.shared_bytes) for each in map(first, workloads(text))]
    assert launches == [("k<double, 64>", 64, 512), ("k<double, 32>", 32, 256)]


def test_template_arguments_are_deduced_for_each_caller(workloads):
    text = """template <class T> __global__ void k(T* a, T x) { *a = x; }
    template <class U> void f(U* a, U x) { k<<<1, 1>>>(a, x); }
    typedef unsigned char byte;
    void g(double* d, byte* b) { f(d, 2.5); f<byte>(b, 300); }"""
    launches = [(each.kernel, each.arguments[1].value) for each in map(first, workloads(text))]
    assert launches == [("k<double>", 2.5), ("k<unsigned char>", 44)]


def test_a_loop_gives_its_first_launch_and_the_device_its_sms(workloads):
    host = """void f(float* a) {
        cudaDeviceProp p; cudaGetDeviceProperties(&p, 0);
        int sms; cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
        for (int t = 2; t < 9; t++) k<<<dim3(p.multiProcessorCount * 2, sms), {8, 4}>>>(nullptr, a, t);
    }"""
    (workload,) = workloads(KERNEL + host)
    launch = first(workload)
    assert (launch.grid, launch.block) == ((264, 132, 1), (8, 4, 1)) and workload.sizes == ({},)
    assert launch.arguments[::2] == (Scalar("a", "uint64", 0), Scalar("n", "int", 2))


def test_structs_and_device_variables(workloads):
    text = """struct View { char tag; float* data; int n; float2 s; };
    __constant__ float weights[9];
    __global__ void k(View v, float3 g, float dt) { v.data[v.n] = weights[v.tag] * g.y * dt; }
    void f(float* p, int n, float dt) {
        View v = {1, p}; v.n = n; v.s = make_float2(2, 3);
        k<<<n, 1>>>(v, {0.f, -9.5f, 0.f}, dt);
    }"""
    (workload,) = workloads(text)
    launch = workload.launch({"n": 5})
    view, gravity, dt = launch.arguments
    members = [(offset, getattr(member, "value", member.name)) for offset, member in view.members]
    assert view.size_bytes == 32 and members == [(0, 1), (8, "p"), (16, 5), (24, 2.0), (28, 3.0)]
    assert [member.value for _, member in gravity.members] == [0, -9.5, 0]
    assert dt.guessed and dt.value not in (0, 1)
    assert [(each.name, each.count) for each in launch.variables] == [("weights", 9)]


def test_what_cannot_be_launched_says_why(workloads):
    (workload,) = workloads(KERNEL + "void f(float* a, int n) { k<<<n / 32, 4096 / n>>>(a, a, n); }")
    with pytest.raises(InputError, match=r"k\.cu:2: .*division by zero"):
        workload.launch({"n": 0})
    assert "grid.x is 0" in workload.shape_problem(workload.launch({"n": 8}))
    (workload,) = workloads("__global__ void k(float** a) { **a = 0; }\nvoid f(float** a) { k<<<1, 1>>>(a); }")
    with pytest.raises(UnsupportedError, match="holds pointers"):
        generate(first(workload).arguments[0], 0)


@pytest.mark.parametrize("start", ["int n = 2; while (true) n += 2;", "int n = spin(5);"])
def test_host_code_that_never_ends_leaves_the_name_free(workloads, start):
    (workload,) = workloads(program(start, "int spin(int x) { return spin(x) + spin(x) + spin(x) + spin(x); }"))
    assert set(workload.origins.values()) == {"assumed"} and first(workload)


def test_deep_nesting_is_refused(workloads):
    with pytest.raises(InputError, match="too deeply"):
        workloads(program(f"int n = {'1 + ' * 3000}1;"))


def test_integer_arithmetic_agrees_with_a_c_compiler(workloads, tmp_path):
    require(shutil.which("g++"), "g++ is not on PATH")
    rng = random.Random(2)

    def expression(depth):
        if depth == 0:
            return rng.choice(["7", "(-13)", "3u", "0xfffffff0", "5000000000", "9ull", "sizeof(short)", "017"])
        left, right = expression(depth - 1), expression(rng.randrange(depth))
        cast = rng.choice(["int", "unsigned", "short", "unsigned char", "long long"])
        op = rng.choice(["+", "-", "*", "&", "^", "<", "==", "&&"])
        forms = [f"({left} {op} {right})", f"({left} / ({right} | 1))", f"({left} % ({right} | 1))", f"({left} >> 3)"]
        return rng.choice([*forms, f"(({cast}){left})", f"(~{left})", f"({right} ? {left} : {expression(depth - 1)})"])

    cases = [expression(3) for _ in range(150)]
    prints = "".join(f'printf("%lld\\n", (long long){case});' for case in cases)
    (tmp_path / "c.cpp").write_text(f"#include <cstdio>\nint main() {{ {prints} }}")
    subprocess.run(["g++", "-w", "-fwrapv", "c.cpp", "-o", "c"], cwd=tmp_path, check=True)
    expected = subprocess.run([tmp_path / "c"], capture_output=True, text=True, check=True).stdout.split()
    parameters = ", ".join(f"long long p{index}" for index in range(len(cases)))
    (workload,) = workloads(f"__global__ void k({parameters}) {{}}\nvoid f() {{ k<<<1, 1>>>({', '.join(cases)}); }}")
    values = [each.value for each in first(workload).arguments]
    assert list(zip(cases, values, strict=True)) == list(zip(cases, map(int, expected), strict=True))


def test_a_launch_through_a_function_pointer_gives_a_shape_but_no_site(workloads):
    (workload,) = workloads(KERNEL + "void f(float* a, int n) { auto p = &k; p<<<n / 8, 8>>>(a, a, n); }")
    assert workload.site is None and workload.launch({"n": 64}).grid == (8, 1, 1)


def test_a_variable_that_must_equal_a_size_follows_it(workloads):
    launch = LAUNCH.replace("2 * n", "m")
    (workload,) = workloads(program("int n = 640, m = 640; if (n != m) exit(1);", launch=launch))
    assert workload.sizes == ({"n": 640},) and workload.launch({"n": 9}).buffers["d_b"].count == 9


@pytest.mark.parametrize(
    ("top", "start", "blocks"),
    [
        ("", "int t = 128; auto up = [&](int a) { return (a + t - 1) / t; }; int g = up(n);", 8),
        ("struct D { int w, h; int all() const { return w * rows(); } int rows() { return h; } };",
         "D d{n, 3}; int g = d.all();", 3000),
        ("", "int g = std::clamp(cuda::ceil_div(n, 64), 1, std::numeric_limits<short>::max());", 16),
        ("const float table[] = {1, 2, 3};", "double a[5]; int g = sizeof(a) / sizeof(a[0]) + sizeof(table);", 17),
        ("", "int g; cudaOccupancyMaxActiveBlocksPerMultiprocessor(&g, k, 256, 0);", 8),
    ],
)  # fmt: skip
def test_lambdas_methods_and_library_calls(workloads, top, start, blocks):
    (workload,) = workloads(f"{top}\n{KERNEL}void f(float* p, int n) {{ {start} k<<<g, 32>>>(p, p, n); }}")
    assert workload.launch({"n": 1000}).grid == (blocks, 1, 1)


def test_a_launch_that_our_guesses_make_divide_by_zero_gives_way_to_the_others(workloads):
    text = f"""{KERNEL}
    void fine(float* a) {{ k<<<1, 32>>>(a, a + 32, 32); }}
    void odd(float* a, int n, int m) {{ k<<<n, 32>>>(a, a + 32, 64 / (n * m - m * n)); }}"""
    fine, odd = workloads(text)
    assert first(fine).grid == (1, 1, 1)
    assert first(odd) is None


def test_a_caller_that_passes_a_placeholder_to_divide_by_gives_way_to_the_others(workloads):
    text = f"""{KERNEL}
    void run(float* a, int parts) {{ k<<<parts + 1, 32>>>(a, a + 32, 64 / parts); }}
    int main() {{ float* a; run(a, 0); run(a, 2); }}"""
    assert [first(each).grid for each in workloads(text)] == [(3, 1, 1)]
