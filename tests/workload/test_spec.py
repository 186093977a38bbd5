import random

import pytest

from tests.corpus import ALL_FAMILIES, family_file
from warpwise.domain.errors import InputError
from warpwise.workers.codec import pack, unpacker
from warpwise.workload.formula import evaluate
from warpwise.workload.spec import load_spec, project_spec


def test_every_corpus_spec_loads_and_crosses_to_a_worker():
    for family in ALL_FAMILIES:
        spec = load_spec(family_file(family, "family.toml"))
        stream = unpacker()
        stream.feed(pack(spec))
        assert spec.args and next(stream) == spec


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('kernel = "k"\nsize = []', 2, "unknown key `size`"),
        ("\n\nsizes = [{ n = }]", 3, "not valid TOML"),
        ('sizes = [\n{ n = "big" }]', 2, "must be a number"),
        ("sizes = 3", 1, "list of tables"),
        ("tolerance = -1", 1, "0 or more"),
        ("grid = [1, 2, 3, 4]", 1, "one to three"),
        ('requires = "n >"', 1, "not an expression"),
        ("requires = \"open('x')\"", 1, "may hold only"),
        ('args = [\n{ name = "a", type = "float" },\n{ name = "b", type = "real" }]', 3, "must be one of"),
        ('args = [{ name = "a", type = ["int"] }]', 1, "must be one of"),
        ('args = [{ name = "a", type = "int", value = 1, role = "in" }]', 1, "unknown key `role`"),
        ('args = [{ name = "a", type = "int", fill = "offsets" }]', 1, "needs `total`"),
        ('sizes = [{ n = 1 }]\nargs = [{ name = "a", type = "int", count = "m" }]', 2, "uses m"),
    ],
)
def test_a_bad_spec_is_refused_at_its_line(spec_from, text, line, cause):
    with pytest.raises(InputError, match=cause) as error:
        spec_from(text)
    assert error.value.path.endswith("spec.toml") and error.value.line == line


def test_a_spec_as_editors_save_it(tmp_path):
    (tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbf# gr\xf6\xdfe\r\nsizes = [{ n = 4 }]\r\n")
    assert load_spec(tmp_path / "s.toml").sizes == ({"n": 4},)
    with pytest.raises(InputError, match="cannot read"):
        load_spec(tmp_path / "absent.toml")


def test_the_nearest_project_file_gives_each_kernel_its_spec(tmp_path):
    (tmp_path / "src").mkdir()
    tables = '[[kernels]]\nkernel = "a"\ntolerance = 1\n[[kernels]]\nkernel = "b"\ntolerance = 2\n'
    (tmp_path / "warpwise.toml").write_text(tables)
    source = tmp_path / "src" / "k.cu"
    assert project_spec(source, "math::b").tolerance == 2
    assert project_spec(source, "c") is None
    (tmp_path / "src" / "warpwise.toml").write_text("tolerance = 3")
    assert project_spec(source, "b").tolerance == 3


@pytest.mark.parametrize(
    "text", ["9 ** 9 ** 9", "1 << 10 ** 9", "-" * 200 + "1", "(" * 400 + "1" + ")" * 400, "1 // 0"]
)
def test_expressions_past_the_limits_are_refused(text):
    with pytest.raises(InputError):
        evaluate(text, {})


def test_expressions_agree_with_python():
    rng = random.Random(1)

    def expression(depth):
        if depth == 0:
            return rng.choice(["a", "b", "3", "0.5"])
        op = rng.choice(["+", "-", "*", "//", "/", "%", "<", "==", "and", "or"])
        return f"({expression(depth - 1)} {op} {expression(rng.randrange(depth))})"

    for _ in range(500):
        text, size = expression(4), {"a": rng.randrange(-9, 9), "b": rng.randrange(1, 99)}
        try:
            expected = eval(text, {}, size)
        except ZeroDivisionError:
            with pytest.raises(InputError, match="divides by zero"):
                evaluate(text, size)
        else:
            assert evaluate(text, size) == expected
