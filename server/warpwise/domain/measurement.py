"""What a GPU said about one launch, or about two."""

from dataclasses import dataclass

from warpwise.domain.forecast import Ratio


@dataclass(frozen=True)
class Measurement:
    device: str
    time_us: float
    """The median time between two CUDA events around one launch, with a cold L2."""
    warm_us: float
    spread: float
    """The median deviation of the cold times over their median."""


@dataclass(frozen=True)
class Duel:
    """An original and a candidate, run on the same inputs and timed in turns."""

    before: Measurement
    after: Measurement | None
    """None, as is `ratio`, where the candidate faulted or hung. `difference` then says so."""
    ratio: Ratio | None
    """Over 1 where the candidate is faster."""
    difference: str | None
    """What the candidate does wrong, as a phrase: "`y[3]` is 1.5 where the original gives 2.5"."""
    unchecked: tuple[str, ...] = ()
    """The buffers that could not be judged, since the original gives other results each time it runs."""
