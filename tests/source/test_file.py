import random

import pytest

from tests.corpus import family_file, recorded_launches
from warpwise.domain.errors import InputError
from warpwise.domain.kernel import BuildFlags
from warpwise.source.file import SourceFile, read_source
from warpwise.source.syntax import descendants, node_text, parse_expression
from warpwise.source.text import MAX_FILE_BYTES
from warpwise.source.tokens import tokenize

PLAIN = """#define STEP 2
__device__ float twice(float x) { return x * STEP; }
__global__ void first(float* a) {
    a[0] = twice(a[1]);  // note
}
void host(float* a) {
    first<<<1, 32>>>(a);
}
__global__ void second(int* b) {
    if (b) {
        b[0] = 1;
    }
}
"""


def source(text, **flags):
    return SourceFile("a.cu", text, BuildFlags(**flags))


def code_of(text, name, **flags):
    file = source(text, **flags)
    return file.device_code(file.kernel_named(name))


def names(file):
    return [kernel.qualified_name for kernel in file.kernels]


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("note", "caf\xe9 \x0c").encode("latin-1"),
        PLAIN.replace("note", "\u8aa0").encode("gbk"),
        PLAIN.rstrip().replace("note", "\U0001f600").encode(),
    ],
    ids=["bom", "crlf", "latin-1", "gbk that ends in a backslash", "emoji and no final newline"],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, data):
    path = tmp_path / "a.cu"
    path.write_bytes(data)
    file = source(read_source(path))
    assert file.data == data
    assert not file.root.has_error
    assert [(file.text_of(kernel.name_node), kernel.line) for kernel in file.kernels] == [("first", 3), ("second", 9)]
    assert file.device_code(file.kernels[0]) == code_of(PLAIN, "first")


@pytest.mark.parametrize(
    ("data", "cause"),
    [(None, "No such file"), (PLAIN.encode("utf-16"), "UTF-16"), (b" " * (MAX_FILE_BYTES + 1), "limit of 2 MiB")],
    ids=["missing", "utf-16", "large"],
)
def test_an_unreadable_file_is_refused(tmp_path, data, cause):
    if data:
        (tmp_path / "a.cu").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_source(tmp_path / "a.cu")


def test_a_directory_is_refused(tmp_path):
    with pytest.raises(InputError, match="directory"):
        read_source(tmp_path)


def test_every_corpus_file_has_its_kernel_and_a_launch():
    for name, kernel in {row["file"]: row["kernel"] for row in recorded_launches().values()}.items():
        file = source(read_source(family_file(*name.split("/"))))
        assert file.launches_of(file.kernel_named(kernel.partition("<")[0])), name
        assert not file.root.has_error, name


def test_a_kernel_and_its_launch_are_read_in_full():
    file = source("""namespace a::b {
template <typename T, int N = 4 * 2, class U = float>
static __global__ void k(const T* __restrict__ x, /* rows */ int n[3], float = 1) {}
}
void run() { if (1) a::b::k<float, (1 > 0)><<<{2, 3}, dim3(4), 16, stream>>>(x, /* none */ nullptr); }
""")
    (kernel,) = file.kernels
    assert (kernel.qualified_name, kernel.line) == ("a::b::k", 3)
    assert file.data[slice(*kernel.span)].startswith(b"template")
    assert [(p.name, p.type_text) for p in kernel.parameters] == [
        ("x", "const T* __restrict__"), ("n", "int [3]"), ("", "float"),
    ]  # fmt: skip
    assert [(p.name, p.is_type, p.default) for p in kernel.template_parameters] == [
        ("T", True, None), ("N", False, "4 * 2"), ("U", True, "float"),
    ]  # fmt: skip
    (site,) = file.launches_of(kernel)
    assert site.template_arguments == ("float", "(1 > 0)")
    parts = (site.grid, site.block, site.shared_bytes, site.stream, *site.arguments)
    assert [file.text_of(node) for node in parts] == ["{2, 3}", "dim3(4)", "16", "stream", "x", "nullptr"]
    assert file.text_of(site.statement).startswith("a::b::k<")
    assert file.text_of(site.function).startswith("void run")


