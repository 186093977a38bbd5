"""What a GPU said about one launch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    device: str
    time_us: float
    """The median time between two CUDA events around one launch, with a cold L2."""
    warm_us: float
    spread: float
    """The median deviation of the cold times over their median."""
