"""What the verifier cannot see of an edit: whether the host's code still compiles, and means what it did."""

import subprocess

import pytest

from tests.rewrites.subjects import assert_equivalent, first, proposals, subject_of
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.rewrite import Subject
from warpwise.source.file import SourceFile

SCALE = """\
__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2.0f;
}
"""
SUMS = """\
__global__ void sums(const float* a, float* x, int n, int cols) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r < n) {
        float t = 0;
        for (int c = 0; c < cols; c++) t += a[r * cols + c];
        x[r] = t;
    }
}
"""
PRODUCT = """\
__global__ void product(const float* a, float* x, int n, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    int r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r < n && c < cols) {
        float t = 0;
        for (int j = 0; j < n; j++) t += a[r * n + j] * a[j * cols + c];
        x[r * cols + c] = t;
    }
}
"""
SCALING = "scale<<<(n + 31) / 32, 32>>>(x, n);"
SUMMING = "sums<<<(n + 255) / 256, 256>>>(a, x, n, cols);"


def host(*lines, name="run"):
    body = "".join(f"{line}\n" if line.startswith("#") else f"    {line}\n" for line in lines)
    return f"void {name}(float* a, float* x, int n, int cols) {{\n{body}}}\n"


def launching(text):
    return text[text.index("void run(") :]


def test_what_is_written_compiles(nvcc, tmp_path):
    jump = "#define CHECK(ok) if (!(ok)) goto done\n" + SUMS + host("CHECK(a);", SUMMING, "done:;")
    late = SCALE + "const int BLOCK_SIZE = 256;\n" + host("scale<<<(n + 255) / 256, BLOCK_SIZE>>>(x, n);")
    for_c = f'extern "C" {{\n{SCALE}}}\n' + host(SCALING)
    macros = "#define N 1024\n#define T float\n" + SCALE + host(SCALING)
    cases = [("warp_per_row", jump), ("coarsen_threads", late), ("vectorize_access", for_c)]
    cases.append(("vectorize_access", macros))
    texts = [first(technique, text).text for technique, text in cases]
    (tmp_path / "k.cu").write_text("".join(f"namespace case{at} {{\n{text}}}\n" for at, text in enumerate(texts)))
    subprocess.run([nvcc, "-cuda", "-Werror", "all-warnings", "k.cu"], cwd=tmp_path, check=True)


def test_names_in_other_functions_are_left_alone():
    other = "int other(Shape shape, int block) { return shape.grid + block; }\n"
    launch = ("dim3 t(16, 16);", "dim3 g((cols + 15) / 16, (n + 15) / 16);", "product<<<g, t>>>(a, x, n, cols);")
    text = first("register_blocking", PRODUCT + host(*launch) + other).text
    assert "product<4><<<g, t>>>" in text and text.endswith(other)


def test_each_branch_has_the_plain_names():
    text = first("warp_per_row", SUMS + host(f"if (n > 1) {SUMMING}", f"else {SUMMING}")).text
    assert launching(text).count("const dim3 block(lanes, BLOCK_THREADS / lanes);") == 2


def test_a_head_for_other_builds_keeps_the_whole_launch():
    text = first("warp_per_row", SUMS + host("#ifdef SKIP", "if (n > 1)", "#endif", SUMMING)).text
    assert "#endif\n    {\n        const int lanes" in text


@pytest.mark.parametrize("blocks", ["n / 32 + 1", "(n - 1) / 32 + 1", "(n + 32) / 32"])
def test_size_0_still_launches_no_empty_grid(blocks):
    before = SCALE + host("if (a)", f"    scale<<<{blocks}, 32>>>(x, n);", "else", "    x = a;")
    after = first("tune_block", before).text
    assert (
        "if (a) {\n        if (n > 0) scale<<<(n + BLOCK_SIZE - 1) / BLOCK_SIZE, BLOCK_SIZE>>>(x, n);\n    }" in after
    )


