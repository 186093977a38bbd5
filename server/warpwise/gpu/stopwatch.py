"""Time a launch or a sequence, and tell whether the GPU is ours alone."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from time import monotonic, sleep

from warpwise.gpu.commands import Command, CopyBytes, SetBytes
from warpwise.gpu.driver import Call
from warpwise.gpu.errors import GpuBusyError, GpuError
from warpwise.gpu.guest import Guest

BUSY_LIMIT_S = 20.0
_BUSY_PAUSE_S = 0.25
# Python queues the launch and its two events in this time.
_HOLD_US = 500
_HOLD_US_PER_COMMAND = 60
# Well within what the driver queues before it makes the host wait.
_BATCH = 256
# Several of the time slices in which a GPU serves processes by turns.
_PROBE_US = 10_000
_CONTENDED = 1.1
# L2 does not evict in strict order, so reading just its own size would leave some of it.
_FLUSH_L2_SIZES = 4
_THREADS = 256
_BYTES_PER_BLOCK = _THREADS * 16
_SPIN_S = 0.02
_POLL_S = 0.002


class Stopwatch:
    def __init__(self, guest: Guest) -> None:
        self._driver = guest.driver
        self._hang_limit_s = guest.hang_limit_s
        self._module = self._driver.load((files("warpwise.gpu") / "support.ptx").read_text(), None)
        self._hold = self._call("hold", 1, 1, _HOLD_US * 1000)
        self._clear = self._call("clear", 1, _THREADS, 0)
        self._probe = self._call("hold", 1, 1, _PROBE_US * 1000)
        self._flush_blocks = -(-_FLUSH_L2_SIZES * guest.device.l2_bytes // _BYTES_PER_BLOCK)
        self.flush_bytes = self._flush_blocks * _BYTES_PER_BLOCK
        self._probed_at = monotonic()
        self._lost_s = 0.0

    def flush_with(self, address: int) -> None:
        """`cold` needs `flush_bytes` of memory."""
        self._flush = self._call("flush", self._flush_blocks, _THREADS, address)

    def close(self) -> None:
        self._driver.unload(self._module)

    def run(self, commands: Sequence[Command]) -> float:
        """Microseconds, including the host's delay in queueing them."""
        return sum(map(self._time, _in_batches(commands)))

    def warm(self, commands: Sequence[Command]) -> float:
        """The stream is held while each batch is queued, so only the device's time counts."""
        time_us = 0.0
        for batch in _in_batches(commands):
            held_ns = (_HOLD_US + _HOLD_US_PER_COMMAND * (len(batch) - 1)) * 1000
            self._driver.launch(replace(self._hold, arguments=[struct.pack("<Q", held_ns)]))
            time_us += self._time(batch)
        return time_us

    def cold(self, commands: Sequence[Command]) -> float:
        self._driver.launch(self._flush)
        return self.warm(commands)

    def _time(self, batch: Sequence[Command]) -> float:
        self._driver.start_timer()
        for command in batch:
            self._queue(command)
        self._driver.stop_timer()
        begun = monotonic()
        while (time_us := self._driver.read_timer()) is None:
            waited_s = monotonic() - begun
            if waited_s > self._hang_limit_s:
                raise GpuError(f"the kernel did not finish in {self._hang_limit_s:g} s, and was stopped")
            if waited_s > _SPIN_S:
                sleep(_POLL_S)
        return time_us

    def _queue(self, command: Command) -> None:
        if isinstance(command, CopyBytes):
            self._driver.copy(command.target, command.source, command.size_bytes)
        elif isinstance(command, SetBytes):
            sizes = [struct.pack("<Q", each) for each in (command.address, command.size_bytes)]
            grid = (-(-command.size_bytes // _BYTES_PER_BLOCK), 1, 1)
            self._driver.launch(replace(self._clear, grid=grid, arguments=[*sizes, bytes([command.byte] * 4)]))
        else:
            self._driver.launch(command)

    def is_quiet(self) -> bool:
        """Whether a kernel of known length takes just that long. If not, the time since the last call is lost."""
        is_quiet = self.warm([self._probe]) <= _PROBE_US * _CONTENDED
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


def _in_batches(commands: Sequence[Command]) -> Iterator[Sequence[Command]]:
    return (commands[first : first + _BATCH] for first in range(0, len(commands), _BATCH))
