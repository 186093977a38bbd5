"""The techniques that change a thread's arithmetic and where it keeps values, and leave the threads as they are."""

import random

import pytest

from tests.rewrites.subjects import assert_equivalent, first, proposals, subject_of
from warpwise.rewrites.registry import TECHNIQUES

LOOP = "for (int j = 0; j < m; ++j)"
LAUNCH = "k<<<(n + 63) / 64, 64>>>(x, y, n, m);"
HELPERS = """#define FIRST y[0]
#define SHARED 0.1
#define SQUARE(v) ((v) * (v))
__device__ float peek(const float* p) { return p[0]; }"""


def kernel(body, top="", launch=LAUNCH, type="float"):
    parameters = f"(const {type}* x, {type}* y, int n, int m)"
    return (
        f"{top}\n__global__ void k{parameters} {{\n"
        f"    int i = blockIdx.x * blockDim.x + threadIdx.x;\n    if (i >= n) return;\n    {body}\n}}\n"
        f"void run{parameters} {{ {launch} }}\n"
    )


def on_one_line(text):
    return " ".join(text.split())


def assert_gives(technique, before, after, top=HELPERS, type="float"):
    assert after in on_one_line(first(technique, kernel(before, top, type=type)).text)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{LOOP} y[i] += x[j];", f"float acc = 0.0f; {LOOP} acc += x[j]; if (m > 0) y[i] += acc;"),
        (f"{LOOP} if (j == i) y[0] += x[j];", "if (acc != 0.0f) y[0] += acc;"),
        (f"{LOOP} y[i] *= x[j];", f"if (m > 0) {{ float acc = y[i]; {LOOP} acc *= x[j]; y[i] = acc; }}"),
        (f"y[i] *= 2; {LOOP} y[i] += x[j]; y[i] /= 3;", f"acc = y[i] * 2; {LOOP} acc += x[j]; y[i] = acc / 3;"),
        (f"{LOOP} {{ int at = 2 * i; y[at] += x[j]; }}", "y[2 * i] += acc;"),
        (f"{LOOP} {{ y[i] += x[j]; y[n + i] -= x[j]; }}", "if (m > 0) { y[i] += y_i; y[n + i] += y_acc1; }"),
    ],
)
def test_accumulators_touch_memory_only_where_the_loop_did(before, after):
    assert_gives("accumulate_in_register", before, after)


@pytest.mark.parametrize(
    "body",
    [
        f"{LOOP} y[i] += y[j];",
        f"{LOOP} y[i + j] += x[j];",
        f"{LOOP} {{ y[i] += x[j]; i++; }}",
        f"{LOOP} {{ y[i] += x[j]; y[i + m / 2] *= 2; }}",
        f"float* p = y; {LOOP} y[i] += p[j];",
        f"float& r = y[i]; {LOOP} y[i] += r;",
        f"auto own = [&] {{ return y[i]; }}; {LOOP} y[i] += own();",
        f"volatile float* p = y; {LOOP} p[i] += x[j];",
        f"{LOOP} y[i] += peek(y);",
        f"{LOOP} y[i] += FIRST;",
        f"{LOOP} {{ y[i] += x[j]; __syncthreads(); }}",
        f"{LOOP} {{ y[i] += x[j]; atomicAdd(y + n, 1.0f); }}",
        f"{LOOP} {{ y[i] += x[j]; if (x[j] < 0) return; }}",
        f"{LOOP} if (j == i) y[0] = x[j];",
        f"{LOOP} {{ if (j != i) continue; y[0] *= x[j]; }}",
    ],
)
def test_memory_that_others_may_see_stays_in_memory(body):
    assert proposals("accumulate_in_register", kernel(body, HELPERS)) == []


def test_overlap_is_proved_or_stated():
    body = f"{LOOP} y[i] += x[j];"
    allocated = f"float *x, *y; cudaMalloc(&x, 4 * m); cudaMalloc((void**)&y, 4 * n); {LAUNCH}"
    assert first("accumulate_in_register", kernel(body)).assumes == ("y does not overlap x",)
    assert first("accumulate_in_register", kernel(body).replace("* y", "* __restrict__ y")).assumes == ()
    assert first("accumulate_in_register", kernel(body, launch=f"{{ {allocated} }}")).assumes == ()
    assert first("accumulate_in_register", kernel(body, launch=f"{{ {allocated} y = x; {LAUNCH} }}")).assumes
    unseen = f"{{ {allocated}\n#ifdef IN_PLACE\n{LAUNCH.replace('(x, y', '(y, y')}\n#endif\n}}"
    assert first("accumulate_in_register", kernel(body, launch=unseen)).assumes == ("y does not overlap x",)
    twice = subject_of(kernel(body, launch=LAUNCH.replace("(x, y", "(y, y")))
    assert list(TECHNIQUES["accumulate_in_register"].propose(twice)) == []
    assert list(TECHNIQUES["restrict_pointers"].propose(twice)) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y[i] = 1.0 / pow(x[i], 2);", "y[i] = 1.0f / (x[i] * x[i]);"),
        ("y[i] = std::sqrt(x[i] + 1e-3) * -2.;", "y[i] = sqrtf(x[i] + 1e-3f) * -2.f;"),
        ("y[i] = pow(exp(x[i]), 2.0);", "y[i] = squared(expf(x[i]));"),
        ("y[i] = x[i] > 0.5 ? M_PI : SHARED;", "y[i] = x[i] > 0.5f ? (float)M_PI : (float)SHARED;"),
        ("y[i] = SQUARE(x[i] - 0.1);", "y[i] = SQUARE(x[i] - 0.1f);"),
        ("atomicAdd(y, 0.1 * x[i]);", "atomicAdd(y, 0.1f * x[i]);"),
    ],
)
def test_float_forms(before, after):
    assert_gives("single_precision", before, after)


