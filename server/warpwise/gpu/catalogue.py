"""The devices that can be named without being present."""

import tomllib
from pathlib import Path

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError


def _read_devices() -> tuple[Device, ...]:
    catalogue = tomllib.loads(Path(__file__).with_name("devices.toml").read_text(encoding="utf-8"))
    devices = []
    for key, entry in catalogue["devices"].items():
        del entry["source"]
        architecture = entry.pop("architecture")
        major, minor = map(int, architecture.split("."))
        devices.append(
            Device(key, compute_capability=(major, minor), **entry, **catalogue["architectures"][architecture])
        )
    return tuple(devices)


DEVICES = _read_devices()


def device_named(name: str) -> Device:
    """Takes `RTX 4090` as well as `rtx4090`."""
    key = "".join(filter(str.isalnum, name)).lower()
    for device in DEVICES:
        if device.key == key:
            return device
    known = ", ".join(device.key for device in DEVICES)
    if key == "v100":
        raise InputError(f"NVRTC 13 cannot compile for the V100, which is sm_70; the known devices are: {known}")
    raise InputError(f"unknown device '{name}'; the known devices are: {known}")
