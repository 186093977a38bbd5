"""Records as JSON.

A dataclass is an object with a key for each field. Reading checks every type, passes over keys that it does not know,
and gives a missing field its default, so a field with a default can be added without a new version.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache
from math import inf
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Buffer, Scalar, Struct
from warpwise.store.record import Record

VERSION = 1
_TAGS: Mapping[type, str] = {Scalar: "scalar", Buffer: "buffer", Struct: "struct"}
_LARGEST_INTEGER = 2**64

Value = TypeVar("Value")


def encode(value: object, without: str | None = None) -> Any:
    if is_dataclass(value):
        tag = {"is": _TAGS[type(value)]} if type(value) in _TAGS else {}
        names = [field.name for field in fields(value) if field.name != without]
        return tag | {name: encode(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    return b64encode(value).decode() if isinstance(value, bytes) else value


def decode(kind: type[Value], data: object, where: str) -> Value:
    """Raises ValueError, which names the field that is wrong."""
    return cast(Value, _decode(kind, data, where))


def encode_record(record: Record) -> dict[str, Any]:
    """Without its code, which many records share."""
    return {"path": record.kernel.path, **encode(record, without="kernel")}


def decode_record(data: object, code: CompiledKernel) -> Record:
    if not isinstance(data, dict):
        raise ValueError("`record` is not an object")
    kernel = replace(code, path=decode(str, data.get("path"), "record.path"))
    record: Record = _instance(Record, data, "record", kernel=kernel)
    measurement = record.measurement
    if not all(0 <= value < inf for value in (measurement.time_us, measurement.warm_us, measurement.spread, record.at)):
        raise ValueError("a time is negative or not finite")
    return record


def _decode(kind: Any, data: object, where: str) -> Any:
    origin, members = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        kind = next((member for member in members if _fits(member, data)), members[0])
        return _decode(kind, data, where)
    if not _fits(kind, data):
        raise ValueError(f"`{where}` cannot be {data!r:.40}")
    if isinstance(data, list):
        members = members[:1] * len(data) if ... in members else members
        return tuple(_decode(member, item, where) for member, item in zip(members, data, strict=True))
    if isinstance(data, dict) and origin is Mapping:
        return {key: _decode(members[1], item, f"{where}.{key}") for key, item in data.items()}
    if isinstance(data, dict):
        return _instance(kind, data, where)
    return b64decode(cast(str, data), validate=True) if kind is bytes else data


def _fits(kind: Any, data: object) -> bool:
    origin, members = get_origin(kind), get_args(kind)
    if origin is Literal:
        return data in members
    if origin is tuple:
        return isinstance(data, list) and (... in members or len(data) == len(members))
    if origin is Mapping:
        return isinstance(data, dict)
    if is_dataclass(kind):
        return isinstance(data, dict) and data.get("is") == _TAGS.get(cast(type, kind))
    if isinstance(data, int) and kind in (int, float):
        return abs(data) <= _LARGEST_INTEGER
    return type(data) is (str if kind is bytes else kind)


def _instance(kind: Any, data: dict[str, object], where: str, **values: object) -> Any:
    for field in fields(kind):
        if field.name in values:
            continue
        if field.name in data:
            values[field.name] = _decode(_field_types(kind)[field.name], data[field.name], f"{where}.{field.name}")
        elif field.default is MISSING and field.default_factory is MISSING:
            raise ValueError(f"`{where}.{field.name}` is missing")
    return kind(**values)


@cache
def _field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
