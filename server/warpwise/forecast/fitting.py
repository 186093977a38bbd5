"""Fits the rates, the networks and the widths of the intervals. The only module that imports torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import torch

from warpwise.emulator.values import Array
from warpwise.forecast.model import (
    ROUTING,
    Breakdown,
    DeviceFit,
    Model,
    Networks,
    Rates,
    break_down,
    corrected_us,
    corrections,
    distance,
    overlapped,
    ratio_inputs,
    warmed,
)
from warpwise.forecast.resources import DEMANDS, PIPES
from warpwise.forecast.samples import Samples
from warpwise.forecast.trust import UNMEASURED_WIDTH

FOLDS = 4
# Shorter launches are mostly overhead. They are easy, and would make the intervals look better than they are.
SHORT_US = 10.0
_COVERAGE = 0.9
_MEMBERS, _UNITS = 4, 12
_RATE_PULL, _DEVICE_PULL, _NETWORK_PULL, _WIDTH_PULL = 3e-4, 0.15, 1e-4, 3e-3
# A device's interval narrows from that of an unmeasured one as if this many kernels had shown that width.
_PRIOR_KERNELS = 3


@dataclass(frozen=True)
class _Predictor:
    rates: Rates
    devices: dict[str, DeviceFit]
    networks: Networks


@dataclass(frozen=True)
class Fit:
    model: Model
    left_out_us: Array
    """For each sample, the forecast of a fit that did not see its family. A probe is in every fit."""


def fit(samples: Samples, on_step: Callable[[], None]) -> Fit:
    """The first sample's device is the one that the rates are for. `on_step` is called after each fold and the end."""
    torch.set_num_threads(1)
    final = _fit_predictor(samples)
    whole = _break_down(final.rates, final.devices, samples)
    left_out = corrected_us(final.networks, whole)
    for is_left_out in folds(samples, FOLDS):
        predictor = _fit_predictor(samples[~is_left_out])
        breakdown = _break_down(predictor.rates, predictor.devices, samples[is_left_out])
        left_out[is_left_out] = corrected_us(predictor.networks, breakdown)
        on_step()
    errors = np.log(left_out / samples.times_us)
    is_reference = (samples.families != "") & (samples.devices == samples.devices[0])
    counts = samples.weights * is_reference * np.where(samples.times_us < SHORT_US, 0.2, 1.0)
    width = _fit_width(np.hstack([whole.inputs, np.ones((len(samples), 1))]), errors, counts)
    model = Model(final.rates, final.networks, final.devices, width, np.zeros(3), whole.shares.max(axis=0))
    halves = model.half_widths(whole)
    first, second = pairs_of(samples, is_reference & (samples.times_us >= SHORT_US))
    ratio_width = _fit_width(
        ratio_inputs(distance(whole.shares[first], whole.shares[second]), np.log(left_out[first] / left_out[second])),
        (errors[first] - errors[second]) / np.hypot(halves[first], halves[second]),
        samples.weights[first] * samples.weights[second],
    )
    devices = {key: _with_width(each, key, samples, errors, halves) for key, each in final.devices.items()}
    on_step()
    return Fit(replace(model, devices=devices, ratio_width=ratio_width), left_out)


def folds(samples: Samples, count: int) -> list[Array]:
    families = sorted(set(samples.families.tolist()) - {""})
    return [np.isin(samples.families, families[start::count]) for start in range(count)]


def pairs_of(samples: Samples, is_wanted: Array) -> tuple[Array, Array]:
    """The rows of all pairs of variants."""
    groups = (np.flatnonzero(is_wanted & (samples.problems == each)) for each in np.unique(samples.problems[is_wanted]))
    first, second = np.array([pair for rows in groups for pair in combinations(rows.tolist(), 2)]).T
    return first, second


def _fit_predictor(samples: Samples) -> _Predictor:
    rates, devices = _fit_rates(samples)
    return _Predictor(rates, devices, _fit_networks(_break_down(rates, devices, samples), samples))


def _break_down(rates: Rates, devices: dict[str, DeviceFit], samples: Samples) -> Breakdown:
    keys = np.unique(samples.devices).tolist()
    parts = [break_down(rates, samples[samples.devices == key].features, devices.get(key)) for key in keys]
    rows = np.argsort(np.argsort(samples.devices, kind="stable"))
    return Breakdown(
        *(np.concatenate(column)[rows] for column in zip(*(vars(part).values() for part in parts), strict=True))
    )


def _importance(samples: Samples) -> torch.Tensor:
    weights = samples.weights * np.where(samples.times_us < SHORT_US, 0.4, 1.0)
    return torch.tensor(weights / weights.sum())


def _misses(errors: torch.Tensor) -> torch.Tensor:
    """Nearly the absolute error, so that a few wild launches do not bend the fit."""
    return (errors**2 + 0.05**2).sqrt()


def _minimise(loss: Callable[[], torch.Tensor], parameters: Sequence[torch.Tensor], steps: int) -> None:
    optimiser = torch.optim.LBFGS(
        [each.requires_grad_() for each in parameters], max_iter=steps, history_size=20, line_search_fn="strong_wolfe"
    )

    def evaluate() -> torch.Tensor:
        optimiser.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        return value

    optimiser.step(evaluate)  # type: ignore[no-untyped-call]
    for parameter in parameters:
        parameter.requires_grad_(False)


