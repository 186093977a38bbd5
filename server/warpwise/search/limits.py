"""What held a measured kernel back, as far as its hardware counters can tell."""

from collections.abc import Mapping

from warpwise.domain.device import Device

SHORTEST_LAUNCH_US = 2.9
_BUSY_SHARE = 0.4
_SCHEDULERS_PER_SM = 4
_L2_SECTORS_PER_SM_CYCLE = 1
# No counter of ours sees these units. A full FP32 pipe fills the issue slots; the others leave everything waiting.
_COUNTED_AS = {"fp32": "issue", "fp64": "latency", "special": "latency", "tensor": "latency", "atomics": "latency"}


def counted_as(limit: str) -> str:
    """The name that `measured_limit` gives a kernel with this forecast limit."""
    return _COUNTED_AS.get(limit, limit)


def measured_limit(counters: Mapping[str, float], time_us: float, device: Device) -> str:
    """The busiest resource, or `latency` if none is busy."""
    if time_us < 2 * SHORTEST_LAUNCH_US:
        return "launch"
    working_us = time_us - SHORTEST_LAUNCH_US
    sm_cycles = working_us * device.clock_mhz * device.sm_count
    dram_bytes = counters["dram_read_bytes"] + counters["dram_write_bytes"]
    # Shared memory and L1 are one pipe, which is named for its larger user.
    pipe = "shared" if 2 * counters["shared_wavefronts"] > counters["l1_wavefronts"] else "l1"
    shares = {
        "dram": dram_bytes / (working_us * device.dram_gb_per_s * 1e3),
        "l2": counters["l2_sectors"] / (sm_cycles * _L2_SECTORS_PER_SM_CYCLE),
        pipe: counters["l1_wavefronts"] / sm_cycles,
        "issue": counters["instructions"] / (sm_cycles * _SCHEDULERS_PER_SM),
    }
    busiest = max(shares, key=shares.__getitem__)
    return busiest if shares[busiest] >= _BUSY_SHARE else "latency"