def test_a_launch_with_locals_or_cases_is_guarded_too():
    before = SUMS + host("sums<<<n / 256 + 1, 256>>>(a, x, n, cols);")
    after = first("warp_per_row", before).text
    assert "    if (n > 0) {\n        const int lanes = " in after
    assert_equivalent(before, after)
    launch = "product<<<dim3(cols / 16 + 1, (n + 15) / 16), dim3(16, 16)>>>(a, x, n, cols);"
    assert "    if (cols > 0) {\n        // Small" in first("register_blocking", PRODUCT + host(launch)).text


@pytest.mark.parametrize(
    "launch",
    [
        SCALING,
        "scale<<<ceil(n / 32.0), 32>>>(x, n);",
        "scale<<<n / 32 + (n % 32 != 0), 32>>>(x, n);",
        "scale<<<(n + cols - 1) / cols, cols>>>(x, n);",
        "scale<<<(n * cols + 31) / 32, 32>>>(x, n * cols);",
        "scale<<<4096 / 32 + 1, 32>>>(x, 4096);",
        "if (n > 0) scale<<<n / 32 + 1, 32>>>(x, n);",
    ],
)
def test_no_guard_is_added_without_need(launch):
    assert launching(first("tune_block", SCALE + host(launch)).text).count("if (") == launch.count("if (")


def test_the_host_does_not_divide_by_a_size_of_0():
    launch = "product<<<dim3((cols + 15) / 16, (n + 15) / 16), dim3(16, 16)>>>(a, x, n, cols);"
    text = launching(first("coarsen_threads", PRODUCT + host(launch)).text)
    assert text.index("> 0) {") < text.index("allowed_blocks = ")


def test_a_launch_on_the_device_is_not_reshaped():
    assert proposals("warp_per_row", SUMS + "__global__ " + host(SUMMING)) == []


def test_a_narrow_variable_gets_no_wider_value():
    text = first("tune_block", SCALE + host("unsigned char t = 128;", "scale<<<(n + t - 1) / t, t>>>(x, n);")).text
    assert launching(text) == host("scale<<<(n + BLOCK_SIZE - 1) / BLOCK_SIZE, BLOCK_SIZE>>>(x, n);")


def test_a_macro_without_brackets_gets_them():
    launch = "product<<<dim3((cols + 15) / 16, (N + 15) / 16), dim3(16, 16)>>>(a, x, N, cols);"
    assert "(size_t)cols * (N)" in first("register_blocking", "#define N 1000 + 24\n" + PRODUCT + host(launch)).text


def test_a_size_that_a_method_changes_is_not_read_again():
    lines = "int blocks = (n + 31) / 32; halve(); scale<<<blocks, 32>>>(x, n);"
    text = f"{SCALE}struct Line {{ float* x; int n; void halve() {{ n /= 2; }} void run() {{ {lines} }} }};\n"
    assert proposals("tune_block", text) == []
    assert proposals("tune_block", text.replace("halve(); ", ""))


def test_the_grid_follows_the_users_variables():
    lines = ("int threads = 64;", "int blocks = (n + threads - 1) / threads;", "scale<<<blocks, threads>>>(x, n);")
    assert "grid(blocks < MAX_BLOCKS ? blocks : MAX_BLOCKS);" in first("coarsen_threads", SCALE + host(*lines)).text
    assert "/ (threads * VECTOR_WIDTH);" in first("vectorize_access", SCALE + host(*lines)).text


def test_removed_statements_leave_no_blank_line():
    lines = ("dim3 t, g;", "t.x = 16; t.y = 16;", "g.x = (cols + 15) / 16; g.y = (n + 15) / 16;")
    text = first("register_blocking", PRODUCT + host(*lines, "product<<<g, t>>>(a, x, n, cols);")).text
    assert all(line.strip() for line in launching(text).splitlines())


@pytest.mark.parametrize(("opening", "closing", "packs"), [("", "", 1), ("#if 1\n", "#endif\n", 2)])
def test_a_second_kernel_shares_the_helpers_that_every_build_has(opening, closing, packs):
    other = SCALE.replace("scale", "grow") + host(SCALING.replace("scale", "grow"), name="again")
    once = first("vectorize_access", opening + SCALE + host(SCALING) + closing + other).text
    source = SourceFile("/project/kernel.cu", once)
    twice = next(TECHNIQUES["vectorize_access"].propose(Subject(source, source.kernels[1], ()))).text
    assert twice.count("struct alignas") == packs and "constexpr int GROW_VECTOR_WIDTH = 4;" in twice


