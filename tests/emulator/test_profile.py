import random
from dataclasses import replace

import numpy as np
import pytest

from tests.forecast.kernels import MILLION, compiled, launch_of, profile
from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import Fill
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.profiling.transactions import Splitter
from warpwise.emulator.program import load_program
from warpwise.emulator.threads import Lanes

WARPS = 4096 * 8


def total(found, name, kind, field, part="transactions"):
    return sum(getattr(getattr(site, part), field) for site in found.sites if (site.name, site.kind) == (name, kind))


@pytest.mark.parametrize(("stride", "sectors", "lines"), [(0, 1, 1), (1, 4, 1), (2, 8, 2), (8, 32, 8), (32, 32, 32)])
def test_strided_loads_touch_the_sectors_and_lines_that_they_should(stride, sectors, lines):
    found = profile("y[i] = x[i * n];", n=stride)
    assert total(found, "x", "load", "sectors") == pytest.approx(sectors * WARPS)
    assert total(found, "x", "load", "lines") == pytest.approx(lines * WARPS)


@pytest.mark.parametrize(("stride", "passes"), [(0, 1), (1, 1), (2, 2), (32, 32), (33, 1)])
def test_bank_conflicts(stride, passes):
    body = "__shared__ float s[9000]; s[threadIdx.x] = x[i]; __syncthreads(); y[i] = s[threadIdx.x * n];"
    assert total(profile(body, n=stride), "s", "load", "wavefronts") == pytest.approx(passes * WARPS)


