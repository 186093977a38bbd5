"""What is kept of one measurement, and the keys that it is found by."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from functools import lru_cache

from warpwise.domain.device import Device
from warpwise.domain.kernel import CompiledKernel, source_files
from warpwise.domain.launch import Argument, Buffer, Launch, Scalar, Size
from warpwise.domain.measurement import Measurement

_NOT_CODE = re.compile(
    r"^[ \t]*\.(?:loc|file)\b[^\n]*|\.section\s+\.debug\w+\s*\{[^}]*\}|//[^\n]*|/\*.*?\*/", re.MULTILINE | re.DOTALL
)
_STRING = re.compile(r"(\$str[$\d]*)\[\d+\] = \{([\d, ]*)\}")
_ASSERTION_LINE = re.compile(r"(\[param2\+0\], )\d+(?=;[^{}]*?call\S* __assertfail\b)")


@dataclass(frozen=True)
class Record:
    kernel: CompiledKernel
    launch: Launch
    device: Device
    compiler: str
    name: str
    """The kernel's qualified name."""
    size: Size
    measurement: Measurement
    at: float
    """Unix time."""
    source: str = ""
    """The kernel's text with what it uses, for a language model to learn from. Empty where it is not known."""


@dataclass(frozen=True)
class Timing:
    """A record without its code and launch."""

    measurement: Measurement
    at: float
    code_key: str
    workload_key: str


def code_key(kernel: CompiledKernel) -> str:
    """The same for kernels that differ only in comments, layout or path."""
    return _code_key(kernel.ptx, kernel.symbol, kernel.path)


def workload_key(launch: Launch) -> str:
    """The same for launches that do the same, whether their values were stated or guessed."""
    arguments = [[_describe(argument) for argument in group] for group in (launch.arguments, launch.variables)]
    return digest(launch.grid, launch.block, launch.shared_bytes, arguments)


def series_key(path: str, name: str, size: Size) -> str:
    """The same for one kernel at one size, however it is edited."""
    return digest(path, name, sorted((key, _number(value)) for key, value in size.items()))


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@lru_cache(maxsize=64)
def _code_key(ptx: str, symbol: str, own_path: str) -> str:
    files = map(os.fsencode, (own_path, *source_files(ptx).values()))
    paths = {", ".join(map(str, file)) for file in files}
    code = " ".join(_NOT_CODE.sub(" ", ptx).split())
    # `assert` compiles its file and its line into the code.
    code = _STRING.sub(lambda string: string[1] if string[2].removesuffix(", 0") in paths else string[0], code)
    return digest(symbol, _ASSERTION_LINE.sub(r"\1", code))


def _describe(argument: Argument) -> list[object]:
    """Field by field, so that a field added later leaves stored keys as they are."""
    if isinstance(argument, Scalar):
        return [argument.name, argument.type, _number(argument.value)]
    if isinstance(argument, Buffer):
        fill = argument.fill and [argument.fill.kind, _number(argument.fill.low), _number(argument.fill.high)]
        return [argument.name, argument.type, argument.count, argument.role, fill, argument.offset]
    return [argument.name, argument.size_bytes, [[offset, _describe(member)] for offset, member in argument.members]]


def _number(value: int | float) -> int | float:
    return int(value) if float(value).is_integer() else value
