"""Which source files a workspace has."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, takewhile
from pathlib import Path

from warpwise.source.text import Stamp, identity, stamp_of

MAX_FILES = 20_000
MAX_BYTES = 512 * 2**20
MAX_ENTRIES = 200_000
"""Of any kind, folders included."""

HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".tpp")
_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx", *HEADER_SUFFIXES)
_SKIPPED_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__", "CMakeFiles"})
_MARKS_OF_INSTALLATIONS = frozenset({"pyvenv.cfg", "conda-meta", "cuda_runtime_api.h"})
_FEW_ENTRIES = 200
_QUICK_ENTRIES = 5000
_GOOD_FOR_S_PER_ENTRY = 1e-4
"""About twenty times what listing it takes."""


def absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (`Path.resolve` would follow links, and `absolute` keeps `..`)


def _holds_everything(folder: str) -> bool:
    """Such a folder is no project, and the folders in it have nothing to do with a file in it."""
    return folder in (os.path.expanduser("~"), tempfile.gettempdir(), Path(folder).anchor)  # noqa: PTH111


def _folders_around(path: str) -> Iterator[str]:
    return takewhile(lambda folder: not _holds_everything(folder), map(str, Path(absolute(path)).parents))


def checkout_of(path: str) -> str | None:
    return next((folder for folder in _folders_around(path) if stamp_of(f"{folder}{os.sep}.git")[1] >= 0), None)


def root_of(path: str, workspace: str | None) -> str:
    """The workspace if it holds the file, else the git checkout, else the file's folder."""
    holding = (folder for folder in _folders_around(path) if workspace and identity(folder) == identity(workspace))
    return next(holding, None) or checkout_of(path) or str(Path(absolute(path)).parent)


def distance(first: str, second: str) -> int:
    """Smaller for files whose folders part later."""
    pairs = list(zip(first.split(os.sep)[:-1], second.split(os.sep)[:-1], strict=False))  # noqa: PTH206
    return -next((index for index, (left, right) in enumerate(pairs) if left != right), len(pairs))


def nearest(paths: list[str], origin: str) -> list[str]:
    least = min((distance(path, origin) for path in paths), default=0)
    return [path for path in paths if distance(path, origin) == least]


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".", "..")]


def folder_for(name: str, header: str) -> str:
    """The one in which an `#include` of the name finds the header."""
    return str(Path(absolute(header)).parents[len(_parts(name)) - 1])


@dataclass(frozen=True, eq=False)
class Listing:
    root: str
    stamps: Mapping[str, Stamp]
    """By absolute path."""
    is_complete: bool
    entries: int

    def spelling(self, path: str) -> str:
        """The path as the listing has it, whatever links it goes through."""
        real, root = identity(path), identity(self.root)
        is_inside = absolute(path) not in self.stamps and real.startswith(root + os.sep)
        return self.root + os.path.realpath(path)[len(root) :] if is_inside else absolute(path)

    def ending_with(self, name: str) -> list[str]:
        """The files that an `#include` of this name could mean, given the right flag."""
        parts = _parts(name)
        suffix = os.sep + os.sep.join(parts)  # noqa: PTH118
        return [path for path in self._by_name.get(parts[-1], ()) if path.endswith(suffix)] if parts else []

    @cached_property
    def _by_name(self) -> Mapping[str, list[str]]:
        paths = defaultdict(list)
        for path in self.stamps:
            paths[path.rpartition(os.sep)[2]].append(path)
        return paths


class _Lister:
    """Lists a small workspace again at each call, and a large one less often."""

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
        self._good_until = time.monotonic() + new.entries * _GOOD_FOR_S_PER_ENTRY * (new.entries > _FEW_ENTRIES)
        self._folder, self._revision = folder, revision
        self._last = last if last and last.stamps == new.stamps else new
        return self._last


@lru_cache(maxsize=4)
def _lister(_root: str) -> _Lister:
    return _Lister()


def recent_listing(root: str, folder: str, revision: int) -> Listing:
    """The same object for as long as no file changes."""
    return _lister(root).listing(root, folder, revision)


@lru_cache(maxsize=16)
def is_small(root: str) -> bool:
    """Whether it can be listed with no delay that anyone would notice."""
    return all(total <= _QUICK_ENTRIES for total in accumulate(count for count, _ in _folders_under(root, None)))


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
                return Listing(root, own if len(own) <= MAX_FILES else {}, is_complete=False, entries=entries)
        stamps |= added
        listed = outer
        if outer == root:
            break
    return Listing(root, stamps, is_complete=True, entries=entries)


def _folders_under(top: str, excluded: str | None) -> Iterator[tuple[int, dict[str, Stamp]]]:
    """For each folder, the number of its entries, and its source files. Links to folders are not followed."""
    pending, is_flat = [top], _holds_everything(top)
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
                    is_skipped = is_flat or entry.name in _SKIPPED_FOLDERS or entry.path == excluded
                    pending += [] if is_skipped else [entry.path]
                elif entry.name.endswith(_SUFFIXES) and entry.is_file():
                    status = entry.stat()
                    files[entry.path] = status.st_mtime_ns, status.st_size
            except OSError:
                continue
        yield len(entries), files
