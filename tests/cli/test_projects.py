"""The commands on more than one file."""

import json
import signal
import subprocess
import sys

import pytest

from tests.cli.command import warpwise
from tests.kernels import MATMUL, MATMUL_FILES, SCALE, TECHNIQUE
from warpwise.cli import saving
from warpwise.domain.errors import InputError

OPTIMIZE = ("optimize", "matmul.cuh", "--device", "h200", "--technique", TECHNIQUE)


def write_project(folder):
    saved = {
        name: b"\xef\xbb\xbf// \xe9\r\n" + text.encode().replace(b"\n", b"\r\n") for name, text in MATMUL_FILES.items()
    }
    for name, data in saved.items():
        (folder / name).write_bytes(data)
    return saved


def test_forecast_ranks_a_folders_kernels_and_gives_the_reasons_for_the_rest(tmp_path):
    write_project(tmp_path)
    (tmp_path / "more é").mkdir()
    (tmp_path / "more é" / "a.cu").write_text(SCALE + SCALE.replace("2.0f", "factor").replace("scale", "broken"))
    done = warpwise("forecast", ".", "--json", "--set", "n=4096", cwd=tmp_path)
    first, second, third = done.rows
    assert done.status == 0
    assert [(row["kernel"], row["path"]) for row in (first, second)] == [
        ("matmul", "matmul.cuh"),
        ("scale", "more é/a.cu"),
    ]
    assert first["gain_us"] == pytest.approx(first["time_us"] - first["floor_us"], abs=0.01)
    assert first["gain_us"] > second["gain_us"] and second["size"] == {"n": 4096}
    assert (third["kernel"], third["line"]) == ("broken", 6) and '"factor" is undefined' in third["error"]


def test_a_rewrite_across_files_is_one_diff_and_one_write_and_no_output(tmp_path):
    saved = write_project(tmp_path)
    refused = warpwise(*OPTIMIZE, "--output", "out.cuh", "--json", cwd=tmp_path)
    assert refused.status == 2 and "use --write" in refused.err and not (tmp_path / "out.cuh").exists()
    assert refused.rows[0]["files"] == list(saved)
    assert warpwise(*OPTIMIZE, "--write", cwd=tmp_path).status == 0
    for name, data in saved.items():
        written = (tmp_path / name).read_bytes()
        assert written != data and written.startswith(data[:20]) and b"\n" not in written.replace(b"\r\n", b"")
    diff = refused.rows[0]["diff"].encode(errors="surrogateescape")
    subprocess.run(["patch", "--binary", "--reverse", "-p0"], cwd=tmp_path, input=diff, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in saved} == saved


@pytest.mark.parametrize("obstacle", ["changed", "full disk"])
def test_files_are_written_all_or_none_and_through_links(tmp_path, monkeypatch, obstacle):
    real, link, other = (tmp_path / name for name in ("real.cu", "link.cu", "other.cu"))
    real.write_text("one")
    link.symlink_to(real)
    other.write_text("three" if obstacle == "changed" else "two")
    write_whole = saving.write_whole

    def fill_the_disk(path, content):
        if path == other:
            raise InputError("cannot write it: No space left on device", str(path))
        write_whole(path, content)

    monkeypatch.setattr(saving, "write_whole", fill_the_disk)
    with pytest.raises(InputError, match=r"other\.cu"):
        saving.save([(link, "ONE", "one"), (other, "TWO", "two")])
    assert real.read_text() == "one"
    saving.save([(link, "ONE", "one")])
    assert real.read_text() == "ONE" and link.is_symlink()


def test_ctrl_c_keeps_the_best_verified_rewrite_so_far(tmp_path):
    path = tmp_path / "a.cu"
    path.write_text(MATMUL)
    command = [sys.executable, "-m", "warpwise", "optimize", path, "--write", "--json", "--progress"]
    # A test run that was started in the background would hand its ignored SIGINT on.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        rows = map(json.loads, process.stdout)
        next(row for row in rows if "verified ≈" in row["message"])
        process.send_signal(signal.SIGINT)
        *_, last = rows
    assert process.returncode == 130 and "cancelled" in last["notes"][0]
    assert last["speedup"] > 1.1 and path.read_text() != MATMUL
