"""Time single launches, and tell whether the GPU is ours alone."""

import struct
from importlib.resources import files
from time import monotonic, sleep

from warpwise.gpu.driver import Call
from warpwise.gpu.errors import GpuBusyError, GpuError
from warpwise.gpu.guest import Guest

BUSY_LIMIT_S = 20.0
_BUSY_PAUSE_S = 0.25
# Python queues the launch and its two events in this time.
_HOLD_US = 500
# Several of the time slices in which a GPU serves processes by turns.
_PROBE_US = 10_000
_CONTENDED = 1.1
# L2 does not evict in strict order, so reading just its own size would leave some of it.
_FLUSH_L2_SIZES = 4
_FLUSH_THREADS = 256
_FLUSH_BYTES_PER_BLOCK = _FLUSH_THREADS * 16
_SPIN_S = 0.02
_POLL_S = 0.002


class Stopwatch:
    def __init__(self, guest: Guest) -> None:
        self._driver = guest.driver
        self._hang_limit_s = guest.hang_limit_s
        self._module = self._driver.load((files("warpwise.gpu") / "support.ptx").read_text(), None)
        self._hold = self._call("hold", 1, 1, _HOLD_US * 1000)
        self._probe = self._call("hold", 1, 1, _PROBE_US * 1000)
        self._flush_blocks = -(-_FLUSH_L2_SIZES * guest.device.l2_bytes // _FLUSH_BYTES_PER_BLOCK)
        self.flush_bytes = self._flush_blocks * _FLUSH_BYTES_PER_BLOCK
        self._probed_at = monotonic()
        self._lost_s = 0.0

    def flush_with(self, address: int) -> None:
        """`cold` needs `flush_bytes` of memory."""
        self._flush = self._call("flush", self._flush_blocks, _FLUSH_THREADS, address)

    def close(self) -> None:
        self._driver.unload(self._module)

    def run(self, call: Call) -> float:
        """Microseconds, including the host's delay in queueing the launch."""
        self._driver.start_timer()
        self._driver.launch(call)
        self._driver.stop_timer()
        begun = monotonic()
        while (time_us := self._driver.read_timer()) is None:
            waited_s = monotonic() - begun
            if waited_s > self._hang_limit_s:
                raise GpuError(f"the kernel did not finish in {self._hang_limit_s:g} s, and was stopped")
            if waited_s > _SPIN_S:
                sleep(_POLL_S)
        return time_us

    def warm(self, call: Call) -> float:
        self._driver.launch(self._hold)
        return self.run(call)

    def cold(self, call: Call) -> float:
        self._driver.launch(self._flush)
        return self.warm(call)

    def is_quiet(self) -> bool:
        """Whether a kernel of known length takes just that long. If not, the time since the last call is lost."""
        is_quiet = self.warm(self._probe) <= _PROBE_US * _CONTENDED
        previous, self._probed_at = self._probed_at, monotonic()
        if not is_quiet:
            self._lost_s += self._probed_at - previous
        return is_quiet

    def wait_until_quiet(self) -> None:
        """All the waits and discarded samples of one stopwatch share one limit."""
        self._probed_at = monotonic()
        while self._lost_s < BUSY_LIMIT_S:
            if self.is_quiet():
                return
            sleep(_BUSY_PAUSE_S)
        raise GpuBusyError(
            f"another process has kept the GPU busy for {BUSY_LIMIT_S:.0f} s, and a time taken now would be wrong"
        )

    def _call(self, name: str, blocks: int, threads: int, argument: int) -> Call:
        function = self._driver.function(self._module, name, 0)
        return Call(function, (blocks, 1, 1), (threads, 1, 1), 0, [struct.pack("<Q", argument)])
