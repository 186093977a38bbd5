"""C's arithmetic: promotions, integer widths, truncating division."""

import math
import operator
import struct
from collections.abc import Callable, Mapping
from typing import Any

from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, ValueType
from warpwise.workload.values import UNKNOWN, Number, Unknown, Value, unknown_from

_RANK: Mapping[ValueType, int] = {
    "unsigned": 1,
    "int64": 2,
    "uint64": 3,
    "half": 4,
    "bfloat16": 4,
    "float": 5,
    "double": 6,
}
_SIGNED = frozenset({"int8", "int16", "int", "int64"})
_FLOAT_MAX = 3.4028234663852886e38

COMPARISONS: Mapping[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max,
}  # fmt: skip
_BITWISE: Mapping[str, Callable[[Any, Any], Any]] = {
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift,
}  # fmt: skip


def narrow(value: int | float, type: ValueType) -> int | float:
    """The value after a conversion to the type."""
    if type == "bool":
        return int(value != 0)
    if type == "double":
        return float(value)
    if type in FLOAT_TYPES:
        if abs(value) > _FLOAT_MAX:
            return math.copysign(math.inf, value)
        return float(struct.unpack("f", struct.pack("f", value))[0])
    span = 1 << 8 * TYPE_BYTES[type]
    lowest = -span // 2 if type in _SIGNED else 0
    return (int(value) - lowest) % span + lowest


def convert(number: Number, type: ValueType) -> Number | Unknown:
    if number.type == type:
        return number
    if type not in FLOAT_TYPES and not math.isfinite(number.value):
        return Unknown(problem="a division by zero or an overflow")
    return Number(narrow(number.value, type), type, number.roots, number.steers, number.copy_of)


def common_type(left: ValueType, right: ValueType) -> ValueType:
    wider = left if _RANK.get(left, 0) >= _RANK.get(right, 0) else right
    return wider if wider in _RANK else "int"


def binary(op: str, left: Value, right: Value) -> Number | Unknown:
    if not (isinstance(left, Number) and isinstance(right, Number)):
        return unknown_from(left, right)
    is_shift = op in ("<<", ">>")
    type = common_type(left.type, "int" if is_shift else right.type)
    a = left.value if left.type == type else narrow(left.value, type)
    b = right.value if right.type == type or is_shift else narrow(right.value, type)
    roots, steers = left.roots | right.roots, left.steers | right.steers
    if op in COMPARISONS:
        return Number(int(COMPARISONS[op](a, b)), "bool", roots, steers)
    if op in _OPERATORS:
        result = _OPERATORS[op](a, b)
    elif op in ("/", "%") and b == 0 and type not in FLOAT_TYPES:
        return Unknown(problem="a division by zero")
    elif op == "/" and type in FLOAT_TYPES:
        result = a / b if b else a * math.copysign(math.inf, b)
    elif isinstance(a, float) or isinstance(b, float):
        return UNKNOWN
    elif op in ("/", "%"):
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        result = quotient if op == "/" else a - quotient * b
    elif is_shift and not 0 <= b < 8 * TYPE_BYTES[type]:
        return Unknown(problem=f"a shift by {b} bits")
    elif op in _BITWISE:
        result = _BITWISE[op](a, b)
    else:
        return UNKNOWN
    return Number(narrow(result, type), type, roots, steers)


def truth(value: Value) -> Number | Unknown:
    if isinstance(value, Number):
        return Number(int(value.value != 0), "bool", value.roots, value.steers)
    return value if isinstance(value, Unknown) else UNKNOWN


def unary(op: str, value: Value) -> Number | Unknown:
    if op == "!":
        return binary("==", truth(value), Number(0, "int"))
    if op == "~":
        return binary("^", value, Number(-1, "int"))
    return binary("*", value, Number(-1 if op == "-" else 1, "int"))
