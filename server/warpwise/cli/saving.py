"""Writing a rewritten file without losing anything."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.source.text import encode, read_bytes


def check_writable(path: Path) -> None:
    """Before the search, so that its minute is not wasted."""
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError("this is a directory, not a file to write", str(path))
    if not folder.is_dir():
        raise InputError(f"the folder {folder} does not exist", str(path))
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError("there is no permission to write it", str(path))


def save(path: Path, text: str, replaces: str | None) -> None:
    """All or nothing. If `replaces` is given, the file must still hold that text."""
    if replaces is not None and read_bytes(path) != encode(replaces):
        raise InputError("it changed during the search, so it was not overwritten", str(path))
    real = path.resolve()
    unfinished = real.with_name(f".{real.name}.{os.getpid()}")
    try:
        if real.exists() and not real.is_file():
            real.write_bytes(encode(text))
            return
        unfinished.write_bytes(encode(text))
        if real.exists():
            shutil.copymode(real, unfinished)
        unfinished.replace(real)
    except OSError as error:
        with suppress(OSError):
            unfinished.unlink()
        raise InputError(f"cannot write it: {error.strerror}", str(path)) from None