@pytest.mark.parametrize("alias", ["typedef {} real;", "#define real {}"])
def test_new_code_follows_a_type_that_another_build_changes(alias):
    top = f"#ifdef PRECISE\n{alias.format('double')}\n#else\n{alias.format('float')}\n#endif\n"
    launch = "product<<<dim3((cols + 15) / 16, (n + 15) / 16), dim3(16, 16)>>>(a, x, n, cols);"
    rewrite = first("shared_tiling", top + (PRODUCT + host(launch)).replace("float", "real"))
    assert "__shared__ real " in rewrite.text and rewrite.text.count("float") == 1
    assert rewrite.assumes[-1] == "real is defined as in this build; no other was checked"


def test_new_helpers_take_the_alias_too():
    kernel = SCALE.replace("x[i] *= 2.0f", "atomicAdd(a, x[i])").replace("(float* x", "(float* a, float* x")
    before = "typedef float real;\n" + (kernel + host(SCALING.replace("(x,", "(a, x,"))).replace("float", "real")
    rewrite = first("block_reduce", before)
    assert "real warp_sum(real value)" in rewrite.text and rewrite.text.count("float") == 1
    assert rewrite.assumes == ()


@pytest.mark.parametrize(
    ("top", "is_stated"),
    [
        ("#ifdef BIG\n#define T 512\n#else\n#define T 64\n#endif\n", True),
        ("#ifndef GUARD\n#define T 64\n#endif\n", False),
    ],
)
def test_a_block_that_another_build_changes_is_a_condition(top, is_stated):
    rewrite = first("coarsen_threads", top + SCALE + host("scale<<<(n + T - 1) / T, T>>>(x, n);"))
    assert rewrite.assumes == ("T is defined as in this build; no other was checked",) * is_stated


@pytest.mark.parametrize(
    ("top", "head"),
    [
        ("", '#ifdef __cplusplus\nextern "C"\n#endif\n'),
        ("#define API\n", "API "),
        ('#include "missing.h"\n', "// Doubles each.\nAPI\n"),
        ("#if A\nint a;\n#endif\n", ""),
        ("#if A\n#else\n", ""),
    ],
)
def test_new_definitions_go_before_the_whole_head(top, head):
    end = "#endif\n" if top.endswith("#else\n") else ""
    text = first("tune_block", top + head + SCALE + host(SCALING) + end).text
    assert text.startswith(f"{top}constexpr int BLOCK_SIZE = 256;\n\n{head}__global__")


def test_what_a_prototype_or_a_cluster_asks_of_the_launch_is_kept():
    bounded = "__global__ void __launch_bounds__(256) sums(const float* a, float* x, int n, int cols);\n"
    clustered = SUMS.replace("void", "void __cluster_dims__(2)")
    for kernel in (bounded + SUMS, clustered):
        for technique in ("tune_block", "block_per_row", "expose_parallelism", "launch_bounds"):
            assert proposals(technique, kernel + host(SUMMING)) == []


def test_a_macro_for_a_type_is_known_from_the_parameters_alone():
    text = first("vectorize_access", "#define real float\n" + (SCALE + host(SCALING)).replace("float", "real")).text
    assert "Pack<real, VECTOR_WIDTH>" in text


def test_a_long_new_line_of_host_code_is_broken():
    long = "number_of_elements_in_the_array"
    text = f"""__global__ void k(float* x, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}}
void run(float* the_array_to_be_doubled, int {long}) {{
    k<<<({long} + 255) / 256, 256>>>(the_array_to_be_doubled, {long});
}}
"""
    after = next(TECHNIQUES["vectorize_access"].propose(subject_of(text))).text
    host = after[after.index("void run") :].splitlines()
    assert len(host) > 3 and max(map(len, host)) <= 120
