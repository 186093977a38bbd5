import json
import random
import shlex

import pytest

from warpwise.domain.errors import InputError
from warpwise.engine.loading import flags_of, points_of, workloads_at
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named
from warpwise.project.arguments import read_arguments, split_command
from warpwise.project.flags import project_flags

TEXT = """__global__ void k(float* x) {
#if WIDE
    x[threadIdx.x] = sinf(x[threadIdx.x]) * SCALE;
#endif
}
void run(float* x) { k<<<1, 32>>>(x); }
"""


@pytest.fixture
def root(tmp_path):
    for folder in ("src", "build", "my include"):
        (tmp_path / folder).mkdir()
    (tmp_path / "src" / "k.cu").write_text(TEXT)
    return tmp_path


def request_for(root, name="k.cu", **fields):
    return Request(str(root / "src" / name), TEXT, device_named("h200"), workspace=str(root), **fields)


def flags(root, **fields):
    return [str(flag).replace(str(root), "") for flag in flags_of(request_for(root, **fields))]


def write_database(root, *entries):
    (root / "build" / "compile_commands.json").write_text(json.dumps(entries), encoding="utf-8-sig")


def test_only_allowed_flags_are_taken_and_they_reach_the_compiler(root):
    (root / "build" / "includes.rsp").write_text('-I"../my include" -isystem=/opt/x --pre-include scale.h')
    (root / "my include" / "scale.h").write_text("#define SCALE 3")
    command = (
        "/usr/bin/nvcc -ccbin -DNO -DWIDE,OLD -UOLD -D 'NAME=\"a b\"' -Xcompiler -DHOST -gencode arch=compute_70 "
        "-rdc=true --options-file includes.rsp -use_fast_math -maxrregcount 40 -std=c++20 --ftz=$(id) -c ../src/k.cu"
    )
    write_database(
        root,
        {"directory": str(root / "build"), "file": "../src/other.cu", "command": "nvcc -DOTHER"},
        {"directory": str(root / "build"), "file": "../src/k.cu", "command": command},
    )
    assert flags(root) == [
        "-DWIDE", '-DNAME="a b"', "-include scale.h", "--use_fast_math", "--maxrregcount=40", "--std=c++20",
        "-I/my include", "-I/opt/x",
    ]  # fmt: skip
    (point,) = points_of(workloads_at(request_for(root), 0))
    assert "sin.approx" in point.compiled.ptx


@pytest.mark.parametrize(
    "entry",
    [
        {"directory": "C:\\My Work\\p\\build", "file": "C:\\My Work\\p\\src\\k.cu",
         "command": 'C:\\CUDA\\nvcc.exe /DWIDE -I"c:\\My Work\\p\\my include" -c ..\\src\\k.cu'},
        {"directory": "/in/a/container/build", "file": "../src/k.cu",
         "arguments": ["nvcc", "-D", "WIDE", "-I", "/in/a/container/my include"]},
    ],
    ids=["windows", "container"],
)  # fmt: skip
def test_a_database_from_another_machine_is_moved_here(root, entry):
    write_database(root, "junk", {"file": 3}, entry)
    assert flags(root) == flags(root, name="unlisted.cuh") == ["-DWIDE", "-I/my include"]


def test_later_origins_win_and_each_flag_names_its_own(root):
    write_database(root, {"directory": str(root), "file": "src/k.cu", "command": "nvcc -DA=1 -DB=1 -DC=1 -DD=1 -Ia"})
    (root / "compile_flags.txt").write_bytes(
        b"\xef\xbb\xbf-DB=2\r\n-DC=2\r\n-I\r\nb\r\n-I my include\r\n-fplugin=x\r\n"
    )
    (root / "warpwise.toml").write_text('defines = ["C=3", "D=3"]\ninclude_dirs = ["c"]')
    found = flags_of(request_for(root, defines=("D=4",)))
    assert [(str(flag).replace(str(root), ""), flag.origin.rpartition("/")[2]) for flag in found] == [
        ("-DA=1", "compile_commands.json"), ("-DB=2", "compile_flags.txt"), ("-DC=3", "warpwise.toml"),
        ("-DD=4", "settings"), ("-I/c", "warpwise.toml"), ("-I/b", "compile_flags.txt"),
        ("-I/my include", "compile_flags.txt"), ("-I/a", "compile_commands.json"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("compile_commands.json", "[\n{", r"json:2: it is not valid JSON"),
        ("compile_commands.json", "{}", "not a list of commands"),
        ("warpwise.toml", '\ndefines = "A"', "toml:2: `defines` must be a list"),
        ("warpwise.toml", 'defines = ["1=2"]', "toml:1: .*NAME=VALUE"),
        ("compile_flags.txt", "@compile_flags.txt", "more than 16 response files"),
    ],
)
def test_a_broken_file_of_flags_is_named(root, name, text, message):
    (root / name).write_text(text)
    with pytest.raises(InputError, match=message):
        flags(root)


def test_splitting_undoes_the_shells_quoting():
    generator = random.Random(1)
    for _ in range(500):
        words = ["".join(generator.choices("a -\"'\\$\t\xe9", k=generator.randint(0, 6))) for _ in range(4)]
        assert split_command(shlex.join(words), is_windows=False) == words


PIECES = (
    "-D", "-U", "-I", "-include", "-isystem", "--options-file", "@", "-Xcompiler", "--maxrregcount", "-std", "c++20",
    "--ftz", "true", "=", ",", " ", " ", "\n", '"', "'", "\\", "\0", "\udcff", "A", "32", "(", "/", "..", "C:\\", "#",
)  # fmt: skip


def test_no_arguments_yield_anything_outside_the_allow_list(tmp_path):
    generator = random.Random(2)
    for _ in range(3000):
        command, is_windows = "".join(generator.choices(PIECES, k=12)), generator.random() < 0.5
        words = split_command(command, is_windows=is_windows)
        for flag in read_arguments(words, "here", lambda path: str(tmp_path / path), is_windows=is_windows):
            assert flag.value.isprintable(), command
            assert flag.kind != "option" or flag.value in ("--std=c++20", "--ftz=true", "--maxrregcount=32"), command


def test_no_file_of_flags_raises_anything_but_an_input_error(root):
    generator = random.Random(3)

    def noise():
        return generator.choice([None, 1, [2], {}, *["".join(generator.choices(PIECES, k=6))] * 8])

    for count in range(200):
        entry = {"directory": noise(), "file": generator.choice([noise(), "../src/k.cu"]), "command": noise()}
        write_database(root, entry, {"file": noise(), "arguments": [noise(), noise()]}, " " * count)
        (root / "compile_flags.txt").write_text(str(noise()).replace("\0", ""), errors="surrogateescape")
        assert all(flag.value for flag in project_flags(str(root / "src" / "k.cu"), str(root)))
