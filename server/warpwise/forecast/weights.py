"""The model as a file. Every number is stored under its feature's name, so a later release can read what it knows."""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from warpwise.domain.errors import InputError
from warpwise.domain.home import warpwise_home
from warpwise.emulator.values import Array
from warpwise.forecast.model import INPUTS, RATIO_INPUTS, DeviceFit, Model, Networks, Rates
from warpwise.forecast.resources import DEMANDS, PIPES

FORMAT = 1
SHIPPED_WEIGHTS = Path(__file__).with_name("weights.json")
_REMEDY = "run `warpwise train` again, or delete the file to use the shipped weights"
_WIDTH_INPUTS = (*INPUTS, "constant")


def trained_weights_path() -> Path:
    return warpwise_home() / "forecaster.json"


def current_model() -> Model:
    """The user's trained weights if there are any, and else the shipped ones."""
    trained = trained_weights_path()
    path = trained if trained.exists() else SHIPPED_WEIGHTS
    try:
        return _parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read the forecaster's weights: {error.strerror}", str(path)) from None


def save_model(model: Model, path: Path) -> None:
    rates, networks = model.rates, model.networks
    document = {
        "format": FORMAT,
        "rates": _by_name(DEMANDS, rates.of_demands),
        "exponents": _rounded(rates.exponents),
        "launch_us": _rounded(np.array([rates.launch_us, rates.warm_launch_us])),
        "hidden": _by_name(INPUTS, networks.hidden.swapaxes(0, 1)),
        "biases": _rounded(networks.biases),
        "outputs": _rounded(networks.outputs),
        "width": _by_name(_WIDTH_INPUTS, model.width),
        "ratio_width": _by_name(RATIO_INPUTS, model.ratio_width),
        "largest_shares": _by_name(DEMANDS, model.largest_shares),
        "devices": {key: vars(fit) | {"scales": _by_name(PIPES, fit.scales)} for key, fit in model.devices.items()},
    }
    # A running server must never read half a file.
    partial = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(json.dumps(document) + "\n")
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write the forecaster's weights: {error.strerror}", str(path)) from None


def _rounded(values: Array) -> Any:
    return np.round(values, 4).tolist()


def _by_name(names: Iterable[str], values: Array) -> dict[str, Any]:
    return dict(zip(names, _rounded(values), strict=True))


@lru_cache(maxsize=2)
def _parse(text: bytes, path: str) -> Model:
    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise InputError(f"these weights are from a newer warpwise; upgrade it, {_REMEDY}", path)
        return _model(document)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"the forecaster's weights are damaged; {_REMEDY}", path) from None


def _model(document: Mapping[str, Any]) -> Model:
    """A feature that the file does not name gets its nominal rate, and no weight."""
    biases = _numbers(document["biases"])
    members, units = biases.shape
    outputs = _numbers(document["outputs"]).reshape(members, units)
    hidden = _named(document["hidden"], dict.fromkeys(INPUTS, 0 * biases)).reshape(len(INPUTS), members, units)
    rates = _named(document["rates"], {name: demand.rate for name, demand in DEMANDS.items()})
    launch_us, warm_launch_us = _positive(document["launch_us"]).tolist()
    return Model(
        rates=Rates(_positive(rates), _positive(document["exponents"]).reshape(2), launch_us, warm_launch_us),
        networks=Networks(hidden.swapaxes(0, 1), biases, outputs),
        devices={key: _device_fit(entry) for key, entry in document["devices"].items()},
        width=_named(document["width"], dict.fromkeys(_WIDTH_INPUTS, 0.0)),
        ratio_width=_named(document["ratio_width"], dict.fromkeys(RATIO_INPUTS, 0.0)),
        largest_shares=_named(document["largest_shares"], dict.fromkeys(DEMANDS, 0.0)),
    )


def _device_fit(entry: Mapping[str, Any]) -> DeviceFit:
    scales = _positive(_named(entry["scales"], dict.fromkeys(PIPES, 1.0)))
    launch_scale, extra_width = float(_positive(entry["launch_scale"])), float(_numbers(entry["extra_width"]))
    return DeviceFit(str(entry["architecture"]), scales, launch_scale, extra_width)


def _named(stored: Mapping[str, Any], defaults: Mapping[str, Any]) -> Array:
    return _numbers([stored.get(name, default) for name, default in defaults.items()])


def _numbers(stored: Any) -> Array:
    values = np.array(stored, float)
    if not np.isfinite(values).all():
        raise ValueError("a weight is not a number")
    return values


def _positive(stored: Any) -> Array:
    values = _numbers(stored)
    if (values <= 0).any():
        raise ValueError("a rate is not positive")
    return values
