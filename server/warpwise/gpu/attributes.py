"""A device's description from the attributes that its driver reports."""

from collections.abc import Callable

from warpwise.domain.device import Device

_BRANDS = ("NVIDIA", "GeForce", "Tesla")


def describe_device(full_name: str, attribute: Callable[[str], int]) -> Device:
    """`attribute` takes a `CU_DEVICE_ATTRIBUTE_` name, without that prefix and in lower case."""
    words = [word for word in full_name.split() if word not in _BRANDS] or [full_name]
    capability = (attribute("compute_capability_major"), attribute("compute_capability_minor"))
    fp32_lanes = 64 if capability <= (8, 0) else 128
    # The memory clock is in kHz, and data moves on both of its edges.
    dram_bits_per_ms = attribute("memory_clock_rate") * 2 * attribute("global_memory_bus_width")
    return Device(
        key="".join(words).lower(),
        name=" ".join(words),
        compute_capability=capability,
        sm_count=attribute("multiprocessor_count"),
        clock_mhz=attribute("clock_rate") / 1e3,
        dram_gb_per_s=dram_bits_per_ms / 8e6,
        l2_bytes=attribute("l2_cache_size"),
        max_threads_per_sm=attribute("max_threads_per_multiprocessor"),
        max_blocks_per_sm=attribute("max_blocks_per_multiprocessor"),
        registers_per_sm=attribute("max_registers_per_multiprocessor"),
        shared_bytes_per_sm=attribute("max_shared_memory_per_multiprocessor"),
        fp32_lanes_per_sm=fp32_lanes,
        fp64_lanes_per_sm=max(1, fp32_lanes // attribute("single_to_double_precision_perf_ratio")),
    )
