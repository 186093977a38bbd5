from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.gpu.kernels import DOUBLING, compiled, variant
from warpwise.domain.launch import Buffer, Fill, Launch
from warpwise.gpu import filling, outputs
from warpwise.gpu.timing import compare


@pytest.fixture
def duel(guest, monkeypatch):
    monkeypatch.setattr(outputs, "PIECE_ELEMENTS", 64)

    def duel(original, candidate, tolerance=None, **options):
        return compare(guest, [variant(original, **options), variant(candidate, "other", **options)], tolerance, None)

    return duel


@pytest.mark.parametrize(
    ("original", "candidate", "options", "difference"),
    [
        (DOUBLING, "y[i] = x[i] + x[i];", {}, None),
        (DOUBLING, "y[i] = 2.000001f * x[i];", {}, None),
        (DOUBLING, "y[i] = 2.01f * x[i];", {"tolerance": 0.01}, None),
        (DOUBLING, "y[i] = 2.01f * x[i];", {}, "where the original gives"),
        (DOUBLING, "y[i] = 2.000001f * x[i];", {"tolerance": 0}, "where the original gives"),
        (DOUBLING, "y[i] = 2.000001f * x[i];", {"output": "double"}, None),
        ("y[i] = 2.1 * x[i];", "y[i] = 2.1f * x[i];", {"output": "double"}, "where the original gives"),
        (DOUBLING, "y[i] = 2.001f * x[i];", {"output": "half"}, None),
        (DOUBLING, "if (i < n - 1) y[i] = 2 * x[i];", {}, "it never writes `y[199]`"),
        ("if (i) y[i] = 1;", "y[i] = 1;", {}, "it writes `y[0]`, which the original leaves alone"),
        (DOUBLING, DOUBLING + "if (i == 70) x[i] = 5;", {}, "it changes the input `x[70]`"),
        ("y[i] = 1e-20f * x[i];", "y[i] = 0;", {}, "is 0.0 where"),
        ("y[i] = sqrtf(x[i]);", "y[i] = sqrtf(x[i]) * 1.0000001f;", {}, None),
        ("y[i] = __int_as_float(0x7fc00000);", "", {}, "it never writes `y[0]`"),
        ("y[i] = i ? 1 : INFINITY;", "y[i] = i ? 1 : 3e38f;", {"tolerance": 0.5}, "where the original gives inf"),
        ("y[i] = i ? 1 : INFINITY;", "y[i] = i ? 2 : INFINITY;", {}, "`y[1]` is 2.0"),
        ("y[i] = 1ull << 60;", "y[i] = (1ull << 60) + (i == 130);", {"output": "uint64", "tolerance": 0.5}, "`y[130]`"),
        ("y[i] += x[i];", "y[i] = x[i] + 7;", {"role": "inout"}, None),
    ],
)
def test_results_are_compared_by_their_type(duel, original, candidate, options, difference):
    found = duel(original, candidate, **options)
    assert difference in found.difference if difference else found.difference is None
    assert found.unchecked == ()


@pytest.mark.parametrize("output", ["int", "float"])
def test_an_original_that_differs_from_itself_blames_no_candidate(duel, script, output):
    script["restless"] = True
    found = duel("y[i] = i + 100;", "y[i] = i + 100;", output=output)
    assert (found.difference, found.unchecked) == (None, ("y",))


def test_a_little_unrest_excuses_only_a_little(duel, guest, monkeypatch):
    launch, runs = guest.driver.launch, []

    def drifting(call):
        runs.extend([call] * (call.function[1] == "scale"))
        launch(call)
        if call.function[1] == "scale":
            guest.driver.upload(int.from_bytes(call.arguments[1], "little"), np.float32([1 + len(runs) % 2 / 1000]))

    monkeypatch.setattr(guest.driver, "launch", drifting)
    against = partial(duel, "y[i] = 1;")
    assert against("y[i] = 1.002f;").difference is None
    assert "is 1.02 where" in against("y[i] = 1.02f;").difference


def test_a_scripted_wrong_output_shows(duel, script):
    script["rules"] = [{"symbol": "other", "wrong": True}]
    assert duel(DOUBLING, DOUBLING).difference.startswith("`y[0]` is")


def test_buffers_pair_by_name_whatever_their_order_and_type(guest):
    original = variant("y[i] = x[i];")
    x, y, _ = original[1].arguments
    kernel = compiled("__global__ void k(int* y, const int* x) { y[threadIdx.x] = x[threadIdx.x]; }", "k")
    words = tuple(replace(buffer, type="int", count=None) for buffer in (y, x))
    assert (
        compare(guest, [original, (kernel, Launch("k", (1, 1, 1), (200, 1, 1), 0, words))], 0, None).difference is None
    )


def test_each_module_has_its_own_variables(guest):
    total = Buffer("total", "int", 1, "inout", Fill("constant", 5))

    def adding(amount):
        kernel = compiled(f"__device__ int total; __global__ void k() {{ total += {amount}; }}", "k")
        return kernel, Launch("k", (1, 1, 1), (1, 1, 1), 0, (), (total,))

    assert compare(guest, [adding(1), adding("2 - 1")], None, None).difference is None
    assert compare(guest, [adding(1), adding(2)], None, None).difference == "`total[0]` is 7 where the original gives 6"


def filled(guest, buffer):
    guest.driver.open()
    address, data = guest.driver.allocate(4 * buffer.count), np.empty(buffer.count, f"{buffer.type[0]}4")
    filling.fill(guest.driver, address, buffer)
    guest.driver.download(address, data)
    return data


def test_large_buffers_repeat_only_where_that_cannot_change_the_time(guest, monkeypatch):
    monkeypatch.setattr(filling, "PIECE_ELEMENTS", 97)
    floats = filled(guest, Buffer("x", "float", 1000, "in", Fill("uniform", 1, 2)))
    assert np.array_equal(floats, np.resize(floats[:97], 1000)) and floats.min() >= 1
    assert len(set(filled(guest, Buffer("x", "int", 1000, "in", Fill("randint", 0, 10**9))))) == 1000
    assert sorted(filled(guest, Buffer("x", "int", 1000, "in", Fill("permutation")))) == list(range(1000))
    assert (np.diff(filled(guest, Buffer("x", "float", 1000, "in", Fill("sorted")))) >= 0).all()
    assert set(filled(guest, Buffer("x", "int", 1000, "out", None))) == {-1}
