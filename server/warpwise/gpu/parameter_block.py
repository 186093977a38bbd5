"""A launch's arguments as one block of bytes, which is the only form that pycuda passes on."""

import re
from collections.abc import Sequence

# After `.ptr`, an `.align` is that of the memory pointed at.
_PARAMETER = re.compile(r"\.param\s+(?:\.align\s+(\d+)|\.[a-z]+(\d+))")


def parameter_alignments(ptx: str, symbol: str) -> list[int]:
    declaration = re.search(rf"\.entry\s+{re.escape(symbol)}\s*\(([^)]*)\)", ptx)
    parameters = _PARAMETER.findall(declaration[1]) if declaration else []
    return [int(stated) if stated else int(bits) // 8 for stated, bits in parameters]


def parameter_block(arguments: Sequence[bytes], alignments: Sequence[int]) -> bytes:
    block = b""
    for argument, alignment in zip(arguments, alignments, strict=True):
        block += bytes(-len(block) % alignment) + argument
    return block
