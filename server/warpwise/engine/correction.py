"""A forecast set right by measurements of the same code."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

from warpwise.domain.forecast import Forecast
from warpwise.domain.measurement import Measurement

# Two launches this many times apart in time share half of their error.
_HALF_SHARED = 16.0
_NOISE = 1.03


def corrected(forecast: Forecast, known: Sequence[tuple[Forecast, Measurement]]) -> Forecast:
    """`known` pairs each measurement with its own forecast. The nearest counts, and less the farther off it is."""
    if not known:
        return forecast

    def distance(pair: tuple[Forecast, Measurement]) -> float:
        return abs(log(pair[0].time_us / forecast.time_us))

    nearest = other, measurement = min(known, key=distance)
    trust = 1 / (1 + (distance(nearest) / log(_HALF_SHARED)) ** 2)
    scale = (measurement.time_us / other.time_us) ** trust
    time_us = forecast.time_us * scale
    width = (1 - trust**2) ** 0.5
    return replace(
        forecast,
        time_us=time_us,
        low_us=time_us * min((forecast.low_us / forecast.time_us) ** width, 1 / _NOISE),
        high_us=time_us * max((forecast.high_us / forecast.time_us) ** width, _NOISE),
        warm_us=forecast.warm_us * (measurement.warm_us / other.warm_us) ** trust,
        floor_us=min(forecast.floor_us, time_us),
    )
