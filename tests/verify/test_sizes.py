"""Faults that show only at some sizes."""

import pytest

from tests.verify.kernels import INDEX, ROW, ROW_SUM, STRIDED, rows, rows_spec, scale, scale_spec

with_and_without_spec = pytest.mark.parametrize("spec", [scale_spec(), None], ids=["spec", "no spec"])


@with_and_without_spec
@pytest.mark.parametrize(
    "condition",
    ["n % 8 == 6 && n > 128", "n % 32 == 19 && n > 64", "n == 777", "n > 70000", "i >= 200000 && i % 1000 == 0"],
)
def test_a_fault_at_one_residue_or_past_a_threshold(verdict, spec, condition):
    assert verdict(scale(), scale(f"{condition} ? 0 : a * x[i]"), spec).outcome == "different"


def test_the_counterexample_is_the_smallest(verdict):
    found = verdict(scale(), scale("i >= 300 ? 0 : a * x[i]"), scale_spec())
    assert found.reason.startswith("at n=301, `y[300]` is 0.0 where the original gives ")


def test_a_bad_access_is_given_with_its_line(verdict):
    found = verdict(scale(), scale(body=f"{INDEX}\nif (i <= n) y[i] = a * x[i];"), scale_spec())
    assert found.reason == "at n=1, line 3: thread 1 of block 0 reads `x[1]`, outside its 1 elements"


@with_and_without_spec
def test_a_dropped_tail(verdict, spec):
    assert verdict(scale(), scale(host="scale<<<max(n / 128, 1), 128>>>(x, y, a, n);"), spec).outcome == "different"


@with_and_without_spec
def test_a_sixteen_bit_index(verdict, spec):
    narrow = scale(body="unsigned short i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = a * x[i];")
    assert verdict(scale(), narrow, spec).outcome == "different"


def test_a_short_index_that_overflows_only_where_the_grid_is_too_large_to_run(verdict):
    body = "int r = blockIdx.x; if (threadIdx.x == 0) y[r] = x[(size_t)r * cols];"
    found = verdict(rows(body, "rows, 1024"), rows(body.replace("int r", "short r"), "rows, 1024"), rows_spec())
    assert found.outcome == "different"
    assert "addresses `x[-" in found.reason


def test_a_threshold_too_far_to_emulate_is_undecided(verdict):
    found = verdict(scale(), scale("n > 90000000 ? 0 : a * x[i]"), scale_spec("{ n = 100000000 }"))
    assert found.outcome == "undecided"
    assert "90000000" in found.reason


@with_and_without_spec
@pytest.mark.parametrize("grid", ["min((n + 127) / 128, 2048)", "1056"])
def test_a_fault_on_the_second_trip(verdict, spec, grid):
    host = f"scale<<<{grid}, 128>>>(x, y, a, n);"
    skips = scale(body=STRIDED.replace("blockDim.x)", "blockDim.x + 1)"), host=host)
    assert verdict(scale(), skips, spec).outcome == "different"


@pytest.mark.parametrize(("body", "outcome"), [(STRIDED, "equivalent"), (None, "undecided")])
def test_a_second_trip_too_far_to_emulate_is_tried_on_a_narrow_grid(verdict, body, outcome):
    capped = scale(body=body, host="scale<<<min((n + 255) / 256, 65535), 256>>>(x, y, a, n);")
    assert verdict(scale(), capped, scale_spec()).outcome == outcome


def test_a_built_in_stride_is_not_blamed_on_the_narrow_grid(verdict):
    body = STRIDED.replace("gridDim.x * blockDim.x", "64 * 128")
    assert (
        verdict(scale(), scale(body=body, host="scale<<<64, 128>>>(x, y, a, n);"), scale_spec()).outcome == "equivalent"
    )


@pytest.mark.parametrize("spec", [rows_spec(), None], ids=["spec", "no spec"])
def test_a_fixed_shared_array_that_long_rows_outgrow(verdict, spec):
    body = """__shared__ float row[1024]; int r = blockIdx.x;
        for (int c = threadIdx.x; c < cols; c += 32) row[c] = x[(size_t)r * cols + c];
        __syncthreads();
        if (threadIdx.x == 0) { float s = 0; for (int c = 0; c < cols; c++) s += row[c]; y[r] = s; }"""
    found = verdict(rows(), rows(body, "rows, 32"), spec)
    assert found.outcome == "different"
    assert "shared `row`" in found.reason


