import pytest

from tests.rewrites.subjects import assert_equivalent, subject_of
from warpwise.domain.errors import InputError
from warpwise.model.answer import LaunchFormula, ModelRewrite
from warpwise.rewrites.splice import apply_model_rewrite, kernel_text, launch_formula

HELPER = "__device__ float twice(float v) { return 2 * v; }"
KERNEL = """\
__global__ void k(float* x, int n) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < n) x[i] = twice(x[i]);
}"""
FILE = f"""\
#include <cuda_runtime.h>
#define THREADS 64
#define UNUSED 3
{HELPER}

// Doubles each element.
{KERNEL}

void run(float* data, int a, int b, cudaStream_t stream) {{
    const int blocks = (a + b + THREADS - 1) / THREADS;
    k<<<blocks, THREADS, 0, stream>>>(data, a + b);
}}
"""
OLD_GRID = "(n + THREADS - 1) / THREADS"


def spliced(definition, grid=OLD_GRID, block="THREADS", shared="0", text=FILE):
    return apply_model_rewrite(subject_of(text), ModelRewrite(definition, (grid, "1", "1"), (block, "1", "1"), shared))


def test_the_prompt_holds_what_the_kernel_and_its_launch_use():
    subject = subject_of(FILE)
    assert launch_formula(subject) == LaunchFormula((OLD_GRID, "1", "1"), ("THREADS", "1", "1"), "0")
    assert kernel_text(subject) == f"#define THREADS 64\n{HELPER}\n{KERNEL}"


def test_a_grid_that_the_parameters_do_not_decide_is_a_number_that_stays_unwritten():
    text = FILE.replace("(data, a + b)", "(data, a)").replace("// Doubles", "// warpwise: a=640 b=64\n//")
    assert launch_formula(subject_of(text)).grid == ("11", "1", "1")
    assert spliced(KERNEL, "11", text=text).text == text
    with pytest.raises(InputError, match="run time"):
        spliced(KERNEL, "22", text=text)


def test_repeating_the_file_changes_nothing():
    rewrite = spliced(f"#include <cuda_runtime.h>\nconstexpr int THREADS = 64;\n{HELPER}\n{KERNEL}")
    assert rewrite.text == FILE and not rewrite.changes_launch


def test_the_launch_gets_its_own_arguments():
    definition = "#include <cstdint>\nconstexpr int WIDE = 128;\n" + KERNEL.replace("THREADS", "WIDE")
    rewrite = spliced(definition, "n / WIDE + 1", "WIDE", "4 * WIDE")
    assert "const int blocks = (a + b) / WIDE + 1;\n    k<<<blocks, WIDE, 4 * WIDE, stream>>>" in rewrite.text
    assert "#include <cuda_runtime.h>\n#include <cstdint>\n" in rewrite.text
    assert "constexpr int WIDE = 128;\n\n// Doubles" in rewrite.text
    assert "THREADS" not in rewrite.text and "UNUSED" in rewrite.text and rewrite.changes_launch
    assert_equivalent(FILE, rewrite.text)


def test_a_name_is_redefined_only_if_nothing_else_uses_it():
    definition = f"#define THREADS 128\n{KERNEL}"
    alone = spliced(definition).text
    assert alone.count("#define THREADS") == 1 and "#define THREADS 128" in alone
    shared = spliced(definition, text=f"{FILE}float table[THREADS];\n").text
    assert "#define THREADS 64" in shared and "#define K_THREADS 128" in shared and "table[THREADS]" in shared
    assert_equivalent(FILE, shared)


def test_tabs_and_line_endings_are_the_files():
    text = FILE.replace("    ", "\t").replace("\n", "\r\n")
    assert spliced(KERNEL.replace("twice(x[i])", "twice(*(x + i))"), text=text).text == text.replace(
        "twice(x[i])", "twice(*(x + i))"
    )


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (KERNEL.replace("void k", "void fast"), "renames"),
        (KERNEL.replace("int n", "long n"), "parameters"),
        (f"{KERNEL}\n__global__ void second() {{}}", "more than one"),
        (f"{KERNEL}\nint main() {{ return 0; }}", "host code"),
        (f"const int start = puts(0);\n{KERNEL}", "host code"),
        (f'#include "mine.h"\n{KERNEL}', "mine.h"),
        (f"#undef UNUSED\n{KERNEL}", "undef"),
        (KERNEL[:-1], "well-formed"),
    ],
)
def test_bad_answers_are_refused(definition, message):
    with pytest.raises(InputError, match=message):
        spliced(definition)


def test_bad_launches_are_refused():
    with pytest.raises(InputError, match="cannot see"):
        spliced(KERNEL, "count / 8")
    with pytest.raises(InputError, match="twice"):
        spliced(KERNEL, "n / 8", text=FILE.replace("(data, a + b)", "(data, a++)"))
