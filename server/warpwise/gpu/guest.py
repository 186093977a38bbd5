"""The GPU that this worker uses, and the limits that it keeps to there."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import Timeout

from warpwise.domain.errors import InputError, UnavailableError
from warpwise.gpu.attributes import describe_device
from warpwise.gpu.driver import Driver
from warpwise.gpu.errors import GpuBusyError
from warpwise.gpu.quiet import timing_lock, wait_for_models

LOCK_LIMIT_S = 120.0
_OLDEST_CAPABILITY = (7, 5)
_MEMORY_SHARE = 0.9
# The longest launch that is timed, and when one counts as hung. Windows resets a display's GPU after two seconds.
_LIMITS_S = (5.0, 20.0)
_DISPLAY_LIMITS_S = (0.25, 1.5)


class Guest:
    """It makes no context, and so takes no GPU memory, before its first turn."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.device = describe_device(driver.name(), driver.attribute)
        if self.device.compute_capability < _OLDEST_CAPABILITY:
            raise UnavailableError(f"the {self.device.name} is too old: CUDA 13 needs compute capability 7.5")
        self._is_open = False

    @property
    def hang_limit_s(self) -> float:
        return (_DISPLAY_LIMITS_S if self._drives_display() else _LIMITS_S)[1]

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep every other warpwise off this GPU, and every language model still."""
        # The place on the bus is the same whatever CUDA_VISIBLE_DEVICES makes of the index.
        place = "-".join(str(self.driver.attribute(f"pci_{part}_id")) for part in ("domain", "bus", "device"))
        lock = timing_lock(place)
        with ExitStack() as held:
            try:
                held.enter_context(lock.acquire(timeout=LOCK_LIMIT_S))
                if not wait_for_models(LOCK_LIMIT_S):
                    raise GpuBusyError(f"a model on this machine has been writing one answer for {LOCK_LIMIT_S:.0f} s")
            except Timeout:
                raise GpuBusyError(f"another warpwise has kept the GPU busy for {LOCK_LIMIT_S:.0f} s") from None
            except OSError as error:
                raise UnavailableError(f"cannot lock the GPU: {error.strerror}", lock.lock_file) from None
            if not self._is_open:
                self.driver.open()
                self._is_open = True
            yield

    def require_short(self, time_us: float, verb: str) -> None:
        drives_display = self._drives_display()
        limit_s = (_DISPLAY_LIMITS_S if drives_display else _LIMITS_S)[0]
        if time_us > limit_s * 1e6:
            where = " on a GPU that drives a display" if drives_display else ""
            raise InputError(
                f"one launch {verb} {time_us / 1e6:,.2f} s, and the limit for timing{where} is {limit_s:g} s; "
                "use a smaller size"
            )

    def require_memory(self, needed_bytes: int) -> None:
        free = self.driver.free_bytes()
        if needed_bytes > free * _MEMORY_SHARE:
            raise InputError(
                f"this launch needs {needed_bytes / 1e6:,.0f} MB of GPU memory, and warpwise takes at most "
                f"{_MEMORY_SHARE:.0%} of the {free / 1e6:,.0f} MB that are free; use a smaller size"
            )

    def _drives_display(self) -> bool:
        return bool(self.driver.attribute("kernel_exec_timeout"))
