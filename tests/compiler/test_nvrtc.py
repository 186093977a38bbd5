import os
import re
import subprocess
import sys

import pytest

from tests.corpus import ALL_FAMILIES, family_file, recorded_launches
from warpwise.compiler import nvrtc, precompiled
from warpwise.compiler.nvrtc import compile_kernel, compiler_version
from warpwise.domain.errors import CompileError, InputError
from warpwise.domain.kernel import BuildFlags, DeviceCode
from warpwise.source.file import SourceFile, read_source


def build(text, name="k", path="a.cu", **flags):
    file = SourceFile(str(path), text, BuildFlags(**flags))
    return compile_kernel(file.device_code(file.kernel_named(name.partition("<")[0]), name), name, "sm_90")


def opcodes(ptx):
    return sorted(re.findall(r"^\s+(?:@\S+ )?([a-z][\w.]*)\s.*;$", ptx, re.MULTILINE))


def test_the_version_is_reported():
    assert compiler_version().startswith("NVRTC 13.")


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_each_family_compiles_with_the_recorded_parameters(family):
    launch = next(row for row in recorded_launches().values() if row["file"].startswith(f"{family}/"))
    path = family_file(*launch["file"].split("/"))
    compiled = build(read_source(path), launch["kernel"], path)
    assert f".entry {compiled.symbol}(" in compiled.ptx
    assert compiled.cubin.startswith(b"\x7fELF") and compiled.registers > 0
    assert [each.is_pointer for each in compiled.parameters] == ["count" in each for each in launch["args"]]


def test_parameter_types_come_from_the_compiler():
    text = """#include <cuda_fp16.h>
#define WIDTH 4
typedef unsigned short Index;
enum class Mode : char { A };
struct Pair { int a; double b; };
struct Opaque;
namespace n { constexpr int two = 2;
template <class T, int N> __global__ void k(const T* __restrict__, Index, half2*, const float4*, float2, Pair,
    void*, Mode, const int (*)[N], float**, size_t, bool, Opaque*, volatile unsigned*) {} }
"""
    compiled = build(text, "n::k<double, WIDTH * n::two>")
    assert [tuple(vars(each).values()) for each in compiled.parameters] == [
        (8, "double", True, True, 8),
        (2, "uint16", False, False, 0),
        (8, "half", True, False, 4),
        (8, "float", True, True, 16),
        (8, None, False, False, 0),
        (16, None, False, False, 0),
        (8, None, True, False, 0),
        (1, "int8", False, False, 0),
        (8, "int", True, True, 32),
        (8, None, True, False, 8),
        (8, "uint64", False, False, 0),
        (1, "bool", False, False, 0),
        (8, None, True, False, 0),
        (8, "unsigned", True, False, 4),
    ]
    assert "__ww" not in compiled.ptx


def test_variables_that_the_host_fills_are_listed():
    compiled = build("""struct P { int a, b; };
namespace n { __constant__ float2 weights[3][2], unused; }
static __device__ unsigned counter;
__constant__ int given[2] = {1, 2};
__constant__ P pair;
__global__ void k(float* a, int i) { a[0] = n::weights[i][0].x + given[i] + pair.b + atomicAdd(&counter, 1); }
""")
    assert [(each.name, each.value_type, each.count, each.is_constant) for each in compiled.variables] == [
        ("n::weights", "float", 12, True), ("counter", "unsigned", 1, False), ("pair", None, 8, True),
    ]  # fmt: skip
    assert all(each.symbol in compiled.ptx for each in compiled.variables)


def test_resources_are_read():
    compiled = build("""__global__ void __launch_bounds__(1024, 2) k(float* a, int n) {
    __shared__ float tile[100];
    float held[64];
    _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = a[i * n + threadIdx.x];
    tile[n] = 1; a[n] = 2; __syncthreads();
    _Pragma("unroll") for (int i = 0; i < 64; ++i) a[i + threadIdx.x] = held[i] * tile[i];
}""")
    assert (compiled.registers, compiled.static_shared_bytes) == (32, 400)
    assert compiled.spill_bytes > 0 and compiled.local_bytes > 0


