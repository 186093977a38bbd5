"""Finds NVRTC and its headers in the installed wheels, and runs it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from warpwise.domain.errors import UnavailableError

OWN_HEADERS = Path(__file__).with_name("include")
_REMEDY = (
    "reinstall warpwise, or run: pip install cuda-bindings 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*' "
    "'nvidia-cuda-cccl==13.0.*' 'nvidia-cuda-crt==13.0.*'"
)


@dataclass(frozen=True)
class Output:
    log: str
    succeeded: bool = False
    ptx: str = ""
    cubin: bytes = b""
    symbols: tuple[str, ...] = ()
    """One for each name expression."""


@cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise UnavailableError(f"the CUDA compiler NVRTC could not be loaded; {_REMEDY}") from error
    return nvrtc


@cache
def include_dirs() -> tuple[Path, ...]:
    spec = find_spec("nvidia")
    for location in (spec.submodule_search_locations or ()) if spec else ():
        folder = Path(location, "cu13", "include")
        if all((folder / name).exists() for name in ("cuda_fp16.h", "cccl", "crt")):
            return OWN_HEADERS, folder, folder / "cccl"
    raise UnavailableError(f"the CUDA headers were not found; {_REMEDY}")


def curand_dir() -> Path:
    """cuRAND's wheel is large, so warpwise does not depend on it. A toolkit has the same headers."""
    toolkits = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    for folder in (*include_dirs(), *(Path(each, "include") for each in toolkits if each)):
        if (folder / "curand_kernel.h").is_file():
            return folder
    raise UnavailableError("the kernel uses cuRAND; set CUDA_HOME to a toolkit, or run: pip install nvidia-curand")


def version() -> str:
    _, major, minor = _nvrtc().nvrtcVersion()
    return f"{major}.{minor}"


def supported_architectures() -> list[str]:
    return [f"sm_{number}" for number in _nvrtc().nvrtcGetSupportedArchs()[1]]


def run(text: str, name: str, options: Sequence[str], name_expressions: Sequence[str]) -> Output:
    nvrtc = _nvrtc()
    _, program = nvrtc.nvrtcCreateProgram(text.encode(errors="replace"), name.encode(), 0, [], [])
    try:
        for expression in name_expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode(errors="replace"))
        arguments = [option.encode(errors="surrogateescape") for option in options]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(arguments), arguments)
        log = _as_text(_fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            return Output(log or status.name)
        return Output(
            log,
            succeeded=True,
            ptx=_as_text(_fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)),
            cubin=_fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            symbols=tuple(nvrtc.nvrtcGetLoweredName(program, each.encode())[1].decode() for each in name_expressions),
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: Any, get_size: Any, get: Any) -> bytes:
    _, size = get_size(program)
    buffer = bytearray(size)  # Not `bytes`: CPython shares those of one byte, and NVRTC would overwrite it.
    get(program, buffer)
    return bytes(buffer)


def _as_text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")
