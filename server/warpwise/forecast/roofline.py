"""A launch's arithmetic and traffic, beside the device's peaks."""

from collections import defaultdict

from warpwise.domain.forecast import Roofline
from warpwise.forecast.demands import Work
from warpwise.forecast.floor import dram_floor_us
from warpwise.forecast.machine_code.decoding import FLOPS


def roofline_of(work: Work) -> Roofline:
    """For the kind of arithmetic that would take longest at its peak."""
    placement, device = work.placement, work.placement.device
    flops: dict[str, float] = defaultdict(float)
    for stretch, runs in work.stretches.items():
        for operation in stretch.operations:
            flops[operation.unit] += runs.threads * FLOPS.get(operation.opcode, 0)
    tensor_us = sum(amount for (name, _), amount in work.ledger.entries.items() if name == "tensor")
    tensor_fmas = tensor_us / placement.sm_cycle_us * device.tensor_fmas_per_sm
    gflops_per_lane = 2e-3 * device.clock_mhz * device.sm_count
    used_bytes = float(dram_floor_us(work) / placement.dram_byte_us)
    units = (
        ("FP32", flops["fp32"], device.fp32_lanes_per_sm),
        ("FP16", flops["half"], 2 * device.fp32_lanes_per_sm),
        ("FP64", flops["fp64"], device.fp64_lanes_per_sm),
        ("tensor", 2 * tensor_fmas, device.tensor_fmas_per_sm),
    )
    name, count, lanes = max(units, key=lambda unit: unit[1] / unit[2])
    return Roofline(name, float(count), used_bytes, lanes * gflops_per_lane)
