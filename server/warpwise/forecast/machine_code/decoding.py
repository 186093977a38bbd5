"""What a forecast needs from each machine instruction: its unit, its branch target and its scheduling.

NVIDIA does not document the encoding. These fields were read off `nvdisasm`'s listings for sm_75 to sm_120.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from warpwise.forecast.machine_code.cubin import INSTRUCTION_BYTES, Cubin

Unit: TypeAlias = Literal[
    "logic", "multiply", "wide_multiply", "fp32", "half", "fp64", "special", "wide_special", "tensor",
    "load", "store", "atomic", "shared_load", "shared_store", "shared_atomic", "local_load", "local_store",
    "constant", "shuffle", "match", "barrier", "branch", "call", "end", "other",
]  # fmt: skip

_OPCODES: Mapping[Unit, tuple[int, ...]] = {
    "logic": (
        0x02, 0x07, 0x08, 0x09, 0x0B, 0x0C, 0x10, 0x11, 0x12,  # MOV, SEL, FSEL, FMNMX, FSETP, ISETP, IADD3, LEA, LOP3
        0x13, 0x16, 0x17, 0x19, 0x1C, 0x3E, 0x45,  # IABS, PRMT, IMNMX, SHF, PLOP3, F2FP, I2FP
        0x46, 0x48,  # VIADDMNMX, VIMNMX
    ),
    "multiply": (0x24, 0x26),  # IMAD, IDP
    "wide_multiply": (0x25, 0x27),  # IMAD.WIDE, IMAD.HI
    "fp32": (0x20, 0x21, 0x23),  # FMUL, FADD, FFMA
    "half": (0x30, 0x31, 0x32),  # HADD2, HFMA2, HMUL2
    "fp64": (0x28, 0x29, 0x2A, 0x2B),  # DMUL, DADD, DSETP, DFMA
    # FLO, BREV, FCHK, F2F, F2I, I2F, FRND, MUFU, POPC
    "special": (0x100, 0x101, 0x102, 0x104, 0x105, 0x106, 0x107, 0x108, 0x109),
    "wide_special": (0x110, 0x111, 0x112, 0x113),  # F2F, F2I, I2F and FRND on 64 bits
    "tensor": (0x3C,),  # HMMA
    "load": (0x166, 0x180, 0x181, 0x1AE),  # TLD, LD, LDG, LDGSTS
    "store": (0x185, 0x186),  # ST, STG
    "atomic": (0x18A, 0x18B, 0x18E, 0x1A2, 0x1A3, 0x1A6, 0x1A8, 0x1A9),  # ATOM, RED, ATOMG
    "shared_load": (0x3B, 0x184),  # LDSM, LDS
    "shared_store": (0x188,),
    "shared_atomic": (0x18C, 0x18D),
    "local_load": (0x183,),
    "local_store": (0x187,),
    "constant": (0x182,),  # LDC
    "shuffle": (0x189,),
    "match": (0x1A1,),
    "barrier": (0x11D,),
    "branch": (0x147,),
    "call": (0x144,),
    "end": (0x14D, 0x150),  # EXIT, RET
}  # fmt: skip
_UNITS: Mapping[int, Unit] = {opcode: unit for unit, opcodes in _OPCODES.items() for opcode in opcodes}
FLOPS: Mapping[int, int] = {0x20: 1, 0x21: 1, 0x23: 2, 0x28: 1, 0x29: 1, 0x2B: 2, 0x30: 2, 0x31: 4, 0x32: 2}
"""For each thread that runs the opcode. A multiply-add is two, and those on halves work on a pair."""
_ALWAYS = 7
_NO_SCOREBOARD = 7
_IF_DIVERGED = 2
_WIDTHS = {5: 8, 6: 16}
_COPY_COMMIT, _COPY_WAIT = 0x1AF, 0x11A


class Operation(NamedTuple):
    unit: Unit
    opcode: int
    origin: int
    """Its line in the PTX."""
    is_conditional: bool
    stall: int
    """The cycles before the warp may issue again."""
    sets: int | None
    """The scoreboard that counts this result as pending."""
    awaits: int
    """A bit for each scoreboard that must be clear first."""
    target: int | None
    """The position that a branch or call goes to. None for a branch that only a diverged warp takes."""
    width_bytes: int
    """Of a load or a store."""


def decode(cubin: Cubin, compute_capability: tuple[int, int]) -> list[Operation]:
    words = (cubin.code[start : start + INSTRUCTION_BYTES] for start in range(0, len(cubin.code), INSTRUCTION_BYTES))
    return [
        _decode(int.from_bytes(word, "little"), position, origin, compute_capability)
        for position, (word, origin) in enumerate(zip(words, cubin.origins, strict=True))
    ]


def _decode(word: int, position: int, origin: int, compute_capability: tuple[int, int]) -> Operation:
    opcode = word & 0x1FF
    unit = _UNITS.get(opcode, "other")
    scoreboard, awaits = word >> 110 & 7, word >> 116 & 63
    is_conditional, target = word >> 12 & 15 != _ALWAYS, None
    if unit in ("branch", "call"):
        mode = word >> 32 & 3
        is_conditional |= mode != 0 or word >> 87 & 7 != _ALWAYS
        target = None if mode == _IF_DIVERGED else position + 1 + _jump(word, compute_capability)
    if opcode == _COPY_WAIT:
        awaits |= 1 << (word >> 44 & 7)
    return Operation(
        unit="load" if opcode == _COPY_COMMIT else unit,
        opcode=opcode,
        origin=origin,
        is_conditional=is_conditional,
        stall=word >> 105 & 15,
        sets=None if scoreboard == _NO_SCOREBOARD else scoreboard,
        awaits=awaits,
        target=target,
        width_bytes=_WIDTHS.get(word >> 73 & 7, 4),
    )


def _jump(word: int, compute_capability: tuple[int, int]) -> int:
    """In instructions. The field counts 4 bytes at a time, and from sm_90 on its low byte is kept apart."""
    high = (word >> 34 & (1 << 47) - 1) - (word >> 34 & 1 << 47)
    words = high << 8 | word >> 16 & 255 if compute_capability >= (9, 0) else high
    return words * 4 // INSTRUCTION_BYTES
