import pytest

from benchmarks.porting import FUNCTIONS, functions_in
from tests.port.drop_in import drafted
from warpwise.domain.errors import InputError
from warpwise.port.declining import BeyondAnalysisError, DeclinedError

SERIAL = FUNCTIONS / "serial_only.cpp"


@pytest.mark.parametrize("function", functions_in(SERIAL))
def test_the_refusal_names_the_line_and_the_reason(function):
    with pytest.raises(DeclinedError) as raised:
        drafted(SERIAL, function)
    reason = SERIAL.read_text().splitlines()[raised.value.line - 1].partition("// declined: ")[2]
    assert reason and reason in raised.value.message
    # Only a dependence is worth the model's time.
    assert isinstance(raised.value, BeyondAnalysisError) == (reason == "dependence")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("void f(float **a, int n) { for (int i = 0; i < n; i++) a[i][0] = 0; }", "chases pointers"),
        ("void f(float *a, int n) { for (int i = 0; i < n; i++) a[i] = g(i); }", "calls `g`"),
        (
            "int g(int i) { return i ? g(i - 1) : 0; }\nvoid f(int *a) { for (int i = 0; i < 9; i++) a[i] = g(i); }",
            "recursive",
        ),
        ("void f(int *a, int n) { static int k; for (int i = 0; i < n; i++) a[i] = k; }", "static"),
        ("int a[99];\nvoid f() { for (int i = 0; i < sizeof(a) / 4; i++) a[i] = 1; }", "sizeof(a)"),
        ("static int a[99];\nvoid f() { for (int i = 0; i < 99; i++) a[i] = 1; }", "a new file cannot reach"),
        ("void f(int *a, int n) { for (int i = 0; i < n; i++) { if (a[i]) break; a[i] = 1; } }", "`break`"),
        ("int f(float *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }", "needs `s`"),
        (
            "int f(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) if (s < 9) s += a[i]; return s; }",
            "needs `s`",
        ),
        ("void f(int *a, int *b, int n) { for (int i = 0; i < n; i++) a[b[i]] = a[i]; }", "may have a dependence"),
        ("template <class T> void f(T *a) { for (int i = 0; i < 9; i++) a[i] = 0; }", "template"),
        ("void f(int *a) { a[0] = 1; }", "no loop"),
    ],
)
def test_what_cannot_be_ported_safely_is_declined(tmp_path, text, words):
    (tmp_path / "a.cpp").write_text(text)
    with pytest.raises(DeclinedError) as raised:
        drafted(tmp_path / "a.cpp", "f")
    assert words in raised.value.message and raised.value.line


def test_a_syntax_error_is_bad_input(tmp_path):
    (tmp_path / "a.c").write_text("void f(int *a, int n) {\n  for (int i = 0; i < n; i++)\n    a[i] = * ;\n}\n")
    with pytest.raises(InputError, match=r"a\.c:3: syntax error in f"):
        drafted(tmp_path / "a.c", "f")
