"""The paths that the latest searches took through the graph."""

import json
from dataclasses import asdict, dataclass
from math import inf
from pathlib import Path
from typing import Any

from warpwise.domain.errors import InputError
from warpwise.domain.files import write_whole
from warpwise.domain.home import warpwise_home
from warpwise.search.storage import sole_writer

FORMAT_VERSION = 1
KEPT = 50


@dataclass(frozen=True)
class Footstep:
    technique: str
    description: str
    limit: str
    """What was forecast to hold back the kernel that the step began from."""
    gain: float
    """Forecast, over the step before."""
    measured: float | None = None
    """The speedup over the original after this step, if a GPU has timed it."""


@dataclass(frozen=True)
class Trail:
    kernel: str
    path: str
    device: str
    started: float
    """Unix time. It tells one search from another."""
    candidates: int
    original_key: str
    offered_key: str
    """The original's, if nothing was offered."""
    steps: tuple[Footstep, ...]


def trails_path() -> Path:
    return warpwise_home() / "searches.json"


def load_trails() -> list[Trail]:
    """The latest first."""
    path = trails_path()
    try:
        content = json.loads(path.read_bytes())
        if content["version"] != FORMAT_VERSION:
            found = f"it is in format {content['version']}, and this warpwise reads format {FORMAT_VERSION}"
            raise InputError(f"{found}; delete it", str(path))
        return list(map(_trail, content["searches"]))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read the list of searches: {error.strerror}", str(path)) from None
    except (ValueError, KeyError, TypeError):
        raise InputError("the list of searches is corrupt; delete it", str(path)) from None


def save_trail(trail: Trail) -> None:
    """It takes the place of what was saved of the same search."""
    with sole_writer(trails_path()):
        others = [each for each in load_trails() if (each.started, each.path) != (trail.started, trail.path)]
        latest = sorted((trail, *others), key=lambda each: -each.started)[:KEPT]
        content = {"version": FORMAT_VERSION, "searches": list(map(asdict, latest))}
        write_whole(trails_path(), json.dumps(content).encode(), "the list of searches")


def _trail(fields: Any) -> Trail:
    trail = Trail(**fields | {"steps": tuple(map(_footstep, fields["steps"]))})
    match trail:
        case Trail(str(), str(), str(), float(), int(), str(), str()):
            return trail
    raise ValueError(fields)


def _footstep(fields: Any) -> Footstep:
    match step := Footstep(**fields):
        case Footstep(str(), str(), str(), float(), float() | None):
            if 0 < step.gain < inf and (step.measured is None or 0 < step.measured < inf):
                return step
    raise ValueError(fields)
