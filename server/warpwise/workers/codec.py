"""msgpack for warpwise's own frozen dataclasses and errors."""

from dataclasses import fields, is_dataclass
from importlib import import_module
from io import RawIOBase
from typing import Any

import msgpack

from warpwise.domain.errors import WarpwiseError

_INSTANCE, _TUPLE = 1, 2


def name_of(definition: Any) -> str:
    return f"{definition.__module__}:{definition.__name__}"


def resolve(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


def pack(value: object) -> bytes:
    # surrogateescape carries source bytes that are not UTF-8 through unchanged.
    packed: bytes = msgpack.packb(value, default=_extend, strict_types=True, unicode_errors="surrogateescape")
    return packed


def unpacker(stream: RawIOBase | None = None) -> msgpack.Unpacker:
    return msgpack.Unpacker(
        stream, ext_hook=_restore, strict_map_key=False, unicode_errors="surrogateescape", max_buffer_size=0
    )


def _extend(value: object) -> object:
    if is_dataclass(value):
        values = [getattr(value, field.name) for field in fields(value)]
        return msgpack.ExtType(_INSTANCE, pack([name_of(type(value)), values]))
    if isinstance(value, WarpwiseError):
        return msgpack.ExtType(_INSTANCE, pack([name_of(type(value)), list(value.args)]))
    if isinstance(value, tuple):
        return msgpack.ExtType(_TUPLE, pack(list(value)))
    if isinstance(value, float):
        return float(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent to or from a worker")


def _restore(code: int, data: bytes) -> object:
    items = msgpack.unpackb(data, ext_hook=_restore, strict_map_key=False, unicode_errors="surrogateescape")
    if code == _TUPLE:
        return tuple(items)
    name, values = items
    return resolve(name)(*values)
