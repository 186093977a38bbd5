import subprocess
import sys
from dataclasses import replace

import pytest

from tests.forecast.kernels import H200, MILLION, compiled, forecast, launch_of
from warpwise.domain.errors import InputError
from warpwise.forecast.forecaster import forecast_launch, forecast_ratio
from warpwise.forecast.occupancy import residency
from warpwise.gpu.catalogue import DEVICES, device_named

COPY = "((float4*)y)[i] = ((float4*)x)[i];"
LARGE = 1 << 17
ROWS = "float s = 0;\nfor (int j = 0; j < n; ++j) s += x[(size_t)i * n + j];\ny[i] = s;"
COLUMNS = ROWS.replace("(size_t)i * n + j", "(size_t)j * 1048576 + i")
CHAIN = "float s = x[i];\nfor (int j = 0; j < n; ++j) s = s * s + 0.5f;\ny[i] = s;"
TILE = """__shared__ float t[32][{width}]; float s = 0; t[threadIdx.x / 32][threadIdx.x % 32] = x[i]; __syncthreads();
    for (int j = 0; j < n; ++j) s += t[threadIdx.x % 32][j * 7 % 32];
    y[i] = s;"""
MANY_VALUES = """float v[96];
    _Pragma("unroll") for (int j = 0; j < 96; ++j) v[j] = x[i + j * 32];
    for (int r = 0; r < n; ++r) { _Pragma("unroll") for (int j = 0; j < 96; ++j) v[j] = v[j] * v[(j + 7) % 96] + 1; }
    _Pragma("unroll") for (int j = 0; j < 96; ++j) y[i + j * 32] = v[j];"""


def width(interval):
    return interval.high_us / interval.low_us


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: device.key)
def test_a_large_copy_runs_near_each_devices_bandwidth(device):
    found = forecast(COPY, device, grid=LARGE)
    assert found.floor_us == pytest.approx(LARGE * 256 * 32 / device.dram_gb_per_s / 1e3, rel=0.01)
    assert found.floor_us < found.time_us < 1.5 * found.floor_us
    assert (found.limit, found.findings) == ("dram", ())


def test_a_forecast_explains_itself():
    found = forecast(ROWS, n=256)
    assert found.low_us < found.time_us < found.high_us
    assert found.costliest_lines[0][0] == 3
    assert 0.9 < sum(share for _, share in found.costliest_lines) <= 1
    assert found.resources_us[found.limit] == max(found.resources_us.values())
    assert found.occupancy == 1


def test_a_warm_cache_helps_only_data_that_fits():
    small, large = forecast(COLUMNS, grid=16, n=256), forecast(COPY, grid=LARGE)
    assert small.warm_us < 0.8 * small.time_us
    assert large.warm_us == pytest.approx(large.time_us, rel=0.02)


def test_a_kernel_that_does_nothing_costs_a_launch():
    found = forecast("", grid=1)
    assert (found.limit, found.costliest_lines) == ("launch", ())
    assert 2.5 < found.time_us < 4


def test_doubles_cost_far_more_on_a_consumer_device():
    body, device = CHAIN.replace("0.5f", "0.1"), device_named("rtx4090")
    assert forecast(body, device, n=1000).limit == "fp64"
    assert forecast(body, device, n=1000).time_us > 4 * forecast(body, n=1000).time_us


@pytest.mark.parametrize(
    ("body", "shape", "technique", "line", "words"),
    [
        (ROWS, {"n": 256}, "coalesce_access", 3, "touches 32 sectors of `x` where 4 would do"),
        (TILE.format(width=32), {"n": 256}, "pad_shared", 3, "32 passes over `t` where 1 would do"),
        (CHAIN.replace("0.5f", "0.1"), {"n": 1000}, "single_precision", 3, "for doubles"),
        ("atomicAdd(y, x[i]);", {}, "privatize_atomics", 2, "1,048,576 atomic updates queue for 1 element of `y`"),
        (CHAIN.replace("j < n", "j < (i % 8 ? 0 : n)"), {"n": 1000}, "remove_divergence", 3, "4 of its 32"),
        (MANY_VALUES, {"n": 100, "bounds": "__launch_bounds__(256, 8)"}, "launch_bounds", 4, "its 32 registers"),
        (CHAIN, {"n": 100_000, "grid": 4}, "expose_parallelism", None, "4 blocks, so 128 of the 132 SMs stay idle"),
    ],
)
def test_each_kind_of_waste_is_found(body, shape, technique, line, words):
    finding = forecast(body, **shape).findings[0]
    assert (finding.technique, finding.line) == (technique, line)
    assert words in finding.message
    assert 0.1 < finding.share <= 1


