import pytest

from tests.verify.launchers import SMOOTH, SMOOTH_SPEC, SUM, SUM_SPEC, floats, launcher, size
from warpwise.domain.sequence import launches_in
from warpwise.engine.sequence_forecast import BLOCKING_US, STREAM_ORDERED_US
from warpwise.engine.sequences import forecast_launcher
from warpwise.forecast.forecaster import forecast_launch
from warpwise.workload.spec import Spec

SHRINKING = """__global__ void update(float* a, int k, int n) {
    int column = k + blockIdx.x * 256 + threadIdx.x;
    if (column < n) a[(size_t)(k + blockIdx.y) * n + column] *= 0.5f;
}
void run(float* a, int n) {
    for (int k = 0; k < n; k += 100) update<<<dim3((n - k + 255) / 256, n - k), 256>>>(a, k, n);
}
"""


def test_the_second_launch_and_the_allocation_are_counted():
    ordered = forecast_launcher(launcher(SUM, SUM_SPEC), {})
    first, second = ordered.parts
    assert (ordered.launches, first.line, second.line) == (2, 19, 20)
    assert first.time_us > second.time_us > 3
    assert ordered.total.time_us == pytest.approx(first.time_us + second.time_us + STREAM_ORDERED_US[0])
    assert ordered.total.high_us > ordered.total.time_us + STREAM_ORDERED_US[2] / 2
    blocking = SUM.replace("cudaMallocAsync(&partials, blocks * sizeof(float), stream)", "cudaMalloc(&partials, 4000)")
    assert forecast_launcher(launcher(blocking, SUM_SPEC), {}).allocation_us == BLOCKING_US[0]


def test_a_time_loop_of_any_length():
    smooth = launcher(SMOOTH, SMOOTH_SPEC)
    short, long = (forecast_launcher(smooth, {"steps": steps}) for steps in (1000, 10_000_000))
    assert (short.launches, long.launches) == (1000, 10_000_000)
    assert long.parts[0].time_us / short.parts[0].time_us == pytest.approx(10_000, rel=0.01)
    assert short.transfers_us == long.transfers_us > 0


def test_a_few_launches_stand_for_many_of_changing_size():
    shrinking = launcher(SHRINKING, Spec(sizes=({"n": 15_000},), args=(floats("a", "n * n", "inout"), size("n"))))
    every = launches_in(shrinking.whole({}))[2::5]
    summed = 5 * sum(forecast_launch(shrinking.compiled(x), x, shrinking.device).warm_us for x, _ in every)
    assert forecast_launcher(shrinking, {}).total.time_us == pytest.approx(summed, rel=0.05)
