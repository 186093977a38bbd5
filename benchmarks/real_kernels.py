"""A project's kernels, listed from the text alone, so that the list does not depend on what warpwise can read."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from warpwise.engine.requests import DEFAULT_DEVICE, Request
from warpwise.gpu.catalogue import device_named
from warpwise.source.file import read_source
from warpwise.source.tokens import Token, after_group, text_at, tokenize_lines

SUFFIXES = (".cu", ".cuh", ".h", ".hpp")


@dataclass(frozen=True)
class Listed:
    project: str
    file: str
    """Within the project."""
    name: str
    line: int

    @property
    def key(self) -> str:
        return f"{Path(self.project).name}/{self.file}:{self.line} {self.name}"


def request_for(project: str | Path, file: str | Path) -> Request:
    path = Path(project, file)
    return Request(str(path), read_source(path), device_named(DEFAULT_DEVICE), workspace=str(project))


def sources_in(project: Path) -> list[Path]:
    return sorted(path for path in project.rglob("*") if path.suffix in SUFFIXES and path.is_file())


def kernels_in(project: Path, most: int | None, seed: int) -> list[Listed]:
    """All of them, or `most` drawn by the seed."""
    kernels = [
        Listed(str(project), str(path.relative_to(project)), name.text, name.line)
        for path in sources_in(project)
        for name in _defined(path.read_bytes())
    ]
    if most is None or len(kernels) <= most:
        return kernels
    return sorted(Random(seed).sample(kernels, most), key=kernels.index)


def _defined(data: bytes) -> Iterator[Token]:
    """The name of each `__global__` function that has a body, whichever branch of an `#if` it is in."""
    lines = tokenize_lines(data, "")[0] if b"__global__" in data else []
    tokens = [token for line in lines if line[0].text != "#" for token in line]
    for start in (index for index, token in enumerate(tokens) if token.text == "__global__"):
        index, name = start + 1, None
        while text_at(tokens, index) not in ("", ";", "{", "__global__"):
            if tokens[index].text == "(" and tokens[index - 1].kind == "name":
                name = tokens[index - 1]
            index = after_group(tokens, index) if tokens[index].text == "(" else index + 1
        if name and text_at(tokens, index) == "{":
            yield name
