"""Faults in the host code, or in one of several launches."""

import pytest

from tests.verify.kernels import INDEX, LAUNCH, scale, scale_spec

ON_STREAM = "scale<<<(n + 127) / 128, 128, 0, {}>>>(x, y, a, n);"


def templated(host, value):
    return scale(value, host=host, head="template <int MODE>")


def mode(number):
    return LAUNCH.replace("scale", f"scale<{number}>")


@pytest.mark.parametrize("spec", [scale_spec(), None], ids=["spec", "no spec"])
@pytest.mark.parametrize("condition", ["n >= LIMIT", "n % 4 == 0 && n > LIMIT"])
def test_a_fault_in_a_path_that_the_host_chooses(verdict, spec, condition):
    host = f"constexpr int LIMIT = 400000; if ({condition}) {mode(1)} else {mode(0)}"
    assert verdict(scale(), templated(host, "MODE ? x[i] + 1 : a * x[i]"), spec).outcome == "different"


def test_right_paths_that_the_host_chooses(verdict):
    host = f"if (n > 1 << 16) {mode(1)} else {mode(0)}"
    assert verdict(scale(), templated(host, "MODE ? x[i] * a : a * x[i]"), scale_spec()).outcome == "equivalent"


def test_a_path_too_large_to_run_is_undecided(verdict):
    host = f"if (n > 1 << 25) {mode(1)} else {mode(0)}"
    assert verdict(scale(), templated(host, "MODE ? 0 : a * x[i]"), scale_spec()).outcome == "undecided"


@pytest.mark.parametrize(("value", "outcome"), [("a * x[i]", "equivalent"), ("MODE ? a * x[i] : 0", "different")])
def test_each_side_of_a_guard_on_pointers_is_checked(verdict, value, outcome):
    host = f"if ((size_t)x % 16 == 0) {{ {mode(1)} return; }} {mode(0)}"
    assert verdict(scale(), templated(host, value), scale_spec()).outcome == outcome


def test_a_host_shortcut_for_one_scalar_value(verdict):
    assert verdict(scale(), scale(host=f"if (a == 0) return; {LAUNCH}"), scale_spec()).outcome == "different"


def test_a_fault_in_the_second_of_two_instantiations(verdict):
    host = f"{mode(1)} {mode(2)}"
    assert verdict(templated(host, "MODE * x[i]"), templated(host, "x[i]")).outcome == "different"


def test_a_second_launch_that_keeps_its_old_shape(verdict):
    other = "void again(float* x, float* y, int n) { scale<<<(n + 63) / 64, 64>>>(x, y, 2.0f, n); }"
    fixed_block = scale(body="int i = blockIdx.x * 128 + threadIdx.x; if (i < n) y[i] = a * x[i];")
    assert verdict(scale() + other, fixed_block + other).outcome == "different"


@pytest.mark.parametrize(
    ("host", "outcome"),
    [
        (LAUNCH * 2, "equivalent"),
        (f"{LAUNCH} cudaMemset(y, 0, 4);", "different"),
        (f"for (int k = 0; k < 2; k++) {LAUNCH}", "undecided"),
        (f"{LAUNCH} float first; cudaMemcpy(&first, y, 4, cudaMemcpyDeviceToHost);", "undecided"),
    ],
)
def test_more_device_work_is_run_where_it_can_be_followed(verdict, host, outcome):
    assert verdict(scale(), scale(host=host), scale_spec()).outcome == outcome


@pytest.mark.parametrize("spec", [scale_spec(y='role = "inout", fill = "zeros"'), None], ids=["spec", "no spec"])
@pytest.mark.parametrize("host", [LAUNCH, f"{LAUNCH} cudaMemset(y, 0, n * 4);"], ids=["dropped", "moved"])
def test_a_memset_that_no_longer_comes_first(verdict, spec, host):
    body = f"{INDEX} if (i < n) atomicAdd(&y[i / 2], x[i]);"
    found = verdict(scale(body=body, host=f"cudaMemset(y, 0, n * 4); {LAUNCH}"), scale(body=body, host=host), spec)
    assert found.outcome == "different"
    assert found.reason.startswith("it drops `cudaMemset(y, 0, n * 4)` before the launch")


@pytest.mark.parametrize(
    ("host", "outcome"),
    [
        (LAUNCH, "different"),
        ("cudaStream_t side = 0; cudaStreamCreate(&side); " + ON_STREAM.format("side"), "different"),
        ("const cudaStream_t same = stream; " + ON_STREAM.format("same"), "equivalent"),
    ],
)
def test_the_stream_is_kept(verdict, host, outcome):
    assert verdict(scale(host=ON_STREAM.format("stream")), scale(host=host), scale_spec()).outcome == outcome
