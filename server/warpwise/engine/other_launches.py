"""Whether a kernel may be launched from a file that an edit does not reach."""

import os
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from warpwise.domain.errors import WarpwiseError
from warpwise.rewrites.leftovers import is_header
from warpwise.rewrites.rewrite import Subject
from warpwise.rewrites.variables import code_of
from warpwise.source.file import SourceFile, read_source
from warpwise.source.tokens import tokenize

_SOURCE_SUFFIXES = frozenset({".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc"})
_MAX_FILES = 20_000
_MOST_NAMED = 3


def files_that_may_launch(subject: Subject, workspace: str | None) -> str | None:
    """Looks through the file's git checkout, else the workspace that holds it, else its folder."""
    path, name = Path(subject.source.path).absolute(), subject.kernel.name
    if is_header(code_of(subject.source)):
        return "the files that include this one"
    roots = [folder for folder in path.parents if (folder / ".git").exists()]
    roots += [folder for folder in path.parents if workspace and folder == Path(workspace).absolute()]
    root = next(iter(roots), path.parent)
    files = list(islice(_files_under(root), _MAX_FILES + 1)) if root != root.parent else []
    others = {*files, *(Path(header.path).absolute() for header in subject.source.headers)} - {path}
    users = sorted(os.path.relpath(each, root) for each in others if _may_launch(each, name, path))
    if users:
        return ", ".join(users[:_MOST_NAMED]) + " and more" * (len(users) > _MOST_NAMED)
    return f"other files (there are over {_MAX_FILES:,} to look through)" if len(files) > _MAX_FILES else None


def _files_under(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [each for each in subfolders if not each.startswith(".") and each != "node_modules"]
        yield from (Path(folder, name) for name in names)


def _may_launch(other: Path, name: str, home: Path) -> bool:
    """It launches, declares or includes a kernel of that name, and has no definition of its own."""
    try:
        text = read_source(other) if other.suffix in _SOURCE_SUFFIXES else ""
        if name not in text:
            return False
        words = [token.text for token in tokenize(text)]
        is_launched = any(word == name and after.startswith("<") for word, after in pairwise(words))
        is_declared = any(name in words[at : at + 16] for at, word in enumerate(words) if word == "__global__")
        if not (is_launched or is_declared or (name in words and home.name in text)):
            return False
        source = SourceFile(str(other), text)
        elsewhere = (each for each in (source, *source.headers) if Path(each.path).resolve() != home.resolve())
        return not any(kernel.name == name for each in elsewhere for kernel in each.kernels)
    except WarpwiseError:
        return False
