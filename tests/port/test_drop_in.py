"""The wrappers against the originals as a C or C++ compiler builds them, which checks the lowering and the copies."""

import shutil

import pytest

from benchmarks.porting import FUNCTIONS
from tests.conftest import require
from tests.port.drop_in import HERE, compared, drafted
from warpwise.gpu.local import GpuChoice, local_device

CALLS = {
    FUNCTIONS / "maps.c": {
        "saxpy": "n, 2.5f, floats(n), floats(n)",
        "silu": "floats(n), floats(n), size_t(n)",
        "clip_samples": "doubles(100000), 0.5",
        "to_grey": "values<uint8_t>(3 * n, 0, 256), values<uint8_t>(n), n",
        "advance": "floats(4 * n), n, 0.1f",
        "reverse": "ints(n), n",
        "scale_walking": "floats(n), floats(n), n, 3.0f",
        "gather": "floats(m), ints(n, m), floats(n), n",
    },
    FUNCTIONS / "nests.c": {
        "transpose": "floats(n * m), floats(n * m), n, m",
        "add_bias": "floats(n ? (n - 1) * (m + 2) + m : 0), floats(m), n, m, m + 2",
        "softmax": "floats(n * m), floats(n * m), n, m",
        "column_sums": "floats(n * m), floats(m), n, m",
        "symmetrise": "m, doubles(m * m)",
        "max_pool": "floats(6 * n * m), floats(6 * (n / 2) * (m / 2)), 2, 3, n, m",
        "mandelbrot": "ints(n * m), n, m, 5",
    },
    FUNCTIONS / "reductions.c": {
        "sum": "floats(n), n",
        "dot": "doubles(n), doubles(n), size_t(n), doubles(1)",
        "value_range": "floats(n + 1), n + 1, floats(1), floats(1)",
        "arg_max": "values<float>(n, 1e7, 1e7 + 9), n",
        "count_matches": "ints(n, 5), n, 3",
        "frobenius": "doubles(m * n), m, n",
        "has_negative": "values<float>(n, -0.01, 1), n",
        "brightest": "ints(n * m, 9), n, m, ints(1), ints(1)",
        "integrate_pi": "long(n + 1)",
    },
    FUNCTIONS / "scatters.c": {
        "histogram256": "values<uint8_t>(n, 0, 256), n, values<unsigned>(256, 0, 9)",
        "histogram_of_floats": "floats(n), n, ints(m), m, -0.5f, 0.5f",
        "scatter_add": "floats(n), ints(n, m), floats(m), n",
        "scatter": "floats(n), ints(n, m), floats(m), n",
        "cluster_sums": "floats(3 * n), ints(n, m), floats(3 * m), ints(m), n, m, 3",
    },
    FUNCTIONS / "stencils.c": {
        "jacobi": "floats(n * m), floats(n * m), n, m",
        "convolve": "floats(n + 4), floats(5), floats(n), n, 5",
        "box_blur": "floats(n * m), floats(n * m), n, m, 2",
        "laplace3d": "floats(n * m * 4), floats(n * m * 4), n, m, 4",
    },
    FUNCTIONS / "contractions.c": {
        "sgemm": "floats(n * 7), floats(7 * m), floats(n * m), n, m, 7, 1.5f, 0.5f",
        "matmul_ikj": "n, m, 7, doubles(n * 9), 9, doubles(7 * m), m, doubles(n * (m + 1)), m + 1",
        "gemv": "floats(n * m), floats(m), floats(n), n, m",
        "spmv": "n, offsets(n, 3), ints(3 * n, m), floats(3 * n), floats(m), floats(n)",
        "potentials": "floats(m), floats(m), floats(m), floats(m), m",
    },
    FUNCTIONS / "scans.c": {
        "inclusive_sum": "floats(n), floats(n), n",
        "exclusive_sum": "ints(n), n",
        "cumulate": "values<long long>(n, -99, 99), n",
        "row_prefix_sums": "floats(n * m), floats(n * m), n, m",
        "keep_positive": "floats(n), floats(n), n",
    },
    FUNCTIONS / "sequences.c": {
        "standardise": "floats(n), n",
        "diffuse": "doubles(n), doubles(n), n, m, 0.2",
        "smooth": "floats(m * m), m, 3",
        "red_black": "floats(m * m), m, 3",
        "to_unit_length": "floats(n), n",
    },
    FUNCTIONS / "containers.cpp": {
        "relu": "floats(n)",
        "added": "doubles(n), doubles(n)",
        "largest_gap": "floats(n), floats(n)",
        "differences": "floats(n), floats(m)",
        "count_labels": "ints(n, m), ints(m)",
        "mean_and_spread": "doubles(n), 0.0, 0.0",
        "heat": "floats(n), 3",
    },
    HERE / "awkward.c": {
        "optional_bias": "floats(n), floats(m % 2 * n), n, m % 2",
        "slice": "n, 2, 3, floats(n ? 3 * n : 0), floats(n)",
        "every_third": "floats(n < 2 ? 0 : (n - 2) / 3 * 3 + 2), n",
        "even_only": "floats(n + n % 2), n",
        "truncating_abs": "floats(n), floats(n), n",
        "last_largest": "ints(n, 4), n",
        "running_max": "ints(n, 9000), ints(n), n",
        "suffix_sums": "ints(n), n",
        "tiled_double": "floats(n), n",
        "shared_scratch": "floats(3 * n), floats(3 * n), n",
        "clashing_names": "floats(n), n, 0.5f",
        "all_small": "floats(n), size_t(n)",
        "ping_pong": "floats(n), floats(n), n, m",
        "eliminate": "m, doubles(m * m)",
        "shortest_paths": "values<int>(m * m, m < 9 ? -3 : 0, 50), m",
        "through_a_row": "floats(n * m), floats(m), n, m",
        "equalise": "values<uint8_t>(n, 0, 256), n",
        "square_everything": "ints(n), values<int>(1, n, n)",
        "converting_call": "floats(1), floats(n), n",
        "shift_left": "floats(n), n",
        "packed": "floats(n * m), floats(n * m), n, m",
        "counting_down": "floats(n), n",
        "by_cases": "ints(n, 5), ints(n), n",
        "leapfrog": "floats(n), floats(n), floats(n), n, m",
    },
}
COUNT = sum(map(len, CALLS.values()))


