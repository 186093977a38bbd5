"""A model's launch becomes host code that compiles and means the same, or is refused."""

import subprocess

import pytest

from tests.rewrites.subjects import assert_equivalent, subject_of
from warpwise.domain.errors import InputError
from warpwise.model.answer import ModelRewrite
from warpwise.rewrites.splice import apply_model_rewrite

KERNEL = """\
__global__ void k(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += 1;
}
"""
UP = "int up(int a, int b) { return (a + b - 1) / b; }\n"


def host(type="int", more=""):
    return f"void run(float* x, {type} size) {{\n    k<<<((int)size + 31) / 32, 32>>>(x, size);\n{more}}}\n"


FILE = KERNEL + host()


def spliced(grid, added="", text=FILE, block="64"):
    answer = ModelRewrite(added + KERNEL, (grid, "1", "1"), (block, "1", "1"), "0")
    return apply_model_rewrite(subject_of(text), answer).text


@pytest.mark.parametrize("is_the_answers", [True, False])
@pytest.mark.parametrize(
    ("definitions", "grid"),
    [
        (f"__device__ {UP}", "up(n, 64)"),
        (f"__device__ constexpr {UP}", "up(n, 64)"),
        (f"#define DEVICE __device__\nDEVICE constexpr {UP}", "up(n, 64)"),
        ("__constant__ int B = 64;\n", "n / B + 1"),
        ("__device__ const int B = 64;\n", "n / B + 1"),
        ("__constant__ int B = 64;\n#define WIDE B\n", "n / WIDE + 1"),
        ("__constant__ int B = 64;\n__host__ __device__ int wide() { return B; }\n", "n / wide() + 1"),
        ("#define WIDE (2 * warpSize)\n", "n / WIDE + 1"),
        ("#define GRID (n / 64 + 1)\n", "GRID"),
        ("#define LEAST(a) max(a, 1)\n", "LEAST(n)"),
        ("", "std::ceil(n / 64.0)"),
        ("", "n / 64 + sizeof(half)"),
        ("", "x[0]"),
    ],
)
def test_what_the_host_cannot_evaluate_is_refused(definitions, grid, is_the_answers):
    added, present = (definitions, "") if is_the_answers else ("", definitions)
    with pytest.raises(InputError, match=r"the answer's launch uses|no definition: 'DEVICE'"):
        spliced(grid, added, present + KERNEL + host())


def test_a_helper_that_nothing_compiles_keeps_to_the_same_forms():
    with pytest.raises(InputError, match="std::max"):
        spliced("least(n)", "constexpr int least(int a) { return std::max(a, 1u); }\n")


def test_nested_choices_do_not_grow_without_end():
    with pytest.raises(InputError, match="longer than"):
        spliced("max(" * 40 + "n" + ", 1)" * 40)


def test_names_must_be_declared_before_the_launch():
    with pytest.raises(InputError, match="cannot see"):
        spliced("up(n, 64)", text=KERNEL + host() + UP)
    with pytest.raises(InputError, match="cannot see"):
        spliced("n / B + 1", "constexpr int B = 64;\n", f"__global__ void k(float* x, int n);\n{host()}{KERNEL}")


def test_accepted_launches_compile(nvcc, tmp_path):
    inside = f"namespace lib {{\nconstexpr int B = 64;\n{KERNEL}}}\n{host().replace('k<<<', 'lib::k<<<')}"
    cases = [
        ("(n + 63) / 64", "", KERNEL + host(), "(size + 63) / 64"),
        ("up(n, 64)", f"__host__ __device__ inline {UP}", KERNEL + host(), "up(size, 64)"),
        ("up(n, 64)", "", UP + KERNEL + host(), "up(size, 64)"),
        ("std::max(n, 1u)", "", KERNEL + host(), "size > 1u ? size : 1u"),
        (
            "1 + min(max(n, 1), n)",
            "",
            KERNEL + host(),
            "1 + ((size > 1 ? size : 1) < size ? size > 1 ? size : 1 : size)",
        ),
        ("max(n, 1)", "", KERNEL + host("size_t"), "static_cast<int>(size) > 1 ? static_cast<int>(size) : 1"),
        ("(n - 1) / 64 + 1", "", KERNEL + host("unsigned"), "(static_cast<int>(size) - 1) / 64 + 1"),
        ("n / B + ONE", "constexpr int ONE = 1;\n", inside, "size / lib::B + lib::ONE"),
    ]
    texts = [spliced(grid, added, text) for grid, added, text, _ in cases]
    assert [text.partition("<<<")[2].partition(", 64>>>")[0] for text in texts] == [case[-1] for case in cases]
    (tmp_path / "k.cu").write_text("".join(f"namespace case{i} {{\n{text}}}\n" for i, text in enumerate(texts)))
    subprocess.run([nvcc, "-c", "-Werror", "all-warnings", "k.cu"], cwd=tmp_path, check=True)


def test_a_converted_argument_verifies():
    text = KERNEL + host("size_t")
    assert_equivalent(text, spliced("max((n + 63) / 64, 1)", text=text))


@pytest.mark.parametrize(
    "use",
    [
        "#ifdef OLD\n    k<<<size, 1>>>(x, size);\n#endif\n",
        "#define GO(t) k<<<size, t>>>(x, size)\n",
        "    cudaLaunchKernel((void*)k, 1, 1, nullptr, 0, 0);\n",
        "    auto pointer = &k;\n",
    ],
)
def test_a_kept_launch_is_refused_if_others_cannot_be_checked(use):
    kept = "((int)n + 31) / 32"
    assert spliced(kept, block="32") == KERNEL + host()
    with pytest.raises(InputError, match="cannot be checked"):
        spliced(kept, text=KERNEL + host(more=use), block="32")
