"""A sequence's time, from the forecasts of a few of its launches."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError
from warpwise.domain.forecast import Forecast, Limit
from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, Launch, Scalar
from warpwise.domain.sequence import Allocation, Clear, Copy, LaunchSequence, Operation, Site, all_buffers
from warpwise.forecast.weights import current_model

# Judgements, since nothing that we have measured allocates: the usual cost with its release, and the low and high ends.
# The high end is for a pool that has given its memory back, as the default one does at each synchronisation.
STREAM_ORDERED_US = (20.0, 2.0, 200.0)
BLOCKING_US = (300.0, 50.0, 2000.0)
_SAMPLES_PER_SITE = 5
_USABLE_BANDWIDTH = 0.85
_TRANSFER_SPREAD = 1.5
# Launches that follow each other were never measured: they may overlap their start-up, or wait for the host.
_START_UP_RANGE = (0.4, 1.5)
_L2_SHARE = 0.5
_TELLING_SHARE = 0.1
_NOTE = "A sequence's time is the sum of its parts' forecasts. No sequence was among the measurements."


@dataclass(frozen=True)
class PartForecast:
    """All the launches of one kernel from one line."""

    kernel: str
    line: int
    launches: int
    time_us: float


@dataclass(frozen=True)
class SequenceForecast:
    total: Forecast
    """Of it all, from a cold L2. Its limit, lines and findings are those of the part that takes longest."""
    parts: tuple[PartForecast, ...]
    transfers_us: float
    """For fills and copies."""
    allocation_us: float

    @property
    def launches(self) -> int:
        return sum(part.launches for part in self.parts)


@dataclass(frozen=True)
class _Sample:
    site: Site
    forecast: Forecast
    launches: float
    cold_launches: float

    @property
    def time_us(self) -> float:
        forecast = self.forecast
        return self.cold_launches * forecast.time_us + (self.launches - self.cold_launches) * forecast.warm_us


def forecast_sequence(
    sequence: LaunchSequence, device: Device, forecast_of: Callable[[Launch], Forecast]
) -> SequenceForecast:
    samples = list(_samples(sequence, device, forecast_of))
    if not samples:
        raise InputError(f"{sequence.name} launches no kernel at this size")
    by_site: dict[Site, list[_Sample]] = defaultdict(list)
    for each in samples:
        by_site[each.site].append(each)
    parts = tuple(
        PartForecast(kernel, line, round(sum(x.launches for x in group)), sum(x.time_us for x in group))
        for (line, kernel), group in by_site.items()
    )
    transfers_us = sum(_transfer_us(each, device) * each.repeats for each in sequence.operations)
    allocations = allocation_costs(sequence)
    others = (transfers_us, transfers_us / _TRANSFER_SPREAD, transfers_us * _TRANSFER_SPREAD)
    is_alone = len(sequence.operations) == 1 and not sequence.is_abridged
    total = samples[0].forecast if is_alone else _total(samples, *map(sum, zip(allocations, others, strict=True)))
    return SequenceForecast(total, parts, transfers_us, allocations[0])


def allocation_costs(sequence: LaunchSequence) -> tuple[float, float, float]:
    """What is allowed for its allocations, in microseconds, with the low and high ends."""
    each = [
        [cost * operation.repeats for cost in (STREAM_ORDERED_US if action.is_stream_ordered else BLOCKING_US)]
        for operation in sequence.operations
        if isinstance(action := operation.action, Allocation)
    ]
    usual, low, high = (sum(costs[at] for costs in each) for at in range(3))
    return usual, low, high


def _samples(sequence: LaunchSequence, device: Device, forecast_of: Callable[[Launch], Forecast]) -> Iterator[_Sample]:
    """A site's launches are put in order of size, and cut into equal shares. The middle one stands for each share."""
    turns: dict[Site, list[tuple[Launch, float, float]]] = defaultdict(list)
    for operation, cold in zip(sequence.operations, _cold_turns(sequence, device), strict=True):
        if isinstance(launch := operation.action, Launch):
            turns[operation.line, launch.kernel].append((launch, operation.repeats, cold))
    for site, every in turns.items():
        every.sort(key=lambda turn: _size_of(turn[0]))
        ends = list(accumulate(repeats for _, repeats, _ in every))
        cold_share = sum(cold for _, _, cold in every) / ends[-1]
        alike: dict[object, tuple[Launch, float]] = {}
        if len({_size_of(launch) for launch, _, _ in every}) <= 2 * _SAMPLES_PER_SITE and not sequence.is_abridged:
            chosen = [(launch, repeats) for launch, repeats, _ in every]
        else:
            share = ends[-1] / _SAMPLES_PER_SITE
            chosen = [(every[bisect_left(ends, (at + 0.5) * share)][0], share) for at in range(_SAMPLES_PER_SITE)]
        for launch, repeats in chosen:
            first, count = alike.get(_size_of(launch), (launch, 0.0))
            alike[_size_of(launch)] = first, count + repeats
        yield from (_Sample(site, forecast_of(launch), count, count * cold_share) for launch, count in alike.values())