def test_a_type_that_another_build_may_widen_is_narrowed_to_by_name():
    top = "#ifdef WIDE\ntypedef double T;\n#else\ntypedef float T;\n#endif"
    assert_gives("single_precision", "y[i] = exp(0.1 * x[i]) / sqrt(n);", "exp((T)0.1 * x[i]) / sqrt((T)n);", top, "T")


@pytest.mark.parametrize(
    "text",
    [
        kernel("y[i] = 0.5 * x[i];", type="double"),
        kernel("double s = x[i]; y[i] = s * s;", type="double"),
        kernel("y[i] = x[(int)(i * 0.1)];"),
        kernel("y[i] = x[i] == 0.1;"),
        kernel("double root = sqrt((double)i); int j = root; y[i] = x[j];"),
        kernel("y[i] = x[i] * 1e-300 * 1e300;"),
        kernel("double s = x[i]; y[i] = __double2hiint(s);"),
        kernel("extern __shared__ double s[]; s[threadIdx.x] = x[i]; y[i] = s[threadIdx.x];"),
    ],
)
def test_what_needs_doubles_keeps_them(text):
    assert proposals("single_precision", text) == []


def test_double_locals_change_only_in_the_second_proposal():
    careful, bold = proposals("single_precision", kernel("double s = 0.1 * x[i]; y[i] = s * 2.0; y[i] *= 0.3;"))
    assert "double s = 0.1 * x[i]; y[i] = s * 2.0; y[i] *= 0.3f;" in on_one_line(careful.text)
    assert "float s = 0.1f * x[i]; y[i] = s * 2.0f; y[i] *= 0.3f;" in on_one_line(bold.text)


def test_a_sum_that_is_stored_as_a_double_stays_one():
    text = kernel(f"double s = 0; {LOOP} {{ double d = x[j] - 0.5; s += d * d; }} y[i] = s;")
    after = on_one_line(first("single_precision", text.replace("float* y", "double* y")).text)
    assert "double s = 0;" in after
    assert "float d = x[j] - 0.5f;" in after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y[i] = powf(x[i], -2) + powf(x[i], 0.5f);", "1.0f / (x[i] * x[i]) + sqrtf(x[i]);"),
        ("y[i] = powf(2, x[i]);", "exp2f(x[i]);"),
        ("float s = x[i]; y[i] = m / powf(s, 1.5f);", "m * cubed(rsqrtf(s));"),
        ("float s = x[i]; y[i] = m / (s * sqrtf(s));", "m * cubed(rsqrtf(s));"),
        ("float r = sqrtf(x[i]); float r3 = r * r * r; y[i] = m / r3;", "y[i] = m * inv_r * inv_r * inv_r;"),
        ("y[i] = x[i] / 9.0f + x[i] / 4;", "x[i] * (1.0f / 9.0f) + x[i] / 4;"),
        (f"{LOOP} y[i * m + j] /= x[i];", f"float inv_x = m > 0 ? 1.0f / x[i] : 0; {LOOP} y[i * m + j] *= inv_x;"),
        ("y[i] = sinf(x[i]) * cosf(x[i]);", "sincosf(x[i], &sine, &cosine); y[i] = sine * cosine;"),
        ("y[i] = x[(i + 1) % n] - x[(i + n - 1) % n];", "x[wrapped(i + 1, n)] - x[wrapped(i - 1, n)];"),
    ],
)
def test_cheaper_forms(before, after):
    assert_gives("reduce_strength", before, after)


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = powf(x[i], m);",
        "y[i] = floorf(x[i] / 3.0f);",
        "float t = x[i] / 3.0f; int bin = t; y[bin] = 1;",
        f"float s = 1; {LOOP} {{ y[i] = x[j] / s; s += 1; }}",
        f"float s = 1; float& r = s; {LOOP} {{ y[i] = x[j] / s; r += 1; }}",
        f"{LOOP} y[j] = x[j] / y[0];",
        f"{LOOP} if (j == i) y[j] = 1 / x[i + 1];",
        "float a = x[i]; float s = sinf(a); a *= 2; y[i] = s * cosf(a);",
        "y[i] = x[(i + 2) % n] + x[(i - 1) % n] + x[(i + 1) % m];",
    ],
)
def test_arithmetic_that_has_no_safe_cheaper_form(body):
    assert proposals("reduce_strength", kernel(body)) == []


