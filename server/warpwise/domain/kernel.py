"""A kernel on its way through the compiler."""

import os
import re
from dataclasses import dataclass

from warpwise.domain.launch import ValueType

_PTX_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"((?:[^"\\\n]|\\.)*)"', re.MULTILINE)


@dataclass(frozen=True)
class BuildFlags:
    defines: tuple[str, ...] = ()
    """`NAME` or `NAME=VALUE`."""
    include_dirs: tuple[str, ...] = ()
    architecture: str = "sm_90"
    """Decides the conditions on `__CUDA_ARCH__`."""
    forced_includes: tuple[str, ...] = ()
    """Headers that are read before the file, as `-include` names them."""
    options: tuple[str, ...] = ()
    """Those that change the generated code, as NVRTC spells them."""


@dataclass(frozen=True)
class DeviceCode:
    """The code that one kernel reaches, ready to compile. Its lines keep the numbers they have in `path`."""

    path: str
    text: str
    defines: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    """The library headers that the text needs, such as `cuda_fp16.h`."""
    variables: tuple[str, ...] = ()
    """The qualified names of the `__constant__` and `__device__` variables that have no initialiser."""
    missing_headers: tuple[str, ...] = ()
    """The project's headers that were not found. They may be why the text does not compile."""
    options: tuple[str, ...] = ()
    """As in `BuildFlags`."""
    specialisation: tuple[str, ...] = ()
    """The template arguments that the kernel's own definition names."""
    obstacle: str | None = None
    """What in the code keeps it from compiling, if it does not, and the remedy."""


@dataclass(frozen=True)
class ParameterType:
    """A kernel parameter's type as the compiler resolved it."""

    size_bytes: int
    value_type: ValueType | None
    """Of the scalar, or of the elements pointed at. None for structs and `void`."""
    is_pointer: bool
    is_read_only: bool
    """A pointer to const."""
    pointee_bytes: int = 0
    """16 for a `float4*`. 0 for `void*`, an incomplete type, and what is no pointer."""


@dataclass(frozen=True)
class DeviceVariable:
    """A `__constant__` or `__device__` variable that the host has to fill."""

    name: str
    """As C++ names it from file scope."""
    symbol: str
    """As the PTX names it."""
    value_type: ValueType | None
    """Of one element. None for structs and pointers."""
    count: int
    """Of elements, or of bytes where there is no `value_type`."""
    is_constant: bool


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
    variables: tuple[DeviceVariable, ...] = ()
    needs_relaxed_constexpr: bool = False
    """It calls the likes of `std::min` or `sqrt(int)`, which nvcc refuses without `--expt-relaxed-constexpr`."""


def source_files(ptx: str) -> dict[str, str]:
    """The path for each file number in the line information. PTX writes a path with C's escapes."""
    escaped = ((number, quoted.encode(errors="surrogateescape")) for number, quoted in _PTX_FILE.findall(ptx))
    return {
        number: os.fsdecode(text.decode("unicode_escape", "replace").encode("latin-1", "replace"))
        for number, text in escaped
    }
