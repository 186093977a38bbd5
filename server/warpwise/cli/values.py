"""The values that options take."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable


def _number(text: str, wanted: str, is_valid: Callable[[float], bool]) -> int | float:
    for parse in (int, float):
        try:
            value: int | float = parse(text)
        except ValueError:
            continue
        if abs(value) < 2**64 and is_valid(value):
            return value
    raise ArgumentTypeError(f"'{text}' is not {wanted}")


def setting(text: str) -> tuple[str, int | float]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    number = _number(value, f"a number for {name}", math.isfinite)
    return name.strip(), int(number) if number == int(number) and "." not in value else number


def seconds(text: str) -> float:
    return _number(text, "a number of seconds, up to a week", lambda value: 0 < value <= 7 * 86400)


def count(text: str) -> int:
    return int(_number(text, "a whole number", lambda value: value >= 0 and value == int(value)))


def percentage(text: str) -> float:
    return _number(text.removesuffix("%"), "a percentage", lambda value: value >= 0) / 100
