"""What porting a function gives back."""

from dataclasses import dataclass
from typing import Literal

from warpwise.domain.launch import Size
from warpwise.engine.offers import RewriteStep

COPY_GB_PER_S = 12.0
"""Assumed, for pageable memory over PCIe."""
CPU_OPERATIONS_PER_NS = 3.0
"""Assumed, for one core. Host code is never run, so it only decides whether to warn."""


@dataclass(frozen=True)
class SerialFunction:
    name: str
    lines: tuple[int, int]


@dataclass(frozen=True)
class PortTime:
    """Of one call at one size."""

    size: Size
    kernel_us: float
    """All its launches."""
    evidence: Literal["measured", "forecast"]
    is_unsure: bool
    launches: int
    bytes_in: int
    bytes_out: int
    operations: float
    """The serial function's arithmetic, counted from its source."""
    uncounted: tuple[str, ...] = ()
    """The arrays whose lengths only the data can tell. Their copies are not in the bytes."""

    @property
    def copy_us(self) -> float:
        return (self.bytes_in + self.bytes_out) / COPY_GB_PER_S / 1e3

    @property
    def total_us(self) -> float:
        return self.kernel_us + self.copy_us

    @property
    def saved_us(self) -> float:
        """By the kernels, on the assumed CPU."""
        return self.operations / CPU_OPERATIONS_PER_NS / 1e3 - self.kernel_us

    @property
    def copies_cost_more(self) -> bool:
        return self.copy_us > self.saved_us


@dataclass(frozen=True)
class PortedKernel:
    name: str
    kind: str
    line: int | None
    """Of the loop that it came from."""
    steps: tuple[RewriteStep, ...] = ()


@dataclass(frozen=True)
class Port:
    """A verified port."""

    function: str
    launcher: str
    path: str
    """The function's own file if that is CUDA, and else a new one."""
    before: str | None
    """None for a new file."""
    text: str
    kernels: tuple[PortedKernel, ...]
    times: tuple[PortTime, ...]
    assumed: tuple[str, ...]
    """The sizes that nothing gave."""
    verification: str
    numerics: str
    conditions: tuple[str, ...]
    notes: tuple[str, ...]
    speedup: float = 1.0
    """What the search gained over the first port."""
    candidates: int = 0
    model_calls: int = 0


@dataclass(frozen=True)
class PortProgress:
    activity: str
    fraction: float
    verified: Port | None = None
    """For a front end to offer if the rest is cancelled."""
