import pytest

from tests.verify.kernels import INDEX, ROW_SUM, rows, rows_spec, scale, scale_spec

VECTORS = f"""{INDEX}
    if (4 * i + 3 < n) {{ float4 v = ((const float4*)x)[i]; ((float4*)y)[i] = {{a * v.x, a * v.y, a * v.z, a * v.w}}; }}
    else for (int j = 4 * i; j < n; j++) y[j] = a * x[j];"""


def assumed(found):
    assert found.outcome == "equivalent", found.reason
    return found.assumes


def test_restrict_assumes_no_overlap(verdict):
    restricted = scale(x="const float* __restrict__")
    assert assumed(verdict(scale(), restricted, scale_spec())) == ("buffers do not overlap",)


@pytest.mark.parametrize("spec", [rows_spec(), None])
def test_a_sum_kept_in_a_register_assumes_no_overlap(verdict, spec):
    in_memory = ROW_SUM.replace("float s = 0", "y[r] = 0").replace("s +=", "y[r] +=").replace("y[r] = s;", "")
    assert assumed(verdict(rows(in_memory), rows(), spec)) == ("buffers do not overlap",)


@pytest.mark.parametrize("spec", [scale_spec(), None])
def test_vectors_assume_alignment(verdict, spec):
    assert "base pointers are aligned to 16 bytes" in assumed(verdict(scale(), scale(body=VECTORS), spec))


def test_what_the_original_needs_too_is_not_listed(verdict):
    assert assumed(verdict(scale(body=VECTORS), scale(body=VECTORS), scale_spec())) == ()


@pytest.mark.parametrize(("cast", "spec"), [("", rows_spec()), ("", None), ("(unsigned)", rows_spec())])
def test_a_narrow_index_assumes_that_sizes_fit(verdict, cast, spec):
    (assumption,) = assumed(verdict(rows(), rows(ROW_SUM.replace("(size_t)", cast)), spec))
    assert assumption.startswith("sizes fit a 32-bit index")


def test_a_grid_moved_to_y_assumes_that_sizes_fit_unless_the_workload_overflows_it(verdict):
    along_y = rows(ROW_SUM.replace("blockIdx.x", "blockIdx.y"), "dim3(1, (rows + 31) / 32), 32")
    (assumption,) = assumed(verdict(rows(), along_y, rows_spec()))
    assert f"`rows` is at most {65535 * 32}" in assumption
    assert verdict(rows(), along_y, rows_spec("{ rows = 3000000, cols = 4 }")).outcome == "different"
