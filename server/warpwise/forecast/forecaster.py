"""The forecast for one launch, and the ratio between two."""

from warpwise.domain.device import Device
from warpwise.domain.forecast import Forecast, Ratio
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.forecast.features import work_of
from warpwise.forecast.resources import DEMANDS, PIPES


def forecast_launch(kernel: CompiledKernel, launch: Launch, device: Device) -> Forecast:
    work = work_of(kernel, launch, device)
    costs = list(zip(DEMANDS.values(), work.ledger.totals(), strict=True))
    pipes = [sum(each.rate * amount for each, amount in costs if each.pipe == pipe) for pipe in PIPES]
    resources = {each.limit: pipes[PIPES.index(each.pipe)] for each, _ in reversed(costs)}
    time_us = 3 + sum(each**4 for each in pipes) ** (1 / 4)
    limit = max(resources, key=resources.__getitem__)
    doubts = ("the rates are not fitted",)
    occupancy = work.placement.occupancy
    return Forecast(time_us, time_us / 2, time_us * 2, time_us, doubts, limit, resources, pipes[0], occupancy, (), ())


def forecast_ratio(before: Forecast, after: Forecast) -> Ratio:
    value = before.time_us / after.time_us
    return Ratio(value, value / 1.5, value * 1.5)
