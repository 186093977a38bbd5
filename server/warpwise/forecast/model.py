"""From features to a time and its spread. Training runs the first functions on tensors, so they use only operators."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from warpwise.emulator.values import Array
from warpwise.forecast.features import TRAITS, Features
from warpwise.forecast.resources import DEMANDS, PIPES

Numbers: TypeAlias = Any
"""A NumPy array or a torch tensor."""

ROUTING = np.array([[demand.pipe == pipe for pipe in PIPES] for demand in DEMANDS.values()], float)
_IS_COLD = np.array([demand.is_cold for demand in DEMANDS.values()])
_LATENCY = PIPES.index("latency")
_GROUPS: Mapping[str, tuple[str, ...]] = {
    "memory_waits": ("l2_waits", "dram_waits", "shared_dram_waits", "wide_dram_waits"),
    "phases": ("barrier_waits", "barrier_arrivals", "phase_instructions", "phase_wavefronts"),
    "starts": ("block_starts", "warp_starts"),
    "writes": ("dram_writes", "dram_first_writes", "l2_store_sectors", "l2_store_lines", "l2_partial_stores"),
    "rereads": ("dram_rereads", "dram_shared_rereads", "dram_scattered_reads", "dram_scattered_writes"),
}
_GROUPING = np.array([[name in group for group in _GROUPS.values()] for name in DEMANDS], float)
INPUTS = (*(f"busy_{name}" for name in (*PIPES, *_GROUPS)), "launch_share", *TRAITS)
"""What the networks and the spread are functions of."""
RATIO_INPUTS = ("constant", "log_distance", "gain")
# In logarithms: a network can only adjust what the resources give.
_LARGEST_CORRECTION = 0.6


def overlapped(pipes: Numbers, exponents: Numbers) -> Numbers:
    """Pipes overlap well with each other and less well with latency. An infinite exponent would give the maximum."""
    total = pipes.sum(-1) + 1e-9
    parts = pipes / total[:, None] + 1e-9
    powers = parts ** exponents[0]
    throughput = (powers[:, :_LATENCY].sum(-1) + powers[:, _LATENCY + 1 :].sum(-1)) ** (1 / exponents[0])
    return total * (throughput ** exponents[1] + parts[:, _LATENCY] ** exponents[1]) ** (1 / exponents[1])


def corrections(inputs: Numbers, hidden: Numbers, biases: Numbers, outputs: Numbers) -> Numbers:
    """A row for each of several networks with one hidden layer."""
    summed = (_soft_sign(inputs @ hidden + biases[:, None]) * outputs[:, None]).sum(-1)
    return _LARGEST_CORRECTION * _soft_sign(summed)


def _soft_sign(values: Numbers) -> Numbers:
    return values / (1 + abs(values))


def warmed(features: Features) -> Features:
    """The same launches when L2 already holds all that fits in it."""
    lost = features.traits[:, TRAITS.index("beyond_l2"), None]
    return Features(features.demands * np.where(_IS_COLD, lost, 1.0), features.traits)


def ratio_inputs(distances: Array, log_ratios: Array) -> Array:
    return np.stack([np.ones_like(distances), np.log(distances + 0.02), np.minimum(abs(log_ratios), 1.0)], axis=-1)


def distance(mixes: Array, others: Array) -> Array:
    """From 0 for the same mix of work to 1 for nothing in common."""
    return np.asarray(abs(mixes - others).sum(-1) / 2)


@dataclass(frozen=True)
class DeviceFit:
    """What a device's own measurements add to its specification."""

    architecture: str
    scales: Array
    """For each pipe."""
    launch_scale: float
    extra_width: float
    """In logarithms. It adds to an interval's half-width as an independent error does."""


@dataclass(frozen=True)
class Rates:
    of_demands: Array
    exponents: Array
    launch_us: float
    warm_launch_us: float


@dataclass(frozen=True)
class Networks:
    hidden: Array
    biases: Array
    outputs: Array


@dataclass(frozen=True)
class Breakdown:
    """What the resources alone say. A row for each launch."""

    costs: Array
    """Each demand's microseconds."""
    launch_us: Array
    time_us: Array
    shares: Array
    """Each demand's share of the time. The rest is the launch's overhead."""
    inputs: Array


def break_down(rates: Rates, features: Features, device: DeviceFit | None, is_warm: bool = False) -> Breakdown:
    features = warmed(features) if is_warm else features
    costs = features.demands * rates.of_demands * (ROUTING @ device.scales if device else 1.0)
    launch_us = (rates.warm_launch_us if is_warm else rates.launch_us) * (device.launch_scale if device else 1.0)
    pipes = costs @ ROUTING
    busy_us = overlapped(pipes, rates.exponents)
    time_us = (launch_us + busy_us)[:, None]
    # The time is homogeneous in the pipes, so each pipe's time by its slope adds up to the whole.
    nudged = [overlapped(pipes * (1 + 1e-4 * row), rates.exponents) for row in np.eye(len(PIPES))]
    slopes = (np.stack(nudged, axis=1) - busy_us[:, None]) / 1e-4 / np.maximum(pipes, 1e-12)
    inputs = np.hstack([pipes / time_us, costs @ _GROUPING / time_us, launch_us / time_us, features.traits])
    shares = costs * (slopes.clip(0, 1) @ ROUTING.T) / time_us
    return Breakdown(costs, np.full(len(costs), launch_us), time_us[:, 0], shares, inputs)


def corrected_us(networks: Networks, breakdown: Breakdown) -> Array:
    """The launch's overhead is known well, so only the rest is corrected."""
    correction = corrections(breakdown.inputs, networks.hidden, networks.biases, networks.outputs).mean(axis=0)
    return np.asarray(breakdown.time_us * np.exp(correction * (1 - breakdown.launch_us / breakdown.time_us)))


@dataclass(frozen=True)
class Model:
    rates: Rates
    networks: Networks
    devices: Mapping[str, DeviceFit]
    width: Array
    """The logarithm of an interval's half-width is linear in the inputs, with a constant last."""
    ratio_width: Array
    largest_shares: Array
    """For each demand, the most of a launch's time that it took in training."""

    def half_widths(self, breakdown: Breakdown) -> Array:
        """Of the 90% intervals, in logarithms."""
        return np.asarray(np.exp(breakdown.inputs @ self.width[:-1] + self.width[-1]))

    def ratio_half_widths(self, half_widths: tuple[Array, Array], distances: Array, log_ratios: Array) -> Array:
        return np.asarray(np.hypot(*half_widths) * np.exp(ratio_inputs(distances, log_ratios) @ self.ratio_width))
