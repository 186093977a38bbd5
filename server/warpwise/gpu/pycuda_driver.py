"""The `Driver` made of pycuda. Only the GPU worker imports this.

pycuda aborts a process that exits with a context pushed. A worker is killed or leaves by `os._exit`, so it never does.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from warpwise.domain.errors import UnavailableError
from warpwise.gpu.driver import Call, Handle, require_index, require_version
from warpwise.gpu.errors import GpuError
from warpwise.gpu.parameter_block import parameter_alignments, parameter_block

# By name, since the extra has no types and is seldom there to be checked against.
cuda: Any = import_module("pycuda.driver")


@dataclass
class _Module:
    loaded: Any
    ptx: str


class PycudaDriver:
    def __init__(self, index: int) -> None:
        try:
            require_version(cuda.get_driver_version())
            cuda.init()
            require_index(index, cuda.Device.count())
            self._device = cuda.Device(index)
        except cuda.Error as error:
            raise UnavailableError(f"there is no GPU to use: {error}") from None
        # pycuda frees memory as soon as nothing refers to its object.
        self._allocations: dict[int, Any] = {}

    def name(self) -> str:
        with _trying("name the GPU"):
            return str(self._device.name())

    def attribute(self, name: str) -> int:
        with _trying(f"read the GPU's {name}"):
            return int(self._device.get_attribute(getattr(cuda.device_attribute, name.upper())))

    def open(self) -> None:
        with _trying("open the GPU"):
            self._device.retain_primary_context().push()
            self._start, self._stop = cuda.Event(), cuda.Event()

    def free_bytes(self) -> int:
        with _trying("read the free memory"):
            return int(cuda.mem_get_info()[0])

    def allocate(self, size_bytes: int) -> int:
        with _trying(f"allocate {size_bytes} bytes"):
            allocation = cuda.mem_alloc(size_bytes)
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        with _trying("free memory"):
            self._allocations.pop(address).free()

    def upload(self, address: int, data: np.ndarray) -> None:
        with _trying("copy data to the GPU"):
            cuda.memcpy_htod(address, data)

    def download(self, address: int, data: np.ndarray) -> None:
        with _trying("copy data from the GPU"):
            cuda.memcpy_dtoh(data, address)

    def copy(self, target: int, source: int, size_bytes: int) -> None:
        with _trying("copy a buffer"):
            cuda.memcpy_dtod_async(target, source, size_bytes)

    def load(self, ptx: str, cubin: bytes | None) -> Handle:
        with _trying("load the kernel"):
            return _Module(cuda.module_from_buffer(cubin or ptx.encode() + b"\0"), ptx)

    def unload(self, module: Handle) -> None:
        # pycuda unloads a module once it and its functions are no longer referred to.
        module.loaded = None

    def function(self, module: Handle, symbol: str, shared_bytes: int) -> Handle:
        with _trying(f"find the kernel {symbol}"):
            function = module.loaded.get_function(symbol)
        if shared_bytes:
            with _trying(f"give a block {shared_bytes} shared bytes"):
                function.set_attribute(cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)
        return function, parameter_alignments(module.ptx, symbol)

    def variable(self, module: Handle, name: str) -> tuple[int, int] | None:
        with _trying(f"find the variable {name}"):
            try:
                address, size_bytes = module.loaded.get_global(name)
            except cuda.LogicError:
                # pycuda's errors carry no code, and "not found" is of this class.
                return None
        return int(address), int(size_bytes)

    def launch(self, call: Call) -> None:
        function, alignments = call.function
        block = parameter_block(call.arguments, alignments)
        # The public call wants each argument as a NumPy value, and cannot tell how a struct is aligned.
        with _trying("launch the kernel"):
            function._launch_kernel(call.grid, call.block, block, call.shared_bytes, None)

    def start_timer(self) -> None:
        with _trying("start the timer"):
            self._start.record()

    def stop_timer(self) -> None:
        with _trying("run the kernel"):
            self._stop.record()

    def read_timer(self) -> float | None:
        with _trying("run the kernel"):
            return float(self._stop.time_since(self._start)) * 1e3 if self._stop.query() else None


@contextmanager
def _trying(purpose: str) -> Iterator[None]:
    try:
        yield
    except cuda.Error as error:
        raise GpuError(f"could not {purpose}: {error}") from None
