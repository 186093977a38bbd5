"""What timing needs from a GPU driver."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from warpwise.domain.errors import UnavailableError
from warpwise.domain.launch import Dim3

Handle: TypeAlias = Any
"""A module or a function, as the driver that made it knows it."""

_CUDA_13 = 13000


@dataclass(frozen=True)
class Call:
    function: Handle
    grid: Dim3
    block: Dim3
    shared_bytes: int
    arguments: Sequence[bytes]


class Driver(Protocol):
    """One device and one stream. Copies, launches and the timer's two events are queued on it in order.

    A driver is made from the device's index among the visible ones. A call that fails raises `GpuError`.
    """

    def name(self) -> str: ...

    def attribute(self, name: str) -> int:
        """By its `CU_DEVICE_ATTRIBUTE_` name, without that prefix and in lower case."""

    def open(self) -> None:
        """Make the context, which takes GPU memory. The methods below need it."""

    def free_bytes(self) -> int: ...

    def allocate(self, size_bytes: int) -> int: ...

    def free(self, address: int) -> None: ...

    def upload(self, address: int, data: np.ndarray) -> None:
        """From a contiguous array."""

    def download(self, address: int, data: np.ndarray) -> None:
        """Into a contiguous array, once all that is queued has run."""

    def copy(self, target: int, source: int, size_bytes: int) -> None: ...

    def load(self, ptx: str, cubin: bytes | None) -> Handle:
        """A module. The driver compiles the PTX only where there is no cubin."""

    def unload(self, module: Handle) -> None: ...

    def function(self, module: Handle, symbol: str, shared_bytes: int) -> Handle:
        """A kernel that may be launched with this much dynamic shared memory."""

    def variable(self, module: Handle, name: str) -> tuple[int, int] | None:
        """Its address and size in bytes, or None if the compiler dropped it."""

    def launch(self, call: Call) -> None: ...

    def start_timer(self) -> None: ...

    def stop_timer(self) -> None: ...

    def read_timer(self) -> float | None:
        """The device's microseconds between the two events, or None until it reaches the second. It never waits."""


def require_version(version: int) -> None:
    """`version` is as `cuDriverGetVersion` gives it."""
    if version < _CUDA_13:
        supported = f"{version // 1000}.{version % 1000 // 10}"
        raise UnavailableError(
            f"the NVIDIA driver is too old: it supports CUDA {supported}, and warpwise needs CUDA 13 (driver 580)"
        )


def require_index(index: int, count: int) -> None:
    if not 0 <= index < count:
        raise UnavailableError(
            f"there is no GPU {index}: the driver sees {count}, numbered from 0 among those in CUDA_VISIBLE_DEVICES"
        )
