"""A place for precompiled headers. They hold addresses, so each process makes its own."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from warpwise.domain.home import warpwise_home

MAX_BYTES = 512 * 2**20
"""Each set of headers has a file of its own, of 10 MB to over 100 MB."""


def precompiled_header_options() -> list[str]:
    """None if there is nowhere to write, which only makes compiling slower."""
    folder = _folder(os.getpid())
    if folder is None or not folder.is_dir():
        return []
    files = list(folder.iterdir())
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        for file in files:
            file.unlink()
    return ["--pch", f"--pch-dir={folder}"]


@cache
def _folder(process: int) -> Path | None:
    parent = warpwise_home().absolute() / "precompiled"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(parent)
        folder = Path(tempfile.mkdtemp(prefix=f"{process}-", dir=parent))
    except OSError:
        return None
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _remove_abandoned(parent: Path) -> None:
    """A worker that was killed could not clean up."""
    for folder in parent.iterdir():
        owner = folder.name.partition("-")[0]
        if owner.isdecimal() and not _is_running(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)


def _is_running(process: int) -> bool:
    if os.name != "posix":  # Elsewhere the probe below would end the process.
        return True
    with suppress(PermissionError):
        try:
            os.kill(process, 0)
        except (ProcessLookupError, OverflowError):
            return False
    return True
