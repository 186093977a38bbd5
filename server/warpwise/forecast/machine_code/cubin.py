"""The parts of a cubin that hold a kernel's machine code and tie it to the PTX."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from warpwise.domain.errors import UnsupportedError

INSTRUCTION_BYTES = 16


@dataclass(frozen=True)
class Cubin:
    code: bytes
    ptx_lines: tuple[str, ...]
    """The PTX as the assembler keeps it, without its `.loc` lines."""
    origins: tuple[int, ...]
    """For each instruction, the number of the PTX line that it came from, counted from 1."""


def read_cubin(cubin: bytes, symbol: str) -> Cubin:
    sections = _sections(cubin)
    names = (f".text.{symbol}", ".nv_debug_ptx_txt", ".nv_debug_line_sass")
    if not all(name in sections for name in names):
        raise UnsupportedError(f"the cubin of `{symbol}` has no code with line information")
    code, ptx, line_table = (sections[name] for name in names)
    # A module with other kernels has a sequence of rows for each. Ours is the one that is as long as our code.
    rows = min(_sequences(line_table), key=lambda sequence: abs(max(sequence) - len(code)))
    origins, line = [], 0
    for address in range(0, len(code), INSTRUCTION_BYTES):
        line = rows.get(address, line)
        origins.append(line)
    return Cubin(code, tuple(ptx.decode(errors="replace").split("\0")), tuple(origins))


def _sections(elf: bytes) -> dict[str, bytes]:
    table, header_bytes, count, names_index = struct.unpack_from("<40xQ10xHHH", elf)
    headers = [struct.unpack_from("<I20xQQ", elf, table + index * header_bytes) for index in range(count)]
    names = elf[headers[names_index][1] :]
    return {names[name : names.index(0, name)].decode(): elf[start : start + size] for name, start, size in headers}


def _sequences(table: bytes) -> Iterator[dict[int, int]]:
    """Runs a DWARF line program. Each sequence maps addresses to lines."""
    header_bytes, step, line_base, line_range, first_special = struct.unpack_from("<6xIBxbBB", table)
    operand_counts = table[14 : 14 + first_special]
    stream = iter(table[10 + header_bytes :])
    rows: dict[int, int] = {}
    address, line = 0, 1
    for opcode in stream:
        if opcode >= first_special:
            advance, line_offset = divmod(opcode - first_special, line_range)
            address, line = address + advance * step, line + line_base + line_offset
            rows[address] = line
        elif opcode == 0:
            extended = [next(stream) for _ in range(_number(stream))]
            if extended[0] == 1:
                yield rows | {address: line}
                rows, address, line = {}, 0, 1
        elif opcode == 1:
            rows[address] = line
        elif opcode == 2:
            address += _number(stream) * step
        elif opcode == 3:
            line += _number(stream, is_signed=True)
        elif opcode == 8:
            address += (255 - first_special) // line_range * step
        else:
            for _ in range(operand_counts[opcode]):
                _number(stream)


def _number(stream: Iterator[int], is_signed: bool = False) -> int:
    """LEB128."""
    value = shift = 0
    for byte in stream:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            break
    return value - (1 << shift) if is_signed and value >> (shift - 1) else value