SNIPPETS = {
    "class with host members": """#include <iostream>
struct V { float x; V() : x{0} { std::cout << 1; } void show() const { std::cout << x; }
  public: __device__ float get() const; __device__ V(float y) : x{y} {} };
__device__ float V::get() const { return x; }
__device__ V operator+(V a, const V& b) { return V(a.x + b.x); }
std::ostream& operator<<(std::ostream& out, V v) { return out; }
__global__ void k(V* v, float* a) { *a = (v[0] + v[1]).get(); }""",
    "host names that a kernel reuses": """#include <vector>
std::vector<int> a(3); int n = atoi("1"); float f(float x) { return missing(x); }
__global__ void k(float* a, int n) { float f = n; *a = f; }""",
    "vector operators": """inline __device__ float2 operator*(float s, float2 b) { return make_float2(s * b.x, s); }
__global__ void k(float* a) { *a = (2 * make_float2(*a, 1)).x; }""",
    "macros that declare": """#define BEGIN namespace lib {
#define END }
#define OP(name, op) __device__ int name##_of(int a, int b) { return a op b; } __device__ int name##2() { return 2; }
#define HD __host__ __device__
#define CAT(a, b) a##b
#define SIZE_X 3
BEGIN OP(sum, +) HD int one() { return 1; } END
using namespace lib;
__global__ void k(int* a) { *a = sum2() + one() + CAT(SIZE, _X); }""",
    "a macro that declares more than is used": """template <class T> struct Padded { T x, unused; };
#define ALIASES(T) using plain_##T = T; using padded_##T = Padded<T>;
ALIASES(int)
__global__ void k(plain_int* a) { *a = 1; }""",
    "types": """typedef struct { int x; } A, *PA; enum { ONE = 1, TWO }; typedef int (*Fn)(int);
template <class T> struct Wide { using type = T; }; template <> struct Wide<int> { using type = long; };
template <class T> constexpr T zero = T(0); struct B : Wide<int>, A {}; static const int table[] = {1, 2};
union U { int i; float f; }; using Alias = U; struct __align__(16) Q { int q; };
__global__ void k(PA a, Fn, B* b, Alias u, Q) { Wide<int>::type w = TWO; a->x = w + zero<int> + table[1] + u.i; }""",
    "tagged types": """typedef struct node_t { int x; } Node; typedef enum kind_t { LEAF = 3 } Kind;
static struct { Unknown u; } host_only; template <class T> struct Box { T v; void show() { std::cout << v; } };
__global__ void k(Node* a, Box<int> b) { static int s; a->x = LEAF + b.v + s; }""",
    "namespaces": """namespace unused { void f(); } using namespace unused; using namespace std; using std::vector;
namespace { namespace in { __device__ int g() { return 1; } } } namespace alias = in; using alias::g;
__global__ void k(int* a) { *a = g() + max(1, *a); }""",
    "overloads and prototypes": """__global__ void k(int*); __device__ int later(int);
__global__ void k(int* a) { *a = later(*a); } __global__ void k(float* a) { broken }
__device__ int later(int x) { return x + 1; }""",
    "standard library": """#include <algorithm>
#include <cassert>
#include <cfloat>
#include <cstdint>
__global__ void k(float* a, uint32_t n, std::int64_t m) {
    assert(n < INT_MAX); printf("caf\udce9 %d", (int)offsetof(float2, y));
    *a = std::max(FLT_MAX, std::sqrt(*a)) + INFINITY + M_PI + sqrt(n) + fmax(*a, 0.0) + std::min(m, 1L) + NAN;
    a[1] = std::isnan(*a) + std::abs(*a) + std::pow(2, n) + fma(*a, 2, 1.0); }""",
    "traits": """#include <limits>
#include <type_traits>
__global__ void k(float* a) { __shared__ std::aligned_storage<8, 8>::type room;
    if constexpr (std::is_same_v<int, int>) *a = std::numeric_limits<float>::lowest(); }""",
    "cub": """#include <cub/cub.cuh>
__global__ void k(float* a) { using R = cub::BlockReduce<float, 64>;
    __shared__ R::TempStorage t; *a = R(t).Sum(*a); }""",
    "groups": """#include <cooperative_groups/reduce.h>
using namespace cooperative_groups;
__global__ void k(int* a) { *a = reduce(tiled_partition<32>(this_thread_block()), *a, plus<int>()); }""",
    "what only nvcc reads": """const float two = 2; const float half_of = 1 / two; typedef float2 Pair;
#define UNIT (Pair){1, 0}
struct P { __extension__ union { int a; float b; }; int c; }; __constant__ P start = {.a = 1, .c = 2};
__device__ Pair flip(Pair p) { if (p.x) { return(Pair){p.y, p.x}; } return UNIT; }
__global__ void k(Pair* a) { cudaGridDependencySynchronize(); a->x = flip(a[1]).x * half_of + start.c; }""",
    "a host library with the same names": """namespace lib { struct count { std::string s; }; }
namespace mine { inline namespace v1 { __device__ int one() { return 1; } } __device__ int two() { return one() * 2; } }
__global__ void k(int* a) { int count = mine::two(); *a = count; }""",
    "cufft's types": "#include <cufft.h>\n__global__ void k(cufftComplex* a) { *a = cuConjf(a[1]); }",
    "managed": "__managed__ int m; __device__ __managed__ int n; __global__ void k(int* a) { *a = m + n; }",
    "thrust's complex": """#include <thrust/complex.h>
__global__ void k(thrust::complex<float>* a) { *a = thrust::conj(a[1]) * a[2]; }""",
    "pipeline": """#include <cuda_pipeline.h>
__global__ void k(uint64_t* a) { __pipeline_commit(); *a = 1; }""",
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_real_code_compiles(name):
    assert "st.global" in build(SNIPPETS[name]).ptx


def test_a_specialisation_is_chosen_over_its_template():
    text = """template <int N> __global__ void k(int* a) { *a = 111; }
template <> __global__ void k<2>(int* a) { *a = 222; }"""
    for name, value in (("k<1>", "111"), ("k<2>", "222")):
        compiled = build(text, name)
        assert value in compiled.ptx.partition(f".entry {compiled.symbol}")[2].partition("ret;")[0]


@pytest.mark.parametrize(
    "expression",
    [
        "pow(*d, 2)",
        "pow(*f, 2)",
        "std::pow(*f, n)",
        "pow(*f, 2.0)",
        "pow(*f, *f)",
        "exp(*f) + fmax(*f, 0.0f) + INFINITY",
    ],
)
def test_maths_compiles_as_nvcc_compiles_it(nvcc, tmp_path, expression):
    text = f"#include <cmath>\n__global__ void k(double* d, float* f, int n) {{ *d = {expression}; }}\n"
    (tmp_path / "a.cu").write_text(text)
    subprocess.run([nvcc, "-arch=sm_90", "-lineinfo", "-ptx", "a.cu"], cwd=tmp_path, check=True)
    assert opcodes(build(text).ptx) == opcodes((tmp_path / "a.ptx").read_text())


@pytest.mark.parametrize("call", ["sqrt(n)", "fmax(*f, 0.0)", "std::min(n, 1)", "pow(*f, n) + std::sqrt(*f)"])
def test_calls_that_plain_nvcc_refuses_are_flagged(nvcc, tmp_path, call):
    text = f"#include <algorithm>\n#include <cmath>\n__global__ void k(float* f, int n) {{ *f = {call}; }}\n"
    (tmp_path / "a.cu").write_text(text)
    is_refused = subprocess.run([nvcc, "-ptx", "a.cu"], cwd=tmp_path, capture_output=True).returncode != 0
    assert build(text).needs_relaxed_constexpr == is_refused


def test_lines_keep_their_numbers_in_errors_and_ptx(tmp_path):
    header, path = tmp_path / "h é.cuh", tmp_path / "a (1).cu"
    text = '/* one\ntwo */\n#include "h é.cuh"\n__global__ void k(int* a) {\n    *a = f(*a);\n}\n'
    header.write_text("\n__device__ int f(int x) {\n    return x * x;\n}\n")
    ptx = build(text, path=path).ptx
    assert re.search(r"\.loc\s+1 5 ", ptx) and re.search(r"\.loc\s+2 3 ", ptx)
    with pytest.raises(CompileError, match='"b" is undefined') as caught:
        build(text.replace("*a =", "*b ="), path=path)
    assert (caught.value.path, caught.value.line) == (str(path), 5)
    header.write_text("\n__device__ int f(int x) {\n    return y;\n}\n")
    with pytest.raises(CompileError) as caught:
        build(text, path=path)
    assert (caught.value.path, caught.value.line) == (str(header), 3)


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("template <int N> __global__ void k() {}", "k<M>", 'cannot compile k<M>: identifier "M" is undefined'),
        ("__global__ void k(int* a) { __shared__ int s[99999]; s[*a] = 1; *a = s[1]; }", "k", "too much shared"),
        ('#include "gone.h"\n__global__ void k(Real* a) { *a = 1; }', "k", "a.cu:2: .*not found: gone.h"),
        ("__global__ void k(Node* a) {}", "k", 'a.cu:1: identifier "Node" is undefined$'),
        ('constexpr int T = 3;\nstatic_assert(T % 2 == 0, "odd");\n__global__ void k() { T; }', "k", "a.cu:2: .*odd"),
        ("__device__ int f();\n__global__ void k(int* a) { *a = f(); }", "k", "_Z1fv is defined in another file"),
        ("texture<float, 1> t;\n__global__ void k(float* a) { *a = tex1Dfetch(t, 0); }", "k", "a.cu:2: t is a texture"),
        ("__global__ void j() {}\n__global__ void k() { j<<<1, 1>>>(); }", "k", "launches kernels itself"),
    ],
)
def test_a_failure_names_its_cause(text, name, cause):
    with pytest.raises(CompileError, match=cause):
        build(text, name)


