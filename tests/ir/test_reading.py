"""Reading, normalising and printing."""

import random
from dataclasses import replace

import pytest

from tests.corpus import FAMILIES, family_file
from tests.rewrites.subjects import changed, nest_of, proposals
from warpwise.domain.errors import UnsupportedError
from warpwise.ir.building import code, expr
from warpwise.ir.nodes import Binary, Cast, Choice, If, Index, Literal, Loop, Name, Stmt, Unary, While
from warpwise.ir.printing import text_of
from warpwise.ir.tree import find, mapped
from warpwise.ir.types import INT
from warpwise.rewrites.registry import TECHNIQUES

OPERATORS = ["+", "-", "*", "/", "%", "<<", "&", "|", "^", "<=", "==", "&&", "||"]


def kernel(body, top=""):
    return f"{top}\n__global__ void k(const float* x, float* y, int n) {{\n    {body}\n}}\n"


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice([Name("a"), Name("b"), Literal("2")])
    a, b, c = (random_expression(rng, rng.randrange(depth)) for _ in range(3))
    binary = Binary(rng.choice(OPERATORS), a, b)
    return rng.choice(
        [binary, binary, binary, Unary(rng.choice("-!~"), a), Choice(a, b, c), Cast(INT, a), Index(Name("p"), a)]
    )


def test_what_is_printed_reads_back_the_same():
    rng = random.Random(0)
    for _ in range(400):
        tree = random_expression(rng, 4)
        assert expr(text_of(tree)) == tree, text_of(tree)


@pytest.mark.parametrize("family", FAMILIES[::4])
def test_printing_every_compound_statement_anew_changes_nothing(family):
    text = family_file(family, "0.cu").read_text()

    def forgetting(nest):
        return nest.with_body(
            mapped(nest.body, lambda node: replace(node) if isinstance(node, If | Loop | While) else None)
        )

    assert changed(text, forgetting) == text


@pytest.mark.parametrize(
    "loop",
    [
        "for (int i = 0; n > i; i = i + 1) y[i] = x[i];",
        "for (int i = 0; i != n; i++) *(y + i) = *(x + i);",
        "int i; for (i = 0; i < n; i += 1) y[i] = x[i];",
        "int i = 0; while (i < n) { y[i] = x[i]; ++i; }",
        "int i, j; i = 0; while (i < n) { y[i] = x[i]; i++; }",
        "EACH(i, n) y[i] = X(i);",
        "for (int i = 0; i < n; ++i) y[i] = at(x, i);",
    ],
)
def test_spellings_of_a_loop_read_alike(loop):
    top = """#define EACH(i, n) for (int i = 0; i < (n); ++i)
#define X(i) x[i]
__device__ float at(const float* p, int i) { return p[i]; }"""
    assert nest_of(kernel(loop, top)).body[-1:] == code("for (int i = 0; i < n; ++i) y[i] = x[i];")


def test_a_walking_pointer_becomes_an_index():
    nest = nest_of(kernel("const float* p = x; for (int i = 0; i < n; ++i) { y[i] = *p; p += 2; }"))
    assert nest.body[-1:] == code("for (int i = 0; i < n; ++i) y[i] = p[i * 2];")


@pytest.mark.parametrize(
    "loop",
    [
        "int i = 0; while (i < n) { y[i] = 1; ++i; } y[0] = i;",
        "int i = 0; while (i < n) { if (x[i] > 0) continue; ++i; }",
        "for (int i = 0; i < n; ++i) { y[i] = 1; i += x[i] > 0; }",
        "for (int i = 0; i < n; ++i) n -= x[i] > 0;",
        "for (int i = 0; i < n; ++i) bump(i);",
        "for (int i = 1; i < n; i *= 2) y[i] = 1;",
        "for (int i = 1; i < n; i += i) y[i] = 1;",
        "const float* p = x; for (int i = 0; i < n; ++i, ++p) y[i] = *p; y[0] = *p;",
    ],
)
def test_a_loop_that_does_not_just_count_stays_a_while(loop):
    body = nest_of(kernel(loop, "__device__ void bump(int& v) { ++v; }")).body
    assert any(find(body, While)) and not any(find(body, Loop))


def test_a_macro_without_parentheses_means_what_the_compiler_makes_of_it():
    nest = nest_of(kernel("y[2 * AT(n + 1, 3)] = 0;", "#define AT(r, c) r * n + c"))
    assert nest.body == code("y[2 * n + 1 * n + 3] = 0;")


def test_comments_outlive_their_statement():
    text = kernel("// first\n    float a = x[0];  // beside\n\n    /* second */\n    y[0] = 1;\n    // last")
    result = changed(
        text,
        lambda nest: nest.with_body(mapped(nest.body, lambda n: code("y[1] = 2;") if isinstance(n, Stmt) else None)),
    )
    assert all(each in result for each in ("// first", "// beside", "/* second */", "// last"))


def test_new_code_follows_the_style_of_the_file():
    loop = "\tfor(int i = 0; i < n; i++)\r\n\t{\r\n\t\ty[i] = 0;\r\n\t}\r\n"
    text = f"__global__ void k(float *y, int n)\r\n{{\r\n{loop}}}\r\n"
    new = code("for (int j = 0; j < n; ++j) { float* p = y + j; p[0] = 1; }")
    added = "\tfor(int j = 0; j < n; j++)\r\n\t{\r\n\t\tfloat *p = y + j;\r\n\t\tp[0] = 1;\r\n\t}\r\n"
    assert changed(text, lambda nest: nest.with_body(nest.body + new)) == text[:-3] + added + "}\r\n"


@pytest.mark.parametrize(
    "body", ["\n#ifdef FAST\n y[0] = 1;\n#endif", "\n#define Z 1\n y[0] = Z;", "goto end; end: y[0] = 1;"]
)
def test_what_cannot_be_kept_is_left_alone(body):
    with pytest.raises(UnsupportedError):
        nest_of(kernel(body))
    assert not any(proposals(name, kernel(body)) for name in TECHNIQUES)
