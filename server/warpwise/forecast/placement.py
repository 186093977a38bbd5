"""How a launch's blocks spread over a device, and what a cycle of each shared part is then worth."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

from warpwise.domain.device import Device
from warpwise.emulator.threads import WARP
from warpwise.forecast.occupancy import Residency

# L1 and shared memory are one array, of which about this much is never shared memory.
_L1_BEYOND_SHARED = 28 * 1024
# From the re-reading probe: data is kept in both halves of L2, so less fits than its size says.
_USEFUL_L2 = 0.6


@dataclass(frozen=True)
class Placement:
    device: Device
    residency: Residency
    blocks: int
    slowest_block: float
    slowest_warp: float

    @cached_property
    def blocks_per_sm(self) -> int:
        """That the busiest SM runs in all."""
        return ceil(self.blocks / self.device.sm_count)

    @cached_property
    def resident_blocks(self) -> int:
        return min(self.residency.blocks, self.blocks_per_sm)

    @property
    def resident_warps(self) -> int:
        return self.resident_blocks * self.residency.warps_per_block

    @property
    def running_blocks(self) -> int:
        """At once, on the whole device."""
        return min(self.blocks, self.resident_blocks * self.device.sm_count)

    @property
    def busy_sms(self) -> int:
        return min(self.blocks, self.device.sm_count)

    @property
    def occupancy(self) -> float:
        return self.resident_warps * WARP / self.device.max_threads_per_sm

    @property
    def waves(self) -> int:
        return ceil(self.blocks_per_sm / self.resident_blocks)

    @property
    def l1_bytes(self) -> int:
        shared_bytes = self.resident_blocks * self.residency.shared_bytes
        return self.device.shared_bytes_per_sm + _L1_BEYOND_SHARED - shared_bytes

    @property
    def l2_bytes(self) -> float:
        return _USEFUL_L2 * self.device.l2_bytes

    @cached_property
    def cycle_us(self) -> float:
        return 1 / self.device.clock_mhz

    @cached_property
    def sm_cycle_us(self) -> float:
        """What one cycle of an SM's work, anywhere in the launch, adds to the busiest SM's time."""
        return self.cycle_us * (self.blocks_per_sm - 1 + self.slowest_block) / self.blocks

    @cached_property
    def warp_cycle_us(self) -> float:
        """What one cycle of a block's slowest warp, anywhere in the launch, adds to the time of all the waves."""
        return self.cycle_us * (self.waves - 1 + self.slowest_warp) / self.blocks

    @cached_property
    def l2_cycle_us(self) -> float:
        """L2's bandwidth is taken to grow with the number of SMs."""
        return self.cycle_us / self.device.sm_count

    @cached_property
    def dram_byte_us(self) -> float:
        return 1e-3 / self.device.dram_gb_per_s
