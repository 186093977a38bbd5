"""A kernel's PTX and machine code, each line with the source line that it came from."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from warpwise.compiler.toolchain import include_dirs
from warpwise.domain.errors import UnavailableError, WarpwiseError
from warpwise.domain.kernel import CompiledKernel, source_files
from warpwise.engine.loading import points_of, workloads_at
from warpwise.engine.reports import ListedLine, Listings
from warpwise.engine.requests import Request
from warpwise.forecast.machine_code.cubin import INSTRUCTION_BYTES, read_cubin
from warpwise.forecast.machine_code.listing import listing_of

_POSITION = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)\s+(\d+)")
_ADDRESS = re.compile(r"\s*/\*([0-9a-f]{4,})\*/")
_DISASSEMBLER = "nvdisasm.exe" if os.name == "nt" else "nvdisasm"
_LIMIT_S = 30.0
_Place = tuple[str | None, int | None]
_NOWHERE: _Place = None, None


def listings(request: Request, position: int, ordinal: int) -> Listings:
    (point,) = points_of([workloads_at(request, position)[ordinal]], every_size=False)
    ptx = tuple(_ptx_lines(point.compiled))
    try:
        sass = tuple(_sass_lines(point.compiled, request.device.compute_capability))
    except WarpwiseError as error:
        return Listings(point.launch.kernel, ptx, None, error.message)
    return Listings(point.launch.kernel, ptx, sass, None)


def _ptx_lines(kernel: CompiledKernel) -> Iterator[ListedLine]:
    """Code from a library's header is put on the user's line that called it."""
    files = {
        number: path
        for number, path in source_files(kernel.ptx).items()
        if not any(Path(path).is_relative_to(folder) for folder in include_dirs())
    }
    places: dict[tuple[str, ...], _Place] = {}
    place = _NOWHERE

    def locate(position: tuple[str, ...]) -> _Place | None:
        number, line, _ = position
        return (files[number], int(line)) if number in files and int(line) else None

    for text in kernel.ptx.splitlines():
        if text.lstrip().startswith((".file", ".section")):
            return
        if text.lstrip().startswith(".loc\t") or text.lstrip().startswith(".loc "):
            here, *callers = _POSITION.findall(text)
            called_from = (locate(callers[0]) or places.get(callers[0])) if callers else None
            place = places[here] = locate(here) or called_from or _NOWHERE
            continue
        if text.startswith("}"):
            place = _NOWHERE
        yield ListedLine(text, *(place if text.strip() else _NOWHERE))


def _sass_lines(kernel: CompiledKernel, compute_capability: tuple[int, int]) -> Iterator[ListedLine]:
    """nvdisasm garbles paths that are not ASCII, so the lines come from the cubin's own table."""
    _, _, rest = _disassemble(kernel.cubin).partition(f"\n.text.{kernel.symbol}:\n")
    ptx_lines, origins = read_cubin(kernel.cubin, kernel.symbol).origins, listing_of(kernel, compute_capability).origins
    for text in rest.partition("\n//----")[0].rstrip().splitlines():
        address = _ADDRESS.match(text)
        origin = origins.get(ptx_lines[int(address[1], 16) // INSTRUCTION_BYTES]) if address else None
        line = origin.source_line if origin else None
        yield ListedLine(text, kernel.path if line else None, line)


def _disassemble(cubin: bytes) -> str:
    tool = _disassembler()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin)
        try:
            done = subprocess.run(
                [tool, "--print-code", path], capture_output=True, encoding="utf-8", errors="replace", timeout=_LIMIT_S
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UnavailableError(f"{tool} could not be run: {error}") from None
    if done.returncode:
        raise UnavailableError(f"{tool} cannot read this code, and may be older than CUDA 13: {done.stderr.strip()}")
    return done.stdout


def _disassembler() -> Path:
    """cuobjdump calls nvdisasm for its listing, so only that is looked for, also in the toolkit that has cuobjdump."""
    on_path = [Path(folder) for folder in os.get_exec_path()]
    toolkits = [Path(os.environ.get(name, "/usr/local/cuda"), "bin") for name in ("CUDA_HOME", "CUDA_PATH")]
    wheel = include_dirs()[1].with_name("bin")
    beside = [(folder / "cuobjdump").resolve().parent for folder in on_path if folder.is_absolute()]
    for folder in (wheel, *on_path, *beside, *toolkits):
        # A relative folder would be the workspace's, which may not name a command.
        if folder.is_absolute() and os.path.isfile(folder / _DISASSEMBLER):  # noqa: PTH113
            return folder / _DISASSEMBLER
    raise UnavailableError(
        "SASS needs nvdisasm: put the CUDA toolkit's bin folder on PATH, or run `pip install nvidia-cuda-nvdisasm` "
        "in warpwise's environment"
    )
