"""Source text and its bytes, which convert to each other without loss."""

import os
from pathlib import Path
from typing import TypeAlias

from warpwise.domain.errors import InputError

MAX_FILE_BYTES = 2 * 2**20

Stamp: TypeAlias = tuple[int, int]
"""A file's time of change and its size."""


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def identity(path: str) -> str:
    """The same for every way to spell the path of one file."""
    return os.path.normcase(os.path.realpath(path))


def stamp_of(path: str) -> Stamp:
    """Changes when the file does."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return 0, -1
    return status.st_mtime_ns, status.st_size


def check_content(data: bytes, path: str) -> None:
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB", path)
    if b"\0" in data:
        raise InputError("the file is binary or UTF-16; save it as UTF-8 text", path)
    if b"\r" in data.rstrip() and b"\n" not in data:
        raise InputError("its lines end in CR alone; save it with LF or CRLF", path)


def read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise InputError("this is a directory, not a source file", str(path))
        if path.exists() and not path.is_file():
            raise InputError("this is not a regular file", str(path))
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", str(path)) from error
    check_content(data, str(path))
    return data


def create_file(path: Path, text: str) -> None:
    """Never over a file, even one that has appeared meanwhile."""
    try:
        with path.open("xb") as file:
            file.write(encode(text))
    except FileExistsError:
        raise InputError("it has appeared meanwhile, so nothing was overwritten", str(path)) from None
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", str(path)) from None
