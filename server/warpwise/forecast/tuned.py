"""What has been learned about one language model's forecasts, on disk."""

import json
from dataclasses import asdict, dataclass, replace
from math import inf
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.domain.files import write_whole
from warpwise.domain.home import warpwise_home

FORMAT = 1


@dataclass(frozen=True)
class Tuning:
    adapter: str | None = None
    """The path of a LoRA adapter, which is used for forecasts only."""
    temperature: float = 1.0
    weight: float = 0.0
    """In the blend. A model has none until measurements have shown that it helps."""
    pairs: int = 0
    """The measured pairs that the temperature and the weight were fitted to."""


def tunings_folder() -> Path:
    return warpwise_home() / "tuned"


def tuning_folder(identity: str) -> Path:
    return tunings_folder() / identity


def load_tuning(identity: str) -> Tuning:
    path = tuning_folder(identity) / "tuning.json"
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return Tuning()
    except (OSError, ValueError):
        content = None
    match content:
        case {
            "format": 1,
            "adapter": str() | None as adapter,
            "temperature": float(temperature),
            "weight": float(weight),
            "pairs": int(pairs),
        } if 0 < temperature < inf and 0 <= weight <= 1:
            file = (path.parent / Path(adapter).name).absolute() if adapter else None
            if file and not file.is_file():
                # The temperature and the weight mean nothing without the adapter that they were fitted to.
                return Tuning()
            return Tuning(str(file) if file else None, temperature, weight, pairs)
    remedy = "delete it, and run `warpwise train --language-model` again"
    raise InputError(f"it is damaged, or from a later warpwise; {remedy}", str(path))


def save_tuning(identity: str, tuning: Tuning) -> None:
    """The adapter must lie in the same folder, which can then be moved."""
    content = {"format": FORMAT, **asdict(replace(tuning, adapter=tuning.adapter and Path(tuning.adapter).name))}
    write_whole(tuning_folder(identity) / "tuning.json", f"{json.dumps(content)}\n".encode(), "the model's tuning")
