"""What the runtime tells the host about the device."""

from warpwise.domain.device import Device
from warpwise.workload.limits import MAX_THREADS_PER_BLOCK, shared_bytes_limit
from warpwise.workload.values import UNKNOWN, Number, Root, Value

_ORDINARY_WORDS = ("major", "minor")


def properties(device: Device) -> dict[str, int]:
    return {
        "multiProcessorCount": device.sm_count,
        "maxThreadsPerBlock": MAX_THREADS_PER_BLOCK,
        "maxThreadsPerMultiProcessor": device.max_threads_per_sm,
        "maxBlocksPerMultiProcessor": device.max_blocks_per_sm,
        "warpSize": 32,
        "major": device.compute_capability[0],
        "minor": device.compute_capability[1],
        "sharedMemPerBlock": 48 * 1024,
        "sharedMemPerBlockOptin": shared_bytes_limit(device),
        "sharedMemPerMultiprocessor": device.shared_bytes_per_sm,
        "l2CacheSize": device.l2_bytes,
    }


def queried(name: str, value: int) -> Number:
    """It has a root of its own, so that the variable which takes it does not become a size."""
    return Number(value, "int", copy_of=Root(name, "<device>", "int", value))


def device_attribute(device: Device, name: str) -> Value:
    """`cudaDevAttrWarpSize` is the property `warpSize`, and so on."""
    wanted = name.removeprefix("cudaDevAttr").removeprefix("ComputeCapability").lower()
    wanted = wanted.replace("maxsharedmemory", "sharedmem")
    values = {key.lower(): value for key, value in properties(device).items()}
    return queried(wanted, values[wanted]) if wanted in values else UNKNOWN


def device_property(device: Device, name: str) -> Number | None:
    """For a member with a name that only `cudaDeviceProp` would have."""
    value = None if name in _ORDINARY_WORDS else properties(device).get(name)
    return None if value is None else queried(name, value)
