"""Forecasts for a kernel's launches, with what has been measured of them."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from warpwise import rewrites
from warpwise.compiler.nvrtc import compiler_version
from warpwise.domain.device import Device
from warpwise.domain.forecast import Forecast
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.engine.correction import corrected
from warpwise.engine.loading import AnyPoint, Point, SequencePoint, flags_of, points_of, workloads_at
from warpwise.engine.reports import KernelReport, LaunchReport, PastMeasurement
from warpwise.engine.requests import Request
from warpwise.engine.sequence_forecast import SequenceForecast, forecast_sequence
from warpwise.forecast.forecaster import forecast_launch
from warpwise.store.database import Store
from warpwise.store.errors import StoreError
from warpwise.store.record import code_key, workload_key

_HISTORY = 5
_FINE_SAMPLES, _COARSE_SAMPLES, _SHORT_OUTLINE = 29, 9, 30
# Not from the registry, which would load every technique before the first hint.
_TECHNIQUES_URI = Path(rewrites.__file__).with_name("techniques.md").as_uri()
_WARM_UP_SOURCE = """
__global__ void warm_up(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] *= 2.0f; }
void launch(float* x) { warm_up<<<1, 32>>>(x, 32); }
"""


def warm_up(device: Device) -> None:
    """Loads the compiler and the forecaster before the first real file needs them."""
    for point in points_of(workloads_at(Request("warm_up.cu", _WARM_UP_SOURCE, device), 0)):
        forecast_launch(point.compiled, point.launch, device)


def analyse(request: Request, position: int, every_size: bool) -> KernelReport:
    points = points_of(workloads_at(request, position), every_size)
    with Store() as store:
        return KernelReport(tuple(launch_report(point, request, store) for point in points), _TECHNIQUES_URI)


def forecast_point(point: AnyPoint, device: Device, store: Store, revision: int = 0) -> Forecast:
    if isinstance(point, SequencePoint):
        return forecast_sequence_point(point, device, store).total
    return _corrected_forecast(point.compiled, point.launch, device, store, revision)


def forecast_sequence_point(point: SequencePoint, device: Device, store: Store) -> SequenceForecast:
    workload, sequence = point.workload, point.launch
    if sequence.is_abridged:
        # Loops within loops multiply their samples.
        samples = _FINE_SAMPLES if len(sequence.operations) < _SHORT_OUTLINE else _COARSE_SAMPLES
        sequence = workload.sampled(point.size, samples) or sequence
    return forecast_sequence(sequence, device, lambda x: _corrected_forecast(workload.compiled(x), x, device, store, 0))


def _corrected_forecast(
    kernel: CompiledKernel, launch: Launch, device: Device, store: Store, revision: int
) -> Forecast:
    """By how far off the forecasts were for the measurements of this very code."""
    forecast = _forecast(kernel, launch, device, revision)
    try:
        records = store.of_code(kernel, device.key)
    except StoreError as error:
        return replace(forecast, notes=(*forecast.notes, f"Your measurements were left out: {error}"))
    known = [(_forecast(kernel, each.launch, device, revision), each.measurement) for each in records]
    return corrected(forecast, known)


@lru_cache(maxsize=512)
def _forecast(kernel: CompiledKernel, launch: Launch, device: Device, _revision: int) -> Forecast:
    return forecast_launch(kernel, launch, device)


def launch_report(point: Point, request: Request, store: Store) -> LaunchReport:
    workload, launch, compiled = point.workload, point.launch, point.compiled
    values = {**workload.values, **point.size}
    return LaunchReport(
        instance=launch.kernel,
        site_line=point.site_line,
        size=point.size,
        values={name: (_spelled(values.get(name)), origin) for name, origin in workload.origins.items()},
        grid=launch.grid,
        block=launch.block,
        shared_bytes=launch.shared_bytes,
        registers=compiled.registers,
        spill_bytes=compiled.spill_bytes,
        forecast=forecast_point(point, request.device, store, request.revision),
        history=_history(point, request.device, store),
        ordinal=point.ordinal,
        site_path=workload.source.path,
        flags=tuple((str(flag), flag.origin) for flag in flags_of(request, workload.source)),
    )


def _spelled(value: int | float | None) -> str:
    return "a type" if value is None else str(value) if isinstance(value, int) else f"{value:g}"


def _history(point: Point, device: Device, store: Store) -> tuple[PastMeasurement, ...]:
    compiled = point.compiled
    try:
        current = store.latest(compiled, point.launch, device.key, compiler_version())
        past = store.history(point.absolute_path, point.series, point.size, device.key, _HISTORY)
    except StoreError:
        # The forecast's notes say what is wrong with the store.
        return ()
    # The same code may have been measured in another file.
    timings = sorted({*past, *filter(None, [current])}, key=lambda timing: -timing.at)
    keys = (code_key(compiled), workload_key(point.launch)) if current else None
    return tuple(
        PastMeasurement(each.measurement, each.at, (each.code_key, each.workload_key) == keys) for each in timings
    )
