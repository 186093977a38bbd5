"""The model as a file. Every number is stored under its feature's name, so a later release can read what it knows."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from warpwise.domain.errors import InputError
from warpwise.domain.files import write_whole
from warpwise.domain.home import warpwise_home
from warpwise.emulator.values import Array
from warpwise.forecast.model import INPUTS, RATIO_INPUTS, DeviceFit, Model, Networks, Rates
from warpwise.forecast.resources import DEMANDS, PIPES

FORMAT = 1
SHIPPED_WEIGHTS = Path(__file__).with_name("weights.json")
_WIDTH_INPUTS = (*INPUTS, "constant")
Content = TypeVar("Content")


def trained_weights_path() -> Path:
    return warpwise_home() / "forecaster.json"


def calibration_path() -> Path:
    return warpwise_home() / "calibration.json"


def current_model() -> Model:
    """The user's trained weights if there are any, and else the shipped ones, with the user's calibrated devices."""
    trained, calibration = trained_weights_path(), calibration_path()
    model = _load(trained if trained.exists() else SHIPPED_WEIGHTS, _model)
    # Training uses the probes' stored times too, so a later training has the better fit.
    is_superseded = trained.exists() and calibration.exists() and trained.stat().st_mtime > calibration.stat().st_mtime
    devices = {**_calibrations(), **model.devices} if is_superseded else {**model.devices, **_calibrations()}
    return replace(model, devices=devices)


def save_calibration(device_key: str, fit: DeviceFit) -> Path:
    """Kept apart from the weights, so that an upgrade's better weights are still used."""
    _save({"format": FORMAT, "devices": _device_entries({**_calibrations(), device_key: fit})}, calibration_path())
    return calibration_path()


def _calibrations() -> Mapping[str, DeviceFit]:
    return _load(calibration_path(), _devices) if calibration_path().exists() else {}


def _load(path: Path, read: Callable[[Mapping[str, Any]], Content]) -> Content:
    try:
        return cast(Content, _parse(path.read_bytes(), path, read))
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
        "devices": _device_entries(model.devices),
    }
    _save(document, path)


def _device_entries(devices: Mapping[str, DeviceFit]) -> dict[str, Any]:
    return {key: vars(fit) | {"scales": _by_name(PIPES, fit.scales)} for key, fit in devices.items()}


def _save(document: Mapping[str, Any], path: Path) -> None:
    write_whole(path, f"{json.dumps(document)}\n".encode(), "the forecaster's weights")


def _rounded(values: Array) -> Any:
    return np.round(values, 4).tolist()


def _by_name(names: Iterable[str], values: Array) -> dict[str, Any]:
    return dict(zip(names, _rounded(values), strict=True))


@lru_cache(maxsize=4)
def _parse(text: bytes, path: Path, read: Callable[[Mapping[str, Any]], object]) -> object:
    command = "calibrate" if path == calibration_path() else "train"
    remedy = f"delete the file to use the shipped weights, and run `warpwise {command}` again"
    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise InputError(f"these weights are from a newer warpwise; upgrade it, or {remedy}", str(path))
        return read(document)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"the forecaster's weights are damaged; {remedy}", str(path)) from None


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
        devices=_devices(document),
        width=_named(document["width"], dict.fromkeys(_WIDTH_INPUTS, 0.0)),
        ratio_width=_named(document["ratio_width"], dict.fromkeys(RATIO_INPUTS, 0.0)),
        largest_shares=_named(document["largest_shares"], dict.fromkeys(DEMANDS, 0.0)),
    )


def _devices(document: Mapping[str, Any]) -> Mapping[str, DeviceFit]:
    return {key: _device_fit(entry) for key, entry in document["devices"].items()}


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