@pytest.mark.parametrize(
    "body",
    [COLUMNS, TILE.format(width=33), CHAIN, CHAIN.replace("x[i]", "x[i * 2] * 0.1"), "atomicAdd(y + i, x[i]);"],
)
def test_waste_that_is_absent_or_cheap_is_not_mentioned(body):
    assert forecast(body, n=4096).findings == ()


@pytest.mark.parametrize(
    ("body", "guessed", "words"),
    [
        ("for (int j = 0; j < p[i]; ++j) y[i] += x[j];", False, "the data decides how long the loop at line 2 runs"),
        ("y[i] = x[p[i]];", True, "`p`, whose contents are a guess"),
        ("y[i] = tex1Dfetch<float>(n, i);", False, "does not know `tex."),
        ("while (atomicAdd(p, 0) >= 0) y[i] += 1;", False, "how long the loop at line 2 runs is a guess"),
    ],
)
def test_doubts_name_their_cause(body, guessed, words):
    assert any(words in doubt for doubt in forecast(body, guessed=guessed).doubts)


def test_guessed_data_that_steers_nothing_is_no_doubt():
    assert forecast(COPY, guessed=True).confident


def test_a_device_without_measurements_has_wider_intervals_and_says_so():
    measured, sibling, other = (forecast(CHAIN, device_named(key), n=1000) for key in ("h200", "h100", "l4"))
    assert width(measured) < width(sibling) < width(other)
    assert (measured.notes, measured.doubts, sibling.doubts) == ((), (), ())
    assert "H100 has no measurements" in sibling.notes[0]
    assert "L4 has no measurements" in other.doubts[0]


def test_a_real_gain_is_sure_and_a_like_variant_is_not():
    rows, columns = forecast(ROWS, n=256), forecast(COLUMNS, n=256)
    unlike, like = (
        forecast_ratio(rows, columns),
        forecast_ratio(columns, forecast(COLUMNS, n=256, grid=8192, block=128)),
    )
    assert 1.1 < unlike.low < unlike.value < unlike.high
    assert like.low < 1 < like.high
    assert like.high / like.low < unlike.high / unlike.low
    assert forecast_ratio(columns, rows).high == pytest.approx(1 / unlike.low)


def test_a_launch_that_cannot_be_resident_is_refused():
    with pytest.raises(InputError, match="300000 bytes of shared memory"):
        forecast(COPY, shared_bytes=300_000)
    with pytest.raises(InputError, match="at 128 registers a thread, H200 holds blocks of at most 512 threads"):
        forecast_launch(replace(compiled(COPY), registers=128), launch_of(block=1024), H200)


@pytest.mark.parametrize(
    ("registers", "block", "shared_bytes", "blocks", "limit"),
    [
        (32, 256, 0, 8, "threads"),
        (32, 32, 0, 32, "blocks"),
        (33, 256, 0, 6, "registers"),
        (32, 64, 32768, 6, "shared memory"),
    ],
)
def test_residency(registers, block, shared_bytes, blocks, limit):
    found = residency(replace(compiled(COPY), registers=registers), launch_of(MILLION, block, 0, shared_bytes), H200)
    assert (found.blocks, found.limited_by) == (blocks, limit)


def test_forecasting_and_the_training_module_do_not_load_torch():
    code = "import sys, warpwise.forecast.forecaster, warpwise.forecast.training; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
