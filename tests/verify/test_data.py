"""Faults that show only with some data, and rounding that is no fault."""

import pytest

from tests.verify.kernels import INDEX, ROW, ROW_SUM, rows, rows_spec, scale, scale_spec

HALF = "#include <cuda_fp16.h>\n"
POSITIVE = "low = 0, high = 1"


def row_loop(start, step, result="s"):
    return rows(
        f"{ROW} {start}; for (int c = 0; c < cols; c++) {{ float v = x[r * cols + c]; {step}; }} y[r] = {result};"
    )


@pytest.mark.parametrize("has_spec", [True, False])
@pytest.mark.parametrize(
    ("original", "candidate"),
    [
        (row_loop("float s = -3e38f", "s = fmaxf(s, v)"), row_loop("float s = 0", "s = fmaxf(s, v)")),
        (
            row_loop("float s = -3e38f; int at = 0", "if (v > s) { s = v; at = c; }", "at"),
            row_loop("float s = -3e38f; int at = 0", "if (v >= s) { s = v; at = c; }", "at"),
        ),
        (
            row_loop("float s = 0", "s += tanhf(v)"),
            row_loop("float s = 0", "s += (expf(2 * v) - 1) / (expf(2 * v) + 1)"),
        ),
        (row_loop("float s = 0", "s += v"), row_loop("float s = 0", "s += fminf(v, 65504.0f)")),
        (
            row_loop("float s = 0", "s += v * v", "rsqrtf(s + 1e-6f)"),
            row_loop("float s = 0", "s += v * v", "rsqrtf(s)"),
        ),
    ],
    ids=["negative", "ties", "large", "huge", "tiny"],
)
def test_a_fault_that_needs_other_data(verdict, original, candidate, has_spec):
    spec = rows_spec(fill="low = 0.5, high = 1") if has_spec else None
    assert verdict(original, candidate, spec).outcome == "different"


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("x[i]", "a=0.83"),
        ("fabsf(a) * x[i]", "a=-1"),
        ("a == 0 ? x[i] : a * x[i]", "a=0"),
        ("fminf(a, 4) * x[i]", "a=6"),
    ],
)
def test_a_fault_that_needs_another_scalar(verdict, value, said):
    found = verdict(scale(), scale(value), scale_spec())
    assert found.outcome == "different"
    assert f" {said}," in found.reason


@pytest.mark.parametrize(
    ("original", "candidate"),
    [("fabsf(x[i]) < a", "x[i] * x[i] < a * a"), ("a > 0 ? sqrtf(a) * x[i] : x[i]", "sqrtf(a) * x[i]")],
    ids=["all alike", "not a number"],
)
def test_a_scalar_that_means_nothing_below_zero_is_not_held_against_a_rewrite(verdict, original, candidate):
    assert verdict(scale(original), scale(candidate), scale_spec()).outcome == "equivalent"


@pytest.mark.parametrize("spec", [scale_spec(), None])
def test_a_modified_input(verdict, spec):
    found = verdict(scale(), scale(body=f"{INDEX} if (i < n) y[i] = x[i] *= a;", x="float*"), spec)
    assert "changes the input `x[0]`" in found.reason


def test_an_element_left_unwritten_or_read_before_it_is_written(verdict):
    skipped = scale(body=f"{INDEX} if (i < n && x[i] != 0) y[i] = a * x[i];")
    assert "it never writes `y[" in verdict(scale(), skipped, scale_spec()).reason
    adds = scale(body=f"{INDEX} if (i < n) y[i] += a * x[i];")
    assert "reads `y[0]` before anything is written there" in verdict(scale(), adds, scale_spec()).reason


def test_data_that_ties_with_a_scalar(verdict):
    spec = scale_spec(fill="low = -1.3, high = 1.3")
    assert verdict(scale("x[i] < a"), scale("x[i] <= a"), spec).outcome == "different"


def test_nan_equals_no_number(verdict):
    assert "is nan" in verdict(scale(), scale('i == 2 ? nanf("") : a * x[i]'), scale_spec()).reason


def test_the_tolerance_is_relative_to_the_results(verdict):
    spec = scale_spec(fill="low = -1e-9, high = 1e-9", more="tolerance = 1e-3")
    assert verdict(scale(), scale("0"), spec).outcome == "different"
    assert verdict(scale(), scale("1.0001f * a * x[i]"), spec).outcome == "equivalent"
    assert verdict(scale(), scale("1.0001f * a * x[i]")).outcome == "different"


def test_the_same_bits_are_exact(verdict):
    found = verdict(scale(), scale(host="scale<<<(n + 63) / 64, 64>>>(x, y, a, n);"), scale_spec())
    assert (found.outcome, found.numerics, found.assumes) == ("equivalent", "exact", ())


@pytest.mark.parametrize("spec", [rows_spec(), None])
def test_another_order_of_a_sum_is_reordered(verdict, spec):
    backwards = rows(ROW_SUM.replace("int c = 0; c < cols; c++", "int c = cols - 1; c >= 0; c--"))
    found = verdict(rows(), backwards, spec)
    assert (found.outcome, found.numerics) == ("equivalent", "reordered")


@pytest.mark.parametrize(("allowed", "outcome"), [(False, "different"), (True, "equivalent")])
def test_half_arithmetic_is_lower_precision(verdict, allowed, outcome):
    halved = scale("__half2float(__hmul(__float2half(a), __float2half(x[i])))", head=HALF)
    found = verdict(scale(), halved, scale_spec(), allowed)
    assert (found.outcome, found.numerics) == (outcome, "lower_precision")


def test_float_arithmetic_on_double_data_is_different(verdict):
    exact = scale("sqrt(x[i] * x[i] + 1)").replace("float", "double")
    assert verdict(exact, exact.replace("sqrt(", "sqrtf(")).outcome == "different"


def test_a_value_on_a_bins_edge_is_noted_and_not_blamed(verdict):
    spec = scale_spec(fill="low = 0, high = 164")
    found = verdict(scale("floorf(x[i] / 41.0f)"), scale("floorf(x[i] * (1 / 41.0f))"), spec)
    assert found.outcome == "equivalent"
    assert "Rounding alone exceeds the tolerance" in found.reason


def test_the_reason_names_only_what_was_done(verdict):
    counts = "__global__ void fill(int* out) { out[threadIdx.x] = 7; }\nvoid run(int* out) { fill<<<1, 32>>>(out); }"
    spec = 'args = [{ name = "out", type = "int", count = 32, role = "out" }]'
    assert verdict(counts, counts, spec).reason.endswith("at 1 size, with the workload's data.")
    assert verdict(scale(), scale(), scale_spec()).reason.endswith("Sampled blocks show no stray address at n=3000000.")
    assert "buffer lengths are unknown" in verdict(scale(), scale()).reason
