import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from math import prod

import pytest

from tests.cli.command import warpwise
from tests.corpus import CORPUS, ROOT, family_file, manifest, recorded_launches
from tests.kernels import SCALE, TECHNIQUE
from warpwise.gpu.local import local_device
from warpwise.model.catalogue import default_model
from warpwise.search.storage import SHIPPED_GRAPH

MATMUL = ROOT / "examples" / "matmul.cu"
QUICK = ("--device", "h200", "--technique", TECHNIQUE)


def test_forecast_gives_a_line_for_each_size_of_the_spec():
    spec = family_file("gemv", "family.toml")
    done = warpwise(
        "forecast", family_file("gemv", "0.cu"), "--spec", spec, "-DTHREADS=64", "--device", "H200", "--json"
    )
    assert done.status == 0
    assert [row["size"] for row in done.rows] == manifest("gemv")["sizes"]
    for index, row in enumerate(done.rows):
        assert row["kernel"] == recorded_launches()[f"gemv/0.cu@{index}"]["kernel"]
        assert (row["grid"], row["block"], row["shared_bytes"]) == (
            [-(-row["size"]["rows"] // 64), 1, 1],
            [64, 1, 1],
            0,
        )
        assert 0 < row["low_us"] < row["time_us"] < row["high_us"]
        assert isinstance(row["confident"], bool) and row["limit"].isidentifier()


def test_forecast_explains_the_time_in_a_table():
    out = warpwise("forecast", MATMUL, "--set", "inner=512", "--device", "h200").out
    assert re.match(r"matmul \(.*matmul.cu:6\): ≈\?? [\d.]+ ms on H200 · limited by ", out)
    assert re.search(r"Values from --set +inner=512", out)
    assert re.search(r"Line 12 +each warp touches .*coalesce_access", out)


def test_a_file_as_people_save_it_gives_the_same_forecast_and_keeps_its_bytes(tmp_path):
    clean = MATMUL.read_bytes()
    saved = b"\xef\xbb\xbf" + clean.replace(b"scattered", b"\xe9parpill\xe9").replace(b"\n", b"\r\n").rstrip()
    path = tmp_path / "my kernels é.cu"
    path.write_bytes(saved)
    path.chmod(0o640)
    assert warpwise("forecast", path, "--json").rows == warpwise("forecast", MATMUL, "--json").rows
    diff = warpwise("optimize", path.name, *QUICK, cwd=tmp_path).out
    assert path.read_bytes() == saved
    patch = ["patch", "--binary", "--output", "patched.cu", path.name]
    subprocess.run(patch, cwd=tmp_path, input=diff.encode(errors="surrogateescape"), check=True)
    assert warpwise("optimize", path, *QUICK, "--write").status == 0
    written = path.read_bytes()
    assert written == (tmp_path / "patched.cu").read_bytes() != saved
    assert written.startswith(saved[: saved.index(b"__global__")]) and written.endswith(b"}")
    assert b"\n" not in written.replace(b"\r\n", b"")
    assert path.stat().st_mode & 0o777 == 0o640


def test_optimize_repeats_for_a_seed_and_its_output_verifies(tmp_path):
    options = ("--device", "h200", "--max-candidates", 4, "--seed", 3, "--json")
    runs = [warpwise("optimize", MATMUL, *options, "--output", tmp_path / name) for name in "ab"]
    (row,) = runs[0].rows
    assert runs[1].rows == [row]
    assert (row["kernel"], row["evidence"], row["candidates"], row["model_calls"]) == ("matmul", "forecast", 4, 0)
    assert row["speedup"] > 1.1 and [step["technique"] for step in row["steps"]] == row["techniques"]
    assert prod(step["gain"] for step in row["steps"]) == pytest.approx(row["speedup"], rel=0.02)
    verdict = warpwise("verify", MATMUL, tmp_path / "a", "--json")
    assert verdict.status == 0
    (found,) = verdict.rows
    assert (found["verdict"], found["executor"], found["numerics"]) == ("equivalent", "emulator", row["numerics"])
    assert row["conditions"] == [f"it assumes that {each}" for each in found["assumes"]]


def test_optimize_writes_nothing_without_a_gain(tmp_path):
    (tmp_path / "a.cu").write_text(SCALE.replace("*= 2.0f", "+= x[i]"))
    done = warpwise("optimize", "a.cu", "--set", "n=1024", *QUICK, "--output", "b.cu", "--json", cwd=tmp_path)
    assert (done.status, done.rows[0]["techniques"], done.rows[0]["speedup"]) == (0, [], 1.0)
    assert not (tmp_path / "b.cu").exists()


def test_a_terminal_gets_a_progress_bar_and_a_coloured_diff():
    terminal, other_end = pty.openpty()
    command = [sys.executable, "-m", "warpwise", "optimize", MATMUL, *QUICK]
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=other_end, stderr=other_end, env=environment):
        os.close(other_end)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(terminal, 4096):
                shown += chunk
    os.close(terminal)
    assert "━" in shown.decode() and b"\x1b[32m+    " in shown and b"\x1b[31m-    " in shown
    assert re.search(rf"1\. {TECHNIQUE}: .* \(≈ [\d.]+×\)\. \w", shown.decode())


@pytest.mark.parametrize(
    ("old", "new", "status", "verdict", "cause"),
    [
        ("i < n", "i <= n", 1, "different", "line 3"),
        ("x[i] *= 2.0f", 'asm volatile("brkpt;")', 3, "undecided", "`brkpt`"),
        ("if (i < n)", "while (i < n)", 1, "different", "does not end"),
    ],
)
def test_verify_exits_by_its_verdict(tmp_path, old, new, status, verdict, cause):
    (tmp_path / "a.cu").write_text(SCALE)
    (tmp_path / "b.cu").write_text(SCALE.replace(old, new))
    done = warpwise("verify", "a.cu", "b.cu", "--json", cwd=tmp_path)
    assert (done.status, done.rows[0]["verdict"]) == (status, verdict)
    assert cause in done.rows[0]["reason"]


BAD_FILES = {
    "good.cu": SCALE,
    "syntax.cu": SCALE.replace("threadIdx.x;", "threadIdx.x +;"),
    "unclosed.cu": SCALE.replace("2.0f;\n}", "2.0f;"),
    "endless.cu": SCALE.replace("if (i < n)", "while (i < n)"),
    "switched_off.cu": "#ifdef FAST\n__global__ void\nfast(float* x) { x[0] = slow(1); }\n#endif\n",
    "empty.cu": "",
    "old_mac.cu": SCALE.replace("\n", "\r"),
    "huge_block.cu": SCALE.replace("256>>>", "2048>>>"),
    "bad.toml": "sizes = [{ n = 4 }]\ntolerance = 'tight'\n",
    "other.toml": "kernel = 'shift'\n",
}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("forecast missing.cu", "missing.cu: "),
        ("forecast syntax.cu", "syntax.cu:2: expected an expression"),
        ("forecast unclosed.cu", "unclosed.cu:1: "),
        ("forecast endless.cu", "endless.cu:3: this loop does not end"),
        ("forecast old_mac.cu", "old_mac.cu: its lines end in CR alone"),
        ("forecast empty.cu", "empty.cu: it has no kernel"),
        ("forecast switched_off.cu", "one under an `#if` may need -D"),
        ("forecast switched_off.cu --kernel fast", "fast is under an `#if` that is false in this build"),
        ("forecast switched_off.cu --kernel slow", "no kernel is named 'slow'"),
        ("forecast huge_block.cu", "huge_block.cu:5: the launch fails"),
        ("forecast good.cu --kernel shift", "no kernel is named 'shift'; there is: scale"),
        ("forecast good.cu --spec other.toml", "no kernel is named 'shift'"),
        ("forecast good.cu --device abacus", "abacus"),
        ("forecast good.cu --spec bad.toml", "bad.toml:2: "),
        ("forecast good.cu --set m=4", "does not depend on m"),
        ("forecast good.cu --set n=lots", "'lots' is not a number for n"),
        ("verify good.cu syntax.cu", "syntax.cu:2: "),
        ("optimize endless.cu", "endless.cu:3: this loop does not end"),
        ("optimize good.cu --model good.cu", "good.cu: this is not a GGUF model"),
        ("optimize good.cu --output nowhere/a.cu", "does not exist"),
        ("optimize good.cu --budget -1", "'-1' is not a number of seconds"),
        ("optimize good.cu --technique magic", "there is no rewrite named 'magic'"),
        ("bench missing.cu", "missing.cu: "),
        ("bench good.cu --baseline bad.toml", "bad.toml:1: "),
        ("graph build nowhere", "nowhere"),
    ],
)
def test_bad_input_is_named_and_exits_2(tmp_path, arguments, cause):
    for name, text in BAD_FILES.items():
        (tmp_path / name).write_text(text)
    done = warpwise(*arguments.split(), cwd=tmp_path)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_one_kernels_error_leaves_the_others_their_forecasts(tmp_path):
    (tmp_path / "a.cu").write_text(SCALE.replace("2.0f", "factor") + MATMUL.read_text())
    done = warpwise("forecast", "a.cu", "--json", cwd=tmp_path)
    assert done.status == 2
    assert done.rows[0] == {"kernel": "scale", "error": 'a.cu:3: identifier "factor" is undefined'}
    assert done.rows[1]["kernel"] == "matmul" and done.rows[1]["time_us"] > 0


