"""The few library functions whose results a launch can depend on."""

import math
from collections.abc import Callable, Mapping
from functools import reduce

from warpwise.domain.device import Device
from warpwise.workload.arithmetic import binary, convert, narrow
from warpwise.workload.c_types import AUTO, VECTORS, TypeName
from warpwise.workload.expressions import Expressions
from warpwise.workload.limits import MAX_BLOCK, MAX_GRID, MAX_THREADS_PER_BLOCK, shared_bytes_limit
from warpwise.workload.terms import ALLOCATORS, Term
from warpwise.workload.values import (
    NO_ROOTS,
    UNKNOWN,
    ZERO,
    Address,
    Memory,
    Number,
    Pointer,
    Root,
    Unknown,
    Value,
    unknown_from,
)

PITCH_BYTES = 512

_MATH: Mapping[str, Callable[..., float]] = {
    "ceil": math.ceil, "floor": math.floor, "trunc": math.trunc, "sqrt": math.sqrt, "log": math.log,
    "log2": math.log2, "log10": math.log10, "exp": math.exp, "exp2": math.exp2, "pow": math.pow, "fabs": math.fabs,
    "sin": math.sin, "cos": math.cos, "fmod": math.fmod, "rsqrt": lambda x: 1 / math.sqrt(x),
    "round": lambda x: math.copysign(math.floor(abs(x) + 0.5), x),
}  # fmt: skip
_EXTREMES = {"min": "min", "fmin": "min", "fminf": "min", "max": "max", "fmax": "max", "fmaxf": "max"}
_UNCHANGED = ("raw_pointer_cast", "move", "__float2half", "__float2half_rn", "__float2bfloat16")


def _properties(device: Device) -> dict[str, int]:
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


def _queried(name: str, value: int) -> Number:
    """It has a root of its own, so that the variable which takes it does not become a size."""
    return Number(value, "int", copy_of=Root(name, "<device>", "int", value))


def _attribute(device: Device, name: str) -> Value:
    """`cudaDevAttrWarpSize` is the property `warpSize`, and so on."""
    wanted = name.removeprefix("cudaDevAttr").removeprefix("ComputeCapability").lower()
    wanted = wanted.replace("maxsharedmemory", "sharedmem")
    values = {key.lower(): value for key, value in _properties(device).items()}
    return _queried(wanted, values[wanted]) if wanted in values else UNKNOWN


def call_library(host: Expressions, term: Term) -> Value | None:
    """None if the function is not one that we know."""
    name = term.text
    if name.startswith("make_") and name[5:] in VECTORS:
        return host.cast(TypeName(name[5:]), Term("braces", parts=term.parts))
    if name in _UNCHANGED and len(term.parts) == 1:
        return host.evaluate(term.parts[0])
    if name in _EXTREMES and term.parts:
        operands = term.parts[0].parts if term.parts[0].kind == "braces" else term.parts
        values = [host.evaluate(part) for part in operands] or [UNKNOWN]
        return reduce(lambda left, right: binary(_EXTREMES[name], left, right), values)
    if name == "abs" and term.parts:
        value = host.evaluate(term.parts[0])
        return binary("max", value, binary("-", ZERO, value))
    if name in _MATH or name.removesuffix("f") in _MATH:
        return _math(name, [host.evaluate(part) for part in term.parts])
    if name == "swap" and len(term.parts) == 2:
        first, second = (host.place(part) for part in term.parts)
        left, right = host.read(first), host.read(second)
        host.write(first, right)
        host.write(second, left)
        return UNKNOWN
    if len(term.parts) >= 2 and (name in ALLOCATORS or name.startswith(("cudaGetDeviceProp", "cudaDeviceGetAttr"))):
        _runtime(host, term)
        return ZERO
    return None


def _math(name: str, values: list[Value]) -> Value:
    numbers = [value for value in values if isinstance(value, Number)]
    if len(numbers) < len(values):
        return unknown_from(*values)
    single = name not in _MATH or all(number.type == "float" for number in numbers)
    function = _MATH.get(name) or _MATH[name[:-1]]
    try:
        result = function(*(narrow(number.value, "float" if single else "double") for number in numbers))
    except (ArithmeticError, TypeError, ValueError):
        return Unknown(problem=f"{name} of a value outside its range")
    roots = NO_ROOTS.union(*(number.roots for number in numbers))
    steers = NO_ROOTS.union(*(number.steers for number in numbers))
    return convert(Number(float(result), "double", roots, steers), "float" if single else "double")


def _runtime(host: Expressions, term: Term) -> None:
    result, *rest = (host.evaluate(part) for part in term.parts)
    if not isinstance(result, Address):
        return
    cell = result.cell
    if term.text.startswith("cudaGetDeviceProp"):
        for key, value in _properties(host.device).items():
            host.write(host.member(cell, key), _queried(key, value))
        for key, limits in (("maxGridSize", MAX_GRID), ("maxThreadsDim", MAX_BLOCK)):
            for axis, limit in enumerate(limits):
                host.write(host.member(host.member(cell, key), axis), _queried(key, limit))
        return
    if term.text not in ALLOCATORS:
        host.store(cell, _attribute(host.device, term.parts[1].text))
        return
    size = rest[0]
    if term.text == "cudaMallocPitch" and len(rest) == 3 and isinstance(rest[0], Address):
        padded = binary("+", rest[1], Number(PITCH_BYTES - 1, "uint64"))
        host.store(rest[0].cell, binary("&", padded, Number(-PITCH_BYTES, "int64")))
        size = binary("*", host.read(rest[0].cell), rest[2])
    host.store(cell, Pointer(Memory(None, size if isinstance(size, Number) else UNKNOWN), AUTO))
