"""The declaration of a PTX variable or parameter, with its initialiser."""

import re
from math import prod

import numpy as np

from warpwise.emulator.instruction import FloatBits, Symbol, Variable
from warpwise.emulator.operands import parse_number
from warpwise.emulator.values import PTX_DTYPES

_SPACES = ("param", "shared", "local", "const", "global")
_DECLARATOR = re.compile(r"([\w$%]+)\s*((?:\[\d*\]\s*)*)$")
_POINTER = re.compile(r"(?:0x(?P<mask>FF0*)\()?(?:generic\()?(?P<name>[A-Za-z_$][\w$]*)\)?(?:\+(?P<offset>\d+))?\)?")


def parse_variable(text: str) -> Variable:
    """Raises ValueError or IndexError on malformed text."""
    declaration, has_initialiser, initialiser = text.partition("=")
    words = re.findall(r"\.(\w+)", declaration)
    space = min(set(words) & set(_SPACES), key=words.index)
    element_bytes = next((PTX_DTYPES[word].itemsize for word in words if word in PTX_DTYPES), 8)
    lanes = next((int(word[1:]) for word in words if word in ("v2", "v4")), 1)
    name, extents = _DECLARATOR.findall(declaration.strip())[0]
    size = element_bytes * lanes * prod(int(extent or 0) for extent in re.findall(r"\[(\d*)\]", extents))
    if not has_initialiser:
        return Variable(name, space, size)
    initial, pointers = _initial_bytes(re.findall(r"[^\s,{}]+", initialiser), element_bytes)
    return Variable(name, space, max(size, len(initial)), initial, pointers)


def _initial_bytes(items: list[str], element_bytes: int) -> tuple[bytes, tuple[tuple[int, Symbol], ...]]:
    data = bytearray()
    pointers = []
    for item in items:
        if pointer := _POINTER.fullmatch(item):
            # In a byte array a pointer is spelled byte by byte, each under a mask; the lowest stands for all.
            if pointer["mask"] in (None, "FF"):
                pointers.append((len(data), Symbol(pointer["name"], int(pointer["offset"] or 0))))
            data += bytes(element_bytes)
        elif isinstance(number := parse_number(item), float):
            data += np.array(number, f"f{element_bytes}").tobytes()
        else:
            bits = number.bits if isinstance(number, FloatBits) else number
            data += (bits % 256**element_bytes).to_bytes(element_bytes, "little")
    return bytes(data), tuple(pointers)
