"""The `Driver` made of cuda-bindings. Only the GPU worker imports this."""

import ctypes
from typing import Any

import numpy as np
from cuda.bindings import driver as cuda

from warpwise.domain.errors import UnavailableError
from warpwise.gpu.driver import Call, Handle, require_index, require_version
from warpwise.gpu.errors import GpuError

_NAME_BYTES = 256
_DEFAULT_STREAM = 0


class CudaDriver:
    def __init__(self, index: int) -> None:
        _initialise()
        require_index(index, _checked(cuda.cuDeviceGetCount(), "count the GPUs"))
        self._device = _checked(cuda.cuDeviceGet(index), "find the GPU")

    def name(self) -> str:
        name: bytes = _checked(cuda.cuDeviceGetName(_NAME_BYTES, self._device), "name the GPU")
        return name.partition(b"\0")[0].decode()

    def attribute(self, name: str) -> int:
        attribute = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name.upper()}")
        return int(_checked(cuda.cuDeviceGetAttribute(attribute, self._device), f"read the GPU's {name}"))

    def open(self) -> None:
        context = _checked(cuda.cuDevicePrimaryCtxRetain(self._device), "open the GPU")
        _checked(cuda.cuCtxSetCurrent(context), "open the GPU")
        self._start, self._stop = (_checked(cuda.cuEventCreate(0), "make a timer") for _ in range(2))

    def free_bytes(self) -> int:
        return int(_checked(cuda.cuMemGetInfo(), "read the free memory"))

    def allocate(self, size_bytes: int) -> int:
        return int(_checked(cuda.cuMemAlloc(size_bytes), f"allocate {size_bytes} bytes"))

    def free(self, address: int) -> None:
        _checked(cuda.cuMemFree(address), "free memory")

    def upload(self, address: int, data: np.ndarray) -> None:
        _checked(cuda.cuMemcpyHtoD(address, data.ctypes.data, data.nbytes), "copy data to the GPU")

    def download(self, address: int, data: np.ndarray) -> None:
        _checked(cuda.cuMemcpyDtoH(data.ctypes.data, address, data.nbytes), "copy data from the GPU")

    def copy(self, target: int, source: int, size_bytes: int) -> None:
        _checked(cuda.cuMemcpyDtoDAsync(target, source, size_bytes, _DEFAULT_STREAM), "copy a buffer")

    def load(self, ptx: str, cubin: bytes | None) -> Handle:
        return _checked(cuda.cuModuleLoadData(cubin or ptx.encode() + b"\0"), "load the kernel")

    def unload(self, module: Handle) -> None:
        _checked(cuda.cuModuleUnload(module), "unload the kernel")

    def function(self, module: Handle, symbol: str, shared_bytes: int) -> Handle:
        function = _checked(cuda.cuModuleGetFunction(module, symbol.encode()), f"find the kernel {symbol}")
        # The 48 KB that need no asking include the static shared memory, so always ask.
        if shared_bytes:
            limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _checked(
                cuda.cuFuncSetAttribute(function, limit, shared_bytes), f"give a block {shared_bytes} shared bytes"
            )
        return function

    def variable(self, module: Handle, name: str) -> tuple[int, int] | None:
        status, address, size_bytes = cuda.cuModuleGetGlobal(module, name.encode())
        if status == cuda.CUresult.CUDA_ERROR_NOT_FOUND:
            return None
        _checked((status,), f"find the variable {name}")
        return int(address), size_bytes

    def launch(self, call: Call) -> None:
        values = [ctypes.create_string_buffer(argument, len(argument)) for argument in call.arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (*call.grid, *call.block, call.shared_bytes)
        reply = cuda.cuLaunchKernel(call.function, *shape, _DEFAULT_STREAM, ctypes.addressof(pointers), 0)
        _checked(reply, "launch the kernel")

    def start_timer(self) -> None:
        _checked(cuda.cuEventRecord(self._start, _DEFAULT_STREAM), "start the timer")

    def stop_timer(self) -> None:
        _checked(cuda.cuEventRecord(self._stop, _DEFAULT_STREAM), "run the kernel")

    def read_timer(self) -> float | None:
        reply = cuda.cuEventQuery(self._stop)
        if reply[0] == cuda.CUresult.CUDA_ERROR_NOT_READY:
            return None
        _checked(reply, "run the kernel")
        return float(_checked(cuda.cuEventElapsedTime(self._start, self._stop), "read the timer")) * 1e3


def _initialise() -> None:
    try:
        status, version = cuda.cuDriverGetVersion()
    except RuntimeError:
        raise UnavailableError("there is no GPU to use: no NVIDIA driver is installed") from None
    if status == cuda.CUresult.CUDA_SUCCESS:
        require_version(version)
    (status,) = cuda.cuInit(0)
    if status == cuda.CUresult.CUDA_ERROR_NO_DEVICE:
        raise UnavailableError("there is no GPU to use: the NVIDIA driver finds none")
    if status != cuda.CUresult.CUDA_SUCCESS:
        raise UnavailableError(f"there is no GPU to use: the NVIDIA driver does not start ({status.name})")


def _checked(reply: tuple[Any, ...], purpose: str) -> Any:
    """The first value of a call's reply, which begins with its status."""
    status, *values = reply
    if status != cuda.CUresult.CUDA_SUCCESS:
        _, explanation = cuda.cuGetErrorString(status)
        raise GpuError(f"could not {purpose}: {(explanation or b'unknown error').decode()} ({status.name})")
    return values[0] if values else None
