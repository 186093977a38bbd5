import shutil
import subprocess

import pytest

from tests.cli.command import warpwise
from tests.corpus import ROOT

FIRST_PORT = ("--no-model", "--max-candidates", "0")
SCALE = """\
#include <vector>

// Caf\xe9 prices.
static float doubled(float x) { return 2 * x; }

// warpwise: x_size=1000
void scale(std::vector<float>& x, float by) {
\tfor (float& each : x) each = doubled(each) * by;  // in place
}

int unrelated() { return 1; }
"""
GEMV = """\
void gemv(const float *a, const float *x, float *y, int rows, int cols) {
    for (int r = 0; r < rows; r++) {
        y[r] = 0;
        for (int c = 0; c < cols; c++) y[r] += a[r * cols + c] * x[c];
    }
}
"""


def test_a_c_file_gets_a_new_one_beside_it_that_overwrites_nothing(tmp_path, nvcc):
    source = shutil.copy(ROOT / "examples" / "standardise.c", tmp_path)
    (tmp_path / "standardise.cu").write_text("mine")
    done = warpwise(
        "port", "standardise.c", "--function", "standardise", "--write", "--json", *FIRST_PORT, cwd=tmp_path
    )
    (row,) = done.rows
    assert (done.status, row["kernel"], row["files"]) == (0, "standardise", ["standardise_standardise.cu"])
    assert (row["evidence"], row["numerics"], row["assumed"]) == ("forecast", "reordered", [])
    assert "`out` does not overlap" in row["conditions"][0]
    (time,) = row["times"]
    assert (time["size"], time["launches"]) == ({"n": 10_000_000}, 5)
    assert time["bytes_in"] == time["bytes_out"] == 40_000_000
    assert time["with_transfers_us"] > 10 * time["kernel_us"] > 0
    assert (tmp_path / "standardise.cu").read_text() == "mine"
    assert (ROOT / "examples" / "standardise.c").read_bytes() == (tmp_path / source).read_bytes()
    subprocess.run([nvcc, "-arch=sm_90", "-Werror=all-warnings", "-c", *row["files"]], cwd=tmp_path, check=True)


def test_a_cuda_file_is_changed_in_place_and_keeps_its_bytes_elsewhere(tmp_path, nvcc):
    path = tmp_path / "a.cu"
    path.write_bytes(b"\xef\xbb\xbf" + SCALE.replace("\n", "\r\n").encode("latin-1"))
    done = warpwise("port", "a.cu", "--function", "scale", *FIRST_PORT, cwd=tmp_path)
    assert "at x_size=1000, in one launch" in done.err and "likely to be slower than the CPU" in done.err
    subprocess.run(
        ["patch", "--binary", "-p0"], input=done.out.encode(errors="surrogateescape"), cwd=tmp_path, check=True
    )
    ported = path.read_bytes()
    assert ported.startswith(b"\xef\xbb\xbf#include <vector>\r\n") and ported.endswith(b"{ return 1; }\r\n")
    assert b"// Caf\xe9 prices." in ported and b"// in place" in ported and b"\n" not in ported.replace(b"\r\n", b"")
    subprocess.run([nvcc, "-arch=sm_90", "-c", "a.cu"], cwd=tmp_path, check=True, capture_output=True)


def test_the_search_speeds_up_the_first_port(tmp_path):
    (tmp_path / "a.c").write_text(GEMV)
    options = ("--technique", "warp_per_row", "--max-candidates", "1", "--budget", "300", "--json")
    (row,) = warpwise("port", tmp_path / "a.c", "--function", "gemv", *options).rows
    assert row["techniques"] == ["warp_per_row"] and row["speedup"] > 3 and "__shfl" in row["diff"]
    assert row["times"][0]["copies_cost_more"] is (row["notes"][0].startswith("The copies are likely to cost more"))
    assert [each.name for each in tmp_path.iterdir()] == ["a.c"]


def test_a_function_that_is_declined_leaves_nothing_behind(tmp_path):
    (tmp_path / "a.c").write_text(
        "void f(float *x, int n) {\n  for (int i = 1; i < n; i++)\n    x[i] = x[i - 1] / x[i];\n}\n"
    )
    done = warpwise("port", "a.c", "--function", "f", "--output", "out.cu", "--json", "--no-model", cwd=tmp_path)
    assert (done.status, done.rows[0]["line"]) == (1, 3)
    assert "a.c:3: f is not ported: the loop on line 2 has a true dependence" in done.err
    assert [each.name for each in tmp_path.iterdir()] == ["a.c"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--function", "gemm"], "those with loops are: gemv"),
        (["--function", "gemv", "--set", "row=9"], "row"),
        (["--function", "gemv", "--output", "a.c"], "cannot take this file's place"),
    ],
)
def test_bad_input_is_named(tmp_path, options, words):
    (tmp_path / "a.c").write_text(GEMV)
    done = warpwise("port", "a.c", *options, "--no-model", cwd=tmp_path)
    assert done.status == 2 and words in done.err and (tmp_path / "a.c").read_text() == GEMV


def test_a_range_and_a_stride_need_no_sizes_and_are_stated():
    awkward = ROOT / "tests" / "port" / "awkward.c"
    (row,) = warpwise("port", awkward, "--function", "scale_strided", "--json", *FIRST_PORT).rows
    assert all(any(each in condition for condition in row["conditions"]) for each in ("lo >= 0", "step >= "))
