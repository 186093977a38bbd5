"""A kernel's times, when there are enough of them, and what they say."""

from dataclasses import dataclass, field
from statistics import median

import numpy as np

from warpwise.domain.forecast import Ratio
from warpwise.domain.measurement import Measurement

_SETTLED = 0.005
_SETTLING_SAMPLES = 10
_RESAMPLES = 1000
# CUDA documents its events as resolving about half a microsecond.
_TICK_US = 0.5


@dataclass
class Samples:
    cold: list[float] = field(default_factory=list)
    warm: list[float] = field(default_factory=list)

    def has_settled(self) -> bool:
        return _has_settled(self.cold) and _has_settled(self.warm)

    def measurement(self, device_key: str) -> Measurement:
        return Measurement(device_key, median(self.cold), median(self.warm), _spread(self.cold))


def speedup(before: Samples, after: Samples) -> Ratio:
    """The interval is bootstrapped over pairs of neighbouring samples, so a drift that both share does not widen it."""
    pairs = np.maximum([before.cold, after.cold], _TICK_US)
    chosen = np.random.default_rng(0).integers(pairs.shape[1], size=(_RESAMPLES, pairs.shape[1]))
    old, new = np.median(pairs[:, chosen], axis=2)
    value = float(np.median(pairs[0]) / np.median(pairs[1]))
    # Equal readings do not prove equal times.
    low = np.quantile((old - _TICK_US / 2) / (new + _TICK_US / 2), 0.05)
    high = np.quantile((old + _TICK_US / 2) / (new - _TICK_US / 2), 0.95)
    return Ratio(value, min(float(low), value), max(float(high), value))


def _has_settled(times: list[float]) -> bool:
    """The spread is small, or the last samples moved neither it nor the median."""
    if len(times) < _SETTLING_SAMPLES:
        return False
    if _spread(times) <= _SETTLED:
        return True
    earlier = times[:-_SETTLING_SAMPLES]
    if len(earlier) < _SETTLING_SAMPLES:
        return False
    median_shift = abs(median(times) - median(earlier)) / median(times)
    return median_shift <= _SETTLED and abs(_spread(times) - _spread(earlier)) <= _SETTLED


def _spread(times: list[float]) -> float:
    middle = median(times)
    return median(abs(time - middle) for time in times) / middle if middle else 0.0
