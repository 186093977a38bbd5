"""The models that warpwise can download."""

from dataclasses import dataclass
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.domain.home import warpwise_home


@dataclass(frozen=True)
class HubModel:
    name: str
    repository: str
    file_name: str
    size_gb: float
    licence: str
    memory_gb: int
    """What a machine needs to run it beside an editor and a search."""

    @property
    def path(self) -> Path:
        return warpwise_home() / "models" / self.file_name


def _qwen_coder(size: str, size_gb: float, memory_gb: int) -> HubModel:
    name, repository = f"qwen2.5-coder-{size.lower()}", f"Qwen/Qwen2.5-Coder-{size}-Instruct-GGUF"
    return HubModel(name, repository, f"{name}-instruct-q4_k_m.gguf", size_gb, "Apache-2.0", memory_gb)


MODELS = (_qwen_coder("7B", 4.7, 12), _qwen_coder("1.5B", 1.1, 4))
"""The best first."""


def default_model() -> HubModel:
    """The best that this machine has the memory for."""
    import psutil

    memory_gb = psutil.virtual_memory().total / 1e9
    return next((each for each in MODELS if each.memory_gb <= memory_gb), MODELS[-1])


def hub_model(name: str) -> HubModel | None:
    return next((each for each in MODELS if name.lower() in (each.name, each.file_name)), None)


def model_named(name: str) -> HubModel:
    if model := hub_model(name):
        return model
    raise InputError(f"no model is named '{name}'; there is: {', '.join(each.name for each in MODELS)}")
