"""Drivers by name."""

from pkgutil import resolve_name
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
        driver: Driver = resolve_name(BUILT_IN_DRIVERS.get(name) or _registered(name))(index)
    except ImportError as error:
        raise UnavailableError(f"the GPU driver '{name}' is not installed, or cannot be loaded: {error}") from None
    return driver


def _registered(name: str) -> str:
    # Slow to import, and every forecast imports this module.
    from importlib.metadata import entry_points

    installed = entry_points(group=_GROUP)
    if name not in installed.names:
        known = ", ".join([*BUILT_IN_DRIVERS, *sorted(installed.names)])
        raise InputError(f"unknown GPU driver '{name}'; the known drivers are: {known}")
    return installed[name].value
