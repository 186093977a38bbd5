import subprocess
from dataclasses import replace
from importlib.resources import files
from random import Random

import pytest

from tests.gpu.kernels import compiled, variant
from warpwise.domain.errors import InputError
from warpwise.domain.launch import Buffer, Fill, Launch
from warpwise.gpu.samples import Samples, speedup
from warpwise.gpu.timing import compare, measure


@pytest.fixture
def steps(guest, monkeypatch):
    """What the driver was asked to queue, as one string for each reading of the timer."""
    steps = [""]

    def spy(method, describe):
        real = getattr(guest.driver, method)

        def noted(*arguments):
            steps[-1] += describe(*arguments)
            steps.extend([""] * (method == "stop_timer"))
            return real(*arguments)

        monkeypatch.setattr(guest.driver, method, noted)

    spy("launch", lambda call: f"{call.function[1]} ")
    spy("copy", lambda *_: "copy ")
    spy("start_timer", lambda: "start ")
    spy("stop_timer", lambda: "stop")
    return steps


def test_only_the_kernel_is_between_the_events_and_nothing_is_left_behind(guest, steps):
    measurement = measure(guest, variant(role="inout"), None)
    assert (measurement.device, measurement.time_us, measurement.warm_us, measurement.spread) == ("h200", 100, 80, 0)
    samples = {"copy flush hold start scale stop", "copy hold start scale stop"}
    assert set(steps[2:-1]) == {*samples, "hold start hold stop"}
    assert not guest.driver.memory
    assert not guest.driver.modules


@pytest.mark.parametrize(
    ("roles", "restored"), [("in in", False), ("in out", False), ("in inout", True), ("out in", False)]
)
def test_memory_that_is_read_and_written_is_restored(guest, steps, roles, restored):
    kernel = compiled("__global__ void k(float* a, float* b) {}", "k")
    first, second = (Buffer("x", "float", 8, role, None if role == "out" else Fill("zeros")) for role in roles.split())
    for name, expected in (("y", restored), ("x", roles != "in in")):
        measure(guest, (kernel, Launch("k", (1, 1, 1), (1, 1, 1), 0, (first, replace(second, name=name)))), None)
        assert ("copy" in steps[-3]) == expected


def test_noise_shows_in_the_spread_and_not_in_the_time(guest, script):
    script["noise"] = 0.03
    measurement = measure(guest, variant(), None)
    assert measurement.time_us == pytest.approx(100, rel=0.02)
    assert 0.01 < measurement.spread < 0.04


@pytest.mark.parametrize(
    ("us", "noise", "fewest", "most"), [(100, 0, 10, 10), (100, 0.2, 30, 100), (5000, 0.2, 10, 30), (2e6, 0, 3, 3)]
)
def test_sampling_goes_on_until_the_times_settle_but_not_for_ever(guest, script, steps, us, noise, fewest, most):
    script.update(us=us, noise=noise)
    measure(guest, variant(), None)
    assert fewest <= steps.count("hold start scale stop") <= most


@pytest.mark.parametrize("first", [0, 1, 2, 50, 100, 104, 106, 110])
def test_a_contended_time_is_never_kept(guest, script, first):
    script["busy"] = [first, first + 130]
    measurement = measure(guest, variant(), None)
    assert (measurement.time_us, measurement.warm_us, measurement.spread) == (100, 80, 0)


def test_two_variants_are_timed_in_turns(guest, script, steps):
    script.update(noise=0.02, rules=[{"block": [128, 1, 1], "us": 40}])
    duel = compare(guest, [variant(), variant(name="other", block=128)], None, None)
    assert 2.3 < duel.ratio.low < 2.5 < duel.ratio.high < 2.7
    assert duel.ratio.value == pytest.approx(duel.before.time_us / duel.after.time_us)
    order = [step.split()[2] for step in steps if step.startswith("hold start") and "start hold" not in step]
    assert order[:4] == ["scale", "other", "other", "scale"]


@pytest.mark.parametrize("count", [7, 30])
def test_the_interval_holds_the_true_ratio_nine_times_in_ten(count):
    random = Random(0)

    def samples(time_us):
        return Samples([time_us * random.lognormvariate(0, 0.05) for _ in range(count)])

    ratios = [speedup(samples(3000), samples(1000)) for _ in range(300)]
    assert 0.85 < sum(ratio.low < 3 < ratio.high for ratio in ratios) / len(ratios) < 0.98


def test_one_tick_of_the_timer_is_no_speedup():
    assert speedup(Samples([3.3] * 10), Samples([3.0] * 10)).low < 1


@pytest.mark.parametrize(
    ("display", "expected_us", "cause"),
    [(False, 6e6, r"forecast to take 6\.00 s, .* is 5 s"), (True, 3e5, r"drives a display is 0\.25 s")],
)
def test_a_launch_forecast_to_be_long_never_starts(guest, script, steps, display, expected_us, cause):
    script["display"] = display
    with pytest.raises(InputError, match=cause):
        measure(guest, variant(), expected_us)
    with pytest.raises(InputError, match=cause):
        compare(guest, [variant(), variant()], None, expected_us)
    assert steps == [""]


def test_a_launch_that_proves_long_is_not_repeated(guest, script, steps):
    script.update(display=True, us=1e6)
    with pytest.raises(InputError, match=r"took 0\.80 s"):
        measure(guest, variant(), 100)
    assert "".join(steps).count("scale") == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda launch: replace(launch, arguments=launch.arguments[:1]), r"parameters of \[8, 8, 4\] bytes"),
        (lambda launch: replace(launch, grid=(2**32 + 1, 1, 1)), "no kernel can be launched with grid"),
        (lambda launch: launch.with_buffers(lambda each: replace(each, count=None)), "size of `x` is not known"),
        (lambda launch: launch.with_buffers(lambda each: replace(each, count=10**11)), "needs 800,252 MB"),
        (lambda launch: replace(launch, variables=(Buffer("table", "int", 5, "in", None),)), "`table` holds 16 bytes"),
    ],
)
def test_a_launch_that_cannot_work_is_refused_before_it_runs(guest, steps, change, cause):
    text = "__constant__ int table[4]; __global__ void k(float* x, float* y, int n) { y[0] = table[n & 3]; }"
    with pytest.raises(InputError, match=cause):
        measure(guest, (compiled(text, "k"), change(replace(variant()[1], kernel="k"))), None)
    assert "_Z1k" not in "".join(steps)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
def test_the_support_kernels_assemble(nvcc, tmp_path, architecture):
    cubin = tmp_path / "support.cubin"
    subprocess.run(
        [nvcc, "-cubin", f"-arch={architecture}", files("warpwise.gpu") / "support.ptx", "-o", cubin], check=True
    )
    assert all(name in cubin.read_bytes() for name in (b".text.hold", b".text.flush"))
