"""Has the compiler write the types of a kernel's parameters and variables into the PTX, and reads them back."""

import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from warpwise.domain.kernel import DeviceVariable, ParameterType
from warpwise.domain.launch import TYPE_BYTES, ValueType

_TABLE = re.compile(r"^.*\b__ww_types\[\d+\] = \{([^}]*)\};\n", re.MULTILINE)
_VARIABLE = re.compile(r"^[ \t]*(?:\.\w+ )*?\.(const|global) [^;=\n]*?([\w$]+)(?:\[\d+\])*;", re.MULTILINE)
_VALUE_TYPES: tuple[ValueType | None, ...] = (None, *get_args(ValueType))


def table_definition(kernel: str, variables: Sequence[str]) -> str:
    types = ", ".join((f"decltype(&{kernel})", *(f"decltype(::{name})" for name in variables)))
    return f"__device__ __ww::table<{types}> __ww_types{{}};\n"


def take_table(ptx: str) -> tuple[str, list[ParameterType]]:
    """The PTX without the table, and the table's rows."""
    match = _TABLE.search(ptx)
    assert match, "the type table is missing from the PTX"
    rows = struct.iter_unpack("<5Q", bytes(int(byte) for byte in match[1].split(",")))
    types = [
        ParameterType(size, _VALUE_TYPES[code], bool(is_pointer), bool(is_read_only), pointee_bytes)
        for size, code, is_pointer, is_read_only, pointee_bytes in list(rows)[:-1]
    ]
    return ptx[: match.start()] + ptx[match.end() :], types


def as_parameter(row: ParameterType) -> ParameterType:
    """A vector passed by value is a struct, not a scalar."""
    is_vector = not row.is_pointer and row.value_type and TYPE_BYTES[row.value_type] != row.size_bytes
    return replace(row, value_type=None) if is_vector else row


def read_variables(
    ptx: str, names: Sequence[str], symbols: Sequence[str], rows: Sequence[ParameterType]
) -> tuple[DeviceVariable, ...]:
    """Leaves out those that the code never mentions, and those that a constructor gave a value."""
    declarations = {match[2]: match for match in _VARIABLE.finditer(ptx)}
    variables = []
    for name, symbol, row in zip(names, symbols, rows, strict=True):
        declaration = declarations.get(symbol)
        if declaration and re.search(rf"[\s\[(]{re.escape(symbol)}[\];+),]", ptx[declaration.end() :]):
            value_type = None if row.is_pointer else row.value_type
            count = row.size_bytes // (TYPE_BYTES[value_type] if value_type else 1)
            variables.append(DeviceVariable(name, symbol, value_type, count, declaration[1] == "const"))
    return tuple(variables)