def test_defines_are_values_and_never_options():
    text = "__global__ void k(float* a) { *a = *a / T; }"
    assert "div.rn" in build(text, defines=("T=3.0f", "X=1 --use_fast_math")).ptx
    for define in ("--use_fast_math", "X=1\n#include <x>", "X=\\", ""):
        with pytest.raises(InputError, match="NAME=VALUE"):
            compile_kernel(DeviceCode("a.cu", text, (define,)), "k", "sm_90")
    with pytest.raises(InputError, match="only for sm_"):
        compile_kernel(DeviceCode("a.cu", text), "k", "sm_90 -G")


def test_ndebug_removes_assertions():
    text = "#include <assert.h>\n__global__ void k(int n) { assert(n); }"
    assert "__assertfail" in build(text).ptx
    assert "__assertfail" not in build("#define NDEBUG\n" + text).ptx


def test_code_that_only_moved_is_not_compiled_again(monkeypatch):
    text = "__device__ int moved(int x) { return x * 7; }\n__global__ void k(int* a) {\n a[0] = moved(a[1]);\n}\n"
    shifted = SourceFile("a.cu", "// new\n\n" + text.replace("\n", "\n\n", 2))
    code, first = shifted.device_code(shifted.kernels[0]), SourceFile("a.cu", text)
    expected = nvrtc._compile(code, "k", "sm_90")
    assert compile_kernel(first.device_code(first.kernels[0]), "k", "sm_90").ptx != expected.ptx
    monkeypatch.delattr(nvrtc.toolchain, "run")
    assert compile_kernel(code, "k", "sm_90").ptx == expected.ptx


