"""What a front end asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from warpwise.domain.device import Device

DEFAULT_DEVICE = "h200"
DEFAULT_BUDGET_S = 60.0


@dataclass(frozen=True)
class Request:
    """One text of one file, and how to build and run its kernels."""

    path: str
    text: str
    device: Device
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    spec_path: str | None = None
    settings: Mapping[str, int | float] = field(default_factory=dict)
    workspace: str | None = None
    """The folder of the project that the file may belong to."""
    revision: int = 0
    """Requests that are equal share their work, so this changes whenever a header or a spec may have."""


@dataclass(frozen=True)
class SearchOptions:
    budget_s: float = DEFAULT_BUDGET_S
    max_candidates: int | None = None
    seed: int = 0
    use_model: bool = True
    model_path: str | None = None
    """None for the downloaded model, if there is one."""
    allow_lower_precision: bool = False
    technique: str | None = None
    """Try only this mechanical rewrite."""

    @property
    def limit_s(self) -> float:
        """When to take a search for hung. Verifying and timing its finalists may run on past the budget."""
        return self.budget_s + 300
