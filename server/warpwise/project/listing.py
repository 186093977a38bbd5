"""Which source files a workspace has."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from warpwise.source.text import Stamp, identity

MAX_FILES = 20_000
MAX_BYTES = 512 * 2**20
MAX_ENTRIES = 200_000
"""Of any kind, folders included."""

HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".tpp")
_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx", *HEADER_SUFFIXES)
_SKIPPED_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__", "CMakeFiles"})
_MARKS_OF_INSTALLATIONS = frozenset({"pyvenv.cfg", "conda-meta", "cuda_runtime_api.h"})
_QUICK_S = 0.02


def absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (`Path.resolve` would follow links, and `absolute` keeps `..`)


def checkout_of(path: str) -> str | None:
    return next((str(folder) for folder in Path(absolute(path)).parents if os.path.exists(folder / ".git")), None)  # noqa: PTH110


def root_of(path: str, workspace: str | None) -> str:
    """The workspace if it holds the file, else the git checkout, else the file's folder."""
    folders = Path(absolute(path)).parents[:-1]
    wanted = identity(workspace) if workspace else None
    holding = (str(folder) for folder in folders if identity(str(folder)) == wanted)
    return next(holding, None) or checkout_of(path) or str(Path(absolute(path)).parent)


def distance(first: str, second: str) -> int:
    """Smaller for files whose folders part later."""
    pairs = list(zip(first.split(os.sep)[:-1], second.split(os.sep)[:-1], strict=False))  # noqa: PTH206
    return -next((index for index, (left, right) in enumerate(pairs) if left != right), len(pairs))


def nearest(paths: list[str], origin: str) -> list[str]:
    least = min((distance(path, origin) for path in paths), default=0)
    return [path for path in paths if distance(path, origin) == least]


@dataclass(frozen=True, eq=False)
class Listing:
    root: str
    """Below the one that was asked for, if that is past the limits."""
    stamps: Mapping[str, Stamp]
    """By absolute path."""
    is_complete: bool

    def spelling(self, path: str) -> str:
        """The path as the listing has it, whatever links it goes through."""
        real, root = identity(path), identity(self.root)
        is_inside = absolute(path) not in self.stamps and real.startswith(root + os.sep)
        return self.root + os.path.realpath(path)[len(root) :] if is_inside else absolute(path)

    def ending_with(self, name: str) -> list[str]:
        """The files that an `#include` of this name could mean, given the right flag."""
        parts = [part for part in name.split("/") if part not in ("", ".", "..")]
        suffix = os.sep + os.sep.join(parts)  # noqa: PTH118
        return [path for path in self._by_name.get(parts[-1], ()) if path.endswith(suffix)] if parts else []

    @cached_property
    def _by_name(self) -> Mapping[str, list[str]]:
        paths = defaultdict(list)
        for path in self.stamps:
            paths[path.rpartition(os.sep)[2]].append(path)
        return paths


class _Lister:
    """Lists again at each call, unless that would take over a twentieth of the time."""

    def __init__(self) -> None:
        self._last: Listing | None = None
        self._folder = ""
        self._revision = 0
        self._good_until = 0.0

    def listing(self, root: str, folder: str, revision: int) -> Listing:
        last, start = self._last, time.monotonic()
        is_recent = revision == self._revision and start < self._good_until
        if last and is_recent and (last.is_complete or folder == self._folder):
            return last
        new = list_files(root, folder)
        taken = time.monotonic() - start
        self._good_until = start + 20 * taken if taken > _QUICK_S else 0.0
        self._folder, self._revision = folder, revision
        self._last = last if last and (last.root, last.stamps) == (new.root, new.stamps) else new
        return self._last


@lru_cache(maxsize=4)
def _lister(_root: str) -> _Lister:
    return _Lister()


def recent_listing(root: str, folder: str, revision: int) -> Listing:
    """The same object for as long as no file changes."""
    return _lister(root).listing(root, folder, revision)


def list_files(root: str, folder: str) -> Listing:
    """Goes outwards from a folder in the root, and keeps the largest folder around it that is within the limits."""
    stamps: dict[str, Stamp] = {}
    entries = size = 0
    listed = None
    for outer in map(str, (Path(folder), *Path(folder).parents)):
        added: dict[str, Stamp] = {}
        for count, files in _folders_under(outer, listed):
            entries, size = entries + count, size + sum(length for _, length in files.values())
            added |= files
            if entries > MAX_ENTRIES or size > MAX_BYTES or len(stamps) + len(added) > MAX_FILES:
                own = stamps if listed else next(_folders_under(outer, None))[1]
                return Listing(listed or outer, own if len(own) <= MAX_FILES else {}, is_complete=False)
        stamps |= added
        listed = outer
        if outer == root:
            break
    return Listing(root, stamps, is_complete=True)


def _folders_under(top: str, excluded: str | None) -> Iterator[tuple[int, dict[str, Stamp]]]:
    """For each folder, the number of its entries, and its source files. Links to folders are not followed."""
    pending = [top]
    while pending:
        folder, files = pending.pop(), {}
        try:
            with os.scandir(folder) as scan:
                entries = [entry for entry in scan if not entry.name.startswith(".")]
        except OSError:
            entries = []
        is_installed = folder != top and any(entry.name in _MARKS_OF_INSTALLATIONS for entry in entries)
        for entry in () if is_installed else entries:
            try:
                if entry.is_dir(follow_symlinks=False):
                    pending += [entry.path] * (entry.name not in _SKIPPED_FOLDERS and entry.path != excluded)
                elif entry.name.endswith(_SUFFIXES) and entry.is_file():
                    status = entry.stat()
                    files[entry.path] = status.st_mtime_ns, status.st_size
            except OSError:
                continue
        yield len(entries), files
