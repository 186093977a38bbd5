"""This machine's GPU, reached through a worker so that CUDA never starts in the calling process."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.domain.measurement import Duel, Measurement
from warpwise.gpu.errors import CandidateError, GpuBusyError, GpuError
from warpwise.gpu.registry import BUILT_IN_DRIVERS, make_driver
from warpwise.workers.worker import Result, Worker

if TYPE_CHECKING:
    from warpwise.gpu.guest import Guest
    from warpwise.gpu.stage import Variant

# One of these exists wherever there is an NVIDIA driver: on Linux, in WSL, on Windows.
DRIVER_FILES = (
    Path("/dev/nvidiactl"),
    Path("/proc/driver/nvidia"),
    Path("/dev/dxg"),
    Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "nvcuda.dll"),
)
# The worker bounds its own waits. These are for a driver call that never returns.
_DESCRIBE_LIMIT_S = 60.0
_WORK_LIMIT_S = 900.0


@dataclass(frozen=True)
class GpuChoice:
    driver: str = "cuda-bindings"
    index: int = 0
    """Among the GPUs that CUDA_VISIBLE_DEVICES leaves."""


DEFAULT_CHOICE = GpuChoice()


def local_device(choice: GpuChoice = DEFAULT_CHOICE) -> Device | None:
    """None where there is no GPU that warpwise can use. `Gpu.device` says why."""
    if choice.driver in BUILT_IN_DRIVERS and not any(path.exists() for path in DRIVER_FILES):
        return None
    try:
        with Gpu(choice) as gpu:
            return gpu.device()
    except WarpwiseError:
        return None


class Gpu(Worker):
    """Kernels must be compiled for `device()`. `stop` frees the GPU, and cancels a call with `WorkerError`.

    No usable GPU raises `UnavailableError`; a launch that is too long or too large, `InputError`; a GPU that stays
    busy, `GpuBusyError`; a fault or a hang, `GpuError`.
    """

    def __init__(self, choice: GpuChoice = DEFAULT_CHOICE) -> None:
        super().__init__("GPU")
        self._choice = choice
        # One thread's failure must not stop the worker under another thread's call.
        self._job = threading.Lock()

    def device(self) -> Device:
        return self._run(_describe, limit_s=_DESCRIBE_LIMIT_S)

    def measure(self, kernel: CompiledKernel, launch: Launch, expected_us: float | None = None) -> Measurement:
        return self.time((kernel, launch), expected_us)

    def time(self, variant: "Variant", expected_us: float | None = None) -> Measurement:
        """Of one launch, or of a whole sequence without its allocations."""
        try:
            return self._run(_measure, variant, expected_us)
        except (GpuError, InputError) as error:
            raise _located(error, variant) from None

    def compare(
        self, original: "Variant", candidate: "Variant", tolerance: float | None, expected_us: float | None = None
    ) -> Duel:
        """`tolerance` is the largest difference between floats, over the largest value that the original gives."""
        try:
            return self._run(_compare, original, candidate, tolerance, expected_us)
        except CandidateError as error:
            difference = f"it fails on the GPU: {error.message}"
        except (GpuError, InputError) as error:
            raise _located(error, original) from None
        return Duel(self.time(original, expected_us), None, None, difference)

    def _run(self, function: Callable[..., Result], *arguments: object, limit_s: float = _WORK_LIMIT_S) -> Result:
        with self._job:
            try:
                return self.call(function, self._choice, *arguments, limit_s=limit_s)
            except WarpwiseError:
                # After a fault the context is dead, and a hung kernel ends only with its process.
                self.stop()
                raise


def _located(error: WarpwiseError, variant: "Variant") -> WarpwiseError:
    if isinstance(error, GpuBusyError):
        return error
    code, work = variant
    kernel = code if isinstance(code, CompiledKernel) else next(iter(code.values()), None)
    name = work.kernel if isinstance(work, Launch) else work.name
    return type(error)(f"{name}: {error.message}", kernel.path if kernel else None)


# The rest runs in the worker. Its imports are late because they load the driver, NumPy and the emulator.


@cache
def _guest(choice: GpuChoice) -> "Guest":
    from warpwise.gpu.guest import Guest

    return Guest(make_driver(choice.driver, choice.index))


def _describe(choice: GpuChoice) -> Device:
    return _guest(choice).device


def _measure(choice: GpuChoice, variant: "Variant", expected_us: float | None) -> Measurement:
    from warpwise.gpu.timing import measure

    return measure(_guest(choice), variant, expected_us)


def _compare(
    choice: GpuChoice, original: "Variant", candidate: "Variant", tolerance: float | None, expected_us: float | None
) -> Duel:
    from warpwise.gpu.timing import compare

    return compare(_guest(choice), [original, candidate], tolerance, expected_us)
