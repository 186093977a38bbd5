"""A quick look at a file, to tell which of thousands are worth the preprocessor. It may see more than is there."""

import re
from pathlib import Path
from typing import NamedTuple

from warpwise.domain.errors import InputError
from warpwise.source.text import decode, encode, read_bytes

_NAME_BYTES = bytes(byte if chr(byte).isalnum() or byte >= 128 or byte in b"_$" else ord(" ") for byte in range(256))
_INCLUDE = re.compile(rb'\#[ \t]*include[ \t]*["<]([^">\n]{1,500})[">]')
_NOT_CODE = re.compile(rb"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])'""", re.DOTALL)
_PARAMETERS = rb"\s*+\((?:[^;{}()]++|\([^;{}()]*+\))*+\)\s*+"
_KERNEL = re.compile(rb"__global__[^;{}]{0,300}?\b(?!__)(\w++)" + _PARAMETERS + rb"([;{])")
_DEFINE = re.compile(rb"\#[ \t]*define[ \t]+(\w+)((?:\\[ \t\r]*\n|[^\n])*+)")
_TYPE_END = rb"(?:\b(?!(?:return|else|do)\b)\w++\s++|[\w>]\s*+[*&]\s*+|::)"


class Summary(NamedTuple):
    includes: tuple[str, ...] = ()
    names: bytes = b""
    """Each name in the text once, between spaces. Launches, calls and constants are looked up through these."""
    kernels: tuple[str, ...] = ()
    prototypes: tuple[str, ...] = ()
    """Of kernels."""


def content(path: str) -> bytes:
    """Empty for a file that could not be analysed."""
    try:
        return read_bytes(Path(path))
    except InputError:
        return b""


def summarise(data: bytes) -> Summary:
    includes = (decode(name).replace("\\", "/") for name in _INCLUDE.findall(data))
    names = [name for name in set(data.translate(_NAME_BYTES).split()) if name[0] > ord("9")]
    found = _KERNEL.findall(code_in(data)) if b"__global__" in data else []
    kernels, prototypes = (tuple({decode(name) for name, end in found if end == each}) for each in (b"{", b";"))
    return Summary(tuple(dict.fromkeys(includes)), b" ".join((b"", *names, b"")), kernels, prototypes)


def code_in(data: bytes) -> bytes:
    """Without comments and literals."""
    return _NOT_CODE.sub(b" ", data)


def _places(code: bytes, name: str) -> list[tuple[bytes, int]]:
    """For each use of the name, what comes just before it and where it ends."""
    uses = re.finditer(re.escape(encode(name)) + rb"\b", code)
    places = [(code[max(use.start() - 80, 0) : use.start()], use.end()) for use in uses]
    return [(before, end) for before, end in places if not before[-1:].translate(_NAME_BYTES).strip()]


def _is_declared(code: bytes, before: bytes, end: int, ending: bytes) -> bool:
    is_after_type = re.search(_TYPE_END + rb"\Z", before) and (ending != b";" or not before.endswith(b"::"))
    return bool(is_after_type and re.compile(_PARAMETERS + rb"(?:(?:const|noexcept)\s*)*" + ending).match(code, end))


def defines_function(code: bytes, name: str) -> bool:
    return any(_is_declared(code, before, end, rb"\{") for before, end in _places(code, name))


def macros_using(code: bytes, name: str) -> list[str]:
    return [decode(macro) for macro, body in _DEFINE.findall(code) if _places(body, name)]


def uses_function(code: bytes, name: str) -> bool:
    """In any way but to declare it, define it, or make a macro of it."""
    code = _DEFINE.sub(b"", code)
    places = _places(code, name)
    return any(not any(_is_declared(code, *place, ending) for ending in (b";", rb"\{")) for place in places)


def launches(code: bytes, name: str) -> bool:
    return any(code[end : end + 80].lstrip().startswith(b"<") for _, end in _places(code, name))


def defines_constant(code: bytes, name: str) -> bool:
    has_value = re.compile(rb"\s*=[^=]").match
    return any(has_value(code, end) and b"const" in before.rpartition(b";")[2] for before, end in _places(code, name))
