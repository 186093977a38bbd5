"""The emulator against the same expressions compiled for the host."""

import itertools

import numpy as np
import pytest

from tests.emulator.host import on_emulator, on_host
from tests.emulator.kernels import TYPES

THREADS = 1024
INTEGER_TYPES = [name for name in TYPES if "int" in name]
MODES = {"rn": "FE_TONEAREST", "rz": "FE_TOWARDZERO", "rd": "FE_DOWNWARD", "ru": "FE_UPWARD"}
IN_MODE = """
#define IN_MODE(mode, e) ({ fesetround(mode); volatile auto r = e; fesetround(FE_TONEAREST); r; })
"""


def operands(dtype, seed=0):
    """Every pair of edge values, then random values of every magnitude."""
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        edges = [0, 1, 0.5, 1.5, 2.5, 1 + info.eps, info.max, info.tiny, info.smallest_subnormal, 2.0**31, np.inf]
        edges = np.array([*edges, *(-edge for edge in edges), np.nan], dtype)
        exponents = random.integers(-1, 2, (3, THREADS)) * random.choice([3, 30], (3, THREADS))
        values = np.ldexp(random.normal(size=(3, THREADS)), exponents).astype(dtype)
    else:
        info = np.iinfo(dtype)
        edges = [0, 1, 2, 7, 31, 32, 127, info.max // 3, info.max // 2 + 1, info.max - 1, info.max]
        edges = np.concatenate([np.array(edges, dtype), ~np.array(edges, dtype)])
        values = random.integers(info.min, info.max, (3, THREADS), dtype, endpoint=True)
        values >>= random.integers(0, info.bits, values.shape).astype(dtype)
    pairs = np.array(list(itertools.product(edges, edges)), dtype).T
    values[:2, : pairs.shape[1]] = pairs
    values[2, : pairs.shape[1]] = random.choice(edges, pairs.shape[1])
    return values


def evaluate(folder, expressions, values, result_type):
    """An expression of `a`, `b` and `c` is one text for both sides, or the device's and then the host's."""
    c_type = TYPES[values.dtype.name][1]

    def body(side):
        texts = (item if isinstance(item, str) else item[side] for item in expressions)
        loads = f"typedef {c_type} T; volatile T* v = x; T a = v[i], b = v[{THREADS} + i], c = v[{2 * THREADS} + i];"
        return loads + "".join(f"y[{row * THREADS} + i] = {text};\n" for row, text in enumerate(texts))

    arrays = {"x": values.ravel(), "y": np.zeros(len(expressions) * THREADS, result_type)}
    expected = on_host(folder, body(1), THREADS, IN_MODE, **arrays)["y"].reshape(-1, THREADS)
    return on_emulator(body(0), THREADS, **arrays)["y"].reshape(-1, THREADS), expected


def assert_agree(expressions, values, agrees, actual, expected):
    firsts = [(row, int(np.argmin(agrees[row]))) for row in range(len(expressions)) if not agrees[row].all()]
    wrong = [
        f"{expressions[r]} of {values[:, c].tolist()}: {actual[r, c]!r}, not {expected[r, c]!r}" for r, c in firsts
    ]
    assert not wrong, "\n".join(wrong)


def assert_same(folder, expressions, values, result_type):
    actual, expected = evaluate(folder, expressions, values, result_type)
    bits = f"u{actual.itemsize}"
    agrees = (actual.view(bits) == expected.view(bits)) | (actual != actual) & (expected != expected)
    assert_agree(expressions, values, agrees, actual, expected)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integer_operators(tmp_path, dtype):
    bits, wide = 8 * np.dtype(dtype).itemsize, "(unsigned long long)"
    unsigned = f"({TYPES['u' + dtype.removeprefix('u')][1]})"
    expressions = [
        *(f"(T)({wide}a {operator} b)" for operator in "+-*&|^"),
        *(f"a {operator} b" for operator in ("<", "<=", "==", "!=", ">", ">=", "&&", "||")),
        *(f"b == 0 || b == (T)-1 ? 0 : a {operator} b" for operator in "/%"),
        *(f"a {operator} (T){divisor}" for operator in "/%" for divisor in (3, 8, 100)),
        *(f"({c_type})a" for name, (_, c_type) in TYPES.items() if "int" in name),
        f"(T)({wide}a * b + c)",
        f"{wide}a * b",
        f"(T)({wide}a << (b & {bits - 1}))",
        f"a >> (b & {bits - 1})",
        f"(T)({unsigned}a << 3 | {unsigned}a >> {bits - 3})",
        f"(T)({unsigned}a << (b & {bits - 1}) | {unsigned}a >> (-{wide}b & {bits - 1}))",
        f"(T)-{wide}a",
        "(T)~a",
        "a >> 3 & 15",
        "a < b ? a : b",
        "a > b ? a : c",
    ]
    assert_same(tmp_path, expressions, operands(dtype), np.int64)


def ptx(name, first, second):
    operands = f'"=r"(d) : "r"((int)({first})), "r"((int)({second}))'
    return f'[&] {{ unsigned d; asm("{name} %0, %1, %2;" : {operands}); return d; }}()'


def test_integer_intrinsics(tmp_path):
    pair = "((unsigned long long)(unsigned)b << 32 | (unsigned)a)"
    four = "+".join(f"(signed char)(a >> {s}) * (signed char)(b >> {s})" for s in (0, 8, 16, 24))
    permuted = "|".join(f"({pair} >> 8 * (c >> {4 * n} & 7) & 255) << {8 * n}" for n in range(4))
    expressions = [
        ("__popcll(a)", "__builtin_popcountll(a)"),
        ("__popc(a)", "__builtin_popcount(a)"),
        ("__clzll(a)", "a ? __builtin_clzll(a) : 64"),
        ("__clz(a)", "(int)a ? __builtin_clz(a) : 32"),
        ("__ffsll(a)", "__builtin_ffsll(a)"),
        ("__ffs(a)", "__builtin_ffs(a)"),
        ("__brev(a)", "({ unsigned r = 0; for (int n = 0; n < 32; n++) r |= (a >> n & 1) << 31 - n; r; })"),
        ("__mulhi(a, b)", "(long long)(int)a * (int)b >> 32"),
        ("__umulhi(a, b)", "(unsigned long long)(unsigned)a * (unsigned)b >> 32"),
        ("__mul64hi(a, b)", "(__int128)a * b >> 64"),
        ("__umul64hi(a, b)", "(unsigned __int128)(unsigned long long)a * (unsigned long long)b >> 64"),
        ("__mul24(a, b)", "((int)a << 8 >> 8) * ((int)b << 8 >> 8)"),
        ("__umul24(a, b)", "(unsigned)((a & 0xFFFFFF) * (b & 0xFFFFFF))"),
        ("__hadd((int)a, (int)b)", "(long long)(int)a + (int)b >> 1"),
        ("__sad(a, b, c)", "(unsigned)(llabs((long long)(int)a - (int)b) + c)"),
        ("__funnelshift_l(a, b, c)", f"{pair} << (c & 31) >> 32"),
        ("__funnelshift_rc(a, b, c & 63)", f"(unsigned)({pair} >> ((c & 63) < 32 ? c & 63 : 32))"),
        ("__byte_perm(a, b, c)", permuted),
        ("__dp4a((int)a, (int)b, (int)c)", f"(int)({four} + c)"),
        (ptx("bmsk.clamp.b32", "a & 63", "b & 63"), "(unsigned)((1ull << (b & 63)) - 1 << (a & 63))"),
        (ptx("szext.wrap.s32", "a", "b"), "(unsigned)(b & 31 ? (int)a << (-b & 31) >> (-b & 31) : 0)"),
        ("__vadd2(a, b)", "(unsigned)((a + b & 0xFFFF) | (a >> 16) + (b >> 16) << 16)"),
    ]
    assert_same(tmp_path, expressions, operands(np.int64), np.int64)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ieee_arithmetic_in_every_rounding_mode(tmp_path, dtype):
    letter, fma = ("f", "fmaf") if dtype == "float32" else ("d", "fma")
    forms = {"add": "a + b", "sub": "a - b", "mul": "a * b", "div": "a / b", "sqrt": "sqrt(a)", "rcp": "1 / a"}
    expressions = [
        (f"__{letter}{name}_{mode}({'a, b' if 'b' in text else 'a'})", f"IN_MODE({macro}, {text})")
        for name, text in forms.items()
        for mode, macro in MODES.items()
    ]
    # A product of doubles at the very ends of their range is rounded before it is added.
    extreme = "a && b && isfinite(a) && isfinite(b) && fmax(fabs(logb(a)), fabs(logb(b))) > 1000 ? 0 :"
    expressions += [
        (f"{extreme} __{fma}_{mode}(a, b, c)", f"{extreme} IN_MODE({macro}, fma(a, b, c))")
        for mode, macro in MODES.items()
    ]
    expressions += [f"{name}(a)" for name in ("floor", "ceil", "trunc", "rint", "round", "fabs", "logb", "-")]
    expressions += [f"{name}(a, b)" for name in ("copysign", "fmod", "remainder", "fdim", "nextafter")]
    expressions += [f"a == b ? 0 : {name}(a, b)" for name in ("fmin", "fmax")]
    expressions += [f"(bool){name}(a)" for name in ("isnan", "isinf", "isfinite", "signbit")]
    expressions += [f"{no}(a {operator} b)" for operator in ("<", "<=", "==", ">", ">=") for no in ("", "!")]
    assert_same(tmp_path, expressions, operands(dtype), dtype)


def test_fused_multiply_add_keeps_what_the_product_loses(tmp_path):
    values = np.random.default_rng(1).normal(size=(3, THREADS))
    values[2] = -values[0] * values[1]
    assert_same(tmp_path, ["fma(a, b, c)", "fmaf(a, b, c)"], values, np.float64)


def test_integers_to_floats_in_every_rounding_mode(tmp_path):
    sources = {"int": "int", "uint": "unsigned", "ll": "long long", "ull": "unsigned long long"}
    expressions = [
        (f"__{source}2{target}_{mode}(a)", f"IN_MODE({macro}, ({target})({c_type})a)")
        for (source, c_type), target, (mode, macro) in itertools.product(
            sources.items(), ("float", "double"), MODES.items()
        )
        if target == "float" or "ll" in source
    ]
    assert_same(tmp_path, [*expressions, "(double)(int)a", "(float)(short)a"], operands(np.int64), np.float64)


def test_doubles_to_floats_in_every_rounding_mode(tmp_path):
    expressions = [(f"__double2float_{mode}(a)", f"IN_MODE({macro}, (float)a)") for mode, macro in MODES.items()]
    assert_same(tmp_path, expressions, operands(np.float64), np.float32)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_to_integers_saturate(tmp_path, dtype):
    roundings = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}
    expressions = []
    for target, name in {"int": "int32", "uint": "uint32", "ll": "int64", "ull": "uint64"}.items():
        low, high, cast = f"{np.iinfo(name).min}.0L", f"{np.iinfo(name).max}.0L", TYPES[name][1]
        for mode, function in roundings.items():
            # The PTX ISA turns NaN into the top bit alone, or into 0 if neither type has 64 bits.
            for_nan = f"1ull << {name[-2:]} - 1" if "64" in dtype + name else "0"
            host = f"a != a ? ({cast})({for_nan}) : ({cast})fminl(fmaxl({function}(a), {low}), {high})"
            expressions.append((f"__{TYPES[dtype][1]}2{target}_{mode}(a)", host))
    assert_same(tmp_path, expressions, operands(dtype), np.int64)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_math_functions_are_within_a_few_units(tmp_path, dtype):
    names = "exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh cbrt erf erfc"
    expressions = [(f"{name}(a)", f"{name}l(a)") for name in names.split()]
    expressions += [(f"{name}(a, b)", f"{name}l(a, b)") for name in ("pow", "atan2", "hypot")]
    expressions += [("rsqrt(a)", "1 / sqrtl(a)")]
    values = operands(dtype)
    actual, expected = evaluate(tmp_path, expressions, values, dtype)
    info = np.finfo(dtype)
    # Infinity is one unit past the largest number.
    clipped = [np.clip(side / 2, -info.max / 2, info.max / 2) for side in (actual, expected)]
    agrees = np.isclose(*clipped, 5 * info.eps, 5 * info.smallest_subnormal, equal_nan=True)
    assert_agree(expressions, values, agrees, actual, expected)