def test_launches_go_to_the_kernel_that_their_name_means():
    file = source("""__global__ void k(int) {}
__global__ void k(int, int) {}
namespace n { __global__ void k(int) {}
void f() { k<<<1, 1>>>(0);
    ::k<<<1, 1>>>(0); } }
#define ALIAS n::k
void g() { k<<<1, 1>>>(0, 0);
    ALIAS<<<1, 1>>>(0); }
""")
    assert [[site.line for site in file.launches_of(kernel)] for kernel in file.kernels] == [[5], [7], [4, 8]]


@pytest.mark.parametrize(
    "text",
    [
        "__global__ void k(int n) { __shared__ float __align__(16) tile[4]; }",
        "__global__ void __cluster_dims__(2, 1, 1) k(int n) {}",
        "__global__ void __maxnreg__(32) k(int n) {}",
        "__global__ void __launch_bounds__(256, 2, 1) k(int n) {}",
        "__global__ void k(int n) { if (n)\n#pragma unroll\nfor (;;) {} }",
        '__global__ void k(int n) { _Pragma("unroll") for (;;) {} }',
        "#define API static __global__\n#define R __restrict__\nAPI void k(int* R n) {}",
        "#define KERNEL __global__ void\nKERNEL k(int n) {}",
        "__global__ void k(\n#ifdef WIDE\nlong n\n#else\nint n\n#endif\n) {}",
        "__global__ void k(int n) { auto f = [=] __device__ (int i) { return i; }; }",
        "#define EACH(i, n) for (int i = 0; i < n; ++i)\n__global__ void k(int n) { EACH(i, n) { n--; } }",
        "#define SUM(x) x /* and */ \\\n + 1\n__global__ void k(int n) {}",
        "#if 0\nit's { not code\n#endif\n__global__ void k(int n) {}",
        'extern "C" {\n__global__ void k(int n) { const char* s = R"(})"; }\n}',
    ],
)
def test_constructs_that_the_grammar_lacks_are_masked(text):
    file = source(text + "\n")
    assert not file.root.has_error
    assert [parameter.name for parameter in file.kernel_named("k").parameters] == ["n"]
    assert len(list(descendants(file.root, "function_definition"))) == 1


@pytest.mark.parametrize(
    ("old", "new", "survivors", "line"),
    [
        ("// note\n}", "\n", ["second"], 3),
        ("(a);\n}", "(a);\n", ["first", "second"], 6),
        ("b[0] = 1;\n    }", "b[0] = 1;\n", ["first"], 10),
        ("if (b) {", "if (b)", ["first"], 13),
        ("first(float* a)", "first(float* a", ["second"], 3),
    ],
)
def test_a_bracket_mistake_hides_only_its_own_function(old, new, survivors, line):
    file = source(PLAIN.replace(old, new))
    assert names(file) == survivors
    assert file.syntax_error().line == line
    for name in survivors:
        assert code_of(file.text, name) == code_of(PLAIN, name)
    for name in {"first", "second"} - set(survivors):
        with pytest.raises(InputError, match=f"a.cu:{line}:"):
            file.kernel_named(name)


def test_an_empty_macro_in_a_signature_hides_nothing():
    (kernel,) = source("#define BOUNDS(a, b)\ntemplate <class T> __global__ void BOUNDS(1, 2) k(T* x) {}").kernels
    assert [each.name for each in (*kernel.template_parameters, *kernel.parameters)] == ["T", "x"]


def test_an_unknown_kernel_is_answered_with_the_known_ones():
    assert source(PLAIN).syntax_error() is None
    with pytest.raises(InputError, match="first, second"):
        source(PLAIN).kernel_named("third")


def test_damage_to_one_function_never_changes_another_kernel():
    generator = random.Random(1)
    expected = code_of(PLAIN, "second")
    start, end = PLAIN.index("a[0]"), PLAIN.index("__global__ void second")
    spots = [token for token in tokenize(PLAIN) if start <= token.start < end]
    for _ in range(300):
        spot = generator.choice(spots)
        junk = generator.choice(["", "(", ")", "{", "[", "<", ";", "=", ",", "::", "struct", "operator", "<<<", "'"])
        text = PLAIN[: spot.start] + junk + PLAIN[spot.end :]
        assert code_of(text, "second") == expected, text


