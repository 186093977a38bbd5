import json
from importlib.util import find_spec

import pytest

from benchmarks.calibration import WRONG_DEVICES, recorded_probes
from benchmarks.forecast_weights import measured_launch
from tests.cli.command import warpwise
from tests.conftest import require
from tests.corpus import ALL_FAMILIES, FAMILIES, ROOT, family_file
from warpwise.engine.learning import PROBES
from warpwise.forecast.calibration import calibrate
from warpwise.forecast.forecaster import forecast_launch
from warpwise.forecast.weights import current_model, save_calibration

MATMUL = ROOT / "examples" / "matmul.cu"


def test_the_shipped_probes_are_the_corpus_probes():
    shipped = {path.name: path.read_text() for path in PROBES.iterdir()}
    assert shipped == {
        f"{family.removeprefix('probe_')}.{suffix}": family_file(family, name).read_text()
        for family in set(ALL_FAMILIES) - set(FAMILIES)
        for suffix, name in (("cu", "0.cu"), ("toml", "family.toml"))
    }


def test_recorded_probe_times_mend_a_wrong_specification():
    device = WRONG_DEVICES["a third of the bandwidth"]
    saxpy = measured_launch("saxpy/0.cu@5")
    before = forecast_launch(saxpy.kernel, saxpy.launch, device)
    save_calibration(device.key, calibrate(current_model(), recorded_probes(device)).fit)
    after = forecast_launch(saxpy.kernel, saxpy.launch, device)
    assert before.time_us > 2 * saxpy.time_us
    assert after.time_us == pytest.approx(saxpy.time_us, rel=0.25) and after.low_us < saxpy.time_us < after.high_us


def test_calibrate_times_the_probes_on_an_unknown_gpu_and_keeps_its_fit(emulated_gpu, empty_home):
    emulated_gpu.script(name="NVIDIA Future 9000", free_bytes=300 << 20, us=40)
    driver = ("--driver", emulated_gpu.driver, "--json")
    (before,) = warpwise("forecast", MATMUL, *driver).rows
    *progress, row = warpwise("calibrate", *driver, "--progress").rows
    assert progress[0]["message"] and 0 <= progress[0]["progress"] < progress[-1]["progress"] <= 1
    assert row["launches"] == len(emulated_gpu.runs()) >= 16 and row["error_after"] < row["error_before"]
    assert list(json.loads((empty_home / "calibration.json").read_text())["devices"]) == [row["device"]]
    (after,) = warpwise("forecast", MATMUL, *driver).rows
    assert after["device"] == row["device"] != "h200" and after["time_us"] != before["time_us"]


def test_a_damaged_calibration_is_named_with_its_remedy(empty_home):
    (empty_home / "calibration.json").write_text("{")
    done = warpwise("forecast", MATMUL)
    assert done.status == 2 and "calibration.json" in done.err and "warpwise calibrate" in done.err


def test_train_uses_the_stored_measurements(emulated_gpu, empty_home):
    require(find_spec("torch"), "torch is not installed")
    emulated_gpu.script(name="NVIDIA Future 9000", us=9000)
    assert warpwise("bench", MATMUL, "--driver", emulated_gpu.driver).status == 0
    (row,) = warpwise("train", "--json").rows
    assert row["own_launches"] == 1 and 0 < row["corpus_error"] < 0.2
    assert len(json.loads((empty_home / "forecaster.json").read_text())["devices"]) == 2
