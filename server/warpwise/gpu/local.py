"""This machine's GPU, reached through a worker so that CUDA never starts in the calling process."""

import os
from functools import cache
from pathlib import Path
from threading import TIMEOUT_MAX
from time import monotonic
from typing import TYPE_CHECKING

from warpwise.domain.device import Device
from warpwise.domain.errors import WarpwiseError, WorkerError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import TYPE_BYTES, Launch
from warpwise.domain.measurement import Measurement
from warpwise.gpu.errors import GpuError
from warpwise.workers.worker import Worker

if TYPE_CHECKING:
    from warpwise.gpu.cuda_driver import CudaDriver

# One of these exists wherever there is a driver: on Linux, in WSL, on Windows.
DRIVER_FILES = (
    Path("/dev/nvidiactl"),
    Path("/proc/driver/nvidia"),
    Path("/dev/dxg"),
    Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "nvcuda.dll"),
)
LIMIT_S = 60.0
_GENERATED_BYTES_PER_S = 20e6


def local_device() -> Device | None:
    """None where there is no GPU that warpwise can use. `Gpu.device` says why."""
    if not any(path.exists() for path in DRIVER_FILES):
        return None
    try:
        with Gpu() as gpu:
            return gpu.device()
    except WarpwiseError:
        return None


class Gpu(Worker):
    """Each method raises `UnavailableError` where there is no usable GPU."""

    def __init__(self) -> None:
        super().__init__("GPU")

    def device(self) -> Device:
        return self.call(_describe, limit_s=LIMIT_S)

    def measure(self, kernel: CompiledKernel, launch: Launch) -> Measurement:
        """`kernel` must be compiled for `device()`. A fault or a hang raises `GpuError`."""
        data_bytes = sum((buffer.count or 0) * TYPE_BYTES[buffer.type] for buffer in launch.buffers.values())
        limit_s = LIMIT_S + data_bytes / _GENERATED_BYTES_PER_S
        deadline = monotonic() + limit_s
        try:
            return self.call(_measure, kernel, launch, limit_s=min(limit_s, TIMEOUT_MAX))
        except WarpwiseError as error:
            # After a fault the context is dead, and only a new process gets a new one.
            self.stop()
            if isinstance(error, WorkerError) and monotonic() >= deadline:
                raise GpuError(f"{launch.kernel} did not finish on the GPU in {limit_s:.0f} s", kernel.path) from None
            if isinstance(error, GpuError):
                raise GpuError(f"{launch.kernel}: {error.message}", kernel.path) from None
            raise


# The rest runs in the worker. Its imports are late because they load the driver, NumPy and the emulator.


@cache
def _driver() -> "CudaDriver":
    from warpwise.gpu.cuda_driver import CudaDriver

    return CudaDriver()


def _describe() -> Device:
    return _driver().device()


def _measure(kernel: CompiledKernel, launch: Launch) -> Measurement:
    from warpwise.gpu.timing import measure

    _driver().make_current()
    return measure(_driver(), kernel, launch)
