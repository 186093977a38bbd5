"""The numbers that the model sees of a launch on a device."""

from dataclasses import dataclass
from math import log2

import numpy as np

from warpwise.domain.device import Device
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.emulator.profiling.profile import profile_launch
from warpwise.emulator.program import load_program
from warpwise.emulator.threads import WARP
from warpwise.emulator.values import Array
from warpwise.forecast.caches import overflow
from warpwise.forecast.demands import Work
from warpwise.forecast.machine_code.listing import listing_of
from warpwise.forecast.occupancy import residency
from warpwise.forecast.placement import Placement

TRAITS = (
    "beyond_l2", "resident_warps", "resident_blocks", "idle_sms", "waves", "last_wave_gap", "unevenness",
    "idle_lanes", "idle_warps", "gathers", "loops_on_data",
)  # fmt: skip


@dataclass(frozen=True)
class Features:
    """A row for each launch."""

    demands: Array
    traits: Array
    """Each from 0 to about 1."""


def work_of(kernel: CompiledKernel, launch: Launch, device: Device) -> Work:
    resident = residency(kernel, launch, device)
    profile = profile_launch(load_program(kernel.ptx, kernel.symbol, kernel.path), launch)
    placement = Placement(device, resident, launch.blocks, profile.slowest_block, profile.slowest_warp)
    return Work(listing_of(kernel, device.compute_capability), profile, placement)


def features_of(work: Work) -> Features:
    traits = _traits(work)
    return Features(np.array([work.ledger.totals()]), np.array([[traits[name] for name in TRAITS]]))


def _traits(work: Work) -> dict[str, float]:
    placement, profile = work.placement, work.profile
    sizes = [len(stretch.operations) for stretch in work.stretches]
    warps, threads, busiest, _ = np.array(sizes) @ np.array([*work.stretches.values()]).reshape(-1, 4) + 1e-9
    gathered = {buffer.name for buffer in profile.buffers if buffer.is_gathered}
    moved = [(site.name, traffic.l2) for site, traffic in work.traffic.items()]
    touched = {site.name: 0.0 for site in work.traffic}
    for is_load in (True, False):
        for name in touched:
            own = (
                each.dram for site, each in work.traffic.items() if (site.name, site.kind == "load") == (name, is_load)
            )
            touched[name] = max(touched[name], sum(own))
    return {
        "beyond_l2": overflow(sum(touched.values()), placement.l2_bytes),
        "resident_warps": log2(placement.resident_warps) / 6,
        "resident_blocks": 1 / placement.resident_blocks,
        "idle_sms": 1 - placement.busy_sms / placement.device.sm_count,
        "waves": 1 / placement.waves,
        "last_wave_gap": 1 - placement.blocks / (placement.waves * placement.running_blocks),
        "unevenness": 1 - 1 / profile.slowest_warp,
        "idle_lanes": 1 - threads / (warps * WARP),
        "idle_warps": 1 - warps / (busiest * placement.residency.warps_per_block),
        "gathers": sum(amount for name, amount in moved if name in gathered) / (sum(amount for _, amount in moved) + 1),
        "loops_on_data": float(bool(profile.data_dependent_lines)),
    }