def test_each_wrapper_does_what_its_original_does_on_a_stand_in_for_cuda(tmp_path):
    require(shutil.which("g++"), "g++ is not on PATH")
    sizes = [(0, 1), (1, 2), (2, 5), (531, 37)]
    assert compared(CALLS, sizes, tmp_path) == COUNT * len(sizes)


def test_the_comparison_catches_a_copy_that_is_too_short(tmp_path):
    def short(path, function):
        return drafted(path, function).replace("from_device(y, y_device, n)", "from_device(y, y_device, n - 1)")

    calls = {FUNCTIONS / "maps.c": {"saxpy": CALLS[FUNCTIONS / "maps.c"]["saxpy"]}}
    with pytest.raises(AssertionError, match="saxpy DIFFERENT"):
        compared(calls, [(9, 1)], tmp_path, port=short)


@pytest.mark.parametrize(
    ("path", "function", "arguments", "complaint"),
    [
        (HERE / "awkward.c", "slice", "4, 7, -1, floats(8), floats(4)", "invalid"),
        (FUNCTIONS / "maps.c", "gather", "floats(9), values<int>(n, -2, -1), floats(n), n", "is negative"),
    ],
)
def test_a_negative_stride_or_index_stops_the_wrapper(tmp_path, path, function, arguments, complaint):
    with pytest.raises(AssertionError, match=complaint):
        compared({path: {function: arguments}}, [(4, 1)], tmp_path)


@pytest.mark.gpu
def test_each_wrapper_does_what_its_original_does_on_the_gpu(tmp_path, request):
    if local_device(GpuChoice()) is None:
        pytest.skip("there is no GPU")
    sizes = [(0, 1), (1, 2), (531, 37), (300_007, 9)]
    assert compared(CALLS, sizes, tmp_path, request.getfixturevalue("nvcc")) == COUNT * len(sizes)
