import numpy as np
import pytest

from tests.emulator.kernels import Out, compiled, floats, ints, launch, run, zeros
from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar, Struct
from warpwise.emulator.checking.execution import execute
from warpwise.emulator.program import program_for

T = np.arange(32)


def test_vector_accesses():
    body = """int4 v = ((int4*)x)[t]; ((int4*)y)[t] = make_int4(v.w, v.z, v.y, v.x);
        char4 c = ((char4*)b)[t]; ((short2*)h)[t] = make_short2(c.x, c.w);
        double2 d = __ldg((double2*)f + t); __stcs((double2*)g + t, make_double2(d.y, d.x));"""
    x, b, f = ints(range(128)), np.arange(-64, 64, dtype=np.int8), np.arange(64.0)
    buffers = run(body, x=x, y=Out(128), b=b, h=Out(64, np.int16), f=f, g=Out(64, np.float64))
    assert (buffers["y"] == x.reshape(-1, 4)[:, ::-1].ravel()).all()
    assert (buffers["h"] == b.reshape(-1, 4)[:, ::3].ravel()).all()
    assert (buffers["g"] == f.reshape(-1, 2)[:, ::-1].ravel()).all()


def test_one_generic_load_reaches_every_space():
    before = """__constant__ int c[2] = {5, 6}; __device__ int g[2] = {7, 8};
        __device__ __noinline__ int get(const int* p) { return p[1] + 100 * __isShared(p) + 1000 * __isLocal(p); }"""
    body = """__shared__ int s[2]; extern __shared__ int d[]; int l[2] = {0, t};
        s[1] = blockIdx.x; d[1] = 20 + blockIdx.x; __syncthreads();
        const int* all[] = {c, g, s, d, l, x}; y[i] = get(all[t % 6]);"""
    y = run(body, before=before, grid=2, block=12, shared=8, x=ints([0, 9]), y=Out(24))["y"]
    assert y.tolist() == [v for b in (0, 1) for t in (4, 10) for v in (6, 8, 100 + b, 120 + b, 1000 + t, 9)]


def test_tables_with_pointers():
    before = """__device__ short a[] = {1, -2, 3}; __device__ double w[] = {.5, 1.5};
        struct Row { char tag; short* p; const char* text; };
        __device__ Row rows[] = {{1, a + 1, "ab"}, {2, a + 2, "cd"}}; __constant__ double* ends[] = {w + 1, w};"""
    body = "y[t] = rows[t].tag * 1000 + *rows[t].p + rows[t].text[1] + *ends[t];"
    assert run(body, before=before, block=2, y=Out(2, np.float64))["y"].tolist() == [1097.5, 2103.5]


def test_struct_argument_and_constant_filled_by_the_host():
    text = """__constant__ int table[2]; struct P { char c; double d; int* y; short m[3]; };
        extern "C" __global__ void k(P p) { int t = threadIdx.x; p.y[t] = p.c + p.d * p.m[t] + table[t % 2]; }"""
    kernel = compiled(text, variables=("table",))
    shorts = [(24 + 2 * n, Scalar(f"m{n}", "int16", 10 * n - 10)) for n in range(3)]
    members = (0, Scalar("c", "int8", -3)), (8, Scalar("d", "double", 1.5)), (16, Buffer("y", "int", 3, "out", None))
    table = Buffer(kernel.variables[0].symbol, "int", 2, "in", Fill("zeros"))
    call = Launch("k", (1, 1, 1), (3, 1, 1), 0, (Struct("p", 32, (*members, *shorts)),), (table,))
    execution = execute(program_for(kernel), call, {table.name: ints([100, 200])}, 1e4)
    assert execution.buffers["y"].tolist() == [82, 197, 112]


def test_arguments_that_do_not_fit_the_kernel_are_refused():
    program = program_for(compiled('extern "C" __global__ void k(int n) {}'))
    for arguments, cause in [((), "takes 1 arguments"), ((Scalar("n", "double", 1),), "is 8 bytes wide")]:
        with pytest.raises(InputError, match=cause):
            execute(program, Launch("k", (1, 1, 1), (1, 1, 1), 0, arguments), {}, 1e4)


