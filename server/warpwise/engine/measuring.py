"""Kernels timed on the GPU. Every measurement is stored."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from warpwise.compiler.nvrtc import compiler_version
from warpwise.domain.device import Device
from warpwise.domain.errors import StepLimitError, UnavailableError, UnsupportedError, WarpwiseError
from warpwise.domain.forecast import Ratio
from warpwise.domain.launch import TYPE_BYTES, Buffer, Launch, describe_size
from warpwise.domain.measurement import Measurement
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import program_for
from warpwise.engine.analysis import forecast_point
from warpwise.engine.listed_code import compact_code
from warpwise.engine.loading import Point, counterpart, kernels_of, points_of, source_of, workloads_at, workloads_for
from warpwise.engine.offers import Confirmation
from warpwise.engine.reports import Benchmark
from warpwise.engine.requests import Request
from warpwise.engine.variants import content_key, is_slower, mean_ratio, paired_points
from warpwise.gpu.local import Gpu, GpuChoice
from warpwise.search.learning import learn_from_confirmation
from warpwise.store.database import Store
from warpwise.store.record import Record

# Sampled blocks may not be the ones that reach farthest into a buffer.
_ROOM = 1.25


@cache
def gpu_for(choice: GpuChoice) -> Gpu:
    """Kept between jobs, since a context is slow to make. It ends with this process."""
    return Gpu(choice)


def bench(
    request: Request, position: int, choice: GpuChoice, every_size: bool, only_new: bool
) -> tuple[Benchmark, ...]:
    """`only_new` passes over the launches whose code and workload have been measured before."""
    results = []
    with Store() as store:
        for point in points_of(workloads_at(request, position), every_size):
            measurement, error = None, None
            try:
                if only_new and store.latest(point.compiled, point.launch, request.device.key, compiler_version()):
                    continue
                expected_us = _expected_us(point, request.device, store)
                measurement = gpu_for(choice).measure(point.compiled, _with_counts(point, [point]), expected_us)
                store_measurement(store, point, request.device, measurement)
            except UnavailableError:
                raise
            except WarpwiseError as failure:
                error = failure
            results.append(Benchmark(point.launch.kernel, point.site_line, point.size, measurement, error))
    return tuple(results)


def confirm(original: Request, position: int, rewritten: Request, choice: GpuChoice) -> Confirmation:
    source, edited = source_of(original), source_of(rewritten)
    kernel = kernels_of(source)[position]
    before = workloads_for(original, source, kernel)
    after = workloads_for(rewritten, edited, counterpart(kernel, source, edited))
    pairs = paired_points(before, after)
    outcome = compare_on_gpu(pairs, original.device, choice)
    try:
        if outcome.speedup:
            original_key, offered_key = map(content_key, zip(*pairs, strict=True))
            learn_from_confirmation(original_key, offered_key, original.device.key, outcome.speedup.value)
    except WarpwiseError as error:
        return replace(outcome, notes=(*outcome.notes, f"The graph did not learn from this: {error}"))
    return outcome


def compare_on_gpu(pairs: Sequence[tuple[Point, Point]], device: Device, choice: GpuChoice) -> Confirmation:
    ratios: list[Ratio] = []
    notes = []
    slower_at, sizes = None, tuple(before.size for before, _ in pairs)
    with Store() as store:
        for before, after in pairs:
            expected = [_expected_us(point, device, store) or 0 for point in (before, after)]
            launches = [(point.compiled, _with_counts(point, (before, after))) for point in (before, after)]
            duel = gpu_for(choice).compare(launches[0], launches[1], before.workload.tolerance, max(expected))
            if duel.difference or duel.ratio is None or duel.after is None:
                where = f"at {describe_size(before.size)}, " if before.size else ""
                return Confirmation(None, f"{where}{duel.difference}", None, sizes, ())
            ratios.append(duel.ratio)
            notes += [f"`{name}` could not be compared: the original's own results vary." for name in duel.unchecked]
            if is_slower(duel.before.time_us, duel.after.time_us):
                slower_at = before.size
            try:
                store_measurement(store, before, device, duel.before)
                store_measurement(store, after, device, duel.after)
            except WarpwiseError as error:
                notes.append(str(error))
    return Confirmation(mean_ratio(ratios), None, slower_at, sizes, tuple(dict.fromkeys(notes)))


def _expected_us(point: Point, device: Device, store: Store) -> float | None:
    """A kernel that the emulator lacks an instruction for can still be timed. One that never ends is refused."""
    try:
        return forecast_point(point, device, store).time_us
    except StepLimitError:
        raise
    except UnsupportedError:
        return None


def store_measurement(store: Store, point: Point, device: Device, measurement: Measurement) -> None:
    kernel, launch = replace(point.compiled, path=point.absolute_path), point.launch
    facts = (device, compiler_version(), point.series, point.size, measurement, time.time())
    store.add(Record(kernel, launch, *facts, source=compact_code(point.workload)))


def _with_counts(point: Point, users: Iterable[Point]) -> Launch:
    """Sizes the buffers that nothing gives a count for by how far the kernels that share them reach."""
    if all(buffer.count is not None for buffer in point.launch.buffers.values()):
        return point.launch
    traffic = [each for user in users for each in profile_launch(program_for(user.compiled), user.launch).buffers]

    def sized(buffer: Buffer) -> Buffer:
        end = max((each.end_bytes for each in traffic if each.name == buffer.name), default=0)
        return (
            buffer
            if buffer.count is not None
            else replace(buffer, count=int(_ROOM * end) // TYPE_BYTES[buffer.type] + 1024)
        )

    return point.launch.with_buffers(sized)
