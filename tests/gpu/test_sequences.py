"""Whole sequences, timed and compared. The real drivers need a GPU: `pytest -m gpu`."""

from dataclasses import replace

import numpy as np
import pytest

from tests.verify.launchers import SERIAL_SMOOTH, SERIAL_SUM, SMOOTH, SMOOTH_SPEC, SUM, SUM_SPEC, launcher
from warpwise.domain.errors import InputError, UnavailableError
from warpwise.engine.measuring import confirm, gpu_for
from warpwise.engine.requests import Request
from warpwise.engine.sequence_forecast import STREAM_ORDERED_US
from warpwise.engine.sequences import compare_launchers, measure_launcher
from warpwise.gpu.commands import SetBytes
from warpwise.gpu.local import BUILT_IN_DRIVERS, GpuChoice
from warpwise.gpu.stopwatch import Stopwatch
from warpwise.gpu.temporaries import pooled
from warpwise.rewrites.manual import description

REAL = [pytest.param(name, marks=pytest.mark.gpu) for name in BUILT_IN_DRIVERS]
FIRST_COPY = "cudaMemcpyAsync(spare, u, n * sizeof(float), cudaMemcpyDeviceToDevice, stream);"
CLEARING = SMOOTH.replace("float *now", "cudaMemsetAsync(spare + 1, 7, (n - 2) * sizeof(float), stream); float *now")


@pytest.fixture
def choice(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated_gpu")
    chosen = GpuChoice(request.param)
    try:
        gpu_for(chosen).device()
    except UnavailableError as error:
        pytest.skip(str(error))
    yield chosen
    gpu_for(chosen).stop()


@pytest.mark.parametrize("choice", [*REAL, "emulated"], indirect=True)
def test_launches_fills_and_copies_give_the_serial_result(choice):
    spec, device = replace(SMOOTH_SPEC, sizes=({"n": 70, "steps": 3},)), gpu_for(choice).device()
    serial = launcher(SERIAL_SMOOTH, spec, device)
    assert compare_launchers(serial, launcher(CLEARING, spec, device), choice).difference is None
    unset = compare_launchers(serial, launcher(SMOOTH.replace(FIRST_COPY, ""), spec, device), choice)
    assert unset.difference.startswith("at n=70 steps=3, `u[0]` is nan")


@pytest.mark.parametrize("choice", REAL, indirect=True)
def test_a_longer_sequence_takes_longer(choice):
    smooth = launcher(SMOOTH, SMOOTH_SPEC, gpu_for(choice).device())
    short, long = (measure_launcher(smooth, {"steps": steps}, choice).time_us for steps in (200, 2000))
    assert 8 < long / short < 12


@pytest.mark.parametrize("choice", ["emulated"], indirect=True)
def test_every_launch_is_timed_and_only_the_first_is_cold(choice, emulated_gpu):
    emulated_gpu.script(us=1000, warm_share=0.5, emulate=False)
    smooth = launcher(SMOOTH, SMOOTH_SPEC)
    measured = measure_launcher(smooth, {"n": 70, "steps": 300}, choice)
    assert (measured.time_us, measured.warm_us) == pytest.approx((1000 + 299 * 500, 300 * 500))
    with pytest.raises(InputError, match="20,005 operations, and at most 20,000 are timed"):
        measure_launcher(smooth, {"n": 70, "steps": 20_001}, choice)


@pytest.mark.parametrize("choice", ["emulated"], indirect=True)
def test_a_speedup_is_charged_for_the_allocation_that_was_not_timed(choice, emulated_gpu):
    emulated_gpu.script(us=10, warm_share=1, rules=[{"symbol": "serial", "us": 400}])
    spec = replace(SUM_SPEC, sizes=({"n": 300},))
    outcome = compare_launchers(launcher(SERIAL_SUM, spec), launcher(SUM, spec), choice)
    assert outcome.speedup.value == pytest.approx(400 / (20 + STREAM_ORDERED_US[0]))
    assert "was not timed" in outcome.notes[0]


@pytest.mark.parametrize(("start", "length"), [(0, 4096), (0, 4101), (3, 40), (16, 1)])
def test_a_fill_sets_just_its_bytes(guest, start, length):
    with guest.turn():
        address, found = guest.driver.allocate(5000), np.empty(5000, np.uint8)
        Stopwatch(guest).run([SetBytes(address + start, 0xA5, length)])
        guest.driver.download(address, found)
    assert found.tolist() == [0] * start + [0xA5] * length + [0] * (5000 - start - length)


def test_temporaries_that_a_loop_frees_share_their_memory():
    scratch = "float* t2; cudaMalloc(&t2, 4 * (t + 1)); cudaFree(t2); std::swap"
    sequence = launcher(SMOOTH.replace("std::swap", scratch), SMOOTH_SPEC).whole({"n": 100, "steps": 50})
    assert [(size, len(names)) for size, names in pooled(sequence)] == [(400, 1), (200, 50)]


@pytest.mark.parametrize("choice", [*REAL, "emulated"], indirect=True)
def test_an_accepted_two_pass_rewrite_is_confirmed_as_a_whole(choice):
    before, after = (part.partition("```")[0] for part in description("two_pass_reduction").split("```cuda\n")[1:])
    request = Request("a.cu", before, gpu_for(choice).device(), settings={"n": 300_000})
    right, wrong = (replace(request, text=text) for text in (after, after.replace("part = 0", "part = 1")))
    outcome = confirm(request, 0, right, choice)
    assert outcome.difference is None and "was not timed" in outcome.notes[0]
    assert "`result[0]` is" in confirm(request, 0, wrong, choice).difference
