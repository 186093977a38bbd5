"""Opens files as their project builds them, and follows names from one file to others."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from warpwise.domain.errors import InputError
from warpwise.project import scanning
from warpwise.project.arguments import Flag
from warpwise.project.flags import build_flags, in_force, is_built_alone, project_flags
from warpwise.project.index import Index, index_of
from warpwise.project.listing import HEADER_SUFFIXES, Listing, is_small, nearest, recent_listing
from warpwise.project.summaries import is_cached
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.tokens import tokenize

MAX_CONTEXTS = 3
"""The includers that are tried for a header."""
MAX_LAUNCHING_FILES = 8
MAX_CALLING_FILES = 4
_MAX_LOOKED_AT = 200


@dataclass(frozen=True)
class Project:
    root: str
    folder: str
    """The analysed file's. In a workspace past the limits, the index covers what is nearest to it."""
    settings: tuple[Flag, ...]
    architecture: str
    revision: int = 0
    waits: bool = True
    """For the index, even where a file can do without it."""

    @property
    def listing(self) -> Listing:
        return recent_listing(self.root, self.folder, self.revision)

    def flags_for(self, path: str) -> list[Flag]:
        return in_force([*project_flags(path, self.root), *self.settings])

    def open(self, path: str, texts: Mapping[str, str]) -> SourceFile:
        """In the context of a file that includes it, if there is one. The `texts` win over the disk."""
        index = self._index(texts, waits=path.endswith(HEADER_SUFFIXES))
        source = self._in_context(path, texts, index)
        return _linked(source, tuple(self._definers(source, index))) if index else source

    def find_header(self, name: str, includer: str) -> str | None:
        """The nearest of that name. Of several that are as near and differ, none: the wrong one would mislead."""
        listing = self.listing
        paths = sorted(nearest(listing.ending_with(name), listing.spelling(includer)))
        is_clear = len(paths) == 1 or (len(paths) < _MAX_LOOKED_AT and len(set(map(scanning.content, paths))) == 1)
        return paths[0] if is_clear else None

    def launchers_of(self, source: SourceFile, kernel: Kernel, *, waits: bool) -> Iterator[tuple[SourceFile, Kernel]]:
        """The other files that launch the kernel, each with the kernel as it sees it. The nearest come first."""
        index = self._index(source.texts, waits=waits)
        if index is None:
            return
        own, home = index.listing.spelling(source.path), index.listing.spelling(kernel.path)
        owner, definers = source.owner_of(kernel.path) or source, index.defining_kernel(kernel.name)
        # The index misses the prototypes of a kernel whose `__global__` is a macro's.
        declarers = index.declaring_kernel(kernel.name) if home in definers else index.mentioning(kernel.name, home)
        reach = index.compiled_with([home, *declarers]) - (set(definers) - {home})
        names = index.names_for(kernel.name, home, reach.__contains__) if reach != {own} else {}
        paths = (path for path in islice(names, _MAX_LOOKED_AT) if path != own and _uses(index, path, names[path]))
        for path in islice(paths, MAX_LAUNCHING_FILES):
            other = self._beside(source, path)
            seen = seen_from(other, kernel) if other else None
            is_bound = home in nearest([home, *definers], path) and not _is_private(owner, kernel)
            if other and not seen and is_bound and _only_declares(other, kernel):
                other, seen = _linked(other, (owner,)), kernel
            if other and seen and other.launches_of(seen):
                yield other, seen

    def callers_of(self, source: SourceFile, function: str) -> tuple[SourceFile, ...]:
        index = self._index(source.texts, waits=False)
        if index is None or function == "main":
            return ()
        home = index.listing.spelling(source.path)
        others = [path for path in index.mentioning(function, home)[:_MAX_LOOKED_AT] if path != home]
        definers = [path for path in others if scanning.defines_function(index.code(path), function)]
        paths = [path for path in others if path not in definers and home in nearest([home, *definers], path)]
        callers = []
        for path in islice((each for each in paths if _uses(index, each, [function])), MAX_CALLING_FILES):
            other = self._beside(source, path)
            if other and other.view_of(source.path):
                callers.append(other)
            elif other and other.declares_function(function):
                callers.append(_linked(other, (source,)))
        return tuple(callers)

    def _index(self, texts: Mapping[str, str], *, waits: bool) -> Index | None:
        waits |= self.waits
        is_in_reach = waits or is_cached(self.root) or is_small(self.root)
        return index_of(self.listing, texts, waits=waits) if is_in_reach else None

    def _alone(self, path: str, texts: Mapping[str, str]) -> SourceFile:
        flags = build_flags(self.flags_for(path), self.architecture)
        recent, key = _recently_read(path), (self, dict(texts), flags)
        source = next((each for its_key, each in recent if its_key == key and not each.is_stale), None)
        source = source or SourceFile.among(path, dict(texts), flags, self)
        recent[:] = [(key, source), *(each for each in recent if each[0] != key)][:2]
        return source

    def _beside(self, source: SourceFile, path: str) -> SourceFile | None:
        """Another file, with the same texts in force. None if it is past a limit."""
        try:
            return source.view_of(path) or self.open(path, source.texts)
        except InputError:
            return None

    def _in_context(self, path: str, texts: Mapping[str, str], index: Index | None) -> SourceFile:
        contexts = index.contexts(index.listing.spelling(path))[:MAX_CONTEXTS] if index else []
        for context in contexts if contexts and not is_built_alone(path, self.root) else ():
            with suppress(InputError):
                if view := self._alone(context, texts).view_of(path):
                    return view
        return self._alone(path, texts)

    def _definers(self, source: SourceFile, index: Index) -> Iterator[SourceFile]:
        """The files that define the kernels that it only declares, and give its `extern const` names their values."""
        own = index.listing.spelling(source.path)
        choices = [index.defining_kernel(name) for name in sorted(source.external_kernels)]
        for name in sorted(source.external_constants):
            paths = index.mentioning(name, own)[:_MAX_LOOKED_AT]
            choices.append([path for path in paths if scanning.defines_constant(index.code(path), name)])
        clear = dict.fromkeys(closest[0] for paths in choices if len(closest := nearest(paths, own)) == 1)
        for path in islice((each for each in clear if not source.view_of(each)), MAX_LAUNCHING_FILES):
            with suppress(InputError):
                definer = self._in_context(path, source.texts, index)
                called = [each for each in definer.kernels if each.name in source.external_kernels]
                if not any(_is_private(definer, each) for each in called):
                    yield definer


