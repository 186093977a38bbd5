"""What the language model's own jobs give back."""

from dataclasses import dataclass

from warpwise.domain.forecast import Ratio
from warpwise.domain.launch import Size

COMPARING_LIMIT_S = 600.0
"""For the model's forecast of one pair."""


@dataclass(frozen=True)
class TuningReport:
    training_pairs: int
    left_out_pairs: int
    own_pairs: int
    trained_on: str | None
    """`cpu` or `cuda`. None, as are the losses of training, if the model was only calibrated."""
    first_loss: float | None
    last_loss: float | None
    """Over the first and the last tenth of the steps."""
    loss_before: float
    loss_after: float | None
    """The log loss on the left-out families, of what was in use and of the new adapter, as llama.cpp runs them."""
    adopted: bool
    adapter: str | None
    temperature: float
    weight: float
    path: str


@dataclass(frozen=True)
class Opinions:
    """Forecasts of one speedup. Odds are for the eight bins."""

    size: Size
    numeric: tuple[float, ...] | None
    model: tuple[float, ...] | None
    blend: tuple[float, ...]
    speedup: Ratio | None
    """None without a numeric forecast, since bins are too coarse for a figure."""
    weight: float
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TaughtStep:
    technique: str
    named: str
    """What the teacher called it."""
    is_new: bool
    why: str
    gain: float
    is_measured: bool


@dataclass(frozen=True)
class Teaching:
    steps: tuple[TaughtStep, ...]
    """Those that were verified and kept."""
    model_calls: int
    refusals: tuple[str, ...]
    notes: tuple[str, ...]
    breakdown: str | None
    """What put the teacher out of use."""
