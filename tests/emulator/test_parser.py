"""Whatever is done to the PTX, it is read or refused with UnsupportedError."""

import random
import re

import pytest

from tests.emulator.kernels import compiled
from warpwise.domain.errors import UnsupportedError
from warpwise.emulator.program import Program
from warpwise.emulator.semantics.table import build_step

SOURCE = """__device__ float w[] = {1, 2}; __device__ float* ends[] = {w, w + 1};
struct S { char c; double d; };
__device__ __noinline__ S f(S s, int n) { s.d += n; s.c++; return s; }
extern "C" __global__ void k(float4* x, int n) {
    extern __shared__ float s[]; int t = threadIdx.x;
    for (int j = t; j < n; j += 32) s[j] = x[j].x * *ends[j % 2];
    __syncthreads();
    asm volatile("{ .reg .pred p; L: setp.eq.s32 p, %0, 0; @!p bra L; T: .branchtargets L, M; brx.idx %0, T; M: }"
        :: "r"(n));
    atomicAdd(&x->y, __shfl_sync(~0u, s[t], 1) + f(S{1, 2}, t).d);
    printf("%d", t);
}"""
NOISE = [*'{}[]();,:|!@+-<>=."', "", "\n", "0", "-1", "0f", "99999999999999999999", "1.5", "_", "%r1", ".b8", ".v4"]


@pytest.fixture(scope="module")
def ptx():
    return re.sub(r"//.*", "", compiled(SOURCE).ptx)


def is_read(text):
    try:
        program = Program(text, "k", "/k.cu")
        assert len(program.live_registers) == len(program.blocks)
        for instruction in program.instructions():
            build_step(instruction, program)
    except UnsupportedError:
        return False
    return True


def test_mutated_ptx(ptx):
    assert is_read(ptx)
    generator, outcomes = random.Random(0), set()
    tokens = re.findall(r"\s+|\.?[\w%$]+|.", ptx)
    solid = [index for index, token in enumerate(tokens) if not token.isspace()]
    for _ in range(800):
        mutant = list(tokens)
        for index in generator.sample(solid, generator.randint(1, 3)):
            mutant[index] = generator.choice(generator.choice([NOISE, tokens]))
        outcomes.add(is_read("".join(mutant)))
    assert outcomes == {True, False}


def test_ptx_cut_inside_the_kernel_is_refused(ptx):
    for end in random.Random(0).sample(range(ptx.index("printf", ptx.index(".entry"))), 150):
        assert not is_read(ptx[:end])
