"""The commands that need a GPU, on the emulator behind the driver interface."""

import pytest

from tests.cli.command import warpwise
from tests.kernels import DOUBLES_ARE_SLOW, SCALE, SUMS


@pytest.fixture
def run(emulated_gpu, tmp_path):
    (tmp_path / "a.cu").write_text(SCALE)
    (tmp_path / "spec.toml").write_text("sizes = [{ n = 4096 }, { n = 65536 }]\n")
    return lambda line: warpwise(*line.split(), "--driver", emulated_gpu.driver, "--json", cwd=tmp_path)


def test_bench_times_each_size_and_fails_on_a_regression(run, emulated_gpu, tmp_path):
    emulated_gpu.script(us=10, us_per_block=1)
    first = run("bench a.cu --spec spec.toml")
    assert first.status == 0
    keys = ("kernel", "size", "device", "time_us", "warm_us", "spread")
    assert [[row[key] for key in keys] for row in first.rows] == [
        ["scale", {"n": 4096}, "h200", pytest.approx(26), pytest.approx(20.8), 0],
        ["scale", {"n": 65536}, "h200", pytest.approx(266), pytest.approx(212.8), 0],
    ]
    (tmp_path / "baseline.jsonl").write_text(first.out)
    emulated_gpu.script(us=10, us_per_block=1.06)
    slower = run("bench a.cu --spec spec.toml --baseline baseline.jsonl --max-slowdown 5%")
    assert slower.status == 1
    assert slower.err == "warpwise: scale at n=65536 is 5.8% slower than the baseline: 266 µs to 281 µs\n"
    assert run("bench a.cu --spec spec.toml --baseline baseline.jsonl --max-slowdown 6%").status == 0
    unknown = run("bench a.cu --set n=512 --baseline baseline.jsonl")
    assert (unknown.status, unknown.err) == (1, "warpwise: the baseline has no time for scale at n=512 on h200\n")


def test_a_measurement_corrects_later_forecasts_and_travels_by_export(run, emulated_gpu, tmp_path, monkeypatch):
    before, near = (run(f"forecast a.cu --set n={n}").rows[0] for n in (1 << 22, 1 << 23))
    emulated_gpu.script(us=3 * before["time_us"])
    assert run(f"bench a.cu --set n={1 << 22}").status == 0
    assert warpwise("store", "export", tmp_path / "all.jsonl", "--json").rows == [{"measurements": 1}]
    monkeypatch.setenv("WARPWISE_HOME", str(tmp_path / "other home"))
    assert warpwise("store", "import", tmp_path / "all.jsonl", "--json").rows == [{"measurements": 1}]
    same, corrected = (run(f"forecast a.cu --set n={n}").rows[0] for n in (1 << 22, 1 << 23))
    assert (
        same["time_us"]
        == pytest.approx(same["measured_us"], rel=1e-3)
        == pytest.approx(3 * before["time_us"], rel=1e-3)
    )
    assert corrected["measured_us"] is None and 2.5 < corrected["time_us"] / near["time_us"] < 3
    assert run(f"forecast a.cu --set n={1 << 22} --device a100").rows[0]["measured_us"] is None


def test_a_corrupt_store_costs_neither_the_forecast_nor_the_time_and_is_kept(run, empty_home):
    store = empty_home / "measurements.sqlite"
    store.write_bytes(b"not a database" * 100)
    (row,) = run("forecast a.cu --set n=4096").rows
    assert row["time_us"] > 0 and "measurements.sqlite" in row["notes"][-1]
    done = run("bench a.cu --set n=4096")
    assert done.status == 1 and done.rows[0]["time_us"] == pytest.approx(100) and "measurements.sqlite" in done.err
    assert store.read_bytes() == b"not a database" * 100


def test_a_kernel_that_never_ends_is_not_launched(run, emulated_gpu, tmp_path):
    (tmp_path / "a.cu").write_text(SCALE.replace("if (i < n)", "while (i < n)"))
    done = run("bench a.cu --set n=4096")
    assert (done.status, emulated_gpu.runs()) == (2, [])
    assert "a.cu:3: this loop does not end" in done.err


@pytest.mark.parametrize(
    ("script", "speedup", "evidence"),
    [
        ({"rules": [DOUBLES_ARE_SLOW]}, 3.1, "measured"),
        ({"rules": [DOUBLES_ARE_SLOW], "us": 400}, 1.0, "forecast"),
        ({"rules": [DOUBLES_ARE_SLOW | {"wrong": False}], "wrong": True}, 1.0, "forecast"),
    ],
)
def test_the_gpu_decides_what_the_search_offers(run, emulated_gpu, tmp_path, script, speedup, evidence):
    (tmp_path / "a.cu").write_text(SUMS)
    emulated_gpu.script(**script)
    (row,) = run("optimize a.cu --max-candidates 6 --output b.cu").rows
    assert (row["speedup"], row["evidence"]) == (pytest.approx(speedup), evidence)
    assert (tmp_path / "b.cu").exists() == (speedup > 1)