@pytest.mark.parametrize(
    "body",
    [
        f"{LOOP} y[i * m + j] = expf(x[j]);",
        f"{LOOP} y[j] = expf(y[0]);",
        f"{LOOP} if (j == i) y[j] = expf(x[i + 1]);",
        f"__shared__ float s; if (!threadIdx.x) s = x[0]; {LOOP} {{ __syncthreads(); y[i * m + j] = expf(s); }}",
    ],
)
def test_what_may_change_or_may_not_exist_stays_in_its_loop(body):
    assert proposals("hoist_invariants", kernel(body)) == []


def test_a_buffer_that_threads_pass_values_through_is_not_restricted():
    assert proposals("restrict_pointers", kernel("y[i] = x[i]; __syncthreads(); y[n + i] = y[i ^ 1];")) == []


def test_fast_intrinsics_spare_negative_bases_and_bins():
    body = "y[(int)(x[i] / m)] = powf(x[i], 2) * logf(x[i]);"
    assert_gives("fast_intrinsics", body, "y[(int)(x[i] / m)] = x[i] * x[i] * __logf(x[i]);")


ROWS = """
__global__ void k(const float* x, float* y, int n, int m) {
    const float* row = x + blockIdx.x * m;
    float top = 0.0f;
    for (int j = threadIdx.x; j < m; j += blockDim.x) top = fmaxf(top, fabsf(row[j]));
    for (int c = threadIdx.x; c < m; c += blockDim.x) y[blockIdx.x * m + c] = row[c] - top;
}
void run(const float* x, float* y, int n, int m) { k<<<n, 32>>>(x, y, n, m); }
"""
FLAT = """
__global__ void k(const float* x, float* y, int n, int m) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= (size_t)n * m) return;
    int col = i % m;
    int row = i / m;
    y[i] = x[col] + row;
}
void run(const float* x, float* y, int n, int m) { k<<<((size_t)n * m + 63) / 64, 64>>>(x, y, n, m); }
"""


@pytest.mark.parametrize(
    ("technique", "text", "sign"),
    [
        ("cache_in_registers", ROWS, "row_held[item]"),
        ("cache_in_registers", kernel(f"{LOOP} y[j * n + i] = x[j * n + i] - x[(j + 1) * n + i];"), "x0 = x1;"),
        ("reduce_strength", kernel("for (int j = i; j < 3 * m; j += n) y[j] = x[j % m] + j / m;"), "++j_outer;"),
        ("reduce_strength", FLAT, "blockIdx.y"),
        ("hoist_invariants", kernel("y[i] = x[i] * powf(0.99f, m);"), "__shared__"),
    ],
    ids=["passes", "marching", "counters", "grid", "block"],
)
def test_larger_changes_verify(technique, text, sign):
    after = first(technique, text).text
    assert sign in after
    assert_equivalent(text, after)
    assert proposals(technique, after) == []


def generated_body(rng):
    def value():
        term = rng.choice(["x[j]", "x[i]", "s", "expf(s)", "y[2 * i]", "y[2 * i + 1]", "pow(x[j], 2)", "x[j + 1]"])
        return f"{rng.choice(['0.25', '0.1f'])} * {term}{rng.choice(['', ' / s', ' / 3.0', ' / sqrtf(s)'])}"

    def update():
        guard = rng.choice(["", "", "if (j % 2) ", "if (i > j) "])
        return f"{guard}{rng.choice(['y[2 * i]', 'y[2 * i + 1]'])} {rng.choice(['+=', '+=', '-=', '='])} {value()};"

    def part():
        loop = f"for (int j = 0; j < m % 4; ++j) {{ {update()} {update()} }}"
        return rng.choice([loop, loop, f"if (i % 3) {{ {loop} }}", "y[2 * i] *= 0.5f;", "s += 0.5f;"])

    return "\n    ".join(["float s = 1 + fabsf(x[i]);", *(part() for _ in range(4))])


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_them_keeps_a_generated_kernel_s_results(seed):
    rng = random.Random(seed)
    before = after = kernel(generated_body(rng))
    names = ["single_precision", "accumulate_in_register", "reduce_strength", "hoist_invariants", "cache_in_registers"]
    for name in rng.sample(names, len(names)):
        if found := proposals(name, after):
            after = rng.choice(found).text
    assert after != before
    assert_equivalent(before, after)


@pytest.mark.parametrize("host", ["", "wide total;\n"])
def test_an_alias_goes_with_its_last_use(host):
    text = f"""using wide = double;
{host}
__global__ void kernel(const float* x, float* y) {{
    wide square = x[threadIdx.x];
    square *= square;
    y[threadIdx.x] = square;
}}
"""
    after = first("single_precision", text).text
    assert "float square" in after
    assert ("using wide" in after) == bool(host)
