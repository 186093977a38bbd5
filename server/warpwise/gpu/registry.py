"""Drivers by name."""

from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from warpwise.domain.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from warpwise.gpu.driver import Driver

BUILT_IN_DRIVERS = {
    "cuda-bindings": "warpwise.gpu.cuda_driver:CudaDriver",
    "pycuda": "warpwise.gpu.pycuda_driver:PycudaDriver",
}
_GROUP = "warpwise.drivers"


def make_driver(name: str, index: int) -> "Driver":
    try:
        driver: Driver = _entry_point(name).load()(index)
    except ImportError as error:
        raise UnavailableError(f"the GPU driver '{name}' is not installed, or cannot be loaded: {error}") from None
    return driver


def _entry_point(name: str) -> EntryPoint:
    if name in BUILT_IN_DRIVERS:
        return EntryPoint(name, BUILT_IN_DRIVERS[name], _GROUP)
    installed = entry_points(group=_GROUP)
    if name not in installed.names:
        known = ", ".join([*BUILT_IN_DRIVERS, *sorted(installed.names)])
        raise InputError(f"unknown GPU driver '{name}'; the known drivers are: {known}")
    return installed[name]
