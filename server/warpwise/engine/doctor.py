"""What this machine has, and how to get the rest."""

import os
from collections.abc import Iterator
from importlib.util import find_spec

from warpwise.compiler.nvrtc import compiler_version
from warpwise.domain.errors import WarpwiseError
from warpwise.domain.home import warpwise_home
from warpwise.engine.analysis import warm_up
from warpwise.engine.reports import Checkup
from warpwise.engine.requests import DEFAULT_DEVICE
from warpwise.gpu.catalogue import device_named
from warpwise.gpu.local import Gpu, GpuChoice
from warpwise.model.catalogue import default_model
from warpwise.model.choice import model_in_use, open_model, stored_choice
from warpwise.model.endpoint import GREETING_LIMIT_S, EndpointModel
from warpwise.model.runtime import require_llama_cpp
from warpwise.search.storage import default_graph
from warpwise.store.database import Store


def check_up(gpu: GpuChoice) -> Iterator[Checkup]:
    checks = (
        ("compiler", _compiler, True),
        ("graph", _graph, True),
        ("home", _home, True),
        ("gpu", lambda: _gpu(gpu), False),
        ("model", _model, False),
        ("training", _training, False),
    )
    for part, check, is_required in checks:
        try:
            found, remedy = check()
        except WarpwiseError as error:
            found, remedy = "not usable", str(error)
        yield Checkup(part, found, remedy, is_required)


def _compiler() -> tuple[str, str | None]:
    warm_up(device_named(DEFAULT_DEVICE))
    return f"{compiler_version()}; a test kernel compiles and gets a forecast", None


def _graph() -> tuple[str, str | None]:
    graph = default_graph()
    measured = sum(each.is_measured for each in graph.lessons)
    forecast = f", and {count} with a forecast gain" if (count := len(graph.lessons) - measured) else ""
    return f"{len(graph.techniques)} techniques from {measured} measured steps{forecast}", None


def _home() -> tuple[str, str | None]:
    home = warpwise_home().absolute()
    nearest = next(folder for folder in (home, *home.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return f"{home} cannot be written", "set WARPWISE_HOME to a folder that can"
    with Store() as store:
        return f"{home}, with {sum(1 for _ in store.records())} stored measurements", None


def _gpu(choice: GpuChoice) -> tuple[str, str | None]:
    with Gpu(choice) as gpu:
        device = gpu.device()
    return f"{device.name} ({device.architecture}), through {choice.driver}", None


def _model() -> tuple[str, str | None]:
    if name := model_in_use():
        with open_model(name) as model:
            if isinstance(model, EndpointModel):
                return f"{model.served_name(GREETING_LIMIT_S)} at {name}", None
        return name, None
    require_llama_cpp()
    remedy = "`warpwise model use`" if stored_choice() else f"`warpwise model download` ({default_model().size_gb} GB)"
    return "none, so only mechanical rewrites are tried", f"run {remedy}"


def _training() -> tuple[str, str | None]:
    if find_spec("torch"):
        return "torch is installed", None
    return "no torch, which only `warpwise train` needs", 'run `pip install ".[train]"` in a clone of warpwise'