def test_splitting_agrees_with_counting_by_hand():
    chance, splitter = random.Random(0), Splitter()
    for _ in range(200):
        mask = np.array([chance.random() < 0.8 for _ in range(31)] + [True])
        reach = chance.choice([1, 8, 40, 5000])
        offsets = [4 * chance.randrange(reach) + 1000 for _ in range(mask.sum())]
        row = splitter.split(np.array(offsets), 4, Lanes(mask), True, "atomic")[0]
        sectors = {each // 32 for each in offsets}
        inside = [[each for each in offsets if each // 32 == sector] for sector in sectors]
        assert row.tolist() == [
            1,
            max(sum(each // 4 % 32 == bank for each in set(offsets)) for bank in range(32)),
            4 * len(set(offsets)),
            len(sectors),
            len({each // 128 for each in offsets}),
            0,
            sum(len(set(each)) < 8 for each in inside),
            max(map(offsets.count, offsets)),
            sum(max(map(each.count, each)) for each in inside),
        ]


@pytest.mark.parametrize(
    ("loop", "n", "trips"),
    [
        ("for (int j = 0; j < n; ++j)", 10**9, 10**9),
        ("for (int j = 0; j < (size_t)n * 3; j += gridDim.x / 4096)", 10**6, 3 * 10**6),
        ("for (int j = n; j > 0; j -= 3)", 3 * 10**6, 10**6),
        ("for (int j = 0; j / (n >> 10) < 1000; ++j)", MILLION, 1024_000),
        ("for (unsigned j = 0; j * 8 / 1024 * 8 < 8192; j += n)", 2, 65536),
        ("for (long long j = 0; j * j < n; ++j)", 10**8, 10**4),
        ("for (int r = 0; r < n; ++r) for (int j = 0; j < n; ++j)", 3000, 9 * 10**6),
        ("int j = 0; for (float t = 0; t < n; t += 0.25f, ++j)", 10**5, 4 * 10**5),
    ],
)
def test_long_loops_are_counted_without_being_run(loop, n, trips):
    found = profile(f"float s = 0; {loop} s = s * s + x[j]; y[i] = s;", n=n)
    assert total(found, "x", "load", "requests") == pytest.approx(trips * WARPS, rel=0.001)
    assert not found.unfinished_lines


def test_a_value_that_moves_unevenly_does_not_stop_the_jump():
    body = "int k = 0; for (int j = 0; j < n; ++j) if (x[j * 32 + i] > 0) y[k++] = j;"
    found = profile(body, n=10**7, grid=1, block=32)
    assert total(found, "x", "load", "requests") == 10**7


@pytest.mark.parametrize("side", [9, 32, 101])
def test_a_triangle_of_blocks_is_half_of_the_work(side):
    found = profile("if (blockIdx.y <= blockIdx.x) y[threadIdx.x] = x[threadIdx.x];", grid=(side, side), block=1024)
    assert total(found, "y", "store", "requests") == pytest.approx(32 * side * (side + 1) / 2, rel=0.12)


def test_a_walk_along_rows_brings_each_byte_in_once_and_a_second_pass_is_told_apart():
    walk = "for (int j = 0; j < n; ++j) s = s * s + x[(size_t)i * n + j];"
    found = profile(f"float s = 0; {walk}\n{walk} y[i] = s;", n=4096, grid=64)
    size = 64 * 256 * 4096 * 4
    assert total(found, "x", "load", "to_block", "novelty") == pytest.approx(size, rel=0.02)
    assert total(found, "x", "load", "to_pass", "novelty") == pytest.approx(2 * size, rel=0.02)
    assert found.buffers[0].end_bytes == size


def test_a_private_histogram_is_flushed():
    body = """__shared__ int bins[256]; bins[threadIdx.x] = 0; __syncthreads();
        for (int j = i; j < n; j += gridDim.x * 256) atomicAdd(&bins[p[j]], 1);
        __syncthreads(); if (bins[threadIdx.x]) atomicAdd(&y[threadIdx.x], bins[threadIdx.x]);"""
    assert total(profile(body, grid=100), "y", "atomic", "needed_bytes") == pytest.approx(100 * 256 * 4, rel=0.02)


def test_a_queue_gives_each_thread_its_own_slot():
    found = profile("y[atomicAdd(p, 1)] = x[i];", indices=Fill("zeros"))
    assert total(found, "y", "store", "sectors") == pytest.approx(4 * WARPS)
    assert total(found, "p", "atomic", "turns") == pytest.approx(WARPS)


def test_a_compare_and_swap_loop_ends():
    body = "int old = *p, seen; do { seen = old; old = atomicCAS(p, seen, seen + i); } while (old != seen);"
    assert not profile(body).unfinished_lines


@pytest.mark.parametrize(
    "body", ["while (n) atomicAdd(y, 1.f);", "for (unsigned j = 0; j != 7; j += n) y[j & 63] += 1;"]
)
def test_a_loop_that_never_ends_is_an_error_with_its_line(body):
    with pytest.raises(StepLimitError) as raised:
        profile(body, n=2)
    assert raised.value.line == 2


@pytest.mark.parametrize(
    "body",
    [
        "while (atomicAdd(p, 0) >= 0) y[i] += 1;",
        "for (float t = 1; t > 1e-30f; t = t * 0.99999f) y[i] += t;",
        "for (float t = n * 1e3f; t < 2e9f; t += 1) y[i] += t;",
        "for (int r = 0; r < n; ++r) { int j = i; while (p[j] >= 0) j = p[j]; y[r] = j; }",
    ],
)
def test_a_loop_that_data_or_floats_keep_going_is_cut_short(body):
    assert profile(body).unfinished_lines == (2,)


def test_an_unknown_instruction_stops_a_profile_only_if_it_steers():
    unknown = 'unsigned r; asm volatile("vadd.u32.u32.u32 %0, %1, %2;" : "=r"(r) : "r"(i), "r"(n));'
    assert profile(unknown + "p[i] = r;").unknown_instructions == ("vadd.u32.u32.u32",)
    with pytest.raises(UnsupportedError, match="vadd"):
        profile(unknown + "p[r] = 1;")


def test_a_texture_may_steer():
    found = profile("if (tex1Dfetch<float>(n, i) > 0) y[i] = 1;")
    assert found.unknown_instructions[0].startswith("tex.")


def test_a_grid_barrier_is_passed_over_and_named():
    body = "for (int r = 0; r < 50; ++r) { y[i] += x[i]; cooperative_groups::this_grid().sync(); }"
    found = profile(f"\n#include <cooperative_groups.h>\n{body}")
    assert (found.unknown_instructions, found.unfinished_lines) == (("grid.sync()",), ())
    assert total(found, "y", "store", "sectors") == pytest.approx(50 * 4 * WARPS)


def test_an_access_past_the_end_is_found_at_the_real_size():
    kernel, launch = compiled("y[i] = x[i + 1];"), launch_of()
    launch = replace(launch, arguments=(replace(launch.arguments[0], count=MILLION), *launch.arguments[1:]))
    stray = profile_launch(load_program(kernel.ptx, kernel.symbol, kernel.path), launch).stray_access
    assert (stray.kind, stray.line) == ("out_of_bounds", 2)


def test_a_counter_is_not_tied_to_the_sum_whose_zero_it_copies():
    found = profile("int s = 0; for (int j = 0; j < n; ++j) s += p[j] * p[j + i]; p[i] = s;", n=1000)
    assert (found.data_dependent_lines, found.steering_buffers) == ((), ())
