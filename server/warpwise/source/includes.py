"""Where an `#include` leads, and what is in the file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from warpwise.source.libraries import is_foreign_header
from warpwise.source.text import Stamp, check_content, encode, identity, read_bytes, stamp_of

HeaderFinder: TypeAlias = Callable[[str, str], str | None]
"""From a header's name as written, and its includer's path, to the header's path."""

SHIMS = Path(__file__).with_name("shims")
_SHIMMED = {
    "ATen/cuda/detail/KernelUtils.h": "torch_kernel_utils.h",
    **dict.fromkeys(("torch/", "ATen/", "c10/", "THC/"), "torch.h"),
}


def shim_for(name: str) -> str | None:
    """Our own declarations stand in for PyTorch's headers, whether or not it is installed."""
    return next((str(SHIMS / shim) for start, shim in _SHIMMED.items() if name.startswith(start)), None)


class Includes:
    """The files of one unit. Each has one path, however the directives spell it."""

    def __init__(self, texts: Mapping[str, str], folders: tuple[str, ...], finder: HeaderFinder | None) -> None:
        self.found: dict[str, str] = {}
        """The headers that no flag led to, by their names as written."""
        self.stamps: dict[str, Stamp] = {}
        """Of the files that were read from disk."""
        self._paths = {identity(path): path for path in texts}
        self._texts = texts
        self._folders = folders
        self._finder = finder

    def path_of(self, path: str) -> str:
        return self._paths.setdefault(identity(path), path)

    def content(self, path: str) -> bytes:
        if path not in self._texts:
            self.stamps[path] = stamp_of(path)
            return read_bytes(Path(path))
        data = encode(self._texts[path])
        check_content(data, path)
        return data

    def find(self, operand: str, includer: str) -> str | None:
        """`operand` has its quotes or angle brackets."""
        name, is_quoted = operand[1:-1].replace("\\", "/"), operand.startswith('"')
        if is_quoted and (path := self._in_folder(str(Path(includer).parent), name)):
            return path
        if shim := shim_for(name):
            return shim
        is_foreign = is_foreign_header(name)
        for folder in self._folders if is_quoted or not is_foreign else ():
            if path := self._in_folder(folder, name):
                return path
        if self._finder and not is_foreign and (path := self._finder(name, includer)):
            self.found[name] = self.path_of(path)
            return self.found[name]
        return None

    def _in_folder(self, folder: str, name: str) -> str | None:
        # `os.path` is used as it never raises.
        path = os.path.normpath(Path(folder, name))
        is_there = os.path.isfile(path) or ("\0" not in path and identity(path) in self._paths)  # noqa: PTH113
        is_toolkit = is_there and os.path.isfile(Path(folder, "cuda_runtime_api.h"))  # noqa: PTH113
        return self.path_of(path) if is_there and not is_toolkit else None
