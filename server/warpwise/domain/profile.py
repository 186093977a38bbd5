"""What a launch does at its real size, estimated from sampled blocks."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from warpwise.domain.verdict import Fault

AccessKind: TypeAlias = Literal["load", "store", "atomic"]

SECTOR_BYTES = 32
LINE_BYTES = 128


class Transactions(NamedTuple):
    """How the hardware splits an instruction's accesses, summed over the launch."""

    requests: float
    """One for each warp that runs the instruction."""
    wavefronts: float
    """The passes that the busiest of the 32 banks needs."""
    needed_bytes: float
    """Each request's distinct bytes."""
    sectors: float
    lines: float
    phases: float
    """The distinct positions within a sector. Lanes that walk on from one position reach new sectors together."""
    partial_sectors: float
    """Those that a store or an atomic does not cover."""
    turns: float
    """For an atomic, the most lanes of a request that meet on one address."""
    sector_turns: float
    """The same, summed over a request's sectors."""


class Novelty(NamedTuple):
    """The bytes, in whole sectors, that an instruction is the first to touch, summed over the launch.

    A pass is one run of a long or outermost loop.
    """

    to_warp: float = 0.0
    """Within a pass."""
    to_pass: float = 0.0
    to_block: float = 0.0
    to_block_exact: float = 0.0
    """Not rounded to sectors."""
    to_block_bursts: float = 0.0
    """Rounded to the 64 bytes that DRAM sends at once."""
    to_block_pages: float = 0.0
    """Rounded to 256 bytes."""


@dataclass(frozen=True)
class Site:
    """One instruction's accesses to one buffer or variable."""

    place: tuple[int, int]
    """Its basic block, and its position there."""
    line: int | None
    kind: AccessKind
    space: str
    name: str
    size_bytes: int
    is_float: bool
    transactions: Transactions
    novelty: Novelty
    merged_sectors: float
    """Of a store's sectors, those that the access just before it stored to as well."""


@dataclass(frozen=True)
class BufferTraffic:
    name: str
    span_bytes: int
    """From the lowest byte addressed to the highest."""
    end_bytes: int
    """Just past the highest byte addressed."""
    pass_bytes: float
    """The most that a block loads in one pass."""
    is_gathered: bool
    """Loaded values decide where it is addressed."""


class Runs(NamedTuple):
    """How often a basic block runs."""

    warps: float = 0.0
    threads: float = 0.0
    busiest_warps: float = 0.0
    """Counting only the warp of each thread block that runs it most."""
    entries: float = 0.0
    """For a loop's first block, how often a warp starts the loop."""


@dataclass(frozen=True)
class Profile:
    runs: tuple[Runs, ...]
    """For each basic block of the program."""
    sites: tuple[Site, ...]
    buffers: tuple[BufferTraffic, ...]
    slowest_block: float
    """The work of the busiest sampled thread block, over the mean."""
    slowest_warp: float
    """The same for the time of each thread block's slowest warp."""
    data_dependent_lines: tuple[int, ...]
    """Loops whose trip count depends on loaded values."""
    unfinished_lines: tuple[int, ...]
    """Loops that data or floats kept going, for which the trip count is a guess."""
    unknown_instructions: tuple[str, ...]
    """Those that the emulator cannot run. Only a texture fetch among them may decide a branch or an address."""
    steering_buffers: tuple[str, ...]
    """Those whose contents decide a branch or an address."""
    stray_access: Fault | None
    """An access outside its buffer, among those whose address is known exactly."""
