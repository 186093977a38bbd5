"""coalesce_access and tune_block, and the editing of launches that they share."""

import subprocess

import pytest

from tests.corpus import family_file
from tests.rewrites.subjects import assert_equivalent, first, proposals, subject_of
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.workload.spec import load_spec

COLUMNS = """\
__global__ void add(float* a, int rows, int cols) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    int c = blockIdx.y * blockDim.y + threadIdx.y;
    if (r < rows && c < cols) a[r * cols + c] += 1.0f;
}
__global__ void other(float* a) {}
"""
SHAPE = "    dim3 block(32, 8);\n    dim3 grid((rows + block.x - 1) / block.x, (cols + block.y - 1) / block.y);\n"
LAUNCH = "add<<<grid, block, 0, stream>>>(a, rows, cols);"
INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"


def host(body, kernel=COLUMNS):
    return f"{kernel}void run(float* a, int rows, int cols, cudaStream_t stream) {{\n{body}\n}}\n"


def line(body=f"{INDEX} if (i < n) x[i] += 1;", launch="k<<<(n + 31) / 32, 32>>>(x, n);", top=""):
    return f"{top}\n__global__ void k(float* x, int n) {{ {body} }}\nvoid run(float* x, int n, int m) {{ {launch} }}\n"


def test_sgemm_comes_out_as_a_person_would_write_it():
    text, spec = family_file("sgemm", "0.cu").read_text(), load_spec(family_file("sgemm", "family.toml"))
    rewrite = next(TECHNIQUES["coalesce_access"].propose(subject_of(text, spec)))
    assert "int col = blockIdx.x * blockDim.x + threadIdx.x;" in rewrite.text
    assert "dim3 grid((N + BLOCK - 1) / BLOCK, (M + BLOCK - 1) / BLOCK);" in rewrite.text
    assert rewrite.changes_launch and rewrite.assumes[0].startswith(f"M is at most {65535 * 16},")
    assert_equivalent(text, rewrite.text, spec)
    assert proposals("coalesce_access", rewrite.text) == []


def test_named_extents_stay_on_their_axes():
    text = first("coalesce_access", family_file("conv2d_image", "0.cu").read_text()).text
    assert "#define BLOCK_W 32\n" in text and "dim3 blockSize(BLOCK_W, BLOCK_H);" in text
    assert "int col = blockIdx.x * BLOCK_W + threadIdx.x;" in text


def test_a_swap_is_also_offered_without_a_limit():
    wide, unconditional = proposals("coalesce_access", host(SHAPE + LAUNCH))
    assert unconditional.assumes == () and "dim3 block(32, 8);" in wide.text
    assert "grid((cols + block.x - 1) / block.x, (rows + block.y - 1) / block.y)" in wide.text
    assert wide.assumes[0].startswith(f"rows is at most {65535 * 8},")


def test_a_grid_too_long_for_y_stays_where_it_is():
    text = "// warpwise: rows=4000000 cols=8\n" + host(SHAPE + LAUNCH)
    rewrite = next(TECHNIQUES["coalesce_access"].propose(subject_of(text)))
    assert "r = blockIdx.x * blockDim.y + threadIdx.y" in rewrite.text and rewrite.assumes == ()
    assert_equivalent(text, rewrite.text)


