"""Writing rewritten files without losing anything."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.domain.files import write_whole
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


def save(files: Sequence[tuple[Path, str, str | None]]) -> None:
    """All or nothing. Each is a path, its new text, and the text that it must still hold, if any."""
    for path, _, replaces in files:
        check_writable(path)
        if replaces is not None and read_bytes(path) != encode(replaces):
            raise InputError("it changed during the search, so nothing was overwritten", str(path))
    with ExitStack() as undoing:
        for path, text, replaces in files:
            _write(path, text)
            if replaces is not None:
                undoing.callback(_write, path, replaces)
        undoing.pop_all()


def _write(path: Path, text: str) -> None:
    if path.is_file() or not path.exists():
        write_whole(path, encode(text))
        return
    # A pipe or a device must not be replaced by a file.
    try:
        path.write_bytes(encode(text))
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", str(path)) from None