def _size_of(launch: Launch) -> tuple[int | float, ...]:
    integers = (leaf.value for leaf in launch.leaves() if isinstance(leaf, Scalar) and leaf.type not in FLOAT_TYPES)
    return (prod(launch.grid), *launch.grid, *launch.block, launch.shared_bytes, *integers)


def _cold_turns(sequence: LaunchSequence, device: Device) -> Iterator[float]:
    """For each operation, how many of its turns find nothing in L2. What does not fit there is in the warm time."""
    sizes = {name: (each.count or 0) * TYPE_BYTES[each.type] for name, each in all_buffers(sequence).items()}
    filled = {name for name, each in all_buffers(sequence).items() if each.fill}
    last_use: dict[str, int] = {}
    queued = [each for each in sequence.operations if isinstance(each.action, Launch | Clear | Copy)]
    position = {id(each): at for at, each in enumerate(queued)}
    for operation in sequence.operations:
        at, names = position.get(id(operation)), {each.name for each in operation.buffers}
        if at is None:
            yield 0.0
            continue
        since = min((last_use.get(name, at) for name in names), default=at)
        between = (size for name, size in sizes.items() if last_use.get(name, -1) > since and name not in names)
        if sum(between) > _L2_SHARE * device.l2_bytes:
            yield operation.repeats
        else:
            yield float(at == 0 or not (names & filled) <= last_use.keys())
        last_use |= dict.fromkeys(names, at)


def _transfer_us(operation: Operation, device: Device) -> float:
    if not isinstance(action := operation.action, Clear | Copy):
        return 0.0
    moved = action.size_bytes * len(operation.buffers)
    return current_model().rates.launch_us + moved / (_USABLE_BANDWIDTH * device.dram_gb_per_s * 1e3)


def _total(samples: Sequence[_Sample], other_us: float, other_low_us: float, other_high_us: float) -> Forecast:
    """The parts' errors are taken to go together, so the interval does not narrow."""
    kernels_us = sum(each.time_us for each in samples)
    time_us, longest = kernels_us + other_us, max(samples, key=lambda each: each.time_us)
    start_up_us = (sum(each.launches for each in samples) - 1) * current_model().rates.warm_launch_us
    low_us = sum(each.time_us * each.forecast.low_us / each.forecast.time_us for each in samples)
    high_us = sum(each.time_us * each.forecast.high_us / each.forecast.time_us for each in samples)
    resources: dict[Limit, float] = defaultdict(float, {"launch": other_us})
    for each in samples:
        for limit, cost in each.forecast.resources_us.items():
            resources[limit] += cost * each.time_us / each.forecast.time_us
    telling = [each.forecast for each in samples if each is longest or each.time_us >= _TELLING_SHARE * time_us]
    share = sum(each.time_us for each in samples if each.site == longest.site) / time_us
    mixes = ([part * each.time_us / time_us for part in each.forecast.mix] for each in samples)
    return replace(
        longest.forecast,
        time_us=time_us,
        low_us=max(low_us - (1 - _START_UP_RANGE[0]) * start_up_us, _START_UP_RANGE[0] * low_us) + other_low_us,
        high_us=high_us + (_START_UP_RANGE[1] - 1) * start_up_us + other_high_us,
        warm_us=sum(each.launches * each.forecast.warm_us for each in samples) + other_us,
        doubts=tuple(dict.fromkeys(doubt for each in telling for doubt in each.doubts)),
        limit=max(resources, key=resources.__getitem__),
        resources_us=dict(resources),
        floor_us=sum(each.forecast.floor_us * each.time_us / each.forecast.time_us for each in samples),
        costliest_lines=tuple((line, part * share) for line, part in longest.forecast.costliest_lines),
        findings=tuple(replace(each, share=each.share * share) for each in longest.forecast.findings),
        notes=(*dict.fromkeys(note for each in telling for note in each.notes), _NOTE),
        mix=tuple(map(sum, zip(*mixes, strict=True))),
    )
