"""The summaries of a workspace's files, shared between processes through a cache that can be deleted."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import msgpack

from warpwise.domain.home import warpwise_home
from warpwise.project.listing import Listing, is_small
from warpwise.project.scanning import Summary, content, summarise
from warpwise.source.text import Stamp, stamp_of

FORMAT_VERSION = 1
QUICK_BYTES = 2**20
"""As much as can be read without a delay that anyone would notice."""
_MOST_CACHES = 16
_BYTES_PER_OPENING = 4096

_Entries: TypeAlias = dict[str, tuple[Stamp, Summary]]


class _Summaries:
    def __init__(self) -> None:
        self._entries: _Entries = {}
        self._listing: Listing | None = None
        self._result: Mapping[str, Summary] = {}
        self._loaded: Stamp | None = None

    def of(self, listing: Listing, *, waits: bool) -> Mapping[str, Summary] | None:
        if listing is self._listing:
            return self._result
        cache = _cache_of(listing.root)
        if self._is_much(listing) and stamp_of(str(cache)) != self._loaded:
            self._loaded = stamp_of(str(cache))
            self._entries |= {path: each for path, each in _load(cache).items() if listing.stamps.get(path) == each[0]}
        is_much = self._is_much(listing)
        if is_much and not waits:
            return None
        self._entries |= {path: (listing.stamps[path], summarise(content(path))) for path in self._stale(listing)}
        self._entries = {path: self._entries[path] for path in listing.stamps}
        if is_much or not (is_small(listing.root) or is_cached(listing.root)):
            _save(cache, self._entries)
        self._listing, self._result = listing, {path: summary for path, (_, summary) in self._entries.items()}
        return self._result

    def _stale(self, listing: Listing) -> list[str]:
        return [path for path, stamp in listing.stamps.items() if self._entries.get(path, (None,))[0] != stamp]

    def _is_much(self, listing: Listing) -> bool:
        return sum(listing.stamps[path][1] + _BYTES_PER_OPENING for path in self._stale(listing)) > QUICK_BYTES


@lru_cache(maxsize=2)
def _summaries(_root: str) -> _Summaries:
    return _Summaries()


def _cache_of(root: str) -> Path:
    return warpwise_home() / "index" / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:24]}-{FORMAT_VERSION}.msgpack"


def is_cached(root: str) -> bool:
    return stamp_of(str(_cache_of(root)))[1] >= 0


def summaries_of(listing: Listing, *, waits: bool) -> Mapping[str, Summary] | None:
    """By path. Unless it `waits`, None if much has to be read first."""
    return _summaries(listing.root).of(listing, waits=waits)


def _load(cache: Path) -> _Entries:
    try:
        rows = msgpack.unpackb(cache.read_bytes(), use_list=False, unicode_errors="surrogateescape")
        return {path: (stamp, Summary(*summary)) for path, (stamp, summary) in rows}
    except (OSError, ValueError, TypeError, msgpack.UnpackException):
        return {}


def _save(cache: Path, entries: _Entries) -> None:
    """With nowhere to write, each process reads the files for itself."""
    with suppress(OSError):
        cache.parent.mkdir(parents=True, exist_ok=True)
        partial = cache.with_suffix(f".{os.getpid()}")
        partial.write_bytes(msgpack.packb(list(entries.items()), unicode_errors="surrogateescape"))
        partial.replace(cache)
        for old in sorted(cache.parent.iterdir(), key=lambda each: stamp_of(str(each)))[:-_MOST_CACHES]:
            old.unlink()
