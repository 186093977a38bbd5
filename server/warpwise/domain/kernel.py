"""A kernel on its way through the compiler."""

from dataclasses import dataclass

from warpwise.domain.launch import ValueType


@dataclass(frozen=True)
class BuildFlags:
    defines: tuple[str, ...] = ()
    """`NAME` or `NAME=VALUE`."""
    include_dirs: tuple[str, ...] = ()


@dataclass(frozen=True)
class DeviceCode:
    """The code that one kernel reaches, ready to compile. Its lines keep the numbers they have in `path`."""

    path: str
    text: str
    defines: tuple[str, ...] = ()


@dataclass(frozen=True)
class ParameterType:
    """A kernel parameter's type as the compiler resolved it."""

    size_bytes: int
    value_type: ValueType | None
    """Of the scalar, or of the elements pointed at. None for structs and `void`."""
    is_pointer: bool
    is_read_only: bool
    """A pointer to const."""


@dataclass(frozen=True)
class CompiledKernel:
    path: str
    """The file that defines the kernel."""
    symbol: str
    ptx: str
    """With `.loc` line information."""
    cubin: bytes
    parameters: tuple[ParameterType, ...]
    registers: int
    static_shared_bytes: int
    local_bytes: int
    spill_bytes: int
