"""The editor's settings, from `initializationOptions` and `workspace/didChangeConfiguration`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from warpwise.domain.errors import InputError
from warpwise.engine.offers import DEFAULT_BUDGET_S, SearchOptions
from warpwise.engine.requests import DEFAULT_DEVICE
from warpwise.gpu.local import GpuChoice
from warpwise.model.endpoint import is_url


@dataclass(frozen=True)
class Settings:
    device: str = DEFAULT_DEVICE
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    budget: float = DEFAULT_BUDGET_S
    max_candidates: int | None = None
    model: str = ""
    use_model: bool = True
    allow_lower_precision: bool = False
    trusted: bool = True
    benchmark_on_save: bool = True
    gpu: int = GpuChoice.index
    driver: str = GpuChoice.driver

    @property
    def gpu_choice(self) -> GpuChoice:
        return GpuChoice(self.driver, self.gpu)

    def search_options(self, technique: str | None) -> SearchOptions:
        return SearchOptions(
            budget_s=self.budget,
            max_candidates=self.max_candidates,
            use_model=self.use_model,
            model_path=self.model or None,
            allow_lower_precision=self.allow_lower_precision,
            technique=technique,
        )


_Kind = tuple[str, Callable[[Any], bool]]
_TEXT: _Kind = "a string", lambda value: isinstance(value, str)
_SWITCH: _Kind = "true or false", lambda value: isinstance(value, bool)
_TEXTS: _Kind = "a list of strings", lambda value: isinstance(value, list) and all(map(_TEXT[1], value))
# Some editors read settings from the workspace, which must not be able to send its user's source anywhere.
_MODEL: _Kind = (
    "a GGUF file or a model's name (choose an endpoint with `warpwise model use`)",
    lambda value: isinstance(value, str) and not is_url(value),
)
_KEYS: Mapping[str, tuple[str, _Kind]] = {
    "device": ("device", _TEXT),
    "defines": ("defines", _TEXTS),
    "includeDirs": ("include_dirs", _TEXTS),
    "budget": ("budget", ("a number of seconds", lambda value: type(value) in (int, float) and 0 < value < inf)),
    "maxCandidates": ("max_candidates", ("a number over 0", lambda value: type(value) is int and value > 0)),
    "model": ("model", _MODEL),
    "useModel": ("use_model", _SWITCH),
    "allowLowerPrecision": ("allow_lower_precision", _SWITCH),
    "trusted": ("trusted", _SWITCH),
    "benchmarkOnSave": ("benchmark_on_save", _SWITCH),
    "gpu": ("gpu", ("a GPU's index", lambda value: type(value) is int and value >= 0)),
    "driver": ("driver", _TEXT),
}


def updated(settings: Settings, given: object) -> tuple[Settings, list[InputError]]:
    """The keys may stand under `warpwise`. A missing or wrong one keeps its value, and null restores the default."""
    section = given.get("warpwise", given) if isinstance(given, dict) else {}
    changes: dict[str, Any] = {}
    problems = []
    for key, (name, (wanted, is_valid)) in _KEYS.items() if isinstance(section, dict) else ():
        if key not in section:
            continue
        value = section[key]
        if value is None:
            changes[name] = getattr(Settings, name)
        elif is_valid(value):
            changes[name] = tuple(value) if isinstance(value, list) else value
        else:
            problems.append(InputError(f"the setting warpwise.{key} must be {wanted}, not {value!r}"))
            if key == "trusted":
                changes[name] = False
    return replace(settings, **changes), problems
