import pytest

from tests.rewrites.subjects import bare_subject
from warpwise.ir.analysis import analyse
from warpwise.ir.nodes import Loop
from warpwise.ir.printing import text_of
from warpwise.ir.reductions import reductions_of
from warpwise.rewrites.lifting import lift

KERNEL = """
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
__global__ void k(const float* x, const int* m, float* y, int n) {
    float s = 0, t = 1, a[4] = {};
    float3 f = make_float3(0, 0, 0);
    int at = -1, late = n;
    bool any = false;
    for (int i = 0; i < n; ++i) { %s }
    y[n] = s + t + at + late + any + f.x + a[0];
}
"""


def described(body):
    nest = lift(bare_subject(KERNEL % body)).nest
    found = reductions_of(analyse(nest), next(each for each in nest.body if isinstance(each, Loop)))
    if found is None:
        return None
    return ", ".join(
        " ".join([text_of(each.target), each.operator, *(name.text for name, _ in each.companions)])
        + " last" * each.keeps_last
        + " running" * each.is_running
        for each in found
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y[i] = x[i];", ""),
        ("s += x[i]; s -= 2;", "s +"),
        ("s = x[i] + s - 1;", "s +"),
        ("s = fmaf(x[i], x[i], s);", "s +"),
        ("s = m[i] ? s : s + x[i];", "s +"),
        ("if (m[i] < 0) continue; at++;", "at +"),
        ("at += __popc(m[i]);", "at +"),
        ("for (int j = 0; j < i; ++j) s += x[j];", "s +"),
        ("t *= x[i]; at ^= m[i];", "t *, at ^"),
        ("s = LARGER(x[i], s); t = t < x[i] ? t : x[i];", "s max, t min"),
        ("float v = x[i]; if (m[i] && s > v) s = x[i];", "s min"),
        ("if (x[i] > s) { at = i; s = x[i]; t = m[i]; }", "s max at t"),
        ("if (x[i] <= s) { s = x[i]; at = i; }", "s min at last"),
        ("if (m[i]) any = true;", "any ||"),
        ("f.x += x[i]; f.y = fmaxf(f.y, x[i]);", "f.x +, f.y max"),
        ("a[m[i]] += x[i];", "a +"),
        ("y[i] = s; s += x[i];", "s + running"),
        ("s += x[i]; t = fmaxf(t, s);", "s + running, t max"),
    ],
)
def test_reductions_are_found_however_spelled(body, expected):
    assert described(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        "s = x[i];",
        "s = x[i] - s;",
        "s = s * 0.5f + x[i];",
        "s += s * x[i];",
        "s += x[i]; s *= 2;",
        "at += x[i];",
        "at = max(at, (unsigned)m[i]);",
        "float v = s; s += v;",
        "y[i] = s; s += y[i];",
        "if (s > 1) continue; s += x[i];",
        "if (s < 9) s += x[i];",
        "s += t; t += s;",
        "s += x[i]; if (m[i]) break;",
        "s += x[i]; y[0] = x[i];",
        "a[0] += a[1]; a[1] += x[i];",
        "if (x[i] > s) { s = x[i]; at = m[i]; }",
        "if (x[i] >= s) { s = x[i]; late = i; }",
        "if (x[i] > s) { s = x[i]; at = i; } y[i] = at;",
        "if (x[i] > s) { t = s; s = x[i]; at = i; }",
        "if (x[i] > s) { s = x[i]; at++; }",
    ],
)
def test_other_recurrences_are_not(body):
    assert described(body) is None
