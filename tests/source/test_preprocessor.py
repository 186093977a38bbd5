import random
import shlex
import shutil
import subprocess
from contextlib import suppress

import pytest

from tests.conftest import require
from warpwise.domain.errors import InputError
from warpwise.domain.kernel import BuildFlags
from warpwise.source.conditions import holds
from warpwise.source.file import SourceFile
from warpwise.source.tokens import tokenize
from warpwise.source.unit import Unit

MACROS = """#define N 4
#define SELF SELF + N
#define DIV(a, b) (((a) + (b) - 1) / (b))
#define ALIAS DIV
#define GLUE(a, b) a##b
#define JOIN(a, b) GLUE(a, b)
#define QUOTE(x) #x
#define CALL(f, ...) f(0, ##__VA_ARGS__)
#define NOTHING() 7
#define SPACED (x)
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELF", "SELF + 4"),
        ("ALIAS(f(a, b), N)", "(((f(a, b)) + (4) - 1) / (4))"),
        ("DIV + N", "DIV + 4"),
        ("GLUE(float, N) JOIN(float, N) GLUE(, N)", "floatN float4 4"),
        ('QUOTE(N "a")', r'"N \"a\""'),
        ("CALL(g) CALL(g, 1, N)", "g(0) g(0, 1, 4)"),
        ("NOTHING() SPACED", "7 (x)"),
        ('"N" /* N */', '"N"'),
    ],
)
def test_macros_expand_as_the_standard_says(text, expected):
    expanded = SourceFile("a.cu", MACROS).expand(text, len(MACROS))
    assert [token.text for token in tokenize(expanded)] == [token.text for token in tokenize(expected)]


def test_expansion_never_joins_tokens():
    text = "#define LOW -1\n#define ID(x) x\n"
    expanded = SourceFile("a.cu", text).expand("2-LOW ID(a)b", len(text))
    assert [token.text for token in tokenize(expanded)] == ["2", "-", "-", "1", "a", "b"]


def test_macros_follow_flags_defaults_and_undef():
    text = "#ifndef A\n#define A 1\n#endif\n#ifndef B\n#define B 2\n#endif\nint here;\n#undef A\nint there;\n"
    file = SourceFile("a.cu", text, BuildFlags(defines=("A=9", "C")))
    assert file.expand("A B C", text.index("here")) == "9 2 1"
    assert file.expand("A B C", text.index("there")) == "A 2 1"


@pytest.mark.parametrize(("architecture", "name"), [("sm_75", "old"), ("sm_90a", "newer"), ("sm_120", "newest")])
def test_conditions_see_the_architecture(architecture, name):
    text = """#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ < 800