def test_token_soup_raises_nothing_but_input_errors():
    generator = random.Random(2)
    words = [token.text for token in tokenize(PLAIN)]
    words += ["template", "<", ">", "namespace", "using", "struct", "operator", "enum", "\n#if", "\n#define", "\n", "~"]
    sliced = 0
    for _ in range(600):
        parts = PLAIN.split(" ")
        for _ in range(generator.randint(1, 8)):
            parts.insert(generator.randrange(len(parts) + 1), generator.choice(words))
        try:
            file = source(" ".join(parts)[: generator.randint(100, 500)])
            file.syntax_error()
            sliced += len([file.device_code(kernel) for kernel in file.kernels])
        except InputError:
            continue
    assert sliced > 100


def test_the_slice_keeps_what_is_reached_on_its_own_lines():
    lines = code_of(PLAIN, "first").text.splitlines()
    assert lines == [*PLAIN.splitlines()[:3], "    a[0] = twice(a[1]);", "}"]
    assert code_of(PLAIN, "second").text == "\n" * 8 + "".join(PLAIN.splitlines(keepends=True)[8:])


def test_only_an_edit_to_reached_code_changes_the_slice():
    edited = PLAIN.replace("STEP 2", "STEP 3").replace("<<<1, 32>>>", "<<<100, 64>>>")
    assert code_of(edited, "second") == code_of(PLAIN, "second")
    assert code_of(edited, "first") != code_of(PLAIN, "first")


def test_heavy_headers_come_only_with_code_that_needs_them():
    text = """#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <vector>
namespace cg = cooperative_groups;
__global__ void plain(float* a) {}
__global__ void grouped(half* a) { cg::this_thread_block().sync(); }
"""
    assert code_of(text, "plain").headers == ()
    assert code_of(text, "grouped").headers == ("cuda_fp16.h", "cooperative_groups.h")


def test_headers_are_found_beside_the_file_and_in_include_dirs(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "near.cuh").write_text("#pragma once\n#include <far.h>\n__global__ void k(Real* a) {}\n")
    (tmp_path / "inc/far.h").write_text('#include "../near.cuh"\n#define TILE 8\n')
    text = 'typedef float Real;\n#include "near.cuh"\n#include "gone.h"\nvoid f() { k<<<1, TILE>>>(0); }\n'
    file = SourceFile(str(tmp_path / "a.cu"), text, BuildFlags(include_dirs=(str(tmp_path / "inc"),)))
    near, far = file.headers
    assert (near.path, far.path) == (str(tmp_path / "near.cuh"), str(tmp_path / "inc/far.h"))
    assert [file.expand("TILE", at) for at in (0, len(text))] == ["TILE", "8"]
    assert len(file.launches_of(near.kernels[0])) == 1
    edited = near.with_text(near.text.replace("{}", "{ *a = 1; }"))
    code = edited.device_code(edited.kernels[0])
    assert code.path == near.path
    assert "typedef float Real;" in code.text and "*a = 1;" in code.text


def test_a_file_that_includes_itself_is_refused(tmp_path):
    (tmp_path / "a.cu").write_text('#include "a.cu"\n')
    with pytest.raises(InputError, match="nest deeper"):
        SourceFile(str(tmp_path / "a.cu"), read_source(tmp_path / "a.cu"))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("(n)-1", "binary_expression"),
        ("(a)*(b)", "binary_expression"),
        ("(float)-1", "cast_expression"),
        ("a * b // area", "binary_expression"),
        ("f<int>(n)", "call_expression"),
    ],
)
def test_an_expression_is_parsed_alone(text, kind):
    assert parse_expression(text).type == kind


def test_a_parsed_expression_keeps_calls_whole():
    assert node_text(parse_expression("f(n) - g<int>(m) * 2")) == "f(n) - g<int>(m) * 2"


@pytest.mark.parametrize("text", ["", "1 +", "1); int x = (2", "a; b"])
def test_what_is_no_expression_is_refused(text):
    with pytest.raises(InputError, match="not an expression"):
        parse_expression(text)
