"""Half, bfloat16 and their pairs, against exact arithmetic in doubles."""

import numpy as np
import pytest

from tests.emulator.kernels import Out, floats, run

SPELLINGS = {"half": ("__half", "cuda_fp16.h", 11), "bfloat16": ("__nv_bfloat16", "cuda_bf16.h", 8)}
both_types = pytest.mark.parametrize("name", SPELLINGS)


def rounded(values, name, direction=np.rint):
    """For values in the type's normal range."""
    fractions, exponents = np.frexp(np.asarray(values, np.float64))
    digits = SPELLINGS[name][2]
    return np.ldexp(direction(np.ldexp(fractions, digits)), exponents - digits)


def results(name, expressions, values):
    """`a`, `b` and `c` are of the type, `p` and `q` are the pairs (a, b) and (b, c), and `f` is `a` unrounded."""
    c_type, header, _ = SPELLINGS[name]
    body = f"float f = x[t]; {c_type} a = f, b = x[32 + t], c = x[64 + t]; {c_type}2 p(a, b), q(b, c);"
    body += "".join(f"y[{32 * row} + t] = (float)({text});" for row, text in enumerate(expressions))
    y = run(body, headers=[header], x=floats(values).ravel(), y=Out(32 * len(expressions), np.float32))["y"]
    return dict(zip(expressions, y.reshape(-1, 32), strict=True))


@both_types
def test_arithmetic_and_conversions(name):
    random = np.random.default_rng(0)
    values = floats(random.uniform(0.25, 4, (3, 32)) * random.choice([-1, 1], (3, 32)))
    a, b, c = rounded(values, name)
    exact = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "a / b": a / b,
        "-a": -a,
        "__habs(a)": abs(a),
        "__hfma(a, b, c)": a * b + c,
        "__hfma_relu(a, b, c)": np.maximum(a * b + c, 0),
        "__hadd_sat(a, b)": np.clip(a + b, 0, 1),
        "__hmax(a, b)": np.maximum(a, b),
        "a < b": a < b,
        "hsqrt(__habs(a))": np.sqrt(abs(a)),
        "hexp(a)": np.exp(a),
        "hfloor(a)": np.floor(a),
        "(p + q).x": a + b,
        "(p * q).y": b * c,
        "__hfma2(p, q, p).y": b * c + b,
        "__hmin2(p, q).x": np.minimum(a, b),
        "__hneg2(p).y": -b,
        "__hgt2(p, q).y": b > c,
        "__hgt2_mask(p, q) >> 16 == 0xFFFF": b > c,
        "__hblt2(p, q)": (a < b) & (b < c),
        "__lowhigh2highlow(p).x": b,
        "__shfl_xor_sync(~0u, p, 1).y": b[np.arange(32) ^ 1],
        f"__{name}2int_rz(a)": np.trunc(a),
        f"__int2{name}_rn(t * 1001)": np.arange(32) * 1001,
        f"__double2{name}(f)": values[0],
        f"__floats2{name}2_rn(1, f).y": values[0],
        f"__float2{name}_rz(f)": rounded(values[0], name, np.trunc),
        f"__float2{name}_rd(f)": rounded(values[0], name, np.floor),
        f"__float2{name}_ru(f)": rounded(values[0], name, np.ceil),
    }
    for text, actual in results(name, list(exact), values).items():
        assert actual.tolist() == rounded(exact[text], name).tolist(), text


def test_half_overflows_and_underflows():
    values = np.resize([65519, 65520, -1e9, 2.0**-25, 1.5 * 2.0**-24, np.inf], (3, 32))
    actual = results("half", ["a", "__float2half_rz(f)", "__saturatef(f)"], values)
    assert actual["a"][:6].tolist() == [65504, np.inf, -np.inf, 0, 2.0**-23, np.inf]
    assert actual["__float2half_rz(f)"][:6].tolist() == [65504, 65504, -65504, 0, 2.0**-24, np.inf]
    assert actual["__saturatef(f)"][:6].tolist() == [1, 1, 0, 2.0**-25, 1.5 * 2.0**-24, 1]


@both_types
def test_atomic_addition(name):
    c_type, header, _ = SPELLINGS[name]
    body = f"""__shared__ {c_type}2 s[2]; if (t < 2) s[t] = {c_type}2(0.f, 0.f); __syncthreads();
        atomicAdd(s, {c_type}2(1.f, 2.f)); atomicAdd(&s[1].y, {c_type}(.5f)); __syncthreads();
        if (t < 4) y[t] = (({c_type}*)s)[t];"""
    assert run(body, headers=[header], y=Out(4, np.float32))["y"].tolist() == [32, 64, 0, 16]
