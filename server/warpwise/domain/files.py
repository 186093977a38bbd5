"""Writing a file so that no reader ever sees half of it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from warpwise.domain.errors import InputError


def write_whole(path: Path, content: bytes, what: str = "it") -> None:
    """All or nothing. Missing folders are made, and a file that is replaced keeps its permissions and its links."""
    real = path.resolve()
    unfinished = real.parent / f".{real.name}.{os.getpid()}"
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(content)
        if real.exists():
            shutil.copymode(real, unfinished)
        unfinished.replace(real)
    except OSError as error:
        with suppress(OSError):
            unfinished.unlink()
        raise InputError(f"cannot write {what}: {error.strerror}", str(path)) from None
