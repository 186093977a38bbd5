"""The time that a launch would take at the device's peak rates."""

from collections import defaultdict

from warpwise.forecast.demands import Work


def dram_floor_us(work: Work) -> float:
    """Each byte that is used crosses DRAM once."""
    spans = {buffer.name: buffer.span_bytes for buffer in work.profile.buffers}
    used: dict[tuple[str, bool], float] = defaultdict(float)
    for site in work.traffic:
        used[site.name, site.kind == "load"] += site.novelty.to_block_exact
    return sum(min(amount, spans.get(name, 0)) for (name, _), amount in used.items()) * work.placement.dram_byte_us


def arithmetic_floor_us(work: Work) -> float:
    """Every lane of every SM shares the arithmetic."""
    placement, device = work.placement, work.placement.device
    operations: dict[str, float] = defaultdict(float)
    for stretch, runs in work.stretches.items():
        for operation in stretch.operations:
            operations[operation.unit] += runs.threads
    tensor_us = sum(amount for (name, _), amount in work.ledger.entries.items() if name == "tensor")
    cycles = max(
        (operations["fp32"] + operations["half"]) / device.fp32_lanes_per_sm,
        operations["fp64"] / device.fp64_lanes_per_sm,
        tensor_us / placement.sm_cycle_us,
    )
    return float(cycles * placement.cycle_us / device.sm_count)
