"""The forecaster learns: a GPU from the probes, and everything else from the stored measurements."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path
from time import monotonic

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError
from warpwise.domain.launch import TYPE_BYTES
from warpwise.engine.loading import Point, workloads_at
from warpwise.engine.measuring import gpu_for, store_measurement
from warpwise.engine.reports import CalibrationReport, TrainingSummary
from warpwise.engine.requests import Request
from warpwise.forecast import calibration, training
from warpwise.forecast.forecaster import forecast_launch
from warpwise.forecast.samples import MeasuredLaunch, Samples, joined, sample_of
from warpwise.forecast.weights import current_model, save_calibration, trained_weights_path
from warpwise.gpu.local import GpuChoice
from warpwise.store.database import Store
from warpwise.store.record import code_key, workload_key

PROBES = Path(__file__).with_name("probes")
_VARIANTS = {"atomics": ("MODE=2",), "barrier": ("SHUFFLE=1",), "fma": ("REAL=double",), "math": ("OP=1", "OP=11")}
_SIZES_PER_PROBE = 4
_MAX_PROBE_BYTES = 600 << 20
_MAX_PROBE_US = 20_000
_MEASURING_S = 45.0
_FEWEST_MEASURED = 16


def probe_points(device: Device) -> list[Point]:
    """Every probe's first size, then every probe's second, so that a slow GPU can stop early and still cover them."""
    probes = [
        list(_probe_sizes(path, defines, device))
        for path in sorted(PROBES.glob("*.cu"))
        for defines in ((), *((define,) for define in _VARIANTS.get(path.stem, ())))
    ]
    return [point for turn in zip_longest(*probes) for point in turn if point]


def _probe_sizes(path: Path, defines: tuple[str, ...], device: Device) -> Iterator[Point]:
    request = Request(str(path), path.read_text(), device, defines, spec_path=str(path.with_suffix(".toml")))
    (workload,) = workloads_at(request, 0)
    points = []
    for size in workload.sizes:
        launch = workload.launch(size)
        if launch and not workload.shape_problem(launch):
            size_bytes = sum((each.count or 0) * TYPE_BYTES[each.type] for each in launch.buffers.values())
            points += [Point(workload, size, launch)] * (size_bytes <= _MAX_PROBE_BYTES)
    last = len(points) - 1
    spread = (last - turn * last // (_SIZES_PER_PROBE - 1) for turn in range(_SIZES_PER_PROBE))
    yield from (points[at] for at in dict.fromkeys(spread) if points)


def calibrate(choice: GpuChoice, on_progress: Callable[[str, float], None]) -> CalibrationReport:
    started, gpu = monotonic(), gpu_for(choice)
    device = gpu.device()
    points, refusal = probe_points(device), None
    samples: list[Samples] = []
    with Store() as store:
        for number, point in enumerate(points):
            if monotonic() - started > _MEASURING_S and len(samples) >= _FEWEST_MEASURED:
                break
            name = Path(point.compiled.path).stem
            on_progress(name, number / len(points))
            try:
                if (expected_us := forecast_launch(point.compiled, point.launch, device).time_us) > _MAX_PROBE_US:
                    continue
                measurement = gpu.measure(point.compiled, point.launch, expected_us)
            except InputError as error:
                # Too large for this GPU's memory, or for its time limit.
                refusal = error
                continue
            store_measurement(store, point, device, measurement)
            measured = MeasuredLaunch(point.compiled, point.launch, device, measurement.time_us, measurement.warm_us)
            samples.append(sample_of(measured, name, name, name, weight=1.0))
    if len(samples) < _FEWEST_MEASURED:
        raise InputError(f"only {len(samples)} probes could be timed, too few to fit {device.name}: {refusal}")
    result = calibration.calibrate(current_model(), joined(samples))
    path = save_calibration(device.key, result.fit)
    return CalibrationReport(device, len(samples), result.error_before, result.error_after, str(path))


def train(on_progress: Callable[[str, float], None]) -> TrainingSummary:
    """Of several measurements of one launch, the newest is used."""
    with Store() as store:
        records = sorted(store.records(), key=lambda record: record.at)
    newest = {(code_key(each.kernel), workload_key(each.launch), each.device.key): each for each in records}
    measured = [
        MeasuredLaunch(each.kernel, each.launch, each.device, each.measurement.time_us, each.measurement.warm_us)
        for each in newest.values()
    ]
    report = training.train(measured, trained_weights_path(), on_progress)
    counts = (report.corpus_launches, report.own_launches)
    return TrainingSummary(*counts, report.corpus_error, report.own_error, report.skipped, str(trained_weights_path()))
