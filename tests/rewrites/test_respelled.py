"""One kernel in many spellings: every technique must apply to each, one after another, and keep its meaning."""

import random

import pytest

from tests.rewrites.subjects import assert_equivalent, proposals
from warpwise.rewrites.registry import TECHNIQUES

INDICES = (
    "blockIdx.@ * blockDim.@ + threadIdx.@",
    "threadIdx.@ + blockDim.@ * blockIdx.@",
    "blockIdx.@ * # + threadIdx.@",
)
ROUNDINGS = ("(@ + # - 1) / #", "(@ - 1) / # + 1", "UP(@, #)", "@ / # + (@ % # != 0)")
GUARDS = ("if (r >= rows || c >= cols) return;\n    @", "if (rows > r && !(c >= cols)) {\n    @\n    }")
LOOPS = (
    "for (int j = 0; j < 3; ++j)\n        @;",
    "int j = 0;\n    while (j < 3) {\n        @;\n        j++;\n    }",
)
LAUNCHES = (
    "dim3 block({bx}, {by});\n    dim3 grid({gx}, {gy});\n    {name}<<<grid, block>>>",
    "const dim3 t = {{{bx}, {by}}}, g = dim3({gx}, {gy});\n    if (rows > 0) {name}<<<g, t>>>",
    "dim3 t, g;\n    t.x = {bx};\n    t.y = {by};\n    g.x = {gx};\n    g.y = {gy};\n    {name}<<<g, t, 0, 0>>>",
    "int gx = {gx}, gy = {gy};\n    {name}<<<dim3(gx, gy), {{{bx}, {by}}}>>>",
)


def respelled(rng):
    bx, by = rng.choice([("16", "16"), ("TILE", "TILE"), ("WIDE", "TILE")])
    type = rng.choice(["float", "real"])
    r, c = (rng.choice(INDICES).replace("@", axis).replace("#", size) for axis, size in (("x", bx), ("y", by)))
    gx, gy = (rng.choice(ROUNDINGS).replace("@", n).replace("#", size) for n, size in (("rows", bx), ("cols", by)))
    element = rng.choice(["out[r * cols + c]", "*(out + c + cols * r)", "out[AT(r, c)]"])
    loop = rng.choice(LOOPS).replace("@", f"{element} += 0.25 * in[AT(r, c) * 3 + j]")
    work = rng.choice(GUARDS).replace("@", rng.choice(["", f"{element} = 1;\n    "]) + loop)
    launch = rng.choice(LAUNCHES).format(name="blend", bx=bx, by=by, gx=gx, gy=gy)
    text = f"""\
#define TILE 8
#define UP(a, b) (((a) + (b) - 1) / (b))
#define AT(r, c) ((r) * cols + (c))
constexpr int WIDE = 32;
typedef float real;

// Größe: one thread an element.
__global__ void blend(const {type}* in, {type}* out, int rows, int cols) {{
    int r = {r};
    const int c = {c};  /* kept */
    {work}
}}

void run(const float* in, float* out, int rows, int cols) {{
    {launch}(in, out, rows, cols);
}}
"""
    return text.replace("    ", rng.choice(["    ", "\t"])).replace("\n", rng.choice(["\n", "\r\n"]))


@pytest.mark.parametrize("seed", range(4))
def test_techniques_compose_in_any_order(seed):
    rng = random.Random(seed)
    original = text = respelled(rng)
    for name in rng.sample(sorted(TECHNIQUES), len(TECHNIQUES)):
        offered = proposals(name, text)
        assert offered, f"{name} passed over\n{text}"
        text = rng.choice(offered).text
        assert_equivalent(original, text)
    assert "// Größe: one thread an element." in text and "/* kept */" in text
    assert text.count("\r\n") == (text.count("\n") if "\r" in original else 0)
    assert ("\t" in text, "    " in text) == ("\t" in original, "    " in original)
    assert text.count("dim3") <= original.count("dim3") + 2
