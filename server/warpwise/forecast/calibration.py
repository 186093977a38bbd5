"""Fits one device's rates to its own measurements. It needs only NumPy, so `warpwise calibrate` works without torch."""

from dataclasses import dataclass

import numpy as np

from warpwise.emulator.values import Array
from warpwise.forecast.model import DeviceFit, Model, break_down, corrected_us
from warpwise.forecast.resources import PIPES
from warpwise.forecast.samples import Samples

_ROUNDS = 25
_NUDGE = 1e-3
_LONGEST_STEP = 0.5
# A pipe that no probe loads follows the shift that all pipes share.
_PULL_TO_SHARED, _PULL_TO_SPECIFICATION = 1.0, 0.05
_ORDINARY_ERROR = 0.1
# In logarithms, and a judgement: probes cannot show how another architecture runs real kernels.
_LEAST_EXTRA_WIDTH = 0.1


@dataclass(frozen=True)
class Calibration:
    fit: DeviceFit
    error_before: float
    error_after: float
    """Median relative errors on the samples that were fitted."""


def calibrate(model: Model, samples: Samples) -> Calibration:
    """Gauss-Newton on the logarithms of the times, weighted so that a few wild launches do not bend the fit."""
    architecture = str(samples.architectures[0])

    def fit_of(shifts: Array, extra_width: float = 0.0) -> DeviceFit:
        shared, launch, *pipes = shifts
        return DeviceFit(architecture, np.exp(shared + np.array(pipes)), float(np.exp(launch)), extra_width)

    def errors_of(shifts: Array) -> Array:
        forecast_us = corrected_us(model.networks, break_down(model.rates, samples.features, fit_of(shifts)))
        return np.asarray(np.log(forecast_us / samples.times_us))

    pulls = np.array([_PULL_TO_SPECIFICATION] * 2 + [_PULL_TO_SHARED] * len(PIPES))
    shifts = np.zeros(len(pulls))
    before = errors = errors_of(shifts)
    for _ in range(_ROUNDS):
        slopes = np.stack([errors_of(shifts + _NUDGE * row) - errors for row in np.eye(len(shifts))], axis=1) / _NUDGE
        weighted = slopes.T / np.hypot(errors, _ORDINARY_ERROR)
        step = np.linalg.solve(weighted @ slopes + np.diag(pulls), -weighted @ errors - pulls * shifts)
        shifts = shifts + step / max(1, np.abs(step).max() / _LONGEST_STEP)
        errors = errors_of(shifts)
    half_widths = model.half_widths(break_down(model.rates, samples.features, fit_of(shifts)))
    extra_width = max(float(np.quantile(errors**2 - half_widths**2, 0.75)), _LEAST_EXTRA_WIDTH**2) ** 0.5
    return Calibration(fit_of(shifts, extra_width), _median_error(before), _median_error(errors))


def _median_error(log_errors: Array) -> float:
    return float(np.median(np.abs(np.expm1(log_errors))))
