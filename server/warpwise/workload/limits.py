"""The launch shapes that a GPU accepts."""

from math import prod

from warpwise.domain.device import Device
from warpwise.domain.launch import Dim3

MAX_THREADS_PER_BLOCK = 1024
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)


def shared_bytes_limit(device: Device) -> int:
    """For one block that opts in. From sm_80 on, the driver keeps 1 KiB of each block's share."""
    return device.shared_bytes_per_sm - (1024 if device.compute_capability >= (8, 0) else 0)


def limit_broken(grid: Dim3, block: Dim3, shared_bytes: int, device: Device) -> str | None:
    for name, extents, limits in (("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)):
        for axis, extent, limit in zip("xyz", extents, limits, strict=True):
            if not 1 <= extent <= limit:
                return f"{name}.{axis} is {extent}, and must be from 1 to {limit}"
    if prod(block) > MAX_THREADS_PER_BLOCK:
        return f"a block has {prod(block)} threads, and may have at most {MAX_THREADS_PER_BLOCK}"
    limit = shared_bytes_limit(device)
    if not 0 <= shared_bytes <= limit:
        return f"a block asks for {shared_bytes} bytes of shared memory, and {device.name} allows {limit}"
    return None
