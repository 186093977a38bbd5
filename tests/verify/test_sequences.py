"""Launchers that queue several operations, against the one thread that does the same."""

from dataclasses import replace

import pytest

from tests.verify.launchers import (
    SCALE,
    SCALE_SPEC,
    SERIAL_SCALE,
    SERIAL_SMOOTH,
    SERIAL_SOLVE,
    SERIAL_SUM,
    SMOOTH,
    SMOOTH_SPEC,
    SOLVE,
    SOLVE_SPEC,
    SUM,
    SUM_SPEC,
    launcher,
)
from warpwise.engine.sequences import verify_launchers

CASES = {
    "sum": (SERIAL_SUM, SUM, SUM_SPEC),
    "smooth": (SERIAL_SMOOTH, SMOOTH, SMOOTH_SPEC),
    "scale": (SERIAL_SCALE, SCALE, SCALE_SPEC),
    "solve": (SERIAL_SOLVE, SOLVE, SOLVE_SPEC),
}
FIRST_COPY = "cudaMemcpyAsync(spare, u, n * sizeof(float), cudaMemcpyDeviceToDevice, stream);"
SECOND_PASS = "add_up<<<1, THREADS, 0, stream>>>(partials, total, blocks, scale);"
FREE = "if (partials) cudaFreeAsync(partials, stream);"


def judged(case, old="", new="", spec=None):
    serial, parallel, own = CASES[case]
    assert old in parallel
    return verify_launchers(launcher(serial, spec or own), launcher(parallel.replace(old, new), spec or own))


@pytest.mark.parametrize(("case", "numerics"), [("sum", "reordered"), ("scale", "exact")])
def test_right_sequences(case, numerics):
    verdict = judged(case)
    assert (verdict.outcome, verdict.numerics, verdict.assumes) == ("equivalent", numerics, ())


def test_a_time_loop_against_another_with_buffers_of_unknown_length():
    spec = replace(SMOOTH_SPEC, args=SMOOTH_SPEC.args[1:])
    other = SMOOTH.replace("(n + 61) / 64, 64", "(n + 29) / 32, 32").replace("in, float*", "__restrict__ in, float*")
    verdict = verify_launchers(launcher(SMOOTH, spec), launcher(other, spec))
    assert (verdict.outcome, verdict.assumes) == ("equivalent", ("buffers do not overlap",))


@pytest.mark.parametrize(
    ("case", "old", "new", "reason"),
    [
        ("sum", "total, blocks, scale", "total, blocks - 1, scale", "`total[0]` is"),
        ("sum", "scale * sums[0]", "(scale == 1 ? 1 : 0.75f) * sums[0]", "scale="),
        ("sum", "        __syncthreads();\n", "", "with nothing to order the two"),
        ("sum", "blocks * sizeof(float)", "std::min(blocks, 999) * sizeof(float)", "outside its 999 elements"),
        ("sum", "out[blockIdx.x] = ", "out[blockIdx.x] += ", "before anything is written there"),
        ("sum", SECOND_PASS, "", "never writes `total[0]`"),
        ("sum", SECOND_PASS, f"cudaFreeAsync(partials, stream); {SECOND_PASS}", "after it has been freed"),
        ("sum", "<<<1, THREADS, 0, stream>>>", "<<<1, THREADS>>>", "line 20 queues its work on the default stream"),
        ("smooth", FIRST_COPY, "", "`spare[0]` is copied to `u` before anything is written there"),
        ("smooth", "if (now != u)", "if (steps == 1)", "steps=3"),
        ("smooth", "spare, u, n *", "spare, u, (n + 1) *", "do not fit"),
        ("solve", "if (n > k + 1) ", "", "grid.x is 0"),
    ],
)
def test_wrong_sequences(case, old, new, reason):
    verdict = judged(case, old, new)
    assert verdict.outcome == "different", verdict.reason
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("i += gridDim.x * THREADS", "i += gridDim.x * THREADS + (gridDim.x > 1)", "second trip only at n=143860"),
        (FREE, "", "allocates `partials` and is not seen to free it"),
        (FREE, "cudaFreeAsync(partials, 0);", "nothing is seen to keep the two in order"),
        (SECOND_PASS, "cublasSasum(handle, blocks, partials, 1, total);", ":20: `cublasSasum` may use the device"),
        (SECOND_PASS, f"if (rand() % 2) {SECOND_PASS}", ":20: the sizes and scalars do not decide whether"),
        (SECOND_PASS, f"auto finish = [&] {{ {SECOND_PASS} }}; finish();", ":20: this launch cannot be followed"),
        (FREE, "float h; cudaMemcpy(&h, total, 4, cudaMemcpyDeviceToHost);", ":23: `cudaMemcpy` is not followed"),
        (FREE, "total[0] = 0;", ":23: the host writes through a pointer"),
    ],
)
def test_host_code_that_cannot_be_trusted_is_undecided(old, new, reason):
    verdict = judged("sum", old, new)
    assert verdict.outcome == "undecided"
    assert reason in verdict.reason


def test_a_reference_with_a_fault_of_its_own():
    broken = launcher(SERIAL_SUM.replace("i < n", "i <= n"), replace(SUM_SPEC, check={"n": 40}))
    verdict = verify_launchers(broken, launcher(SUM, SUM_SPEC))
    assert verdict.outcome == "undecided"
    assert "the original has a fault of its own" in verdict.reason