def test_equal_code_is_compiled_once():
    assert build("__global__ void k() {} // one") is build("__global__ void k() {}\nvoid host() {}")


def test_compiling_goes_on_after_the_precompiled_headers_are_dropped(monkeypatch):
    monkeypatch.setattr(precompiled, "MAX_BYTES", 0)
    for value in (11, 12, 13):
        assert (
            f", {value};" in build(f"#include <cuda_fp16.h>\n__global__ void k(int* a, half) {{ *a = {value}; }}").ptx
        )


@pytest.mark.parametrize("is_writable", [True, False])
def test_precompiled_headers_leave_nothing_behind(tmp_path, is_writable):
    home = tmp_path / "home"
    if is_writable:
        (home / "precompiled" / "999999999-killed").mkdir(parents=True)
    else:
        home.touch()
    script = (
        "from warpwise.compiler.nvrtc import DeviceCode, compile_kernel\n"
        "compile_kernel(DeviceCode('a.cu', '__global__ void k(half*) {}', headers=('cuda_fp16.h',)), 'k', 'sm_90')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env={**os.environ, "WARPWISE_HOME": home}, check=True)
    assert {path.name for path in tmp_path.rglob("*")} == ({"home", "precompiled"} if is_writable else {"home"})


def test_a_header_without_a_guard_may_be_included_twice(tmp_path):
    (tmp_path / "size.h").write_text("#define SIZE 48\n")
    text = '#include "size.h"\n#include "size.h"\n__global__ void k(int* x) { *x = SIZE; }\n'
    assert ", 48;" in build(text, path=tmp_path / "a.cu").ptx


def test_128_bit_integers_compile():
    assert "mul.hi.u64" in build("__global__ void k(size_t* x) { *x = (unsigned __int128)x[0] * x[1] >> 64; }").ptx
