"""Questions about a whole workspace, answered without the preprocessor."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from warpwise.project.listing import HEADER_SUFFIXES, Listing, distance, nearest
from warpwise.project.scanning import Summary, code_in, content, macros_using, summarise
from warpwise.project.summaries import summaries_of
from warpwise.source.libraries import is_foreign_header
from warpwise.source.text import encode

_FEW_NAMESAKES = 4
_MAX_NAMES = 32
_Edges: TypeAlias = Mapping[str, list[str]]
_summarise_buffer = lru_cache(maxsize=32)(summarise)


class Index:
    """Its paths are spelled as the listing has them."""

    def __init__(self, listing: Listing, on_disk: Mapping[str, Summary], texts: Mapping[str, str]) -> None:
        self.listing = listing
        self._buffers = {listing.spelling(path): encode(text) for path, text in texts.items()}
        edited = {path: _summarise_buffer(data) for path, data in self._buffers.items()}
        self._files = {**on_disk, **edited}
        self._edited_includes = tuple((path, each.includes) for path, each in edited.items())

    def code(self, path: str) -> bytes:
        return code_in(self._buffers[path] if path in self._buffers else content(path))

    def mentioning(self, name: str, origin: str) -> list[str]:
        """The nearest come first."""
        word = b" " + encode(name) + b" "
        paths = [path for path, each in self._files.items() if word in each.names]
        return sorted(paths, key=lambda path: (distance(path, origin), path))

    def names_for(self, name: str, origin: str, is_wanted: Callable[[str], bool]) -> dict[str, list[str]]:
        """For each wanted file that has the name, or a macro that leads to it: those names. The nearest come first."""
        names = [name]
        found = defaultdict(list)
        for each in names:
            for path in filter(is_wanted, self.mentioning(each, origin)):
                found[path].append(each)
                macros = macros_using(self.code(path), each) if b" define " in self._files[path].names else []
                names += [macro for macro in dict.fromkeys(macros) if macro not in names][: _MAX_NAMES - len(names)]
        return dict(sorted(found.items(), key=lambda item: (distance(item[0], origin), item[0])))

    def defining_kernel(self, name: str) -> list[str]:
        return [path for path, each in self._files.items() if name in each.kernels]

    def declaring_kernel(self, name: str) -> list[str]:
        return [path for path, each in self._files.items() if name in each.prototypes]

    def contexts(self, path: str) -> list[str]:
        """The files that the compiler may be given to reach this one, the likeliest first."""
        includers = self._includers([path])
        stem = os.path.splitext(os.path.basename(path))[0]  # noqa: PTH119, PTH122

        def rank(each: str) -> tuple[bool, bool, bool, int, str]:
            is_included = each.endswith(HEADER_SUFFIXES) or each in self._graph()[1]
            is_namesake = each.rpartition(os.sep)[2].partition(".")[0] == stem
            return is_included, not each.endswith(".cu"), not is_namesake, distance(each, path), each

        return sorted(includers - {path}, key=rank)

    def compiled_with(self, paths: Iterable[str]) -> set[str]:
        """These files, those that include them, and all that those include."""
        paths = list(paths)
        includers = self._includers(paths)
        return includers if includers == set(paths) else _closure(includers, self._graph()[0])

    def _includers(self, paths: list[str]) -> set[str]:
        names = tuple(path.rpartition(os.sep)[2] for path in paths)
        is_included = any(name.endswith(names) for each in self._files.values() for name in each.includes)
        return _closure(paths, self._graph()[1]) if is_included else set(paths)

    def _graph(self) -> tuple[_Edges, _Edges]:
        return _include_graph(self.listing, self._edited_includes)


def index_of(listing: Listing, texts: Mapping[str, str], *, waits: bool) -> Index | None:
    """The `texts` win over the disk. Unless it `waits`, None while the workspace is not yet indexed."""
    on_disk = summaries_of(listing, waits=waits)
    return None if on_disk is None else Index(listing, on_disk, texts)


@lru_cache(maxsize=2)
def _include_graph(listing: Listing, edited: tuple[tuple[str, tuple[str, ...]], ...]) -> tuple[_Edges, _Edges]:
    """What each file may include, and what may include it."""
    on_disk = summaries_of(listing, waits=True) or {}
    includes = {path: each.includes for path, each in on_disk.items()} | dict(edited)
    downwards: dict[str, list[str]] = {}
    upwards: defaultdict[str, list[str]] = defaultdict(list)
    for path, names in includes.items():
        downwards[path] = []
        for name in names:
            beside = os.path.normpath(path.rpartition(os.sep)[0] + os.sep + name)
            downwards[path] += [beside] if beside in includes else _elsewhere(listing, name, path)
        for header in downwards[path]:
            upwards[header].append(path)
    return downwards, dict(upwards)


def _elsewhere(listing: Listing, name: str, includer: str) -> list[str]:
    paths = listing.ending_with(name)
    if paths and is_foreign_header(name):
        return []
    paths = paths if len(paths) <= _FEW_NAMESAKES else nearest(paths, includer)
    return paths if len(paths) <= _FEW_NAMESAKES else []


def _closure(start: Iterable[str], edges: _Edges) -> set[str]:
    reached = set(start)
    pending = list(reached)
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - reached
        reached |= fresh
        pending += fresh
    return reached
