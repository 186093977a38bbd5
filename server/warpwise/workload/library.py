"""The few library functions whose results a launch can depend on."""

import math
from collections.abc import Callable, Mapping
from functools import reduce

from warpwise.workload.arithmetic import binary, convert, narrow
from warpwise.workload.c_types import AUTO, RUNTIME_STRUCTS, VECTORS, TypeName
from warpwise.workload.expressions import ONE, Expressions
from warpwise.workload.limits import MAX_BLOCK, MAX_GRID
from warpwise.workload.queries import device_attribute, properties, queried
from warpwise.workload.tensors import call_factory
from warpwise.workload.terms import ALLOCATORS, Term
from warpwise.workload.values import (
    NO_ROOTS,
    UNKNOWN,
    ZERO,
    Address,
    Cell,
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
    "tan": math.tan, "tanh": math.tanh, "sinh": math.sinh, "cosh": math.cosh, "asin": math.asin, "acos": math.acos,
    "atan": math.atan, "atan2": math.atan2, "hypot": math.hypot, "cbrt": math.cbrt, "log1p": math.log1p,
    "expm1": math.expm1, "erf": math.erf,
    "round": lambda x: math.copysign(math.floor(abs(x) + 0.5), x),
}  # fmt: skip
_EXTREMES = {"min": "min", "fmin": "min", "fminf": "min", "max": "max", "fmax": "max", "fmaxf": "max"}
_UNCHANGED = ("raw_pointer_cast", "move", "forward", "__float2half", "__float2half_rn", "__float2bfloat16")


def call_library(host: Expressions, term: Term) -> Value | None:
    """None if the function is not one that we know."""
    name = term.text
    if name.startswith("make_") and (name[5:] in VECTORS or name[5:] in RUNTIME_STRUCTS):
        return host.cast(TypeName(name[5:]), Term("braces", parts=term.parts))
    if name in _UNCHANGED and len(term.parts) == 1:
        return host.evaluate(term.parts[0])
    if name in _EXTREMES and term.parts:
        operands = term.parts[0].parts if term.parts[0].kind == "braces" else term.parts
        values = [host.evaluate(part) for part in operands] or [UNKNOWN]
        return reduce(lambda left, right: binary(_EXTREMES[name], left, right), values)
    if name == "clamp" and len(term.parts) == 3:
        value, low, high = map(host.evaluate, term.parts)
        return binary("min", binary("max", value, low), high)
    if name in ("ceil_div", "round_up") and len(term.parts) == 2:
        value, step = map(host.evaluate, term.parts)
        count = host.operate("/", binary("-", binary("+", value, step), ONE), step)
        return count if name == "ceil_div" else binary("*", count, step)
    if name.startswith("cudaOccupancyMaxActiveBlocks") and len(term.parts) >= 3:
        _assume_full_occupancy(host, term)
        return ZERO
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
    if name.startswith("cudaMemcpyToSymbol") and len(term.parts) >= 2 and term.parts[0].kind == "name":
        if isinstance(copied := host.evaluate(term.parts[1]), Address):
            host.symbols[term.parts[0].text] = Cell(None, type=copied.cell.type, value=host.read(copied.cell))
        return ZERO
    return call_factory(host, term)


def _assume_full_occupancy(host: Expressions, term: Term) -> None:
    """The result stays a name, since registers and shared memory may allow fewer blocks."""
    result, threads = host.evaluate(term.parts[0]), host.evaluate(term.parts[2])
    if isinstance(result, Address):
        cell = result.cell
        host.write(cell, None)
        if cell.name and isinstance(threads, Number) and threads.value >= 1:
            blocks = min(host.device.max_threads_per_sm // int(threads.value), host.device.max_blocks_per_sm)
            host.earlier[Root(cell.name, cell.home, cell.type.scalar)] = max(blocks, 1)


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
        for key, value in properties(host.device).items():
            host.write(host.member(cell, key), queried(key, value))
        for key, limits in (("maxGridSize", MAX_GRID), ("maxThreadsDim", MAX_BLOCK)):
            for axis, limit in enumerate(limits):
                host.write(host.member(host.member(cell, key), axis), queried(key, limit))
        return
    if term.text not in ALLOCATORS:
        host.store(cell, device_attribute(host.device, term.parts[1].text))
        return
    size = rest[0]
    if term.text == "cudaMallocPitch" and len(rest) == 3 and isinstance(rest[0], Address):
        padded = binary("+", rest[1], Number(PITCH_BYTES - 1, "uint64"))
        host.store(rest[0].cell, binary("&", padded, Number(-PITCH_BYTES, "int64")))
        size = binary("*", host.read(rest[0].cell), rest[2])
    host.store(cell, Pointer(Memory(None, size if isinstance(size, Number) else UNKNOWN), AUTO))