__global__ void old() {}
#elif __CUDA_ARCH__ < 1000
__global__ void newer() {}
#else
__global__ void newest() {}
#endif
"""
    (kernel,) = SourceFile("a.cu", text, BuildFlags(architecture=architecture)).kernels
    assert kernel.name == name


def test_a_kernel_knows_that_it_holds_other_builds_code():
    file = SourceFile("a.cu", "__global__ void a() {\n#if X\nf();\n#endif\n}\n__global__ void b() {}\n")
    assert [file.has_conditional_code(kernel.node) for kernel in file.kernels] == [True, False]


def test_conditions_agree_with_python_on_shared_operators():
    generator = random.Random(3)
    for _ in range(300):
        parts = [f"{generator.randint(-9, 9)} {generator.choice('+-*&|^')}" for _ in range(5)]
        expression = f"{' '.join(parts)} 3"
        assert holds(tokenize(f"({expression}) == {eval(expression)}")), expression
    assert holds(tokenize("-7 / 2 == -3 && -7 % 2 == -1 && 010 + 0x10UL == 24 && (0 ? 1 / 0 : 1)"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#if 1\n", "no #endif"),
        ("#endif\n", "no #if"),
        ("#if 1 +\n#endif\n", "not an integer expression"),
        ("#error too wide\n", "too wide"),
    ],
)
def test_a_broken_directive_is_named(text, cause):
    file = SourceFile("a.cu", "__global__ void k() {}\n" + text)
    with pytest.raises(InputError, match=f"a.cu:2: .*{cause}"):
        file.device_code(file.kernels[0])


def test_a_macro_that_explodes_is_refused():
    doubling = "".join(f"#define M{level + 1} M{level} M{level}\n" for level in range(40))
    with pytest.raises(InputError, match=r"a\.cu:41: macro M40 expands past the limit"):
        SourceFile("a.cu", doubling + "int x = M40;\n")


def random_program(generator):
    def phrase(names, depth=0):
        parts = [generator.choice([*names, "A", "B", "1", "+", "F", "G"]) for _ in range(generator.randint(0, 3))]
        if depth < 2 and generator.random() < 0.6:
            call = generator.choice(["F({})", "G({}, {})", "G({})"])
            parts.append(call.format(phrase(names, depth + 1), phrase(names, depth + 1)))
        return " ".join(parts)

    ending = generator.choice(["", "#a", "x ## a", "a ## 1"]) if generator.random() < 0.3 else ""
    condition = generator.choice(["defined(A)", "!defined B", "1 < 2 && X", "0"])
    return (
        f"#define A {phrase([])}\n#if {condition}\n#define B {phrase([])}\n#endif\n"
        f"#define F(a) {phrase(['a'])} {ending}\n"
        f"#define G(a, ...) {phrase(['a', '__VA_ARGS__'])}\n{phrase([])} {phrase([])} ;\n"
        "#undef A\n#undef B\n#undef F\n#undef G\n"
    )


def test_expansion_agrees_with_the_c_preprocessor():
    require(shutil.which("cpp"), "cpp is not on PATH")
    generator = random.Random(4)
    programs = [random_program(generator) for _ in range(400)]
    # A program whose calls or pastes are invalid makes cpp complain about its lines, and is left out.
    run = subprocess.run(["cpp", "-P"], input="".join(programs), capture_output=True, text=True, check=False)
    lines = (line.split(":")[1] for line in run.stderr.splitlines() if "error" in line)
    invalid = {(int(line) - 1) // programs[0].count("\n") for line in lines}
    assert len(invalid) < 200
    for index, (program, output) in enumerate(zip(programs, run.stdout.split(";"), strict=False)):
        ours = "".join(token.text for token in Unit("a.cu", {"a.cu": program}, BuildFlags()).expanded)
        assert index in invalid or ours.replace(" ", "") == "".join(output.split()) + ";", program


def test_directive_soup_raises_nothing_but_input_errors():
    generator = random.Random(5)
    words = "#if #ifdef #elif #else #endif #define #undef #include #pragma".replace("#", "\n#").split(" ")
    words += shlex.split(
        r"""defined __has_include ( ) ( ) , ... # ## A A( B 0 09 1e "'" '"' < > / ? : once \\ /* */ é"""
    )
    for _ in range(3000):
        text = " ".join(generator.choices(words, k=generator.randint(1, 14)))
        with suppress(InputError):
            assert SourceFile("a.cu", text).kernels == ()


def test_a_header_that_cannot_be_read_matters_only_to_code_that_needs_it(tmp_path):
    (tmp_path / "resource.h").write_text("#define ICON 1", encoding="utf-16")
    file = SourceFile(str(tmp_path / "a.cu"), '#include "resource.h"\n__global__ void k() {}')
    (missing,) = file.device_code(file.kernels[0]).missing_headers
    assert missing.startswith("resource.h") and "UTF-16" in missing


def test_too_many_kernels_are_refused():
    file = SourceFile("a.cu", "".join(f"__global__ void k{number}() {{}}\n" for number in range(2001)))
    with pytest.raises(InputError, match=r"a\.cu:2001: .*limit of 2,000"):
        file.syntax_error()
