"""Whatever is done to a spec, a comment, an expression or host code, it is read or refused with a line."""

import random
import re

import pytest

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.workload.data import generate
from warpwise.workload.formula import evaluate
from warpwise.workload.guesses import comment_for
from warpwise.workload.spec import spec_problems

ROUNDS = 300
NOISE = [
    *"{}[]()<>,;:=.+-*/%&|!?#\"'\\\0\t\r\n\x0c\u2028é",
    *["", "**", "<<", "//", "0", "-1", "1e999", "nan", "inf", "0.5", "9" * 30, "9" * 5000, "1 << 62", "True", "true"],
    *[
        "[]",
        "{}",
        "[[1]]",
        "1979-05-27",
        "grid",
        "block",
        "block.x",
        "ceil",
        "max()",
        "lambda",
        "a.b",
        "a[0]",
        "\ud800",
    ],
]
SPEC = """defines = ["A=1"]
[[kernels]]
kernel = "k"
sizes = [{ n = 64, w = 8 }]
check = { n = 7, w = 2 }
requires = "n >= w"
tolerance = 1e-4
grid = ["(n + 31) // 32", 1]
block = 32
shared_bytes = "w * 4"
args = [
  { name = "x", type = "float", count = "n", role = "in", fill = "uniform", low = -1, high = 2 },
  { name = "at", type = "int", count = "w + 1", fill = "offsets", total = "n" },
  { name = "to", type = "uint8", count = "w", fill = "randint", high = "n" },
  { name = "n", type = "int", value = "n" },
]"""
KERNEL = "__global__ void k(float* x, int* at, unsigned char* to, int n) { if (blockIdx.x < n) x[at[n]] = *to; }\n"
COMMENT = "n=1 << 10 grid=(n+255)/256, ceil(n / 512) block=(16, 16) shared_bytes=n*4"
EXPRESSION = "max(n // 3, 2 ** k) % 7 if not n > k >= 1 and sqrt(n) else ceil(log2(abs(-n << 2)) / k)"
HOST = """template <class T, int N = 2> struct P : Base { T v[N]; dim3 g; P(int n) : g(n / N, 1) { v[0] = n; } };
template <class T> using Q = P<T, 3>;
void f(float* x, at::Tensor t, int n) {
    Q<int> p(n); auto u = torch::zeros({t.size(-1), n}, t.options());
    for (int i = 1; i < n; i *= 2) switch (i) { case 4: n += sizeof(p) ? t.stride(0) : u.numel(); break; }
    assert(n % 2 == 0); cudaMalloc(&x, n << 2);
    k<<<p.g, {32, 2}, std::min(n, 64)>>>(x + p.v[0], u.data_ptr<int>(), 0, n);
}"""


def mutants(text, rounds=ROUNDS):
    generator, tokens = random.Random(0), re.findall(r"\s+|\w+|.", text)
    for _ in range(rounds):
        mutant = list(tokens)
        for index in generator.sample(range(len(tokens)), generator.randint(1, 2)):
            mutant[index] = generator.choice(generator.choice([NOISE, tokens]))
        yield "".join(mutant)


def outcomes(attempt, texts):
    found = set()
    for text in texts:
        try:
            attempt(text)
            found.add("read")
        except WarpwiseError:
            found.add("refused")
        except Exception as error:
            pytest.fail(f"{error!r} on {text[:2000]!r}")
    return found


def launch_all(found):
    for workload in found:
        comment_for(workload)
        for size in workload.sizes:
            launch = workload.launch(size) if workload.allows(size) else None
            for buffer in launch.buffers.values() if launch and not workload.shape_problem(launch) else ():
                if buffer.count is not None and buffer.count < 1000:
                    assert len(generate(buffer, 0)) == buffer.count


def test_expressions():
    def attempt(text):
        assert isinstance(evaluate(text, {"n": 12, "k": 3}), int | float)

    assert outcomes(attempt, mutants(EXPRESSION, 10 * ROUNDS)) == {"read", "refused"}


def test_specs(workloads, spec_from):
    def attempt(text):
        for problem in spec_problems("warpwise.toml", text):
            assert 1 <= problem.line <= text.count("\n") + 1
            raise problem
        launch_all(workloads(KERNEL, spec_from(text.replace("\ud800", ""))))

    assert outcomes(attempt, mutants(SPEC, 3 * ROUNDS)) == {"read", "refused"}


def test_comments(workloads):
    def attempt(text):
        try:
            found = workloads(f"\n// warpwise: {text}\n{KERNEL}")
        except InputError as error:
            assert error.line == 2 or "\0" in text or "\n" in text, error
            raise
        launch_all(found)

    texts = (text for text in mutants(COMMENT, ROUNDS // 2) if not set(text) & set("\ud800\\\r"))
    assert outcomes(attempt, texts) == {"read", "refused"}


def test_host_code(workloads):
    texts = (text for text in mutants(HOST, ROUNDS // 6) if "\ud800" not in text)
    assert "read" in outcomes(lambda text: launch_all(workloads(f"struct Base {{ int b; }};\n{KERNEL}{text}")), texts)
