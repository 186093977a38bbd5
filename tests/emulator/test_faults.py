"""Each kind of fault, and the innocent code that looks like it. A fault is expected on the line marked `//!`."""

import numpy as np
import pytest

from tests.emulator.kernels import Out, ints, launch, zeros
from warpwise.domain.errors import StepLimitError, UnsupportedError

LAST_BLOCK = """
    __shared__ bool last;
    if (t == 0) {{ y[1 + blockIdx.x] = 1; {} last = atomicAdd(y, 1) == gridDim.x - 1; }}
    __syncthreads();
    if (last && t == 0) {{
        int sum = 0;
        for (int b = 0; b < gridDim.x; b++) sum += y[1 + b]; //!
        x[0] = sum; y[0] = 0;
    }}"""
COPY = """s[t] = 0; __pipeline_memcpy_async(s + t, x + t, 4); __pipeline_commit();
    __pipeline_wait_prior({}); y[t] = s[t]; //!"""


def pair(name, kind, message, template, guilty, innocent, **shape):
    return pytest.param(kind, message, template.format(guilty), template.format(innocent), shape, id=name)


# The kernels have `x` and `y` of 64 ints, `out` of 64 that hold nothing, `n` of 64, and `s`, 64 shared ints.
PAIRS = [
    pair("read past the end", "out_of_bounds", "thread 31 of block 1 reads `x[64]`, outside its 64 elements",
         "y[i] = x[i + {}]; //!", 1, 0, grid=2, block=32),
    pair("write before the start", "out_of_bounds", "thread 0 of block 0 writes `y[-1]`", "y[t - {}] = 1; //!", 1, 0),
    pair("thread in two dimensions", "out_of_bounds", "thread (0, 8) of block (0, 0)",
         "if (blockIdx.y == 0 && threadIdx.y < {})\n y[threadIdx.y * 8 + t] = 1; //!", 9, 8,
         grid=(1, 2), block=(8, 9)),
    pair("vector over the end", "out_of_bounds", "thread 16 of block 0 reads `x[64]`",
         "if (t < {}) ((int4*)y)[t % 16] = ((int4*)x)[t]; //!", 17, 16),
    pair("atomic past the end", "out_of_bounds", "thread 63 of block 0 atomically updates `y[64]`",
         "atomicAdd(y + t + {}, 1); //!", 1, 0),
    pair("shared past the end", "out_of_bounds", "thread 63 of block 0 writes byte 256 of shared `s`",
         "s[t + {}] = t; //!\n __syncthreads(); y[t] = s[63 - t];", 1, 0),
    pair("dynamic shared too small", "out_of_bounds", "thread 32 of block 0 writes byte 128 of shared `d`",
         "extern __shared__ int d[];\n if (t < {}) d[t] = t; //!\n __syncthreads(); y[t] = d[0];", 33, 32, shared=128),
    pair("local past the end", "out_of_bounds", "thread 8 of block 0 reads byte 32 of a local array",
         "int a[8]; for (int j = 0; j < 8; j++) a[j] = x[j];\n y[t] = a[t % {}]; //!", 9, 8),
    pair("null pointer", "out_of_bounds", "thread 5 of block 0 writes through a null pointer",
         "int* p = (int*)((size_t)y * (x[t] != {}));\n p[t] = 1; //!", 5, 99),
    pair("misaligned vector", "misaligned", "thread 0 of block 0 reads 16 bytes at `x[2]`",
         "if (t < 8) ((int4*)y)[t] = ((int4*)(x + {}))[t]; //!", 2, 4),
    pair("misaligned shared", "misaligned", "thread 1 of block 0 writes 8 bytes at byte 12 of shared `s`",
         "if (t < 8) *(long long*)(s + t * {}) = n; //!\n __syncthreads(); y[t] = s[0];", 3, 2),
    pair("shared never written", "uninitialized", "thread 32 of block 0 reads byte 128 of shared `s`",
         "if (t < 32) s[t] = t; __syncthreads();\n int v = ((volatile int*)s)[t]; //!\n"
         "y[t] = t < {} ? v : 0;", 33, 32),
    pair("garbage times zero", "uninitialized", "thread 32 of block 0",
         "if (t < {}) s[t] = 0; __syncthreads();\n y[t] = isnan(__int_as_float(s[t]) * (n - 64)); //!", 32, 64),
    pair("local never written", "uninitialized", "thread 4 of block 0 reads byte 16 of a local array",
         "volatile int a[8]; for (int j = 0; j < n / 16; j++) a[j] = j;\n int v = a[t % 8]; //!\n"
         "y[t] = t % 8 < {} ? v : 0;", 5, 4),
    pair("output added to", "uninitialized", "thread 0 of block 0 reads `out[0]`",
         "out[t] = {} + x[t]; //!", "out[t]", "y[t]"),
    pair("output added to atomically", "uninitialized", "thread 0 of block 0 reads `out[0]`",
         "{} __syncthreads();\n atomicAdd(out, 1); //!", "", "if (t == 0) *out = 0;"),
    pair("copy not waited for", "uninitialized", "thread 0 of block 0 reads byte 0 of shared `s`", COPY, 1, 0,
         headers=["cuda_pipeline_primitives.h"]),
    pair("read after write, between warps", "race", "thread 0 of block 0 reads byte 252 of shared `s` and thread 63",
         "s[t] = t; {}\n y[t] = s[63 - t]; //!", "__syncwarp();", "__syncthreads();"),
    pair("write after read", "race", "thread 0 of block 0 writes byte 0 of shared `s` and thread 63 of block 0 reads",
         "s[t] = t; __syncthreads(); y[t] = s[63 - t]; {}\n s[t] = n; //!\n __syncthreads(); x[t] = s[1];",
         "", "__syncthreads();"),
    pair("within a warp", "race", "thread 0 of block 0 reads byte 4 of shared `s` and thread 1 of block 0 writes",
         "volatile int* v = s; v[t] = t; {}\n y[t] = v[t ^ 1]; //!", "", "__syncwarp();"),
    pair("half a warp in step", "race", "thread 0 of block 0 reads byte 64 of shared `s` and thread 16",
         "s[t] = t; __syncwarp(0xFFFF << (t & 16));\n y[t] = s[t ^ {}]; //!", 16, 8),
    pair("warp barrier in a branch", "race", "thread 0 of block 0 reads byte 32 of shared `s` and thread 8",
         "s[t] = t; if (t < 8) {{ __syncwarp(0xFF);\n y[t] = s[t ^ {}]; //!\n }}", 8, 4),
    pair("warp barrier after some lanes end", "race", "thread 0 of block 0 reads byte 64 of shared `s` and thread 16",
         "s[t] = t; if (t >= 16) return; {}\n y[t] = s[t + 16]; //!", "", "__syncwarp();"),
    pair("named barrier of other warps", "race", "thread 0 of block 0 reads",
         's[t / 2] = 0 * t + t / 2; asm volatile("bar.sync %0, 64;" :: "r"(1 + t / 64) : "memory");\n'
         "if (t < 64) y[t] = s[t / 2 ^ {}]; //!", 32, 16, block=128),
    pair("bytes of one word", "race", "thread 0 of block 0 reads byte 0 of shared `s`",
         "((char*)s)[t] = t; {}\n y[t] = s[t / 4]; //!", "", "__syncthreads();"),
    pair("one store, two values", "race", "thread 0 of block 0 and thread 63 of block 0 write different values",
         "y[0] = {}; //!", "t", "n"),
    pair("two stores, two values", "race", "thread 40 of block 0 writes `y[0]` and thread 0 of block 0 writes it",
         "if (t == 0) y[0] = 7; __syncwarp();\n if (t == 40) y[0] = {}; //!", 8, 7),
    pair("global within a block", "race", "thread 0 of block 0 reads `y[63]` and thread 63 of block 0 writes it",
         "y[t] = t; {}\n x[t] = y[63 - t]; //!", "", "__syncthreads();"),
    pair("between blocks", "race", "thread 0 of block 0 reads `y[32]` and thread 0 of block 1 writes it",
         "y[i] = i; __syncthreads();\n x[i] = y[i ^ {}]; //!", 32, 16, grid=2, block=32),
    pair("between blocks far apart", "race", "thread 0 of block 39 reads `y[0]` and thread 0 of block 0 writes it",
         "if (i == 0) y[0] = 1;\n if (blockIdx.x == 39 && t == 0) x[0] = y[{}]; //!", 0, 1, grid=40, block=1024),
    pair("write long after a read", "race", "thread 0 of block 39 writes `y[0]` and thread 0 of block 0 reads it",
         "if (i == 0) x[0] = y[0];\n if (blockIdx.x == 39 && t == 0) y[{}] = 1; //!", 0, 1, grid=40, block=1024),
    pair("atomic against a store", "race", "atomically updates `y[0]` and thread 0 of block 0 writes it",
         "if (t == 0) y[0] = 5; {}\n atomicAdd(y, 1); //!", "", "__syncthreads();"),
    pair("load against an atomic", "race", "thread 0 of block 0 reads byte 0 of shared `s` and thread 63",
         "s[t] = 0; __syncthreads(); atomicAdd(s, 1); {}\n y[t] = s[0]; //!", "", "__syncthreads();"),
    pair("volatile load against a store", "race", "reads `y[1]` and thread 1 of block 0 writes it",
         "{} __syncwarp(1 << t % 32);\n x[t] += ((volatile int*)y)[t ^ 1]; //!", "y[t] = n;", "x[t] = y[t];"),
    pair("last block without a fence", "race", "thread 0 of block 7 reads `y[1]`", LAST_BLOCK,
         "", "__threadfence();", grid=8),
    pair("last of many blocks without a fence", "race", "thread 0 of block 39 reads `y[1]`", LAST_BLOCK,
         "", "__threadfence();", grid=40, block=1024),
    pair("barrier in a branch", "divergent_barrier", "thread 0 of block 0 waits at a barrier that other threads",
         "if ({})\n __syncthreads(); //!\n y[i] = 1;", "t < 16", "blockIdx.x == 0", grid=2, block=32),
    pair("barrier in a loop", "divergent_barrier", "thread 32 of block 0 waits",
         "for (int j = 0; j < n / 64 + {}; j++) {{ x[t]++;\n __syncthreads(); //!\n }} y[t] = 1;", "t / 32", 1),
    pair("exit before a barrier", "divergent_barrier", "thread 0 of block 0 waits",
         "if (t < 40) {{ s[t] = t;\n __syncthreads(); //!\n y[t] = s[39 - t]; }} {}", "x[t] = 1;", ""),
    pair("barrier that too few reach", "divergent_barrier", "thread 0 of block 0 waits at a barrier that the other",
         'if (t < 32) asm volatile("bar.sync 1, {};"); //!', 64, 32),
    pair("mask names lanes elsewhere", "absent_lane", "thread 0 of block 0 names lanes in its `shfl` mask",
         "int v = t;\n if (t < 16) v = __shfl_xor_sync({}, v, 1); //!\n y[t] = v;", "~0u", "0xFFFF"),
    pair("vote names lanes elsewhere", "absent_lane", "thread 0 of block 0 names lanes in its `vote` mask",
         "int v = t;\n if (t < 16) v = __ballot_sync({}, v); //!\n y[t] = v;", "~0u", "0xFFFF"),
    pair("not in its own mask", "absent_lane", "thread 16 of block 0 is missing from its own `shfl` mask",
         "y[t] = __shfl_sync({}, t, 0); //!", "0xFFFF", "~0u"),
    pair("value from a lane that ended", "absent_lane", "thread 19 of block 0 shuffles from lane 20",
         "if (t >= 20) return;\n int v = __shfl_down_sync(~0u, t, 1); //!\n if (t < {}) y[t] = v;", 20, 19),
    pair("value from a lane on its way out", "absent_lane", "thread 19 of block 0 shuffles from lane 20",
         "if (t >= 20) {{ atomicAdd(x, 1); return; }}\n int v = __shfl_down_sync(~0u, t, 1); //!\n"
         "if (t < {}) y[t] = v;", 20, 19),
    pair("assertion", "assertion", "thread 9 of block 0 fails an assertion", "assert(x[t] != {}); //!", 9, 99,
         headers=["cassert"]),
    pair("trap", "assertion", "thread 9 of block 0 traps", "if (x[t] == {}) __trap(); //!", 9, 99),
]  # fmt: skip


