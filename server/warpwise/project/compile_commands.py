"""A file's flags in a compilation database, which may have been written on another machine."""

import json
import os
import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from warpwise.domain.errors import InputError
from warpwise.project.arguments import Flag, read_arguments, split_command
from warpwise.project.listing import distance
from warpwise.source.text import Stamp, identity, stamp_of

FILE_NAME = "compile_commands.json"
MAX_BYTES = 256 * 2**20
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")


class _Command(NamedTuple):
    file: str
    directory: str
    """Both as the writer had them, but with forward slashes."""
    arguments: str | list[str]
    is_windows: bool


class Database:
    def __init__(self, path: str) -> None:
        self._path = path
        self._commands = [each for entry in _entries(path) if (each := _command(entry, Path(path).parent.as_posix()))]
        self._moved = _move(self._commands, Path(path).parent)
        self._by_file = {self._here(each.file): each for each in reversed(self._commands)}
        self._by_name: dict[str, list[str]] = {}
        for file in self._by_file:
            self._by_name.setdefault(Path(file).name, []).append(file)
        self.nearest_flags = lru_cache(maxsize=64)(self._nearest_flags)

    def flags(self, path: str) -> list[Flag] | None:
        """None if the file is not listed."""
        listed = (file for file in self._by_name.get(Path(path).name, ()) if identity(file) == identity(path))
        return next((self._flags(self._by_file[file]) for file in listed), None)

    def _nearest_flags(self, path: str) -> list[Flag]:
        """For a file that is not listed: those of the nearest that is, and of a CUDA file before any other."""
        file = min(self._by_file, key=lambda each: (not each.endswith(".cu"), distance(each, path)), default=None)
        return self._flags(self._by_file[file]) if file else []

    def _flags(self, command: _Command) -> list[Flag]:
        words, is_windows = command.arguments, command.is_windows
        words = split_command(words, is_windows=is_windows) if isinstance(words, str) else words

        def locate(path: str) -> str:
            return self._here(_joined(command.directory, path))

        return read_arguments(words[1:], self._path, locate, is_windows=is_windows)

    def _here(self, path: str) -> str:
        old, new = self._moved
        is_moved = old and f"{path}/".lower().startswith(f"{old}/".lower())
        return os.path.normpath(new + path[len(old) :] if is_moved else path)


def database_at(path: str) -> Database:
    return _database(path, stamp_of(path))


@lru_cache(maxsize=4)
def _database(path: str, stamp: Stamp) -> Database:
    if stamp[1] > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB", path)
    return Database(path)


def _entries(path: str) -> list[object]:
    try:
        entries = json.loads(Path(path).read_bytes().decode("utf-8-sig", "surrogateescape"))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", path) from None
    except (ValueError, RecursionError) as error:
        message = "it is not valid JSON; generate it again, or remove it"
        raise InputError(message, path, getattr(error, "lineno", None)) from None
    if not isinstance(entries, list):
        raise InputError("it is not a list of commands; generate it again, or remove it", path)
    return entries


def _command(entry: object, folder: str) -> _Command | None:
    if not isinstance(entry, dict):
        return None
    file, directory = entry.get("file"), entry.get("directory", ".")
    arguments = entry.get("arguments") or entry.get("command")
    is_list = isinstance(arguments, list) and all(isinstance(each, str) for each in arguments)
    if not (isinstance(file, str) and isinstance(directory, str) and (file + directory).isprintable()):
        return None
    if not (isinstance(arguments, str) or (isinstance(arguments, list) and is_list)):
        return None
    directory = _joined(folder, directory)
    return _Command(_joined(directory, file), directory, arguments, bool(_WINDOWS_ROOT.match(directory)))


def _joined(folder: str, path: str) -> str:
    forward = path.replace("\\", "/")
    return posixpath.normpath(forward if _WINDOWS_ROOT.match(path) else posixpath.join(folder, forward))


def _move(commands: Sequence[_Command], folder: Path) -> tuple[str, str]:
    """Where the project was when the database was written, and where it is now. Empty if it has not moved."""
    samples = [each.file for each in commands[:: len(commands) // 8 + 1]]
    outer_folders = (folder, *folder.parents)[:4]
    for file in samples:
        parts = file.split("/")
        for count in range(1, len(parts)):
            for outer in outer_folders:
                if stamp_of(str(outer.joinpath(*parts[count:])))[1] >= 0:
                    old = "/".join(parts[:count])
                    return ("", "") if identity(old or "/") == identity(str(outer)) else (old, outer.as_posix())
    return "", ""
