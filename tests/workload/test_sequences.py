"""What a launcher queues, as the interpreter follows it."""

from dataclasses import replace
from random import Random

import pytest

from tests.verify.launchers import SMOOTH, SMOOTH_SPEC, SOLVE, SOLVE_SPEC, SUM, SUM_SPEC, floats, launcher, size
from warpwise.domain.errors import InputError, StepLimitError
from warpwise.domain.sequence import Allocation, Copy, Release, launches_in
from warpwise.workload.spec import Spec, SpecArgument

SPEC = Spec(sizes=({"n": 100},), args=(floats("a", "n", "inout"), floats("b", "n", "inout"), size("n")))


def hosted(body, before=""):
    kernel = "__global__ void k(float* p, long long at) { p[0] = at; }"
    return launcher(f"{kernel}\n{before}\nvoid run(float* a, float* b, int n, cudaStream_t s) {{\n{body}\n}}", SPEC)


def passed(sequence):
    return [(x.arguments[0].name, x.arguments[0].offset, x.arguments[1].value) for x, _ in launches_in(sequence)]


def test_temporaries_launches_and_their_stream():
    sequence = launcher(SUM, SUM_SPEC).launch({"n": 1000})
    allocation, first, second, release = (each.action for each in sequence.operations)
    (partials,) = sequence.temporaries
    assert (partials.name, partials.type, partials.count, partials.fill) == ("partials", "float", 8, None)
    assert (allocation, release) == (Allocation(partials, True), Release(partials, True))
    assert (first.grid, first.arguments[1], second.arguments[0]) == ((8, 1, 1), partials, partials)
    assert [(each.line, each.stream) for each in sequence.operations] == [(at, "stream") for at in (17, 19, 20, 23)]
    assert list(sequence.buffers) == ["x", "total"]
    assert launcher(SUM, SUM_SPEC).launch({"n": 0}).operations == ()


def test_a_launcher_is_still_followed_after_many_other_files():
    first = launcher(SUM, SUM_SPEC)
    for number in range(20):
        hosted(f"k<<<1, 1>>>(a, {number});")
    assert len(first.launch({"n": 1000}).operations) == 4


def test_rows_of_an_array():
    sequence = launcher(SOLVE, SOLVE_SPEC).launch({"n": 4})
    assert [launch.arguments[0].offset for launch, _ in launches_in(sequence)] == [0, 400, 800]


@pytest.mark.parametrize(
    ("before", "body", "expected"),
    [
        ("", "for (int m = n; m > 1; m = (m + 9) / 10) k<<<1, 1>>>(a, m);", [("a", 0, 100), ("a", 0, 10)]),
        ("", "int t = 0; do { k<<<1, 1>>>(&b[t], t); } while (++t < 2);", [("b", 0, 0), ("b", 1, 1)]),
        ("", "float (*m)[10] = (float (*)[10])a; k<<<1, 1>>>(m[2] + 3, sizeof(*m));", [("a", 23, 40)]),
        ("", "switch (n % 3) { case 0: k<<<1, 1>>>(a, 0); break; default: k<<<1, 1>>>(b, 1); }", [("b", 0, 1)]),
        ("", "if (!a || b == nullptr) return; k<<<1, 1>>>(n ? b : a, 2);", [("b", 0, 2)]),
        (
            "#define CHECK(call) do { if ((call) != cudaSuccess) exit(1); } while (0)",
            "float* t; CHECK(cudaMalloc((void**)&t, 8)); k<<<1, 1>>>(t, 1); CHECK(cudaFree(t));",
            [("t", 0, 1)],
        ),
        (
            "void down(float* p, int m) { if (m > 30) down(p + 1, m / 2); k<<<1, 1>>>(p, m); }",
            "down(a, n);",
            [("a", 2, 25), ("a", 1, 50), ("a", 0, 100)],
        ),
    ],
)
def test_ways_to_a_launch(before, body, expected):
    assert passed(hosted(body, before).launch({})) == expected


def test_a_loop_of_any_length_is_sampled_and_ends_with_its_pointers_in_place():
    for steps in (10**9, 10**9 + 1):
        sequence = launcher(SMOOTH, SMOOTH_SPEC).launch({"steps": steps})
        assert sum(repeats for _, repeats in launches_in(sequence)) == steps
        assert sum(isinstance(each.action, Copy) for each in sequence.operations) == 1 + steps % 2


def test_a_loop_that_carries_a_value_is_followed_whole_up_to_a_limit():
    carrying = hosted("float* p = a; for (int t = 0; t < n; ++t) { k<<<1, 1>>>(p, t); p += 2; }")
    assert passed(carrying.launch({"n": 500}))[-1] == ("a", 998, 499)
    with pytest.raises(StepLimitError, match="over 1,000 operations"):
        carrying.launch({"n": 5000})
    with pytest.raises(StepLimitError, match="runs too long to follow"):
        hosted("while (n > 0) {}").launch({"n": 1})


@pytest.mark.parametrize("seed", range(16))
def test_a_sampled_loop_agrees_with_the_whole_one(seed):
    random = Random(seed)
    first, stride, n = random.randint(-5, 5), random.randint(1, 3), random.randint(1, 400)
    head = random.choice((f"t = {first}; t < n; t += {stride}", f"t = n; t >= {first}; t -= {stride}"))
    tail = random.choice(("", "std::swap(p, q);", "r = p; p = q; q = r;", "u = p; p = q; q = r; r = u;", "last += t;"))
    tail += random.choice(("", "", "", f" if (t == {n // 2}) break;", " int d = t; if (d % 7 == 3) k<<<1, 1>>>(p, 0);"))
    loop = f"for ({head}) {{ k<<<1, 1>>>(p, t); {tail} }}"
    run = hosted(f"float *p = a, *q = b, *r = a + 1, *u = a; int t, last = 0; {loop} k<<<1, 1>>>(p, t + last);")
    outline, whole = run.launch({"n": n}), run.whole({"n": n})
    assert sum(repeats for _, repeats in launches_in(outline)) == len(whole.operations)
    assert passed(outline)[-1] == passed(whole)[-1]
    assert set(passed(outline)) <= set(passed(whole))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (SUM_SPEC.args[:-1], "sequence.cu:13: nothing gives `scale` of run a value"),
        ((*SUM_SPEC.args, size("rows")), r"`rows` is no parameter of run \(x, total, n, scale, stream\)"),
        ((SpecArgument("x", "int", value=1), *SUM_SPEC.args[1:]), "`x` is a pointer, so it needs a `count`"),
        ((SpecArgument("n", "int", value="n << 16"), *SUM_SPEC.args), "n=1099511627776 does not fit its type"),
    ],
)
def test_a_spec_that_does_not_fit(arguments, message):
    with pytest.raises(InputError, match=message):
        launcher(SUM, replace(SUM_SPEC, args=arguments)).launch({})


def test_a_function_that_is_not_there():
    with pytest.raises(InputError, match="no function is named 'run'"):
        launcher(SUM.replace("run", "go"), SUM_SPEC)