@pytest.mark.skipif(local_device() is not None, reason="this machine has a GPU")
def test_without_a_gpu_bench_says_so_and_doctor_says_what_to_do():
    done = warpwise("bench", MATMUL, "--json")
    assert done.status == 1
    assert "GPU" in done.err and "GPU" in done.rows[0]["error"]
    doctor = warpwise("doctor", "--json")
    parts = {row["part"]: row for row in doctor.rows}
    assert doctor.status == 0
    assert parts["compiler"]["ok"] and "NVRTC 13" in parts["compiler"]["found"]
    assert not parts["gpu"]["ok"] and not parts["model"]["ok"]


def test_graph_build_makes_the_shipped_graph_in_the_users_home(empty_home):
    assert warpwise("graph", "build", CORPUS).status == 0
    assert (empty_home / "graph.msgpack").read_bytes() == SHIPPED_GRAPH.read_bytes()


def test_model_status_gives_the_size_before_any_download():
    (row,) = warpwise("model", "status", "--json").rows
    assert (row["installed"], row["path"], row["size_gb"]) == (False, None, default_model().size_gb)


def test_a_forecast_loads_neither_torch_nor_llama_cpp():
    imports = warpwise("forecast", MATMUL, environment={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "warpwise.forecast.forecaster" in imports
    assert not re.search(r"\| +(torch|llama_cpp|networkx|huggingface_hub)\b", imports)
