"""The forecast for one launch, and the ratio between two."""

from collections import defaultdict

from warpwise.domain.device import Device
from warpwise.domain.forecast import Forecast, Limit, Ratio
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import load_program
from warpwise.forecast.occupancy import residency

_LAUNCH_US = 4.0


def forecast_launch(kernel: CompiledKernel, launch: Launch, device: Device) -> Forecast:
    resident = residency(kernel, launch, device)
    profile = profile_launch(load_program(kernel.ptx, kernel.symbol, kernel.path), launch)
    count = defaultdict(float, profile.counts)
    sms = min(device.sm_count, launch.blocks)
    cycle_us = 1 / (device.clock_mhz * sms)
    warps = resident.warps_per_block * min(resident.blocks, launch.blocks / sms)
    moved = [(min(b.loaded_bytes, b.span_bytes) + min(b.stored_bytes, b.span_bytes)) for b in profile.buffers]
    l2_bytes = sum(b.loaded_bytes for b in profile.buffers) + 32 * (count["store_sectors"] + count["atomic_sectors"])
    resources: dict[Limit, float] = {
        "dram": sum(moved) / (850 * device.dram_gb_per_s),
        "l2": cycle_us * l2_bytes / 24,
        "l1": cycle_us * (count["load_lines"] + count["store_lines"]),
        "shared": cycle_us * (count["shared_wavefronts"] + count["shared_atomic_turns"] + count["shuffle"]),
        "issue": cycle_us * (count["instructions"] + 8 * count["special"] + 20 * count["integer_division"]) / 4,
        "fp32": cycle_us * count["fp32"] * 32 / device.fp32_lanes_per_sm,
        "fp64": cycle_us * count["fp64"] * 32 / device.fp64_lanes_per_sm,
        "atomics": count["atomic_lines"] * max(4 * cycle_us, 0.002 * any(b.span_bytes < 256 for b in profile.buffers)),
        "latency": cycle_us * (100 * count["load_requests"] + 4 * count["instructions"]) / warps,
    }
    time_us = _LAUNCH_US + sum(each**3 for each in resources.values()) ** (1 / 3)
    resources["launch"] = _LAUNCH_US
    shares = [(line, each.get("instructions", 0) / count["instructions"]) for line, each in profile.lines.items()]
    return Forecast(
        time_us=time_us,
        low_us=time_us / 2,
        high_us=time_us * 2,
        warm_us=time_us,
        doubts=("the rates are not fitted",),
        limit=max(resources, key=resources.__getitem__),
        resources_us=resources,
        floor_us=max(resources["dram"], resources["fp32"], resources["fp64"]),
        occupancy=warps * 32 / device.max_threads_per_sm,
        costliest_lines=tuple(sorted(shares, key=lambda each: -each[1])[:3]),
        findings=(),
    )


def forecast_ratio(before: Forecast, after: Forecast) -> Ratio:
    value = before.time_us / after.time_us
    return Ratio(value, value / 1.5, value * 1.5)
