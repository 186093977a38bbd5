"""A predicted time, its doubt and its reasons."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Limit: TypeAlias = Literal[
    "dram", "l2", "l1", "shared", "issue", "fp32", "fp64", "special", "tensor", "atomics", "latency", "launch"
]  # fmt: skip

LIMIT_NAMES: Mapping[Limit, str] = {
    "dram": "DRAM bandwidth",
    "l2": "L2 traffic",
    "l1": "L1 traffic",
    "shared": "shared memory",
    "issue": "instruction issue",
    "fp32": "FP32 arithmetic",
    "fp64": "FP64 arithmetic",
    "special": "special functions",
    "tensor": "tensor cores",
    "atomics": "atomics",
    "latency": "latency",
    "launch": "kernel and block start-up",
}


@dataclass(frozen=True)
class Finding:
    """A cost that a known technique addresses."""

    technique: str
    """A node of the reasoning graph."""
    line: int | None
    """None for the launch as a whole."""
    message: str
    share: float
    """Of the forecast time."""


@dataclass(frozen=True)
class Roofline:
    unit: str
    """The arithmetic that is counted: FP32, FP16, FP64 or tensor."""
    flops: float
    used_bytes: float
    """Each crosses DRAM once."""
    peak_gflops: float


@dataclass(frozen=True)
class Forecast:
    time_us: float
    """One launch between two CUDA events, with a cold L2."""
    low_us: float
    high_us: float
    """With `low_us`, a 90% interval."""
    warm_us: float
    doubts: tuple[str, ...]
    """Why not to trust it, each a phrase that follows "unsure:"."""
    limit: Limit
    resources_us: Mapping[Limit, float]
    """The time that each resource would take if it were the only one."""
    floor_us: float
    """The time at the device's limit: only the DRAM traffic and the arithmetic that the work needs."""
    occupancy: float
    """Resident warps over the most that an SM holds."""
    costliest_lines: tuple[tuple[int, float], ...]
    """Each with its share of the time, the largest first."""
    findings: tuple[Finding, ...]
    roofline: Roofline
    notes: tuple[str, ...] = ()
    """What widened the interval without being a doubt, each a sentence."""
    mix: tuple[float, ...] = field(default=(), repr=False)
    """The share of the time that each kind of work takes. Forecasts with like mixes err alike."""

    @property
    def confident(self) -> bool:
        return not self.doubts


@dataclass(frozen=True)
class Ratio:
    """How many times as fast one variant is as another, with a 90% interval."""

    value: float
    low: float
    high: float
