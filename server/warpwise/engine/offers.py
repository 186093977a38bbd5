"""What a search is asked for, and what it gives back."""

from dataclasses import dataclass
from typing import Literal

from warpwise.domain.forecast import Ratio
from warpwise.domain.launch import Size

DEFAULT_BUDGET_S = 60.0


@dataclass(frozen=True)
class SearchOptions:
    budget_s: float = DEFAULT_BUDGET_S
    max_candidates: int | None = None
    seed: int = 0
    use_model: bool = True
    model_path: str | None = None
    """A GGUF file, a name in the catalogue or an endpoint. None for the model in use, if there is one."""
    allow_lower_precision: bool = False
    technique: str | None = None
    """Try only this mechanical rewrite."""
    use_mechanical: bool = True
    """Turned off to measure the model alone."""

    @property
    def limit_s(self) -> float:
        """When to take a search for hung. Verifying and timing its finalists may run on past the budget."""
        return self.budget_s + 300


@dataclass(frozen=True)
class RewriteStep:
    technique: str
    description: str
    why: str = ""
    gain: float = 1.0
    """Forecast, over the step before."""


@dataclass(frozen=True)
class FileEdit:
    path: str
    before: str
    after: str


@dataclass(frozen=True)
class Offer:
    """A verified rewrite that is faster."""

    text: str
    """The whole file."""
    steps: tuple[RewriteStep, ...]
    speedup: Ratio
    """The geometric mean over the sizes."""
    evidence: Literal["measured", "forecast"]
    sizes: tuple[Size, ...]
    verification: str
    numerics: str
    conditions: tuple[str, ...]
    """What the user must agree to first: what it assumes, and other files whose launches must change too."""
    is_unsure: bool
    """The speedup rests on a forecast that is not confident."""
    other_files: tuple[FileEdit, ...] = ()
    """They change with the requested file, or nothing does."""


@dataclass(frozen=True)
class Optimization:
    offer: Offer | None
    candidates: int
    model_calls: int
    notes: tuple[str, ...]
    """With no offer, the first says why."""


@dataclass(frozen=True)
class Confirmation:
    """An accepted rewrite against its original, on the GPU at the real sizes."""

    speedup: Ratio | None
    difference: str | None
    slower_at: Size | None
    sizes: tuple[Size, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class SearchProgress:
    activity: str
    fraction: float
    candidates: int
    best_speedup: float
    """A forecast."""
    best_offer: Offer | None = None
    """The best verified rewrite so far, for a front end to offer if the search is cancelled."""
