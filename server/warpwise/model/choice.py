"""Which model is used. A model is named by its name in the catalogue, a GGUF file's path, or an endpoint's address."""

import json
import os
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.domain.files import write_whole
from warpwise.domain.home import warpwise_home
from warpwise.model.catalogue import MODELS, hub_model
from warpwise.model.endpoint import EndpointModel, endpoint_at, is_url
from warpwise.model.local import LocalModel

FORMAT_VERSION = 1
NO_MODEL = "none"


def model_in_use() -> str | None:
    """The one that the user chose, else the best that is downloaded."""
    choice = stored_choice()
    if choice is None:
        return next((str(each.path) for each in MODELS if each.path.is_file()), None)
    return None if choice == NO_MODEL else location_of(choice)


def required_model(name: str | None) -> str:
    if chosen := name or model_in_use():
        return chosen
    raise InputError("this needs a model: name one with --model, or run `warpwise model download`")


def is_file(name: str) -> bool:
    """`Path.is_file` raises for a name that is too long."""
    return os.path.isfile(name)  # noqa: PTH113


def location_of(name: str) -> str:
    """A path or an address."""
    known = None if is_file(name) else hub_model(name)
    return str(known.path) if known else name


def open_model(name: str) -> LocalModel | EndpointModel:
    if is_url(name):
        return EndpointModel(endpoint_at(name))
    path = Path(location_of(name))
    if (known := hub_model(path.name)) and path == known.path and not path.exists():
        raise InputError(f"{known.name} is not on this machine; run `warpwise model download {known.name}`")
    return LocalModel(path)


def stored_choice() -> str | None:
    path = _choice_path()
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError):
        content = None
    match content:
        case {"version": 1, "use": str(choice)}:
            return choice
    raise InputError("it is damaged, or from a later warpwise; choose again with `warpwise model use`", str(path))


def store_choice(name: str | None) -> None:
    """None goes back to the best that is downloaded."""
    if name is None:
        _choice_path().unlink(missing_ok=True)
    else:
        write_whole(_choice_path(), json.dumps({"version": FORMAT_VERSION, "use": name}).encode(), "the choice")


def _choice_path() -> Path:
    """It is in warpwise's home, so no workspace can name an endpoint."""
    return warpwise_home() / "model.json"
