"""A `Driver` whose results come from the emulator and whose times come from a script. See `emulated_gpu.py`."""

import json
import os
import signal
import time
from dataclasses import dataclass, field
from itertools import count
from math import prod
from pathlib import Path
from random import Random

import numpy as np

from tests.corpus import CORPUS
from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import Buffer, Fill, Launch, Scalar, Struct
from warpwise.emulator.checking.execution import execute
from warpwise.emulator.program import load_program
from warpwise.emulator.ptx import parse_module
from warpwise.gpu import stopwatch
from warpwise.gpu.driver import require_index, require_version
from warpwise.gpu.errors import GpuError

FOLDER_VARIABLE = "WARPWISE_TEST_GPU"
H200 = json.loads((CORPUS / "measurements/h200/device.json").read_text())
DEFAULTS = {
    "us": 100.0, "us_per_block": 0.0, "warm_share": 0.8, "noise": 0.0, "emulate": True, "rules": [], "busy": False,
    "display": False, "free_bytes": 100 * 10**9, "version": 13000, "gpus": 1, "name": H200["name"], "attributes": {},
    "wait_speed": 20,
}  # fmt: skip
ILLEGAL_ACCESS = "an illegal memory access was encountered (CUDA_ERROR_ILLEGAL_ADDRESS)"
FATAL_FAULTS = {
    "out_of_bounds": ILLEGAL_ACCESS,
    "misaligned": "misaligned address (CUDA_ERROR_MISALIGNED_ADDRESS)",
    "assertion": "device-side assert triggered (CUDA_ERROR_ASSERT)",
    "launch": "invalid argument (CUDA_ERROR_INVALID_VALUE)",
}
SLOT_BITS = 40
FIRST_SLOT = 0x5A5A00
STEP_LIMIT = 400_000
MOST_EMULATED_BYTES = 64 << 20
CONTENTION = 2.5


def from_environment(index):
    """The entry point. The worker's waits follow the script's clock too."""
    folder = Path(os.environ[FOLDER_VARIABLE])

    def script():
        return json.loads((folder / "script.json").read_text())

    def log(run):
        with (folder / "log").open("a") as file:
            print(json.dumps(run), file=file)

    clock = Clock(lambda: (DEFAULTS | script())["wait_speed"])
    stopwatch.monotonic, stopwatch.sleep = clock.monotonic, clock.sleep
    return EmulatedDriver(script, index, log)


class Clock:
    def __init__(self, speed):
        self._speed = speed
        self._skipped_s = 0.0

    def monotonic(self):
        return time.monotonic() + self._skipped_s

    def sleep(self, seconds):
        time.sleep(seconds / self._speed())
        self._skipped_s += seconds - seconds / self._speed()


@dataclass
class Module:
    ptx: str
    is_support: bool
    variables: dict = field(default_factory=dict)


