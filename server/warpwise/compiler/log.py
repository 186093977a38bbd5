"""Reads the compiler's log: the first error, or the resources that a kernel takes."""

import re
from dataclasses import dataclass

from warpwise.compiler.toolchain import include_dirs
from warpwise.domain.errors import CompileError
from warpwise.domain.kernel import DeviceCode

GENERATED_FILE = "<warpwise>"
_MOST_NAMED = 4
_LOCATED_ERROR = re.compile(r"^(\S.*?)\((\d+)\): (?:catastrophic )?error[^:]*: (.*)", re.MULTILINE | re.IGNORECASE)
_INSTANTIATION = re.compile(r" at line (\d+)(?: of (.+))?$", re.MULTILINE)
_UNRESOLVED = re.compile(r"Unresolved extern function '(.*?)'")
_UNDEFINED = re.compile(r'identifier "\w+" is undefined')
_OTHER_ERROR = re.compile(r"^(?:\S.*?)?(?:error|fatal)\s*: (.*)", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Resources:
    registers: int
    static_shared_bytes: int
    local_bytes: int
    spill_bytes: int


def first_error(log: str, code: DeviceCode, kernel: str) -> CompileError:
    error = _locate_error(log, code.path, kernel)
    if code.obstacle:
        return CompileError(code.obstacle, error.path, error.line)
    if not code.missing_headers:
        return error
    names = ", ".join(code.missing_headers[:_MOST_NAMED]) + " and more" * (len(code.missing_headers) > _MOST_NAMED)
    remedy = f"headers not found: {names}; -I, or include_dirs in warpwise.toml, adds a folder"
    return CompileError(f"{error.message} ({remedy})", error.path, error.line)


def _locate_error(log: str, path: str, kernel: str) -> CompileError:
    match = _LOCATED_ERROR.search(log)
    if match is None:
        if unresolved := _UNRESOLVED.search(log):
            cause = f"device function {unresolved[1]} is defined in another file, and warpwise links no device code"
            return CompileError(f"{cause}; define it in a header", path)
        other = _OTHER_ERROR.search(log)
        return CompileError(other[1] if other else log.strip(), path)
    file, line = match[1], match[2]
    # An unknown name brings other messages on its line, and some of them come first.
    messages = list(dict.fromkeys(text for *place, text in _LOCATED_ERROR.findall(log) if place == [file, line]))
    message = next(filter(_UNDEFINED.search, messages), "; ".join(messages[:3]))
    if _is_generated(file):
        return CompileError(f"cannot compile {kernel}: {match[3]}", path)
    if not _is_library(file):
        return CompileError(message, file, int(line))
    # The mistake is in how the user's code uses the library.
    for line, user in _INSTANTIATION.findall(log[match.end() :].partition("\n\n")[0]):
        if user and not _is_library(user) and not _is_generated(user):
            return CompileError(message, user, int(line))
    return CompileError(message, path)


def needs_relaxed_constexpr(log: str) -> bool:
    return "__ww_relaxed_constexpr" in log


def read_resources(log: str, symbol: str) -> Resources:
    section = log.partition(f"Compiling entry function '{symbol}'")[2].partition("Compiling entry function")[0]

    def figure(unit: str) -> int:
        match = re.search(rf"(\d+) {unit}", section)
        return int(match[1]) if match else 0

    local_bytes = max(figure("bytes stack frame"), figure("bytes cumulative stack size"))
    return Resources(figure("registers"), figure("bytes smem"), local_bytes, figure("bytes spill stores"))


def _is_generated(file: str) -> bool:
    return file in (GENERATED_FILE, "__nv_name_map")


def _is_library(file: str) -> bool:
    return file.startswith(("__nv_nvrtc_builtin", *map(str, include_dirs())))
