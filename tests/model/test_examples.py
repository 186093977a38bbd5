from warpwise.model.answer import parse_answer
from warpwise.model.examples import worked_example


def teacher_file(width, launch, helper=""):
    return f"""
#ifndef WIDTH
#define WIDTH {width}
#endif
#define HALF (WIDTH / 2)
__device__ float twice(float x) {{ return 2 * x; }}
{helper}
__global__ void scale(float* x, int n) {{ x[blockIdx.x * WIDTH + HALF] = twice(1); }}
void launch(float* x, int n) {{ {launch} }}
"""


PLAIN = teacher_file(64, "scale<<<n, WIDTH>>>(x, n);")


def test_the_launchers_locals_become_expressions():
    launch = """
        int rows = n + 1;
        if (rows > 9) rows = 9;
        dim3 block(WIDTH, WIDTH), grid(2 * rows / block.x, 3);
        scale<<<grid, block, n * 4>>>(x, n);"""
    after = parse_answer(worked_example("", PLAIN, teacher_file(64, launch)).after)
    assert after.grid == ("2 * (((n + 1) > 9) ? 9 : (n + 1)) / WIDTH", "3", "1")
    assert (after.block, after.shared_bytes) == (("WIDTH", "WIDTH", "1"), "n * 4")


def test_an_answer_repeats_nothing_and_takes_no_name_in_use():
    changed = teacher_file(128, "scale<<<n, dim3(WIDTH, 2)>>>(x, n);", "struct Pair { int a, b; };")
    example = worked_example("", PLAIN, changed)
    assert "constexpr int WIDTH = 64;" in example.before
    after = parse_answer(example.after)
    assert after.definition.splitlines() == [
        "constexpr int NEW_WIDTH = 128;",
        "#define NEW_HALF (NEW_WIDTH / 2)",
        "struct Pair { int a, b; };",
        "__global__ void scale(float* x, int n) { x[blockIdx.x * NEW_WIDTH + NEW_HALF] = twice(1); }",
    ]
    assert after.block == ("NEW_WIDTH", "2", "1")


def test_a_launch_with_a_loop_makes_no_example():
    looping = teacher_file(64, "int width = 1; while (width < n) width *= 2; scale<<<1, width>>>(x, n);")
    assert worked_example("", PLAIN, looping) is None
