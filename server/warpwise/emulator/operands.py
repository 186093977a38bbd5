"""The operands of one PTX instruction."""

import re
from collections.abc import Iterator, Mapping

from warpwise.emulator.instruction import SINK, Address, FloatBits, Negated, Operand, Symbol

_TOKEN = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?|-?\d\w*|[\w$%][\w$.]*|\S")
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_NAMED_CONSTANTS = {"WARP_SZ": 32}


def parse_operands(text: str, names: Mapping[str, Operand]) -> tuple[Operand, ...]:
    """`names` resolves the registers and variables in scope. Raises ValueError on malformed text."""
    return _sequence(iter(_TOKEN.findall(text)), None, names)


def parse_number(token: str) -> int | float | FloatBits:
    digits = token.removeprefix("-")
    if digits[:2].lower() in ("0f", "0d"):
        size = 4 if digits[1] in "fF" else 8
        return FloatBits(int(digits[2:], 16) ^ (digits != token) << (8 * size - 1), size)
    if "." in token:
        return float(token)
    is_octal = digits[0] == "0" and digits.isdigit()
    return int(token.rstrip("U"), 8 if is_octal else 0)


def _sequence(tokens: Iterator[str], closer: str | None, names: Mapping[str, Operand]) -> tuple[Operand, ...]:
    items: list[Operand] = []
    for token in tokens:
        if token == closer:
            break
        if token == "|":
            items.append((items.pop(), _atom(next(tokens, ""), names)))
        elif token == "+" or (token[0] == "-" and closer == "]" and items):
            amount = _atom(next(tokens, "") if token == "+" else token, names)
            items.append(_displaced(items.pop(), amount))
        elif token == "!":
            items.append(Negated(str(_atom(next(tokens, ""), names))))
        elif token == "[":
            items.append(_address(_sequence(tokens, "]", names)))
        elif token in _CLOSERS:
            items.append(_sequence(tokens, _CLOSERS[token], names))
        elif token != ",":
            items.append(_atom(token, names))
    return tuple(items)


def _atom(token: str, names: Mapping[str, Operand]) -> Operand:
    if token in names:
        return names[token]
    if token[0] == "-" or token[0].isdigit():
        return parse_number(token)
    if token[0] == "%" or token == SINK:
        return token
    return _NAMED_CONSTANTS.get(token) or Symbol(token)


def _displaced(base: Operand, amount: Operand) -> Operand:
    if not isinstance(amount, int):
        raise ValueError("an offset must be a number")
    if isinstance(base, Symbol):
        return Symbol(base.name, base.offset + amount)
    if isinstance(base, str | int):
        return Address(base, amount)
    raise ValueError("only a register or a name takes an offset")


def _address(items: tuple[Operand, ...]) -> Operand:
    match items:
        case (Address() as address,):
            return address
        case (Symbol(name, offset),):
            return Address(Symbol(name), offset)
        case (str() | int() as base,):
            return Address(base)
    # A texture and its coordinates, which no instruction that we run takes.
    return items
