"""`warpwise model`: getting a model, and choosing the one to use."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from warpwise.cli.output import DONE, done, print_json, remark, say
from warpwise.cli.progress import progress_bar
from warpwise.domain.errors import InputError, UnavailableError
from warpwise.model.catalogue import MODELS, HubModel, default_model, hub_model, model_named
from warpwise.model.choice import NO_MODEL, is_file, location_of, model_in_use, open_model, store_choice, stored_choice
from warpwise.model.download import download_model, partial_path
from warpwise.model.endpoint import GREETING_LIMIT_S, EndpointModel, endpoint_at, is_url
from warpwise.model.local import gguf_identity
from warpwise.model.runtime import has_llama_cpp, require_llama_cpp

_AUTOMATIC = "auto"


def status(arguments: Namespace) -> int:
    """The keys but `in_use` describe the best model that is downloaded, or else the one that would be."""
    model, in_use = next((each for each in MODELS if each.path.is_file()), default_model()), model_in_use()
    _remark_on_runtime(in_use)
    missing = f"There is no model in use. `warpwise model download` gets {_described(default_model())}."
    return done(
        arguments.json,
        f"The model is at {in_use}." if in_use else missing,
        **_fields(model),
        has_runtime=has_llama_cpp(),
        in_use=in_use,
    )


def list_models(arguments: Namespace) -> int:
    for row in _rows():
        if arguments.json:
            print_json(**row)
            continue
        marks = {"downloaded": row.get("file") and row["installed"], "this machine's default": row["default"]}
        facts = [f"{row['size_gb']} GB", f"for {row['memory_gb']} GB of memory"] if row.get("file") else []
        facts += [mark for mark, holds in (marks | {"in use": row["in_use"]}).items() if holds]
        say(f"{'*' if row['in_use'] else ' '} {row['name']:20} {', '.join(facts)}")
    return DONE


def download(arguments: Namespace) -> int:
    model = model_named(arguments.name) if arguments.name else default_model()
    if not model.path.is_file():
        remark(f"Downloading {_described(model)}")
    with progress_bar("Downloading", arguments.progress) as report:
        path = download_model(model, lambda have, total: report(f"{have / 1e9:.2f} GB", have / max(total, 1)))
    _remark_on_runtime(str(path))
    is_used = model_in_use() == str(path)
    use = "`warpwise optimize` now uses it" if is_used else f"`warpwise model use {model.name}` puts it in use"
    return done(arguments.json, f"The model is at {path}. {use}.", path=str(path))


def use(arguments: Namespace) -> int:
    name = arguments.name
    if is_url(name):
        with EndpointModel(endpoint_at(name)) as model:
            served = model.served_name(GREETING_LIMIT_S)
        remark(f"From now on the kernels that you optimise are sent to {served} at {endpoint_at(name).url}.")
    elif is_file(name) or not (name in (NO_MODEL, _AUTOMATIC) or hub_model(name)):
        gguf_identity(Path(name))
        name = str(Path(name).absolute())
    elif hub_model(name) and not Path(location_of(name)).is_file():
        open_model(name)
    store_choice(None if name == _AUTOMATIC else name)
    in_use = model_in_use()
    if in_use:
        _remark_on_runtime(in_use)
    return done(arguments.json, f"`warpwise optimize` now uses {in_use or 'no model'}.", in_use=in_use)


def remove(arguments: Namespace) -> int:
    """Only what was downloaded is deleted, never a file of the user's own."""
    model = model_named(arguments.name)
    files = [path for path in (model.path, partial_path(model.path)) if path.exists()]
    if not files:
        raise InputError(f"{model.name} is not on this machine")
    try:
        for path in files:
            path.unlink()
    except OSError as error:
        raise InputError(f"cannot delete it: {error.strerror}", error.filename) from None
    if (choice := stored_choice()) and location_of(choice) == str(model.path):
        store_choice(None)
    in_use = model_in_use()
    message = f"Deleted {model.name}. `warpwise optimize` now uses {in_use or 'no model'}."
    return done(arguments.json, message, removed=model.name, in_use=in_use)


def _rows() -> Iterator[dict[str, object]]:
    in_use, default = model_in_use(), default_model()
    for each in MODELS:
        marks = {"default": each == default, "in_use": in_use == str(each.path)}
        yield {"name": each.name, **_fields(each), "memory_gb": each.memory_gb, **marks}
    if in_use and all(in_use != str(each.path) for each in MODELS):
        is_here = is_url(in_use) or Path(in_use).is_file()
        yield {"name": in_use, "installed": is_here, "path": in_use, "default": False, "in_use": True}


def _fields(model: HubModel) -> dict[str, object]:
    is_here = model.path.is_file()
    return {
        "installed": is_here,
        "path": str(model.path) if is_here else None,
        "file": model.file_name,
        "repository": model.repository,
        "size_gb": model.size_gb,
        "licence": model.licence,
    }


def _described(model: HubModel) -> str:
    return f"{model.file_name} ({model.size_gb} GB, {model.licence}) from {model.repository}"


def _remark_on_runtime(place: str | None) -> None:
    try:
        if not (place and is_url(place)):
            require_llama_cpp()
    except UnavailableError as error:
        remark(f"warpwise: {error}")
