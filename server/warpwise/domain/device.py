"""What a forecast needs to know about a GPU."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    key: str
    """As `--device` takes it: `h200`."""
    name: str
    """As it is shown: `H200`."""
    compute_capability: tuple[int, int]
    sm_count: int
    clock_mhz: float
    dram_gb_per_s: float
    l2_bytes: int
    max_threads_per_sm: int
    max_blocks_per_sm: int
    registers_per_sm: int
    shared_bytes_per_sm: int
    fp32_lanes_per_sm: int
    fp64_lanes_per_sm: int

    @property
    def architecture(self) -> str:
        return "sm_{}{}".format(*self.compute_capability)

    @property
    def tensor_fmas_per_sm(self) -> int:
        """Dense FP16 multiply-adds a cycle, at the data sheets' peak."""
        return {(8, 0): 1024, (9, 0): 2048, (10, 0): 4096}.get(self.compute_capability, 512)
