"""Calibrates a wrongly specified H200 on the probes' recorded times, and scores it on the corpus's other kernels.

usage: python -m benchmarks.calibration

The shipped rates were fitted to those kernels, so the row for the true specification is a floor, not a test score.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.forecast_weights import DEVICE, measured_launch, measurements
from tests.corpus import FAMILIES, manifest
from warpwise.engine.learning import probe_points
from warpwise.forecast.calibration import calibrate
from warpwise.forecast.forecaster import forecast_launch
from warpwise.forecast.samples import MeasuredLaunch, joined, sample_of
from warpwise.forecast.weights import current_model, save_calibration

SHORT_US = 10
WRONG_DEVICES = {
    "half the clock": replace(DEVICE, key="slow-clock", clock_mhz=DEVICE.clock_mhz / 2),
    "a third of the bandwidth": replace(DEVICE, key="slow-memory", dram_gb_per_s=DEVICE.dram_gb_per_s / 3),
    "1.5 times the clock, half the bandwidth, 1/32 of the FP64 lanes": replace(
        DEVICE,
        key="mixed",
        clock_mhz=1.5 * DEVICE.clock_mhz,
        dram_gb_per_s=DEVICE.dram_gb_per_s / 2,
        fp64_lanes_per_sm=2,
    ),
}


def recorded_probes(device):
    samples = []
    for point in probe_points(device):
        family = f"probe_{Path(point.compiled.path).stem}"
        tag = "".join(f"[{define}]" for define in point.workload.source.flags.defines)
        row = measurements("times")[f"{family}/0.cu{tag}@{manifest(family)['sizes'].index(point.size)}"]
        measured = MeasuredLaunch(point.compiled, point.launch, device, row["cold_us"], row["warm_us"])
        samples.append(sample_of(measured, family, family, family, weight=1.0))
    return joined(samples)


def score(launches, device):
    forecasts = [(forecast_launch(each.kernel, each.launch, device), each.time_us) for each in launches]
    error = median(abs(forecast.time_us / truth - 1) for forecast, truth in forecasts)
    coverage = sum(forecast.low_us <= truth <= forecast.high_us for forecast, truth in forecasts) / len(forecasts)
    return f"median error {error:.0%}, {coverage:.0%} inside the interval"


def main():
    ids = [f"{family}/{manifest(family)['steps'][at]['file']}@4" for family in FAMILIES for at in (0, -1)]
    launches = [each for each in map(measured_launch, ids) if each.time_us >= SHORT_US]
    with tempfile.TemporaryDirectory() as home:
        os.environ["WARPWISE_HOME"] = home
        print(f"{len(launches)} launches\nthe true specification: {score(launches, DEVICE)}")
        for name, device in WRONG_DEVICES.items():
            before, probes = score(launches, device), recorded_probes(device)
            save_calibration(device.key, calibrate(current_model(), probes).fit)
            print(f"{name}: {before}; after {len(probes)} probes, {score(launches, device)}", flush=True)


if __name__ == "__main__":
    main()
