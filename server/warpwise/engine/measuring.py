"""Kernels timed on the GPU. Every measurement of a single launch is stored."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

from warpwise.compiler.nvrtc import compiler_version
from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, StepLimitError, UnavailableError, UnsupportedError, WarpwiseError
from warpwise.domain.forecast import Ratio
from warpwise.domain.launch import TYPE_BYTES, Buffer, Launch, describe_size
from warpwise.domain.measurement import Measurement
from warpwise.domain.sequence import MAX_OPERATIONS, Clear, Copy, LaunchSequence, widest_launches
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.engine.analysis import forecast_point
from warpwise.engine.listed_code import compact_code
from warpwise.engine.loading import (
    AnyPoint,
    Point,
    SequencePoint,
    counterpart,
    kernels_of,
    points_of,
    source_of,
    workloads_at,
    workloads_for,
)
from warpwise.engine.offers import Confirmation
from warpwise.engine.reports import Benchmark
from warpwise.engine.requests import Request
from warpwise.engine.sequence_forecast import allocation_costs
from warpwise.engine.variants import content_key, is_slower, mean_ratio, paired_points
from warpwise.gpu.local import Gpu, GpuChoice
from warpwise.gpu.stage import Variant
from warpwise.search.learning import learn_from_confirmation
from warpwise.store.database import Store
from warpwise.store.record import Record
from warpwise.verify.launched import Launched

# Sampled blocks may not be the ones that reach farthest into a buffer.
_ROOM = 1.25
_Work = TypeVar("_Work", Launch, LaunchSequence)
_ALLOCATION_NOTE = "Allocating the temporaries was not timed. The speedup includes an allowance for it."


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
                measurement = measure_point(point, request.device, choice, store)
                store_measurement(store, point, request.device, measurement)
            except UnavailableError:
                raise
            except WarpwiseError as failure:
                error = failure
            results.append(Benchmark(point.launch.kernel, point.site_line, point.size, measurement, error))
    return tuple(results)


def measure_point(point: AnyPoint, device: Device, choice: GpuChoice, store: Store) -> Measurement:
    expected_us = _expected_us(point, device, store)
    return gpu_for(choice).time(_variant(point, [point]), expected_us)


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


def compare_on_gpu(pairs: Sequence[tuple[AnyPoint, AnyPoint]], device: Device, choice: GpuChoice) -> Confirmation:
    ratios: list[Ratio] = []
    notes = []
    slower_at, sizes = None, tuple(before.size for before, _ in pairs)
    with Store() as store:
        for before, after in pairs:
            expected = [_expected_us(point, device, store) or 0 for point in (before, after)]
            launches = [_variant(point, (before, after)) for point in (before, after)]
            duel = gpu_for(choice).compare(launches[0], launches[1], before.workload.tolerance, max(expected))
            if duel.difference or duel.ratio is None or duel.after is None:
                where = f"at {describe_size(before.size)}, " if before.size else ""
                return Confirmation(None, f"{where}{duel.difference}", None, sizes, ())
            # Allocations are not timed, so a rewrite is charged what we allow for those that it adds.
            added_us = max(_allocation_us(after) - _allocation_us(before), 0.0)
            share = duel.after.time_us / (duel.after.time_us + added_us)
            ratios.append(Ratio(duel.ratio.value * share, duel.ratio.low * share, duel.ratio.high * share))
            notes += [_ALLOCATION_NOTE] * (added_us > 0)
            notes += [f"`{name}` could not be compared: the original's own results vary." for name in duel.unchecked]
            if is_slower(duel.before.time_us, duel.after.time_us + added_us):
                slower_at = before.size
            try:
                for point, measurement in ((before, duel.before), (after, duel.after)):
                    if isinstance(point, Point):
                        store_measurement(store, point, device, measurement)
            except WarpwiseError as error:
                notes.append(str(error))
    return Confirmation(mean_ratio(ratios), None, slower_at, sizes, tuple(dict.fromkeys(notes)))


def _allocation_us(point: AnyPoint) -> float:
    return allocation_costs(point.launch)[0] if isinstance(point, SequencePoint) else 0.0


def _expected_us(point: AnyPoint, device: Device, store: Store) -> float | None:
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


def _variant(point: AnyPoint, users: Iterable[AnyPoint]) -> Variant:
    if isinstance(point, Point):
        return point.compiled, _with_counts(point.launch, users)
    if (count := round(sum(each.repeats for each in point.launch.operations))) > MAX_OPERATIONS:
        message = f"{point.launch.name} queues {count:,} operations, and at most {MAX_OPERATIONS:,} are timed"
        raise InputError(f"{message}; use a smaller size", point.workload.source.path, point.workload.line)
    sequence = point.workload.whole(point.size) or point.launch
    kernels = {each.kernel: point.workload.compiled(each) for each in widest_launches(sequence).values()}
    return kernels, _with_counts(sequence, users)


def _with_counts(work: _Work, users: Iterable[AnyPoint]) -> _Work:
    """Sizes the buffers that nothing gives a count for by how far the kernels and copies that share them reach."""
    if all(buffer.count is not None for buffer in work.buffers.values()):
        return work
    ends = [each for user in users for each in _reach(user)]

    def sized(buffer: Buffer) -> Buffer:
        end = max((end for name, end in ends if name == buffer.name), default=0)
        return (
            buffer
            if buffer.count is not None
            else replace(buffer, count=int(_ROOM * end) // TYPE_BYTES[buffer.type] + 1024)
        )

    return work.with_buffers(sized)


def _reach(point: AnyPoint) -> Iterator[tuple[str, int]]:
    for _, program, launch in Launched(point.workload, point.launch).ends:
        yield from ((each.name, each.end_bytes) for each in profile_launch(program, launch).buffers)
    for operation in point.launch.operations if isinstance(point, SequencePoint) else ():
        if isinstance(action := operation.action, Clear | Copy):
            yield from ((x.name, x.offset * TYPE_BYTES[x.type] + action.size_bytes) for x in operation.buffers)
