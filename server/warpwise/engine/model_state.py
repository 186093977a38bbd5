"""Whether a search would have a model, found out without loading one."""

from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path

from warpwise.engine.offers import SearchOptions
from warpwise.model.download import installed_model


def has_model_runtime() -> bool:
    # It may have been installed since this process started.
    invalidate_caches()
    return find_spec("llama_cpp") is not None


def model_file(options: SearchOptions) -> Path | None:
    path = Path(options.model_path) if options.model_path else installed_model()
    return path if path and path.is_file() else None