@pytest.mark.parametrize(
    "spec", [rows_spec("{ rows = 60000, cols = 40000 }"), "sizes = [{ rows = 60000, cols = 40000 }]"]
)
def test_an_index_that_overflows_at_the_real_size(verdict, spec):
    found = verdict(rows(), rows(ROW_SUM.replace("(size_t)", "")), spec)
    assert found.outcome == "different"
    assert found.reason.startswith("at rows=60000 cols=40000, line 2: ")


def test_an_unsigned_index_that_wraps_at_the_real_size(verdict):
    found = verdict(rows(), rows(ROW_SUM.replace("size_t", "unsigned")), rows_spec("{ rows = 200000, cols = 40000 }"))
    assert found.outcome == "different"
    assert "first 2^32 elements of `x`" in found.reason


@pytest.mark.parametrize(
    ("shape", "requires", "said"),
    [
        ("1, rows", "", "at rows=1025 cols=3, the launch fails: block.x is 1025"),
        ("(rows + 31) / 32, 32, cols * 4", "", "at rows=3 cols=12289, the launch fails: a block asks for over 48 KiB"),
        ("1, rows", 'requires = "rows <= 1024"', "No difference"),
    ],
)
def test_a_launch_that_grows_impossible(verdict, shape, requires, said):
    found = verdict(rows(), rows(shape=shape), rows_spec("{ rows = 40, cols = 50 }", more=requires))
    assert found.reason.replace("rows=1 cols=1", "rows=3 cols=1").replace("cols=1,", "cols=3,").startswith(said)


@pytest.mark.parametrize(("barrier", "outcome"), [("__syncthreads();", "equivalent"), ("", "different")])
def test_a_barrier_that_matters_only_between_two_long_chunks(verdict, barrier, outcome):
    body = f"""__shared__ float chunk[2048]; int r = blockIdx.x; float s = 0;
        for (int base = 0; base < cols; base += 2048) {{
            int length = min(2048, cols - base);
            for (int c = threadIdx.x; c < length; c += 64) chunk[c] = x[(size_t)r * cols + base + c];
            __syncthreads();
            if (threadIdx.x == 0) for (int c = 0; c < length; c++) s += chunk[c];
            {barrier}
        }}
        if (threadIdx.x == 0) y[r] = s;"""
    assert verdict(rows(), rows(body, "rows, 64"), rows_spec()).outcome == outcome


def test_a_loop_that_never_ends(verdict):
    stuck = f"{ROW} float s = 0;\nfor (unsigned char c = 0; c < cols; c++) s += x[(size_t)r * cols + c];\ny[r] = s;"
    found = verdict(rows(), rows(stuck), rows_spec())
    assert found.outcome == "different"
    assert "the loop on line 3 does not end" in found.reason


TILED = """__global__ void flip(const float* in, float* out, int w, int h) {
    __shared__ float tile[32][33];
    tile[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 32 + threadIdx.y) * w + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    out[(blockIdx.x * 32 + threadIdx.y) * h + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
void run(int w, int h) {
    float *in, *out;
    cudaMalloc(&in, w * h * 4); cudaMalloc(&out, w * h * 4);
    flip<<<dim3((w + 31) / 32, (h + 31) / 32), dim3(32, 32)>>>(in, out, w, h);
}"""
COMPILED_IN = """#define N 300
__global__ void shift(const float* in, float* out) {
    int i = blockIdx.x * 64 + threadIdx.x; if (i < N) out[i] = in[i] + 1; }
void run(float* in, float* out) { shift<<<(N + 63) / 64, 64>>>(in, out); }"""
NO_SIZE = """__global__ void count(int* out) { out[threadIdx.x] = threadIdx.x + 1; }
void run(int* out) { count<<<1, 32>>>(out); }"""


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [(TILED, "* h +", "* w +"), (COMPILED_IN, "i < N", "i < N - 1"), (NO_SIZE, "+ 1", "+ 2")],
    ids=["whole tiles", "compiled in", "no size"],
)
def test_kernels_with_few_sizes_to_choose_from(verdict, text, old, new):
    assert verdict(text, text).outcome == "equivalent"
    assert verdict(text, text.replace(old, new)).outcome == "different"
