"""The flags of one file, gathered from its project."""

import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import BuildFlags
from warpwise.project.arguments import Flag, Kind, is_define, read_arguments, split_command
from warpwise.project.compile_commands import FILE_NAME, Database, database_at
from warpwise.project.listing import absolute, checkout_of
from warpwise.project.scanning import content
from warpwise.source.text import decode

_BUILD_FOLDERS = ("build", "build*", "cmake-build-*", "build/*", "out/build/*")
_PROJECT_KEYS: dict[str, Kind] = {"defines": "-D", "include_dirs": "-I"}


def project_flags(path: str, root: str) -> list[Flag]:
    """In rising precedence. Each kind of file is taken from the nearest folder upwards that has one."""
    path = absolute(path)
    databases = _databases(path, root)
    listed = next((flags for each in databases if (flags := each.flags(path)) is not None), None)
    if listed is None:
        listed = databases[0].nearest_flags(path) if databases else []
    return [*listed, *_plain_flags(path), *_project_file_flags(path)]


def is_built_alone(path: str, root: str) -> bool:
    return any(each.flags(absolute(path)) is not None for each in _databases(absolute(path), root))


def in_force(flags: Sequence[Flag]) -> list[Flag]:
    """Without those that a later one overrides. Of the folders, those of a later origin are searched first."""
    latest: dict[tuple[str, str], Flag] = {}
    for flag in flags:
        name = flag.value if flag.kind in ("-I", "-include") else flag.value.partition("=")[0]
        latest["-D" if flag.kind == "-U" else flag.kind, name] = flag
    origins = list(dict.fromkeys(flag.origin for flag in flags))
    folders = sorted((each for each in latest.values() if each.kind == "-I"), key=lambda it: -origins.index(it.origin))
    return [*(each for each in latest.values() if each.kind not in ("-I", "-U")), *folders]


def build_flags(flags: Sequence[Flag], architecture: str) -> BuildFlags:
    def values(kind: Kind) -> tuple[str, ...]:
        return tuple(flag.value for flag in flags if flag.kind == kind)

    return BuildFlags(values("-D"), values("-I"), architecture, values("-include"), values("option"))


def _databases(path: str, root: str) -> list[Database]:
    """Those of the nearest folder that has any, up to the top of the workspace or of the checkout."""
    top = min(root, checkout_of(path) or root, key=len)
    for folder in Path(path).parents:
        if found := list(dict.fromkeys(_database_paths(folder))):
            return [database_at(each) for each in found[:4]]
        if str(folder) == top:
            break
    return []


def _database_paths(folder: Path) -> Iterator[str]:
    try:
        places = [folder, *(each for pattern in _BUILD_FOLDERS for each in sorted(folder.glob(pattern)))]
    except OSError:
        places = [folder]
    return (str(place / FILE_NAME) for place in places if os.path.isfile(place / FILE_NAME))  # noqa: PTH113


def _nearest_file(path: str, name: str) -> tuple[Path, str] | None:
    file = next((folder / name for folder in Path(path).parents if os.path.isfile(folder / name)), None)  # noqa: PTH113
    return (file, decode(content(str(file))).removeprefix("\ufeff")) if file else None


def _beside(file: Path, path: str) -> str:
    return os.path.normpath(file.parent / path.replace("\\", "/"))


def _plain_flags(path: str) -> list[Flag]:
    """`compile_flags.txt` has an argument a line, though people also write `-I include`."""
    if not (found := _nearest_file(path, "compile_flags.txt")):
        return []
    file, text = found
    words = []
    for line in filter(None, map(str.strip, text.splitlines())):
        first, *rest = split_command(line, is_windows=True)
        is_pair = first in ("-I", "-D", "-U", "-isystem", "-include") and rest
        words += [first, " ".join(rest)] if is_pair else [line]
    return read_arguments(words, str(file), lambda each: _beside(file, each))


def _project_file_flags(path: str) -> Iterator[Flag]:
    if not (found := _nearest_file(path, "warpwise.toml")):
        return
    file, text = found
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError):
        return  # The reader of specs reports it, with its line.
    for key, kind in _PROJECT_KEYS.items():
        values = table.get(key, [])
        line = next((at for at, each in enumerate(text.split("\n"), 1) if each.lstrip().startswith(key)), None)
        if not isinstance(values, list) or not all(isinstance(each, str) and each.isprintable() for each in values):
            raise InputError(f"`{key}` must be a list of strings", str(file), line)
        for value in values:
            if kind == "-D" and not is_define(value):
                raise InputError(f"in `defines`, {value!r} is not of the form NAME or NAME=VALUE", str(file), line)
            yield Flag(kind, value if kind == "-D" else _beside(file, value), str(file))