def _fit_rates(samples: Samples) -> tuple[Rates, dict[str, DeviceFit]]:
    """The rates are fitted on the first device alone. Each other one then gets a scale for each pipe."""
    reference = samples[samples.devices == samples.devices[0]]
    nominal = torch.tensor([demand.rate for demand in DEMANDS.values()])
    shifts, exponents, launch = (
        torch.tensor(each) for each in (np.zeros(len(DEMANDS)), np.log([3, 1.3]), np.log([3.4, 3]))
    )
    miss = _rate_loss(reference)
    _minimise(
        lambda: miss(nominal * shifts.exp(), 1 + exponents.exp(), launch.exp()) + _RATE_PULL * (shifts**2).sum(),
        [shifts, exponents, launch],
        steps=50,
    )
    rates = Rates((nominal * shifts.exp()).numpy(), (1 + exponents.exp()).numpy(), *launch.exp().tolist())
    devices = {
        key: _fit_device(rates, samples[samples.devices == key])
        for key in set(samples.devices.tolist()) - {samples.devices[0]}
    }
    own = DeviceFit(str(reference.architectures[0]), np.ones(len(PIPES)), 1.0, 0.0)
    return rates, {str(reference.devices[0]): own} | dict(sorted(devices.items()))


def _rate_loss(samples: Samples) -> Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]:
    cold, warm = torch.tensor(samples.demands), torch.tensor(warmed(samples.features).demands)
    routing, importance = torch.tensor(ROUTING), _importance(samples)
    cold_us, warm_us = torch.tensor(samples.times_us), torch.tensor(samples.warm_us)

    def loss(rates: torch.Tensor, exponents: torch.Tensor, launch_us: torch.Tensor) -> torch.Tensor:
        routed = rates[:, None] * routing
        cold_errors = ((launch_us[0] + overlapped(cold @ routed, exponents)) / cold_us).log()
        warm_errors = ((launch_us[1] + overlapped(warm @ routed, exponents)) / warm_us).log()
        return importance @ (0.75 * _misses(cold_errors) + 0.25 * _misses(warm_errors))

    return loss


def _fit_device(rates: Rates, samples: Samples) -> DeviceFit:
    shifts, miss = torch.zeros(len(PIPES) + 1, dtype=torch.float64), _rate_loss(samples)
    known, exponents, routing = (torch.tensor(each) for each in (rates.of_demands, rates.exponents, ROUTING))
    launch_us = torch.tensor([rates.launch_us, rates.warm_launch_us])

    def loss() -> torch.Tensor:
        scaled = miss(known * (routing @ shifts[:-1].exp()), exponents, launch_us * shifts[-1].exp())
        return scaled + _DEVICE_PULL / len(samples) * (shifts**2).sum()

    _minimise(loss, [shifts], steps=40)
    return DeviceFit(str(samples.architectures[0]), shifts[:-1].exp().numpy(), float(shifts[-1].exp()), 0.0)


def _fit_networks(breakdown: Breakdown, samples: Samples) -> Networks:
    random = np.random.default_rng(0)
    shapes = ((_MEMBERS, breakdown.inputs.shape[1], _UNITS), (_MEMBERS, _UNITS), (_MEMBERS, _UNITS))
    parameters = [torch.tensor(random.normal(0, 0.2, shape)).float() for shape in shapes]
    inputs, importance = torch.tensor(breakdown.inputs).float(), _importance(samples).float()
    wanted = torch.tensor(np.log(samples.times_us / breakdown.time_us)).float()
    reach = torch.tensor(1 - breakdown.launch_us / breakdown.time_us).float()

    def loss() -> torch.Tensor:
        size = (parameters[0] ** 2).sum() + (parameters[2] ** 2).sum()
        return (_misses(corrections(inputs, *parameters) * reach - wanted) @ importance).sum() + _NETWORK_PULL * size

    _minimise(loss, parameters, steps=80)
    return Networks(*(each.double().numpy() for each in parameters))


def _fit_width(inputs: Array, errors: Array, weights: Array) -> Array:
    """A Laplace scale that is log-linear in the inputs, then raised until the intervals cover what they should."""
    is_constant = (inputs == 1).all(axis=0)
    slopes = torch.tensor(is_constant * np.log(np.average(abs(errors), weights=weights)))
    given, sizes, importance = (torch.tensor(each) for each in (inputs, abs(errors), weights / weights.sum()))

    def loss() -> torch.Tensor:
        scales = given @ slopes
        return importance @ (scales + sizes / scales.exp()) + _WIDTH_PULL * (slopes[~is_constant] ** 2).sum()

    _minimise(loss, [slopes], steps=60)
    scores = abs(errors) / np.exp(inputs @ slopes.numpy())
    return np.asarray(
        slopes.numpy() + is_constant * np.log(np.quantile(scores, _COVERAGE, weights=weights, method="inverted_cdf"))
    )


def _with_width(device: DeviceFit, key: str, samples: Samples, errors: Array, half_widths: Array) -> DeviceFit:
    if key == samples.devices[0]:
        return device
    own = samples.devices == key
    excess = max(float(np.quantile(errors[own] ** 2 - half_widths[own] ** 2, _COVERAGE)), 0.0)
    kernels = len(set(samples.families[own].tolist()))
    prior = UNMEASURED_WIDTH[device.architecture == samples.architectures[0]] ** 2
    return replace(
        device, extra_width=((kernels * excess + _PRIOR_KERNELS * prior) / (kernels + _PRIOR_KERNELS)) ** 0.5
    )
