"""Random sequences of primitives on generated kernels keep their meaning."""

import random

import pytest

from tests.rewrites.subjects import assert_equivalent, changed, proposals
from warpwise.ir.nodes import as_expr
from warpwise.ir.scheduling import arranged, distributed, fused, last_loop, serialised, unfused
from warpwise.ir.types import UNSIGNED
from warpwise.ir.unbinding import unbind
from warpwise.rewrites.registry import TECHNIQUES

INDICES = (
    "blockIdx.@ * blockDim.@ + threadIdx.@",
    "threadIdx.@ + blockDim.@ * blockIdx.@",
    "blockIdx.@ * # + threadIdx.@",
)
ROUNDINGS = ("(@ + # - 1) / #", "(@ - 1) / # + 1", "UP(@, #)", "@ / # + (@ % # != 0)")
GUARDS = ("if (r >= rows || c >= cols) return;\n    @", "if (rows > r && !(c >= cols)) {\n    @\n    }")
LOOPS = (
    "for (int j = 0; j < depth; ++j)\n        @;",
    "int j = 0;\n    while (j < depth) {\n        @;\n        j++;\n    }",
)
WORK = (
    "out[AT(r, c) * depth + j] = 0.25 * in[AT(r, c) * depth + j] + j",
    "*(out + (j * rows + r) * cols + c) = in[c * depth + j] - r",
    "out[AT(r, c)] += in[r * depth + j] * in[j * cols + c]",
    "if (c + j < cols) out[AT(r, c)] += in[AT(r, c + j)]",
)
LAUNCHES = (
    "dim3 block({bx}, {by});\n    dim3 grid({gx}, {gy});\n    blend<<<grid, block>>>",
    "const dim3 t = {{{bx}, {by}}}, g = dim3({gx}, {gy});\n    if (rows > 0) blend<<<g, t>>>",
    "dim3 t, g;\n    t.x = {bx};\n    t.y = {by};\n    g.x = {gx};\n    g.y = {gy};\n    blend<<<g, t, 0, 0>>>",
    "int gx = {gx}, gy = {gy};\n    blend<<<dim3(gx, gy), {{{bx}, {by}}}>>>",
)


def generated(rng, work):
    bx, by = rng.choice([("16", "16"), ("TILE", "TILE"), ("WIDE", "TILE")])
    type = rng.choice(["float", "real"])
    r, c = (rng.choice(INDICES).replace("@", axis).replace("#", size) for axis, size in (("x", bx), ("y", by)))
    gx, gy = (rng.choice(ROUNDINGS).replace("@", n).replace("#", size) for n, size in (("rows", bx), ("cols", by)))
    text = f"""\
#define TILE 8
#define UP(a, b) (((a) + (b) - 1) / (b))
#define AT(r, c) ((r) * cols + (c))
constexpr int WIDE = 32;
typedef float real;

// Größe: one thread an element.
// warpwise: rows=200 cols=96 depth=12
__global__ void blend(const {type}* in, {type}* out, int rows, int cols, int depth) {{
    int r = {r};
    const int c = {c};  /* kept */
    {rng.choice(GUARDS).replace("@", rng.choice(LOOPS).replace("@", work))}
}}

void run(const float* in, float* out, int rows, int cols, int depth) {{
    {rng.choice(LAUNCHES).format(bx=bx, by=by, gx=gx, gy=gy)}(in, out, rows, cols, depth);
}}
"""
    return text.replace("    ", rng.choice(["    ", "\t"])).replace("\n", rng.choice(["\n", "\r\n"]))


def shuffled(rng, space):
    return rng.sample([each.name for each in space.axes], len(space.axes))


PRIMITIVES = (
    lambda rng, space: (loop := last_loop(space.body)) and distributed(space, loop),
    lambda rng, space: len(space.axes) > 1 and fused(space, shuffled(rng, space)[:2], UNSIGNED),
    lambda rng, space: (digits := unfused(space, shuffled(rng, space)[0])) and digits[0],
    lambda rng, space: len(space.axes) > 1 and serialised(space, shuffled(rng, space)[0]),
)


def scheduled(rng, nest):
    space = unbind(nest)
    for primitive in rng.choices(PRIMITIVES, k=3):
        space = primitive(rng, space) or space
    block = [as_expr(each) for each in rng.choice([(64,), (8, 4), (32, 1, 2), (3, 5)])]
    return arranged(space, shuffled(rng, space), block, shuffled(rng, space)).bound()


def assert_kept(original, text):
    assert_equivalent(original, text)
    assert "// Größe: one thread an element." in text and "/* kept */" in text
    assert text.count("\r\n") == (text.count("\n") if "\r" in original else 0)
    assert ("\t" in text, "    " in text) == ("\t" in original, "    " in original)


@pytest.mark.parametrize("seed", range(4))
def test_scheduling_primitives(seed):
    rng = random.Random(seed)
    original = text = generated(rng, WORK[seed % len(WORK)])
    for _ in range(2):
        text = changed(text, lambda nest: scheduled(rng, nest))
    assert text != original
    assert_kept(original, text)


@pytest.mark.parametrize("seed", range(4))
def test_techniques_in_any_order(seed):
    rng = random.Random(seed)
    original = text = generated(rng, WORK[seed % len(WORK)])
    steps = 0
    for name in rng.sample(sorted(TECHNIQUES), len(TECHNIQUES)):
        if steps < 4 and not TECHNIQUES[name].lowers_precision and (offered := proposals(name, text)):
            text, steps = rng.choice(offered).text, steps + 1
    assert steps >= 2
    assert_kept(original, text)
