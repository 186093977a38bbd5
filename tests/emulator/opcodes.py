"""Single PTX instructions with edge-case operands, each in a kernel of its own.

A form has $d for its result and $a, $b, $c for its operands. Its table has a row for each thread, with the raw bits of
a, b, c and d.
"""

import itertools
import re
import zlib
from collections.abc import Iterator

import numpy as np

THREADS = 512
INTEGERS = ("s16", "u16", "s32", "u32", "s64", "u64")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, 1.5, -2.5, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 65520.0, 2.0**31, -3e38, 1e19]
Form = tuple[str, ...]  # text, result type, operand types


def plain(name: str, result: str, *operands: str) -> Form:
    return f"{name} $d, " + ", ".join("$" + letter for letter in "abc"[: len(operands)]), result, *operands


def uniform(names: str, kind: str, count: int) -> Iterator[Form]:
    return (plain(f"{name}.{kind}", kind, *[kind] * count) for name in names.split())


def integer_forms() -> Iterator[Form]:
    for kind in INTEGERS:
        bits = int(kind[1:])
        yield from uniform("add sub mul.lo mul.hi div rem min max", kind, 2)
        yield from uniform("mad.lo mad.hi sad", kind, 3)
        yield from uniform("abs neg" * (kind[0] == "s"), kind, 1)
        yield plain(f"shr.{kind}", kind, kind, "small")
        yield from (plain(f"setp.{how}.{kind}", "pred", kind, kind) for how in COMPARISONS)
        yield from (plain(f"cvt.{to}.{kind}", to, kind) for to in INTEGERS if to != kind)
        if bits < 64:
            wide = f"{kind[0]}{2 * bits}"
            yield from (plain(f"mul.wide.{kind}", wide, kind, kind), plain(f"mad.wide.{kind}", wide, kind, kind, wide))
        if bits > 16:
            yield from (plain(f"bfe.{kind}", kind, kind, "small", "small"), plain(f"bfind.{kind}", "u32", kind))
    for kind in ("b16", "b32", "b64"):
        yield from (
            *uniform("and or xor", kind, 2),
            *uniform("not", kind, 1),
            plain(f"shl.{kind}", kind, kind, "small"),
        )
    for kind in ("b32", "b64"):
        yield from (plain(f"popc.{kind}", "u32", kind), plain(f"clz.{kind}", "u32", kind), *uniform("brev", kind, 1))
    yield from (
        plain(f"shf.{way}.{mode}.b32", "b32", "b32", "b32", "small") for way in "lr" for mode in ("wrap", "clamp")
    )
    yield from (plain(f"dp4a.{a}.{b}", "s32", "b32", "b32", "s32") for a in ("s32", "u32") for b in ("s32", "u32"))
    yield from (*uniform("prmt", "b32", 3), *uniform("mul24.lo add.sat", "s32", 2), *uniform("mul24.lo", "u32", 2))
    yield from (plain(f"cvt.{name}", "s32", "s32") for name in ("s32.s8", "u32.u8", "sat.u8.s32", "sat.s8.s32"))
    yield from ((f"lop3.b32 $d, $a, $b, $c, {table}", *["b32"] * 4) for table in ("0x96", "0xEA", "0x1B"))
    yield "bfi.b32 $d, $a, $b, $c, 7", "b32", "b32", "b32", "small"


def real_forms() -> Iterator[Form]:
    for kind in ("f32", "f64"):
        yield from uniform("add.rn add.rz add.rm add.rp sub.rn mul.rn mul.rz div.rn min max copysign", kind, 2)
        yield from (*uniform("fma.rn fma.rz fma.rm", kind, 3), *uniform("abs neg sqrt.rn rcp.rn rsqrt.approx", kind, 1))
        for how in (*COMPARISONS, *(how + "u" for how in COMPARISONS), "num", "nan"):
            yield plain(f"setp.{how}.{kind}", "pred", kind, kind)
        for how in ("rni", "rzi", "rmi", "rpi"):
            yield from (plain(f"cvt.{how}.{to}.{kind}", to, kind) for to in (*INTEGERS, kind))
        yield from (plain(f"cvt.{how}.{kind}.{source}", kind, source) for how in ("rn", "rz") for source in INTEGERS)
    yield from uniform("add.rn.ftz mul.rn.ftz add.rn.sat min.ftz max.NaN div.approx div.full div.approx.ftz", "f32", 2)
    yield from (*uniform("fma.rn.ftz fma.rn.sat", "f32", 3), *uniform("tanh.approx cvt.sat.f32", "f32", 1))
    for name in ("ex2", "lg2", "sin", "cos", "sqrt", "rcp"):
        yield from uniform(f"{name}.approx {name}.approx.ftz", "f32", 1)
    yield from (plain("cvt.f64.f32", "f64", "f32"), *uniform("rcp.approx.ftz", "f64", 1))
    yield from (plain(f"cvt.{how}.f32.f64", "f32", "f64") for how in ("rn", "rz", "rm", "rp"))
    for half in ("f16", "bf16"):
        for kind in (half, half + "x2"):
            yield from (*uniform("add.rn sub.rn mul.rn min max", kind, 2), *uniform("fma.rn", kind, 3))
            yield from uniform("neg abs tanh.approx", kind, 1)
        yield from (plain(f"setp.{how}.{half}", "pred", half, half) for how in COMPARISONS)
        yield from (plain(f"cvt.{how}.{half}.f32", half, "f32") for how in ("rn", "rz"))
        yield from (plain(f"cvt.f32.{half}", "f32", half), plain(f"cvt.rn.{half}x2.f32", half + "x2", "f32", "f32"))
        yield from (plain(f"cvt.rn.{half}.s32", half, "s32"), plain(f"cvt.rzi.s32.{half}", "s32", half))


