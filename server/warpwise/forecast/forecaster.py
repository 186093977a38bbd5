"""The forecast for one launch, and the ratio between two."""

from collections import defaultdict
from math import exp, log

import numpy as np

from warpwise.domain.device import Device
from warpwise.domain.forecast import Forecast, Limit, Ratio
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.forecast.demands import Work
from warpwise.forecast.features import features_of, work_of
from warpwise.forecast.findings import Evidence, findings_of
from warpwise.forecast.floor import arithmetic_floor_us, dram_floor_us
from warpwise.forecast.model import ROUTING, Breakdown, Model, break_down, corrected_us, distance, overlapped
from warpwise.forecast.resources import DEMANDS, DEVICE_WIDE_PIPES, PIPES
from warpwise.forecast.roofline import roofline_of
from warpwise.forecast.trust import assess
from warpwise.forecast.weights import current_model

_MOST_LINES = 5
_SMALLEST_LINE_SHARE = 0.03


def forecast_launch(kernel: CompiledKernel, launch: Launch, device: Device) -> Forecast:
    """Raises InputError for a launch that the device would refuse, and StepLimitError for a loop that never ends."""
    model = current_model()
    work = work_of(kernel, launch, device)
    features, fit = features_of(work), model.devices.get(device.key)
    cold, warm = (break_down(model.rates, features, fit, is_warm) for is_warm in (False, True))
    arithmetic_us = arithmetic_floor_us(work)
    # Fitted rates may flatter a device whose units are narrower than the measured one's.
    time_us, warm_us = (
        float(np.maximum(corrected_us(model.networks, each), each.launch_us + arithmetic_us)[0])
        for each in (cold, warm)
    )
    trust = assess(model, work, launch, cold.shares[0], float(model.half_widths(cold)[0]))
    resources, shares = _resources_us(cold), _shares_by_line(work, cold)
    return Forecast(
        time_us=time_us,
        low_us=time_us * exp(-trust.half_width),
        high_us=time_us * exp(trust.half_width),
        warm_us=min(warm_us, time_us),
        doubts=tuple(trust.doubts),
        limit=max(resources, key=resources.__getitem__),
        resources_us=resources,
        floor_us=min(max(dram_floor_us(work), arithmetic_us), time_us),
        occupancy=work.placement.occupancy,
        costliest_lines=_costliest_lines(shares),
        findings=findings_of(Evidence(kernel, launch, work, shares, time_us, _saved_if_spread(model, work, cold))),
        notes=tuple(trust.notes),
        mix=tuple(cold.shares[0].tolist()),
        roofline=roofline_of(work),
    )


def forecast_ratio(before: Forecast, after: Forecast) -> Ratio:
    """Errors that the two forecasts share cancel, so the interval is narrower the more alike their work is."""
    value = before.time_us / after.time_us
    first, second = (np.array(log(each.high_us / each.low_us) / 2) for each in (before, after))
    apart = distance(np.array(before.mix), np.array(after.mix)) if before.mix and after.mix else np.array(1.0)
    half_width = float(current_model().ratio_half_widths((first, second), apart, np.array(log(value))))
    return Ratio(value, value * exp(-half_width), value * exp(half_width))


def _resources_us(breakdown: Breakdown) -> dict[Limit, float]:
    by_pipe: dict[tuple[Limit, str], float] = defaultdict(float)
    for demand, cost in zip(DEMANDS.values(), breakdown.costs[0].tolist(), strict=True):
        by_pipe[demand.limit, demand.pipe] += cost
    resources: dict[Limit, float] = {}
    for (limit, _), cost in by_pipe.items():
        resources[limit] = max(resources.get(limit, 0.0), cost)
    resources["launch"] += float(breakdown.launch_us[0])
    return resources


def _shares_by_line(work: Work, breakdown: Breakdown) -> dict[tuple[str, int | None], float]:
    each = dict(zip(DEMANDS, (breakdown.shares[0] / np.maximum(work.ledger.totals(), 1e-30)).tolist(), strict=True))
    return {(name, line): float(amount * each[name]) for (name, line), amount in work.ledger.entries.items()}


def _costliest_lines(shares: dict[tuple[str, int | None], float]) -> tuple[tuple[int, float], ...]:
    by_line: dict[int, float] = defaultdict(float)
    for (_, line), share in shares.items():
        if line:
            by_line[line] += share
    ranked = sorted(by_line.items(), key=lambda item: -item[1])[:_MOST_LINES]
    return tuple(item for item in ranked if item[1] >= _SMALLEST_LINE_SHARE)


def _saved_if_spread(model: Model, work: Work, breakdown: Breakdown) -> float:
    placement, sms = work.placement, work.placement.device.sm_count
    scales = dict.fromkeys(PIPES, placement.blocks / (placement.blocks_per_sm * sms))
    scales |= dict.fromkeys(DEVICE_WIDE_PIPES, 1.0)
    scales["latency"] = placement.running_blocks / (placement.residency.blocks * sms)
    spread_us = overlapped(breakdown.costs @ ROUTING * list(scales.values()), model.rates.exponents)
    return float(1 - ((breakdown.launch_us + spread_us) / breakdown.time_us)[0])
