"""The kinds of work that a launch gives a GPU, and the part of the hardware that each kind keeps busy."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from warpwise.domain.forecast import Limit


class Demand(NamedTuple):
    pipe: str
    """Demands on one pipe add up, and different pipes overlap."""
    limit: Limit
    rate: float
    """Where fitting starts: cycles for each unit of work, or for DRAM the time over that at the peak bandwidth."""
    is_cold: bool = False
    """It falls away when the data is in L2 already."""


DEMANDS: Mapping[str, Demand] = {
    "dram_reads": Demand("dram", "dram", 1.1, is_cold=True),
    "dram_writes": Demand("dram", "dram", 1.1, is_cold=True),
    "dram_first_writes": Demand("dram", "dram", 0.5, is_cold=True),
    "dram_fills": Demand("dram", "dram", 1.5, is_cold=True),
    "dram_scattered_reads": Demand("dram", "dram", 0.15, is_cold=True),
    "dram_scattered_writes": Demand("dram", "dram", 0.5, is_cold=True),
    "dram_rereads": Demand("dram", "dram", 1.1),
    "dram_shared_rereads": Demand("dram", "dram", 0.1),
    "l2_load_sectors": Demand("l2", "l2", 0.7),
    "l2_load_lines": Demand("l2", "l2", 0.7),
    "l2_store_sectors": Demand("l2", "l2", 1.0),
    "l2_store_lines": Demand("l2", "l2", 1.0),
    "l2_partial_stores": Demand("l2", "l2", 1.5),
    "l2_atomics": Demand("l2", "atomics", 2.7),
    "port_load_sectors": Demand("port", "l2", 0.5),
    "port_load_lines": Demand("port", "l2", 0.5),
    "port_store_sectors": Demand("port", "l2", 1.0),
    "port_store_lines": Demand("port", "l2", 0.5),
    "load_wavefronts": Demand("banks", "l1", 1.0),
    "store_wavefronts": Demand("banks", "l1", 1.0),
    "fill_lines": Demand("banks", "l1", 0.3),
    "shared_wavefronts": Demand("banks", "shared", 1.0),
    "shuffles": Demand("banks", "shared", 1.0),
    "shared_atomic_wavefronts": Demand("banks", "atomics", 1.0),
    "shared_atomic_turns": Demand("banks", "atomics", 0.1),
    "shared_atomic_retries": Demand("banks", "atomics", 6.0),
    "tag_lines": Demand("tags", "l1", 0.33),
    "tag_sectors": Demand("tags", "l1", 0.05),
    "global_requests": Demand("requests", "l1", 1.7),
    "shared_requests": Demand("requests", "shared", 1.0),
    "shuffle_requests": Demand("requests", "shared", 2.0),
    "barrier_requests": Demand("requests", "shared", 1.0),
    "constant_requests": Demand("constants", "l1", 2.0),
    "instructions": Demand("issue", "issue", 0.25),
    "logic": Demand("logic", "issue", 0.5),
    "multiplies": Demand("multiplier", "issue", 0.5),
    "fp32": Demand("fp32", "fp32", 1.0),
    "fp64": Demand("fp64", "fp64", 1.0),
    "special": Demand("special", "special", 2.0),
    "wide_special": Demand("special", "fp64", 2.0),
    "matches": Demand("special", "special", 50.0),
    "tensor": Demand("tensor", "tensor", 1.5),
    "contended_lines": Demand("contended_line", "atomics", 1.45),
    "contended_floats": Demand("contended_address", "atomics", 3.5),
    "blocks": Demand("dispatch", "launch", 1.19),
    "stalls": Demand("latency", "latency", 1.0),
    "short_waits": Demand("latency", "latency", 1.0),
    "l2_waits": Demand("latency", "latency", 1.0),
    "dram_waits": Demand("latency", "latency", 1.0, is_cold=True),
    "shared_dram_waits": Demand("latency", "latency", 0.7, is_cold=True),
    "wide_dram_waits": Demand("latency", "latency", 0.1, is_cold=True),
    "own_wavefronts": Demand("latency", "latency", 1.0),
    "own_misses": Demand("latency", "latency", 1.0),
    "own_stores": Demand("latency", "latency", 1.0),
    "barrier_waits": Demand("latency", "latency", 20.0),
    "barrier_arrivals": Demand("latency", "latency", 2.0),
    "phase_instructions": Demand("latency", "latency", 0.1),
    "phase_wavefronts": Demand("latency", "latency", 0.5),
    "retry_waits": Demand("latency", "atomics", 60.0),
    "block_starts": Demand("latency", "latency", 300.0),
    "warp_starts": Demand("latency", "latency", 10.0),
}
PIPES = tuple(dict.fromkeys(demand.pipe for demand in DEMANDS.values()))
DEVICE_WIDE_PIPES = ("dram", "l2", "contended_line", "contended_address", "dispatch")
"""Each SM has its own of the others."""


class Ledger:
    """Each demand by source line, as the microseconds that it takes at a rate of 1."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, int | None], float] = defaultdict(float)

    def add(self, line: int | None, microseconds_each: float, **amounts: float) -> None:
        for name, amount in amounts.items():
            self.entries[name, line] += amount * microseconds_each

    def totals(self) -> list[float]:
        totals = dict.fromkeys(DEMANDS, 0.0)
        for (name, _), amount in self.entries.items():
            totals[name] += amount
        return list(totals.values())
