"""The devices that can be named without being present."""

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError

DEVICES = (
    # From the driver's attributes in corpus/measurements/h200/device.json.
    Device(
        key="h200",
        name="H200",
        compute_capability=(9, 0),
        sm_count=132,
        clock_mhz=1980.0,
        dram_gb_per_s=4814.304,
        l2_bytes=62914560,
        max_threads_per_sm=2048,
        max_blocks_per_sm=32,
        registers_per_sm=65536,
        shared_bytes_per_sm=233472,
        fp32_lanes_per_sm=128,
        fp64_lanes_per_sm=64,
    ),
)


def device_named(key: str) -> Device:
    for device in DEVICES:
        if device.key == key.lower():
            return device
    known = ", ".join(device.key for device in DEVICES)
    raise InputError(f"unknown device '{key}'; the known devices are: {known}")
