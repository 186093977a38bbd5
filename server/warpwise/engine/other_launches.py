"""Whether a kernel may be launched from a file that an edit does not reach."""

from itertools import islice
from pathlib import Path

from warpwise.domain.errors import WarpwiseError
from warpwise.rewrites.rewrite import Subject
from warpwise.source.file import SourceFile, read_source
from warpwise.source.tokens import tokenize

_HEADER_SUFFIXES = (".cuh", ".h", ".hpp", ".inl")
_SOURCE_SUFFIXES = (".cu", ".cpp", ".cc", *_HEADER_SUFFIXES)
_MAX_NEIGHBOURS = 500


def files_that_may_launch(subject: Subject) -> str | None:
    """Looks at the file's own headers and at the sources in its folder."""
    path, name = Path(subject.source.path), subject.kernel.name
    if path.suffix in _HEADER_SUFFIXES:
        return "the files that include this one"
    neighbours = (each for each in path.parent.glob("*") if each.suffix in _SOURCE_SUFFIXES and each.name != path.name)
    others = {*islice(neighbours, _MAX_NEIGHBOURS), *(Path(header.path) for header in subject.source.headers)}
    return ", ".join(sorted({other.name for other in others if _uses_without_defining(other, name)})) or None


def _uses_without_defining(path: Path, kernel_name: str) -> bool:
    try:
        text = read_source(path)
        if kernel_name not in text:
            return False
        source = SourceFile(str(path), text)
        is_named = any(token.text == kernel_name for token in tokenize(text))
        return is_named and all(kernel.name != kernel_name for kernel in source.kernels)
    except WarpwiseError:
        return False