def test_indices_in_three_dimensions():
    body = """int b = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int r = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + t; y[b * 42 + r] = __shfl_sync(~0u, r, 1);"""
    y = run(body, grid=(2, 3, 2), block=(7, 2, 3), y=Out(12 * 42))["y"]
    assert y.tolist() == ([1] * 32 + [33] * 10) * 12


def test_calls_with_structs():
    before = """struct S { signed char c; short h; float f; double d; int a[3]; bool b; };
        __device__ __noinline__ S step(S s, int n, short by) {
            if (n % 3 == 0) return s;
            s.a[n % 3] += s.c; s.h *= by; s.f += s.d; s.b = !s.b; return s;
        }
        __device__ __noinline__ int pick(S s, int n) { return s.a[n % 3]; }
        __device__ __noinline__ float4 turn(float4 v, char2 c) {
            return make_float4(v.w + c.x, v.x + c.y, v.y, v.z);
        }"""
    body = """S s = step(S{(signed char)-t, (short)t, 1, .5, {10, 20, 30}, false}, t, -2);
        y[t] = pick(s, t) + s.h + s.f + 1000 * s.b;
        float4 v = turn(make_float4(1, 2, 3, t), make_char2(-1, t)); z[t] = v.x * v.y;"""
    buffers = run(body, before=before, y=Out(32, np.float32), z=Out(32, np.float32))
    assert buffers["y"].tolist() == np.where(T % 3 == 0, 11 + T, 10 + 10 * (T % 3) - 3 * T + 1001.5).tolist()
    assert buffers["z"].tolist() == ((T - 1) * (T + 1)).tolist()


RECURSIVE = """__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    __device__ int odd(int n);
    __device__ __noinline__ int even(int n) { volatile int a[2] = {n, 1}; return n ? odd(n - 1) * a[1] + a[0] : 0; }
    __device__ __noinline__ int odd(int n) { return n ? even(n - 1) - 1 : 0; }"""


def test_recursion():
    assert run("y[t] = fib(t);", before=RECURSIVE, block=8, y=Out(8))["y"].tolist() == [0, 1, 1, 2, 3, 5, 8, 13]
    assert run("y[t] = even(2 * t);", before=RECURSIVE, y=Out(32))["y"].tolist() == (T * T).tolist()


def test_carries_between_words():
    body = """unsigned lo = x[t], hi = t;
        asm("add.cc.u32 %0, %0, 0xFFFFFFF0; addc.u32 %1, %1, 0;" : "+r"(lo), "+r"(hi));
        asm("mad.lo.cc.u32 %0, %2, %2, %0; madc.hi.u32 %1, %2, %2, %1;" : "+r"(lo), "+r"(hi) : "r"(x[t] << 14));
        asm("sub.cc.u32 %0, %0, 5; subc.u32 %1, %1, 0;" : "+r"(lo), "+r"(hi));
        y[t] = (long long)hi << 32 | lo;"""
    y = run(body, x=ints(T), y=Out(32, np.int64))["y"]
    assert y.tolist() == ((T << 32) + T + 0xFFFFFFF0 + (T << 14) ** 2 - 5).tolist()


def test_printf_is_counted_by_its_format():
    execution = launch('if (t < 5) printf("%d %f\\n", t, x[t]); if (t == 0) printf("done");', x=floats(T))
    assert (execution.fault, execution.prints) == (None, {b"%d %f\n": 5, b"done": 1})


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("y[t] = tex1Dfetch<int>(y[0], t);", "the instruction `tex.1d"),
        ("y[t] = clock();", "the register `%clock"),
        ("y[t] = *(int*)malloc(y[t]);", "`call` to `malloc`"),
        ("y[t] = even(y[t] + 1000);", "`call` nested this deep"),
        ('asm("prmt.b32.f4e %0, 1, 2, 3;" : "=r"(y[t]));', "the instruction `prmt.b32.f4e`"),
    ],
)
def test_anything_else_is_named_with_its_line(statement, named):
    before = RECURSIVE.replace("\n", "")
    with pytest.raises(UnsupportedError, match=named) as caught:
        run(f"\n{statement}", before=before, y=zeros(32))
    assert (caught.value.path, caught.value.line) == ("/k.cu", 1 if "even" in statement else 2)


def test_an_unsupported_instruction_that_no_thread_reaches_does_no_harm():
    assert run("y[t] = y[t] ? clock() : 4;", y=zeros(32))["y"].tolist() == [4] * 32
