"""What a launch does at its real size, estimated from sampled blocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from warpwise.domain.verdict import Fault

Count: TypeAlias = Literal[
    # PTX instructions that warps run: all, all counted by the thread, and by the unit that serves them.
    "instructions", "thread_instructions", "integer", "integer_division", "fp32", "fp64", "half", "special",
    "conversion", "tensor", "shuffle", "barrier", "branch",
    # Global memory: a request is one warp's instruction, a sector 32 bytes and a line 128.
    "load_requests", "load_sectors", "load_lines", "store_requests", "store_sectors", "store_lines",
    "atomic_requests", "atomic_sectors", "atomic_lines", "needed_sectors",
    "shared_requests", "shared_wavefronts", "shared_atomic_turns", "local_requests", "constant_requests",
]  # fmt: skip


@dataclass(frozen=True)
class BufferTraffic:
    name: str
    span_bytes: int
    """From the lowest byte addressed to the highest."""
    end_bytes: int
    """Just past the highest byte addressed."""
    loaded_bytes: float
    """The distinct bytes that each block loads, in whole sectors, summed over the blocks."""
    stored_bytes: float
    is_gathered: bool
    """Loaded values decide where it is addressed."""


@dataclass(frozen=True)
class Profile:
    counts: Mapping[Count, float]
    lines: Mapping[int, Mapping[Count, float]]
    buffers: tuple[BufferTraffic, ...]
    data_dependent_lines: tuple[int, ...]
    """Loops whose trip count depends on loaded values."""
    stray_access: Fault | None
    """An access outside its buffer, among those whose address is known exactly."""
