"""Values, addresses and dependences."""

import random
from itertools import product

import pytest

from tests.rewrites.subjects import nest_of
from warpwise.ir.analysis import analyse
from warpwise.ir.building import expr
from warpwise.ir.dependence import is_parallel
from warpwise.ir.nodes import Loop
from warpwise.ir.printing import text_of
from warpwise.ir.tree import find

TOP = """#define AT(r, c) ((r) * n + (c))
constexpr int WIDE = 2 * 4;
enum { FIRST, SECOND };
__device__ int twice(int a) { const int b = a + a; return b; }
__device__ void put(float* p, int i) { p[i] = 1; }
__device__ float get(const float* p, int i) { float v = p[i]; return v; }
__device__ float total;
__device__ void count() { total += 1; }
"""


def analysis_of(body):
    return analyse(
        nest_of(f"{TOP}__global__ void k(const float* x, float* y, const int* at, int n, int m) {{ {body} }}")
    )


def parallel(body):
    analysis = analysis_of(body)
    return is_parallel(analysis, next(find(analysis.function.body, Loop)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("AT(a, SECOND)", "(m + 1) * n + 1"),
        ("twice(a) << 2", "WIDE * m + 8"),
        ("(size_t)n / 2 / m", "n / (2 * m)"),
        ("(int)ceil((float)n / 32.0f)", "(n + 31) / 32"),
        ("n & 7", "n % WIDE"),
    ],
)
def test_two_spellings_have_one_value(first, second):
    scope = analysis_of(f"int a = m + 1; y[{first}] = {second};").end
    assert scope.value(expr(first)) == scope.value(expr(second))


@pytest.mark.parametrize(
    "body",
    ["int a = m; a++;", "int a = m; m = 0;", "short a = m;", "int a = y[0]; y[0] = m;", "int a = m; int* p = &a;"],
)
def test_a_local_that_may_differ_from_its_initialiser_is_not_seen_through(body):
    scope = analysis_of(body).end
    assert text_of(scope.value(expr("a")).expr) == "a"


def test_an_address_is_seen_through_pointers_and_arrays():
    scope = analysis_of("const float* row = &x[m * n] + 1; __shared__ float tile[4][WIDE];").end
    assert scope.address(expr("row[2]")) == ("x", scope.value(expr("n * m + 3")))
    assert scope.address(expr("tile[m][n]")) == ("tile", scope.value(expr("8 * m + n")))


@pytest.mark.parametrize(
    "body",
    [
        "y[i] += get(x, i + 1);",
        "float t = x[at[i]]; y[i * m] = t;",
        "y[2 * i] = y[2 * i + 1];",
        "for (int j = 0; j < m; ++j) y[i * m + j] = 1;",
        "for (int j = 0; j < m; ++j) y[j * n + i] = 1;",
        "if (x[i] < 0) continue; atomicAdd(&y[at[i]], 1.0f);",
    ],
)
def test_independent_turns_are_parallel(body):
    assert parallel(f"for (int i = 0; i < n; ++i) {{ {body} }}")


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = y[i + 1];",
        "y[at[i]] += 1;",
        "y[i / 2] = x[i];",
        "y[0] = x[i];",
        "last = x[i];",
        "float* p = y + 1; p[i] = y[i];",
        "put(y, 0);",
        "count();",
        "if (x[i] < 0) break; y[i] = 1;",
        "y[i] = atomicAdd(y + n, 1.0f);",
        "for (int j = 0; j <= m; ++j) y[i * m + j] = i;",
        "switch (m) { case 1: y[0] = 1; }",
        'printf("%d", i);',
    ],
)
def test_dependent_turns_are_not(body):
    assert not parallel(f"float last; for (int i = 0; i < n; ++i) {{ {body} }} y[n] = last;")


def test_what_is_called_parallel_never_meets_itself():
    rng, accepted = random.Random(0), 0
    for _ in range(150):
        a, b, c, d = (rng.choice(["0", "1", "1", "2", "3", "n", "m"]) for _ in range(4))
        written, read = (f"{a} * i + {b} * j + {each}" for each in (c, rng.choice([c, d])))
        extent, step = rng.choice(["2", "3", "m"]), rng.choice([1, 1, 2])
        if not parallel(
            f"for (int i = 0; i < n; i += {step}) for (int j = 0; j < {extent}; ++j) y[{written}] = y[{read}];"
        ):
            continue
        accepted += 1
        for n, m in product(range(1, 6), repeat=2):
            turns = [{"i": i, "j": j, "n": n, "m": m} for i in range(0, n, step) for j in range(eval(extent, {"m": m}))]
            owners = {eval(written, each): each["i"] for each in turns}
            touched = ((eval(text, each), each["i"]) for each in turns for text in (written, read))
            assert all(owners.get(element, i) == i for element, i in touched), (written, read, extent, n, m)
    assert accepted >= 10