def fault_of(body, **shape):
    values = {"x": ints(range(64)), "y": zeros(64), "out": Out(64), "n": np.int32(64)}
    return launch("__shared__ int s[64];\n" + body, **{"block": 64, **shape}, **values).fault


def marked_line(body):
    return body[: body.index("//!")].count("\n") + 2


@pytest.mark.parametrize(("kind", "message", "guilty", "innocent", "shape"), PAIRS)
def test_fault_and_its_innocent_twin(kind, message, guilty, innocent, shape):
    assert fault_of(innocent, **shape) is None
    fault = fault_of(guilty, **shape)
    assert fault is not None
    assert (fault.kind, fault.line) == (kind, marked_line(guilty))
    assert message in fault.message


def test_two_barriers_in_two_branches():
    fault = fault_of(
        "if (t < 32) { x[t] = 1;\n __syncthreads(); y[t] = 2; } else { y[t]++;\n __syncthreads(); x[t]--; }"
    )
    assert fault.kind == "divergent_barrier"
    assert f"wait on line {7 - fault.line}" in fault.message


@pytest.mark.parametrize("meet", ["__syncwarp();", "y[t] = __shfl_xor_sync(~0u, t, 16);"])
def test_lanes_that_meet_across_two_branches_are_unsupported_and_no_fault(meet):
    with pytest.raises(UnsupportedError, match="in two branches"):
        fault_of(f"if (t % 32 < 16) {{ s[t] = n; {meet} x[t] = 1; }} else {{ x[t]++; {meet} out[t] = s[t - 16]; }}")


@pytest.mark.parametrize("loop", ["while (x[t] < n) y[t]++;", "while (atomicAdd(y, 0) == 0) {}"])
def test_a_loop_that_never_ends_names_its_line(loop, monkeypatch):
    monkeypatch.setattr("tests.emulator.kernels.STEP_LIMIT", 1e4)
    with pytest.raises(StepLimitError, match="does not end") as caught:
        fault_of(f"out[t] = 1;\n {loop}\n out[t] = 2;")
    assert caught.value.line == 3


def test_elements_left_unwritten_are_listed():
    execution = launch("if (t % 2) y[t] = t;", y=Out(32))
    assert execution.unwritten["y"].tolist() == [True, False] * 16