def test_shared_variables_are_kept_and_edits_do_not_pile_up(nvcc, tmp_path):
    text = host(f"{SHAPE}    if (rows > 0)\n        {LAUNCH}  // why\n    else\n        other<<<grid, block>>>(a);")
    swapped = first("coalesce_access", text).text
    assert SHAPE in swapped and "other<<<grid, block>>>" in swapped
    assert "    if (rows > 0) {\n        const dim3 add_grid(" in swapped
    assert "add<<<add_grid, block, 0, stream>>>(a, rows, cols);  // why\n    }\n" in swapped
    tuned = first("tune_block", swapped).text
    assert tuned.count("dim3") == 4
    assert_equivalent(text, tuned)
    (tmp_path / "k.cu").write_text(tuned)
    subprocess.run([nvcc, "-c", "k.cu"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "body",
    [
        f"{SHAPE}{LAUNCH}\n{LAUNCH}",
        f"{SHAPE}{LAUNCH}\nrows /= 2;\n{LAUNCH}",
        f"{SHAPE}{LAUNCH}\ngrid.x = 1;\n{LAUNCH}",
        f"{SHAPE}if (cols > 9) block.y = 4;\n{LAUNCH}",
        f"{SHAPE}for (int pass = 0; pass < 2; ++pass) {LAUNCH}",
        "dim3 g(4, 8);\nadd<<<g, g>>>(a, rows, cols);",
    ],
)
def test_every_launch_is_swapped(body):
    assert_equivalent(host(body), first("coalesce_access", host(body)).text)


@pytest.mark.parametrize(
    "body",
    [
        "",
        f"{SHAPE}{LAUNCH}\nauto pointer = &add;",
        f"{SHAPE}{LAUNCH}\ncudaLaunchKernel((void*)add, grid, block, nullptr, 0, stream);",
        f"#define GO {LAUNCH}\n{SHAPE}{LAUNCH}\nGO",
        f"{SHAPE}{LAUNCH}\n#ifdef TWICE\n{LAUNCH}\n#endif",
        "add<<<dim3(rows++, 4), dim3(8, 8)>>>(a, rows, cols);",
    ],
)
@pytest.mark.parametrize("technique", ["coalesce_access", "tune_block"])
def test_a_launch_that_cannot_be_edited_declines(technique, body):
    assert proposals(technique, host(body)) == []


def test_a_helper_that_gives_the_index_stays_only_if_it_has_other_users():
    index = "blockIdx.x * blockDim.x + threadIdx.x"
    kernel = f"__device__ int gx() {{ return {index}; }}\n" + COLUMNS.replace(index, "gx()")
    assert "gx" not in first("coalesce_access", host(SHAPE + LAUNCH, kernel)).text
    shared = first("coalesce_access", host(SHAPE + LAUNCH, kernel.replace("{}", "{ a[gx()] = 0; }"))).text
    assert kernel.partition("\n")[0] in shared and "int r = blockIdx.y * blockDim.y + threadIdx.y;" in shared


def test_block_z_stays_within_its_limit():
    kernel = COLUMNS.replace(".y", ".z")
    assert proposals("coalesce_access", host("add<<<dim3(9, 1, 9), dim3(128, 1, 2)>>>(a, rows, cols);", kernel)) == []
    assert proposals("coalesce_access", host("add<<<dim3(9, 1, 9), dim3(64, 1, 2)>>>(a, rows, cols);", kernel))


@pytest.mark.parametrize(
    "text",
    [
        line(f"{INDEX} x[i] += 1;"),
        line(f"{INDEX} if (i < n) x[i] += 1; else x[i] = 0;"),
        line(f"{INDEX} if (i < n || n > 5) x[i] += 1;"),
        line(f"{INDEX} if (i <= n) x[i] += 1;"),
        line(f"{INDEX} if (i < n) x[i] += threadIdx.x;"),
        line(f"{INDEX} if (i < n) x[i] += gridDim.x;"),
        line(f"{INDEX} if (i < n) x[i] += lane();", top="__device__ int lane() { if (1) return threadIdx.x; }"),
        line(f"{INDEX} if (i < n) x[i] = __shfl_down_sync(~0u, x[i], 1);"),
        line(f"{INDEX} float s = 0; for (; i < n; i += gridDim.x * blockDim.x) x[i] = s += 1;"),
        line(f"{INDEX} for (int j = i; j < n; j += gridDim.x * blockDim.x) x[j] = i;"),
        line(launch="k<<<(m + 31) / 32, 32>>>(x, n);"),
        line(launch="int g = (n + 31) / 32; n *= 2; k<<<g, 32>>>(x, n);"),
        line(launch="k<<<min((n + 31) / 32, 64), 32>>>(x, n);"),
    ],
)
def test_work_that_depends_on_the_block_is_not_tuned(text):
    assert proposals("tune_block", text) == []


@pytest.mark.parametrize(
    "text",
    [
        line(f"for ({INDEX} i < n; i += blockDim.x * gridDim.x) x[i] += 1;", "k<<<8, 32>>>(x, n);"),
        line(f"{INDEX} int step = gridDim.x * 32; while (i < n) {{ x[i] += 1; i += step; }}"),
        line("int b = blockIdx.x, t = threadIdx.x; int i = 32 * b + t; if (n > i) x[i] += 1;"),
        line(launch="k<<<n / 32 + (n % 32 ? 1 : 0), 32>>>(x, n);"),
        line(launch="k<<<(int)ceil(n / 32.0), 32>>>(x, n);"),
        line(launch="k<<<up(n, 32), 32>>>(x, n);", top="int up(int a, int b) { return (a - 1) / b + 1; }"),
        line(launch="k<<<up(n, m), m>>>(x, n);", top="template <class T> T up(T a, T b) { return (a + b - 1) / b; }"),
        line(launch="k<<<32, 32>>>(x, 1024);"),
        line(launch="k<<<n / 32, 32>>>(x, n);"),
    ],
)
def test_guards_and_strides_are_tuned(text):
    rewrite = first("tune_block", text)
    assert "256" in rewrite.text
    assert_equivalent(text, rewrite.text)


def test_a_macro_is_changed_only_if_nothing_else_uses_it():
    text = line("int i = blockIdx.x * B + threadIdx.x; if (i < n) x[i] += 1;", "k<<<(n + B - 1) / B, B>>>(x, n);")
    assert first("tune_block", f"#define B 32{text}").text == f"#define B 256{text}"
    shared = first("tune_block", f"#define B 32{text}float table[B];\n").text
    assert "#define B 32" in shared and "BLOCK_SIZE = 256;" in shared and ", BLOCK_SIZE>>>" in shared


def test_a_template_constant_gives_way_to_the_new_block():
    body = "int i = blockIdx.x * B + threadIdx.x; if (i < n) x[i] += 1;"
    text = line(body, "k<32><<<(n + 31) / 32, 32>>>(x, n);", "template <int B>")
    rewrite = first("tune_block", text)
    assert "blockIdx.x * B +" not in rewrite.text
    assert_equivalent(text, rewrite.text)


def test_a_launch_in_a_dispatch_is_edited_where_it_is_written():
    text = f"""#include <torch/extension.h>
template <typename scalar_t> __global__ void k(scalar_t* x, int n) {{ {INDEX} if (i < n) x[i] += 1; }}
void run(torch::Tensor x) {{
    const int n = x.numel();
    const int blocks = (n + 31) / 32;
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "k", ([&] {{
        k<scalar_t><<<blocks, 32>>>(x.data_ptr<scalar_t>(), n);
    }}));
}}
"""
    tuned = next(TECHNIQUES["tune_block"].propose(subject_of(text))).text
    assert "blocks = (n + BLOCK_SIZE - 1) / BLOCK_SIZE;" in tuned and "k<scalar_t><<<blocks, BLOCK_SIZE>>>" in tuned
    assert_equivalent(text, tuned)


def test_launch_bounds_are_kept_to():
    text = line().replace("void k", "void __launch_bounds__(128) k")
    assert [each.summary.split()[4] for each in proposals("tune_block", text)] == ["128", "64"]


def test_locals_do_not_cross_into_a_lambda(nvcc, tmp_path):
    shape = "int bx = 32, by = 8;\ndim3 block(bx, by), grid((rows + bx - 1) / bx, (cols + by - 1) / by);\n"
    text = host(f"{shape}auto go = [grid, block, a, rows, cols, stream] {{ {LAUNCH} }};\ngo();")
    swapped = first("coalesce_access", text).text
    assert "add_block(8, 32, block.z);" in swapped
    (tmp_path / "k.cu").write_text(swapped)
    subprocess.run([nvcc, "-c", "k.cu"], cwd=tmp_path, check=True)


def test_a_size_is_named_as_the_lambda_names_it():
    launch = "int size = n; [x, size] { k<<<(size + 31) / 32, 32>>>(x, size); }();"
    assert "k<<<(size + BLOCK_SIZE - 1) / BLOCK_SIZE, " in first("tune_block", line(launch=launch)).text


@pytest.mark.parametrize(
    ("before", "after", "opening", "closing"),
    [
        ("    switch (rows) {\n    case 1:\n        ", "\n        break;\n    }", "        {", "        }"),
        ("    if (rows > 0) ", "", "    if (rows > 0) {", "    }"),
    ],
)
def test_a_new_block_is_broken_into_lines(before, after, opening, closing):
    text = host(f"{SHAPE}    other<<<grid, block>>>(a);\n{before}{LAUNCH}{after}")
    lines = first("coalesce_access", text).text.splitlines()
    start, inner = lines.index(opening), closing.replace("}", "    ")
    assert lines[start + 1].startswith(f"{inner}const dim3 add_grid(")
    assert lines[start + 2 : start + 4] == [f"{inner}add<<<add_grid, block, 0, stream>>>(a, rows, cols);", closing]


@pytest.mark.parametrize(("grid", "is_tuned"), [("32", False), ("(count + 31) / 32", True)])
def test_a_grid_that_fits_only_this_size_is_not_tuned(grid, is_tuned):
    subject = subject_of(line(launch=f"const int count = 1024; k<<<{grid}, 32>>>(x, count);"))
    assert any(TECHNIQUES["tune_block"].propose(subject)) == is_tuned
