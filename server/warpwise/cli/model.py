"""`warpwise model`."""

from argparse import Namespace

from warpwise.cli.output import done, remark
from warpwise.cli.progress import progress_bar
from warpwise.domain.errors import UnavailableError
from warpwise.engine.model_state import has_model_runtime
from warpwise.model.download import DEFAULT_MODEL, download_default_model, installed_model
from warpwise.model.local import require_llama_cpp

_DESCRIPTION = (
    f"{DEFAULT_MODEL.file_name} ({DEFAULT_MODEL.size_gb} GB, {DEFAULT_MODEL.licence}) from {DEFAULT_MODEL.repository}"
)


def status(arguments: Namespace) -> int:
    model, path = DEFAULT_MODEL, installed_model()
    _remark_on_runtime()
    return done(
        arguments.json,
        f"The model is at {path}." if path else f"There is no model. `warpwise model download` gets {_DESCRIPTION}.",
        installed=path is not None,
        path=path and str(path),
        file=model.file_name,
        repository=model.repository,
        size_gb=model.size_gb,
        licence=model.licence,
        has_runtime=has_model_runtime(),
    )


def download(arguments: Namespace) -> int:
    if installed_model() is None:
        remark(f"Downloading {_DESCRIPTION}")
    with progress_bar("Downloading", arguments.progress) as report:
        path = download_default_model(lambda have, total: report(f"{have / 1e9:.2f} GB", have / max(total, 1)))
    _remark_on_runtime()
    return done(arguments.json, f"The model is at {path}. `warpwise optimize` now uses it.", path=str(path))


def _remark_on_runtime() -> None:
    try:
        require_llama_cpp()
    except UnavailableError as error:
        remark(f"warpwise: {error}")
