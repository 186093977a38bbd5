import random
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks.forecast_weights import corpus_sample, timed_ids
from tests.conftest import require
from tests.forecast.kernels import compiled, forecast, launch_of
from warpwise.domain.errors import UnavailableError
from warpwise.forecast import training
from warpwise.forecast.samples import corpus_samples
from warpwise.forecast.training import MeasuredLaunch, train
from warpwise.forecast.weights import trained_weights_path
from warpwise.gpu.catalogue import device_named

REMEDY = "the table is stale; run `python -m benchmarks.forecast_weights`"


def test_the_shipped_table_matches_fresh_profiles():
    table = corpus_samples()
    assert table.names.tolist() == timed_ids(), REMEDY
    for row in random.Random(0).sample(range(len(table)), 10):
        fresh = corpus_sample(str(table.names[row]))
        assert fresh.demands[0] == pytest.approx(table.demands[row], rel=0.01, abs=1e-6), REMEDY
        assert fresh.traits[0] == pytest.approx(table.traits[row], abs=0.01), REMEDY
        assert fresh.times_us[0] == table.times_us[row]


def test_training_learns_a_device_from_its_measurements(monkeypatch):
    require(find_spec("torch"), "torch is not installed")
    table = corpus_samples()
    monkeypatch.setattr(training, "corpus_samples", lambda: table[np.flatnonzero(table.weights == 1)[::2]])
    device, body = device_named("l4"), "y[i] = x[i] * 3;"
    before, reference = forecast(body, device, grid=50_000), forecast(body, grid=50_000)
    # A stand-in for a GPU, which is half as fast as its specification says.
    measured = []
    for number in range(12):
        other = f"y[i] = x[i] + {number};"
        kernel = replace(compiled(other, device.architecture), path=f"{number}.cu")
        time_us = 2 * forecast(other, device, grid=20_000 * (number + 1)).time_us
        measured.append(MeasuredLaunch(kernel, launch_of(20_000 * (number + 1)), device, time_us, time_us))
    unusable = [replace(measured[0], time_us=float("nan")), replace(measured[0], launch=launch_of(block=2048))]
    shares = []

    report = train(measured + unusable, trained_weights_path(), lambda _step, share: shares.append(share))

    after = forecast(body, device, grid=50_000)
    assert after.time_us == pytest.approx(2 * before.time_us, rel=0.1)
    assert after.confident and not before.confident
    assert after.high_us / after.low_us < before.high_us / before.low_us
    assert forecast(body, grid=50_000).time_us == pytest.approx(reference.time_us, rel=0.15)
    assert (report.own_launches, len(report.skipped), report.devices) == (12, 2, ("h200", "l4"))
    assert report.corpus_error < 0.12 and report.own_error < 0.12
    assert shares == sorted(shares) and shares[-1] == 1


def test_missing_torch_is_reported_with_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(training, "find_spec", lambda _name: None)
    with pytest.raises(UnavailableError, match=r"pip install \"\.\[train\]\""):
        train([], tmp_path / "weights.json", print)
