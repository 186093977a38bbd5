"""How many of a launch's blocks an SM holds at once."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.emulator.threads import WARP, padded_block_size
from warpwise.workload.limits import limit_broken, shared_bytes_limit

Limiter: TypeAlias = Literal["threads", "blocks", "registers", "shared memory"]

SCHEDULERS = 4
_REGISTER_UNIT = 8
_SHARED_UNIT = 128


@dataclass(frozen=True)
class Residency:
    blocks: int
    """The most that one SM holds."""
    warps_per_block: int
    limited_by: Limiter
    shared_bytes: int
    """That one block takes."""
    local_bytes: int
    """Of one thread."""


def residency(kernel: CompiledKernel, launch: Launch, device: Device) -> Residency:
    shared_bytes = kernel.static_shared_bytes + launch.shared_bytes
    if problem := limit_broken(launch.grid, launch.block, shared_bytes, device):
        raise InputError(f"`{launch.kernel}` cannot be launched: {problem}", kernel.path)
    warps = padded_block_size(launch) // WARP
    # Each scheduler has its own share of the registers, and a warp cannot straddle two.
    registers_per_warp = WARP * _round_up(max(kernel.registers, 1), _REGISTER_UNIT)
    warps_with_registers = device.registers_per_sm // SCHEDULERS // registers_per_warp * SCHEDULERS
    if warps_with_registers < warps:
        raise InputError(
            f"`{launch.kernel}` cannot be launched: at {kernel.registers} registers a thread, {device.name} holds "
            f"blocks of at most {warps_with_registers * WARP} threads, not {launch.threads_per_block}",
            kernel.path,
        )
    taken = _round_up(shared_bytes + device.shared_bytes_per_sm - shared_bytes_limit(device), _SHARED_UNIT)
    limits: dict[Limiter, int] = {
        "threads": device.max_threads_per_sm // WARP // warps,
        "blocks": device.max_blocks_per_sm,
        "registers": warps_with_registers // warps,
        "shared memory": device.shared_bytes_per_sm // max(taken, 1),
    }
    tightest = min(limits, key=limits.__getitem__)
    return Residency(limits[tightest], warps, tightest, taken, kernel.local_bytes)


def _round_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit
