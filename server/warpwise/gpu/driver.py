"""What timing needs from a GPU driver."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from warpwise.domain.device import Device
from warpwise.domain.launch import Dim3

Handle: TypeAlias = Any
"""A module or a function, as the driver that made it knows it."""


@dataclass(frozen=True)
class Call:
    function: Handle
    grid: Dim3
    block: Dim3
    shared_bytes: int
    arguments: Sequence[bytes]


class Driver(Protocol):
    """One device and one stream. Copies, launches and the timer's two events are queued on it in order."""

    def device(self) -> Device: ...

    def free_bytes(self) -> int: ...

    def allocate(self, size_bytes: int) -> int: ...

    def free(self, address: int) -> None: ...

    def upload(self, address: int, data: np.ndarray) -> None: ...

    def copy(self, target: int, source: int, size_bytes: int) -> None: ...

    def load(self, image: bytes) -> Handle:
        """A module, from a cubin or from PTX."""

    def unload(self, module: Handle) -> None: ...

    def function(self, module: Handle, symbol: str, shared_bytes: int) -> Handle:
        """A kernel that may be launched with this much dynamic shared memory."""

    def variable(self, module: Handle, name: str) -> tuple[int, int] | None:
        """Its address and size in bytes, or None if the compiler dropped it."""

    def launch(self, call: Call) -> None: ...

    def start_timer(self) -> None: ...

    def stop_timer(self) -> float:
        """Wait for all that is queued, and give the device's microseconds since `start_timer`."""
