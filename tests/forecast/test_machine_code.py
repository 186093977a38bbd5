import pytest

from benchmarks.forecast_weights import measured_launch, measurements
from tests.forecast.kernels import H200, compiled, launch_of
from warpwise.forecast.features import work_of
from warpwise.gpu.catalogue import DEVICES

ARCHITECTURES = {device.architecture: device for device in DEVICES}
WARPS = 4096 * 8


def issued(body, unit, device=H200, **shape):
    work = work_of(compiled(body, device.architecture), launch_of(**shape), device)
    return sum(count for (_, its_unit, _), count in work.issued.items() if its_unit == unit) / WARPS


@pytest.mark.parametrize("device", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_unrolled_loops_and_slow_paths_are_counted_right_on_every_architecture(device):
    body = """float s = 0;
        for (int j = 0; j < n; ++j) s += x[j * 32 + i];
        for (int j = 0; j < n / 2; ++j) s = sqrtf(s) + __shfl_xor_sync(~0u, s, 1);
        __syncthreads(); atomicAdd(y + i, s);"""
    counts = {unit: issued(body, unit, device, n=1024) for unit in ("load", "special", "shuffle", "barrier", "atomic")}
    assert counts == pytest.approx({"load": 1024, "special": 512, "shuffle": 512, "barrier": 1, "atomic": 1}, rel=0.01)


def test_a_function_that_is_called_from_a_loop_is_counted():
    assert issued("double s = x[i]; for (int j = 0; j < n; ++j) s = pow(s, 1.5); y[i] = s;", "fp64", n=100) > 100 * 50


@pytest.mark.parametrize(
    "id",
    ["sgemm/4.cu@4", "softmax/0.cu@4", "heat3d/0.cu@4", "syrk/0.cu@4", "hgemm/2.cu@4", "probe_divergence/0.cu@6"],
)
def test_counts_match_the_hardware_counters(id):
    measured, counted = measured_launch(id), measurements("counters")[id]
    work = work_of(measured.kernel, measured.launch, H200)
    sectors = {
        kind: sum(site.transactions.sectors for site in work.traffic if site.kind == kind) for kind in ("load", "store")
    }
    assert sum(work.issued.values()) == pytest.approx(counted["instructions"], rel=0.1)
    assert sectors == pytest.approx({"load": counted["load_sectors"], "store": counted["store_sectors"]}, rel=0.1)