def warp_forms() -> Iterator[Form]:
    for way, width in itertools.product(("up", "down", "bfly", "idx"), (32, 8)):
        control = (32 - width) << 8 | (0 if way == "up" else 31)
        yield f"shfl.sync.{way}.b32 $d, $a, $b, {control}, -1", "b32", "b32", "small"
    yield from ((f"vote.sync.{how}.pred $d, $a, -1", "pred", "pred") for how in ("all", "any", "uni"))
    yield from (("vote.sync.ballot.b32 $d, $a, -1", "b32", "pred"), ("match.any.sync.b32 $d, $a, -1", "b32", "small"))
    yield from (
        (f"redux.sync.{how}.{kind} $d, $a, -1", kind, kind) for how in ("add", "min", "max") for kind in ("s32", "u32")
    )


def width(kind: str) -> int:
    return 32 if kind in ("small", "pred") or kind.endswith("x2") else int(re.sub(r"\D", "", kind))


def operand(kind: str, position: int, random: np.random.Generator) -> np.ndarray:
    """256 rows that pair up 16 edge values, then 256 random ones."""
    if kind == "pred":
        return (random.random(THREADS) < np.repeat([0, 1, 0.5, 0.05], THREADS // 4)).astype(np.uint64)
    if kind == "small":
        return random.choice([*range(34), 63, 64, 65, 200], THREADS).astype(np.uint64)
    if kind.endswith("x2"):
        return operand(kind[:-2], position, random) | operand(kind[:-2], 2, random) << np.uint64(16)
    row, top = np.arange(256), 2 ** width(kind)
    picks = (row % 16, row // 16, random.integers(0, 16, 256))[position]
    if "f" not in kind:
        edges = [
            0,
            1,
            2,
            3,
            7,
            127,
            128,
            255,
            256,
            top // 3,
            top // 2 - 1,
            top // 2,
            top // 2 + 1,
            top - 7,
            top - 2,
            top - 1,
        ]
        rest = random.integers(0, top, 256, np.uint64) >> random.choice([0, width(kind) // 2], 256).astype(np.uint64)
        return np.concatenate([np.array(edges, np.uint64)[picks], rest])
    values = np.concatenate([np.array(REALS)[picks], random.normal(size=256) * 10.0 ** random.integers(-2, 3, 256)])
    with np.errstate(over="ignore"):
        if kind == "bf16":
            return (values.astype("f4").view("u4") >> 16).astype(np.uint64)
        return values.astype(f"f{width(kind) // 8}").view(f"u{width(kind) // 8}").astype(np.uint64)


def table_for(form: Form) -> np.ndarray:
    random, table = np.random.default_rng(zlib.crc32(form[0].encode())), np.zeros((THREADS, 4), np.uint64)
    for position, kind in enumerate(form[2:]):
        table[:, position] = operand(kind, position, random)
    return table


def ptx_for(form: Form) -> str:
    text, result, *operands = form
    lines = [".reg .b64 %row; .reg .b32 %t, %flag;", "ld.param.u64 %row, [table]; mov.u32 %t, %tid.x;"]
    lines.append("mad.wide.u32 %row, %t, 32, %row;")
    for letter, kind in zip("dabc", (result, *operands), strict=False):
        lines.append(f".reg .pred %{letter};" if kind == "pred" else f".reg .b{width(kind)} %{letter};")
    for index, (letter, kind) in enumerate(zip("abc", operands, strict=False)):
        target = "flag" if kind == "pred" else letter
        lines.append(f"ld.b{width(kind)} %{target}, [%row + {8 * index}];")
        lines += [f"setp.ne.u32 %{letter}, %flag, 0;"] * (kind == "pred")
    lines.append(text.replace("$", "%") + ";")
    lines += ["selp.u32 %flag, 1, 0, %d;"] * (result == "pred")
    lines.append(f"st.b{width(result)} [%row + 24], %{'flag' if result == 'pred' else 'd'};")
    header = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry one(.param .u64 table) {\n"
    return header + "\n".join(lines) + "\nret;\n}\n"


FORMS = [*integer_forms(), *real_forms(), *warp_forms()]
