"""accumulate_in_register and single_precision."""

import pytest

from tests.corpus import family_file
from tests.rewrites.subjects import assert_equivalent, first, proposals, subject_of
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.workload.spec import load_spec

LOOP = "for (int j = 0; j < m; ++j)"
LAUNCH = "k<<<(n + 63) / 64, 64>>>(x, y, n, m);"


def kernel(body, top="", launch=LAUNCH, type="float"):
    parameters = f"(const {type}* x, {type}* y, int n, int m)"
    return (
        f"{top}\n__global__ void k{parameters} {{\n"
        f"    int i = blockIdx.x * blockDim.x + threadIdx.x;\n    if (i >= n) return;\n    {body}\n}}\n"
        f"void run{parameters} {{ {launch} }}\n"
    )


@pytest.mark.parametrize(
    ("technique", "family"),
    [("accumulate_in_register", each) for each in ("bias_gradient", "batched_small_matmul")]
    + [("single_precision", each) for each in ("particle_update", "pairwise_distance")],
)
def test_corpus_kernels_verify(technique, family):
    text, spec = family_file(family, "0.cu").read_text(), load_spec(family_file(family, "family.toml"))
    rewrite = next(TECHNIQUES[technique].propose(subject_of(text, spec)))
    assert not rewrite.changes_launch
    assert_equivalent(text, rewrite.text, spec)


def test_a_loop_that_may_not_run_touches_nothing():
    text = first("accumulate_in_register", kernel(f"#pragma unroll 4\n    {LOOP}\n        y[i] += x[j];")).text
    lines = ["if (m > 0) {", "    float acc = y[i];", "    #pragma unroll 4", f"    {LOOP}", "        acc += x[j];"]
    assert "\n    ".join([*lines, "    y[i] = acc;", "}"]) in text


@pytest.mark.parametrize(
    "body",
    [
        f"y[i] *= 0.5f; {LOOP} y[i] += x[j]; y[i] /= 3;",
        f"y[i] = 0; {LOOP} for (int l = 0; l < 3; ++l) if (l != j) y[i] = fmaxf(y[i], x[j + l]);",
        f"if (i % 2) {LOOP} *(y + i) += x[j]; else y[i] = 1;",
        f"float* p = y + 2 * i; {LOOP} {{ p[0] += x[j]; p[1] -= p[0]; }}",
        "int j = 0; while (j < m) { y[i] += x[j]; ++j; }",
    ],
)
def test_accumulators_verify(body):
    assert_equivalent(kernel(body), first("accumulate_in_register", kernel(body)).text)


@pytest.mark.parametrize(
    "body",
    [
        f"{LOOP} y[i] += y[j];",
        f"{LOOP} y[i + j] += x[j];",
        f"{LOOP} {{ y[i] += x[j]; i++; }}",
        f"float* p = y; {LOOP} y[i] += p[j];",
        f"float& r = y[i]; {LOOP} y[i] += r;",
        f"{LOOP} y[i] += peek(y);",
        f"{LOOP} y[i] += FIRST;",
        f"{LOOP} {{ y[i] += x[j]; __syncthreads(); }}",
        f"{LOOP} {{ y[i] += x[j]; atomicAdd(y + n, 1.0f); }}",
        f"{LOOP} {{ y[i] += x[j]; if (x[j] < 0) return; }}",
        f"{LOOP} if (j == i) y[0] += x[j];",
        f"{LOOP} {{ if (j != i) continue; y[0] += x[j]; }}",
    ],
)
def test_memory_that_others_may_see_stays_in_memory(body):
    top = "#define FIRST y[0]\n__device__ float peek(const float* p) { return p[0]; }"
    assert proposals("accumulate_in_register", kernel(body, top)) == []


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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y[i] = 1.0 / pow(x[i], 2);", "y[i] = 1.0f / (x[i] * x[i]);"),
        ("y[i] = std::sqrt(x[i] + 1e-3) * -2.;", "y[i] = sqrtf(x[i] + 1e-3f) * -2.f;"),
        ("y[i] = pow(x[i] + 1, 2.0);", "y[i] = powf(x[i] + 1, 2.0f);"),
        ("y[i] = x[i] > 0.5 ? M_PI : SHARED;", "y[i] = x[i] > 0.5f ? (float)M_PI : (float)SHARED;"),
        ("float v(0.5 * x[i]); y[i] = shared(v * 2.0);", "float v(0.5f * x[i]); y[i] = shared(v * 2.0f);"),
    ],
)
def test_float_forms(before, after):
    top = "#define SHARED 0.1\n__device__ float shared(float v) { return v * SHARED; }"
    rest = "__global__ void other(float* y) { *y = shared(1); }\n"
    assert first("single_precision", kernel(before, top) + rest).text == kernel(after, top) + rest


@pytest.mark.parametrize(
    "text",
    [
        kernel("y[i] = 0.5 * x[i];", type="double"),
        kernel("y[i] = 0.5 * x[i];", "#ifdef WIDE\ntypedef double T;\n#else\ntypedef float T;\n#endif", type="T"),
        kernel("y[i] = x[(int)(i * 0.1)];"),
        kernel("double root = sqrt((double)i); int j = root; y[i] = x[j];"),
        kernel("y[i] = x[i] * 1e-300 * 1e300;"),
    ],
)
def test_what_needs_doubles_keeps_them(text):
    assert proposals("single_precision", text) == []


def test_double_locals_change_only_in_the_second_proposal():
    cautious, bold = proposals("single_precision", kernel("double s = 0.1 * x[i]; y[i] = s * 2.0; y[i] *= 0.3;"))
    assert "double s = 0.1 * x[i]; y[i] = s * 2.0; y[i] *= 0.3f;" in cautious.text
    assert "float s = 0.1f * x[i]; y[i] = s * 2.0f; y[i] *= 0.3f;" in bold.text