class EmulatedDriver:
    """Launches between the hold kernel and the timer's end are a timing sample, and are not emulated again."""

    def __init__(self, script, index=0, log=lambda run: None):
        self._script, self._index, self._log = script, index, log
        require_version(self._settings()["version"])
        require_index(index, self._settings()["gpus"])
        self.memory, self.modules = {}, []
        self._slots, self._random = count(FIRST_SLOT), Random(0)
        self._now_us = self._started_us = self._elapsed_us = 0.0
        self._launches = 0
        self._is_open = self._is_held = self._is_cold = self._was_skipped = False
        self._running = self._fault = None

    def name(self):
        return self._settings()["name"]

    def attribute(self, name):
        settings = self._settings()
        place = {"pci_domain_id": 0, "pci_bus_id": self._index, "pci_device_id": 0}
        return (H200["attributes"] | place | {"kernel_exec_timeout": settings["display"]} | settings["attributes"])[
            name
        ]

    def open(self):
        self._is_open = True

    def free_bytes(self):
        self._check("read the free memory")
        return self._settings()["free_bytes"] - sum(data.size for data in self.memory.values())

    def allocate(self, size_bytes):
        assert size_bytes > 0
        if size_bytes > self.free_bytes() or self._settings().get("allocations_fail"):
            raise GpuError(f"could not allocate {size_bytes} bytes: out of memory (CUDA_ERROR_OUT_OF_MEMORY)")
        slot = next(self._slots)
        self.memory[slot] = np.zeros(size_bytes, np.uint8)
        return slot << SLOT_BITS

    def free(self, address):
        self._check("free memory")
        del self.memory[address >> SLOT_BITS]

    def upload(self, address, data):
        assert data.flags.c_contiguous
        if self._is_kept(address):
            self._bytes(address, data.nbytes)[:] = data.view(np.uint8)

    def download(self, address, data):
        if self._was_skipped:
            raise UnsupportedError("the test driver could not emulate this launch; shrink it, or script emulate=False")
        data.view(np.uint8)[:] = self._bytes(address, data.nbytes)

    def copy(self, target, source, size_bytes):
        assert size_bytes > 0
        if self._is_kept(target):
            self._bytes(target, size_bytes)[:] = self._bytes(source, size_bytes)

    def load(self, ptx, cubin):
        self._check("load the kernel")
        self._was_skipped = False
        self.modules.append(Module(ptx, cubin is None))
        return self.modules[-1]

    def unload(self, module):
        self.modules = [other for other in self.modules if other is not module]
        for address, _ in module.variables.values():
            self.free(address)

    def function(self, module, symbol, shared_bytes):
        if f".entry {symbol}(" not in module.ptx:
            raise GpuError(f"could not find the kernel {symbol}: named symbol not found (CUDA_ERROR_NOT_FOUND)")
        if shared_bytes > self.attribute("max_shared_memory_per_block_optin"):
            raise GpuError(f"could not give a block {shared_bytes} shared bytes: {FATAL_FAULTS['launch']}")
        return module, symbol

    def variable(self, module, name):
        sizes = {variable.name: variable.size_bytes for variable in parse_module(module.ptx, "").variables}
        if name in sizes and name not in module.variables:
            module.variables[name] = self.allocate(sizes[name]), sizes[name]
        return module.variables.get(name)

    def launch(self, call):
        self._check("launch the kernel")
        module, symbol = call.function
        if not module.is_support or symbol == "clear":
            self._launch_kernel(call)
        elif symbol == "flush":
            self._bytes(int.from_bytes(call.arguments[0], "little"), call.grid[0] * call.block[0] * 16)
            self._is_cold = True
        else:
            is_probe = self._is_held
            self._spend(int.from_bytes(call.arguments[0], "little") / 1e3)
            self._is_held = not is_probe
            # A stretch of contention has to end even while nothing but probes is launched.
            self._launches += is_probe

    def start_timer(self):
        self._started_us = self._now_us

    def stop_timer(self):
        self._elapsed_us = self._now_us - self._started_us
        self._now_us, self._is_held = 0.0, False

    def read_timer(self):
        if self._running and self._settings(self._running).get("hang"):
            return None
        self._running = None
        self._check("run the kernel")
        return self._elapsed_us

    def _settings(self, call=None):
        settings = DEFAULTS | self._script()
        for rule in reversed(settings["rules"]) if call else ():
            settings |= rule if _matches(rule, call) else {}
        return settings

    def _check(self, purpose):
        assert self._is_open
        if self._fault:
            raise GpuError(f"could not {purpose}: {self._fault}")

    def _is_kept(self, address):
        """Memory too large to emulate on is never touched, and so costs nothing."""
        return self.memory[address >> SLOT_BITS].size <= MOST_EMULATED_BYTES

    def _bytes(self, address, size):
        self._check("copy memory")
        slot, offset = divmod(address, 1 << SLOT_BITS)
        assert offset + size <= self.memory[slot].size
        return self.memory[slot][offset : offset + size]

    def _spend(self, time_us):
        busy = self._settings()["busy"]
        is_busy = busy[0] <= self._launches <= busy[1] if isinstance(busy, list) else busy
        self._now_us += time_us * (CONTENTION if is_busy else 1)

    def _launch_kernel(self, call):
        settings = self._settings(call)
        if prod(call.block) > self.attribute("max_threads_per_block"):
            raise GpuError(f"could not launch the kernel: {FATAL_FAULTS['launch']}")
        if not self._is_held:
            self._log({"symbol": call.function[1], "grid": call.grid, "block": call.block, "pid": os.getpid()})
            if settings.get("crash"):
                os.kill(os.getpid(), signal.SIGKILL)
            if settings["emulate"]:
                self._emulate(call, settings)
        if settings.get("fault"):
            self._fault = ILLEGAL_ACCESS
        time_us = settings["us"] + settings["us_per_block"] * prod(call.grid)
        time_us *= (1 if self._is_cold else settings["warm_share"]) * self._random.lognormvariate(0, settings["noise"])
        self._spend(time_us)
        self._launches += 1
        self._running, self._is_cold = call, False

    def _emulate(self, call, settings):
        module, symbol = call.function
        arguments = tuple(map(self._argument, call.arguments))
        variables = tuple(self._buffer(address, name) for name, (address, _) in module.variables.items())
        launch = Launch(symbol, call.grid, call.block, call.shared_bytes, arguments, variables)
        slots = {name: address >> SLOT_BITS for name, (address, _) in module.variables.items()}
        contents = {name: self.memory[slots.get(name) or int(name)] for name in launch.buffers}
        try:
            if sum(data.size for data in contents.values()) > MOST_EMULATED_BYTES:
                raise StepLimitError("too much memory")
            execution = execute(load_program(module.ptx, symbol, ""), launch, contents, STEP_LIMIT)
        except UnsupportedError:
            self._was_skipped = True
            return
        self._fault = execution.fault and FATAL_FAULTS.get(execution.fault.kind)
        for name, data in contents.items():
            changed = np.flatnonzero(execution.buffers[name] != data)
            data[:] = execution.buffers[name]
            if changed.size and (settings.get("wrong") or settings.get("restless")):
                word = data[changed[0] // 4 * 4 :][:4]
                spoiled = self._random.uniform(1e6, 1e7) if settings.get("restless") else -12345.678
                word[:] = np.float32([spoiled]).view(np.uint8)[: word.size]

    def _argument(self, packed):
        """Bytes and pointers. Addresses are told from other words by their high bits."""
        members = []
        for start in range(0, len(packed), 8):
            word = packed[start : start + 8]
            address = int.from_bytes(word, "little")
            if address >> SLOT_BITS in self.memory:
                members.append((start, self._buffer(address, str(address >> SLOT_BITS))))
            else:
                members += [(at, Scalar("", "uint8", byte)) for at, byte in enumerate(word, start)]
        return Struct("", len(packed), tuple(members))

    def _buffer(self, address, name):
        """As an input, so that the emulator lets it be raced on, like a GPU."""
        slot, offset = divmod(address, 1 << SLOT_BITS)
        return Buffer(name, "uint8", self.memory[slot].size, "in", Fill("zeros"), offset=offset)


def _matches(rule, call):
    module, symbol = call.function
    shape = {"grid": list(call.grid), "block": list(call.block), "shared_bytes": call.shared_bytes}
    integers = {str(at): int.from_bytes(packed, "little", signed=True) for at, packed in enumerate(call.arguments)}
    return (
        rule.get("ptx", "") in module.ptx
        and rule.get("symbol", "") in symbol
        and all(rule.get(key, value) == value for key, value in shape.items())
        and rule.get("integers", {}).items() <= integers.items()
    )
