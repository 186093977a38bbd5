"""vectorize_access and remove_divergence."""

import subprocess

import pytest

from tests.rewrites.subjects import assert_equivalent, first, proposals

INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
ROW = "const float* row = x + blockIdx.x * n; float sum = 0; for (int c = threadIdx.x; c < n; c += blockDim.x)"


def program(body, grid="(n + 127) / 128"):
    return f"""__global__ void k(const float* x, float* y, int n) {{ {body} }}
void run(const float* x, float* y, int n) {{ k<<<{grid}, 128>>>(x, y, n); }}
"""


def test_rows_of_any_alignment_are_summed(nvcc, tmp_path):
    text = program(f"{ROW} sum += row[c] * c; atomicAdd(y + blockIdx.x, sum);", grid="n")
    rewrite = first("vectorize_access", text)
    assert "is_aligned<VECTOR_WIDTH>(row)" in rewrite.text and rewrite.assumes == ()
    assert_equivalent(text, rewrite.text)
    (tmp_path / "k.cu").write_text(rewrite.text)
    subprocess.run([nvcc, "-c", "k.cu"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "text",
    [
        program(f"{ROW} sum += row[c]; y[blockIdx.x * 128 + threadIdx.x] = sum;", grid="n"),
        program(f"{ROW} {{ sum += row[c]; y[blockIdx.x * n + c] = sum; }}", grid="n"),
        program(f"{ROW} y[blockIdx.x * n + c] = row[c]; y[blockIdx.x * n + threadIdx.x] += 1;", grid="n"),
        program(f"{INDEX} if (i < n && i % 3 == 0) y[i] = x[i];"),
        program(f"{INDEX} if (i < n) y[3 * i] = i > 0 ? x[i - 1] : 0.0f;"),
    ],
)
def test_loops_that_depend_on_the_dealing_and_guarded_accesses_stay_scalar(text):
    assert proposals("vectorize_access", text) == []


def test_separate_buffers_are_assumed_only_where_a_load_follows_a_store():
    assert first("vectorize_access", program(f"{INDEX} if (i < n) y[i] += x[i];")).assumes == ()
    late = first("vectorize_access", program(f"{INDEX} if (i < n) {{ y[i] = 1; y[i] += x[i]; }}"))
    assert late.assumes == ("y does not overlap x",)


def test_a_record_is_stored_whole_only_if_the_thread_uses_all_of_it():
    both = f"{INDEX} if (i >= n) return; y[2 * i] += 1; y[2 * i + 1] *= 2;"
    assert "record.v[1] *= 2;" in first("vectorize_access", program(both)).text
    assert (
        proposals("vectorize_access", program(both.replace("2 * i + 1", "4 * i + 3").replace("2 * i", "4 * i"))) == []
    )


@pytest.mark.parametrize(
    "loop",
    [
        "for (int d = 0; d < n; ++d) { if (i + d < n) y[i] += x[i + d]; else y[i] += 1; }",
        "for (int d = 0; d < n; ++d) { y[i] += 1; if (i + d < n) y[i] += x[i + d]; }",
        "for (int d = 0; d < n; ++d) if ((unsigned)(i - d) < n) y[i] += x[i - d];",
        "for (int d = 0; d < n; ++d) if (d < y[i]) y[i] -= 1;",
    ],
)
def test_a_test_that_is_not_a_plain_bound_stays_in_its_loop(loop):
    assert proposals("remove_divergence", program(f"{INDEX} if (i >= n) return; {loop}")) == []