def seen_from(source: SourceFile, kernel: Kernel) -> Kernel | None:
    """The same definition, as a file that is compiled with it has it."""
    home = (source.owner_of(kernel.path) or source).view_of(kernel.path)
    place = kernel.name, kernel.name_node.start_byte
    return (
        next((each for each in home.kernels if (each.name, each.name_node.start_byte) == place), None) if home else None
    )


@lru_cache(maxsize=MAX_LAUNCHING_FILES + 4)
def _recently_read(_path: str) -> list[tuple[object, SourceFile]]:
    """Few for each path, since every keystroke makes a new one, and a long file takes tens of megabytes."""
    return []


def _linked(source: SourceFile, others: tuple[SourceFile, ...]) -> SourceFile:
    return _linked_once(source, others) if others else source


_linked_once = lru_cache(maxsize=MAX_LAUNCHING_FILES)(SourceFile.linked_to)


def _uses(index: Index, path: str, names: list[str]) -> bool:
    code = index.code(path)
    return any(scanning.uses_function(code, name) for name in names)


def _only_declares(source: SourceFile, kernel: Kernel) -> bool:
    defined = (each.qualified_name for file in (source, *source.headers) for each in file.kernels)
    return source.declares_function(kernel.name) and kernel.qualified_name not in defined


def _is_private(source: SourceFile, kernel: Kernel) -> bool:
    home = source.view_of(kernel.path) or source
    head = home.data[kernel.span[0] : kernel.name_node.start_byte].decode(errors="replace")
    return any(token.text == "static" for token in tokenize(home.expand(head, kernel.span[0])))
