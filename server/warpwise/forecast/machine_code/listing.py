"""A kernel's machine code in straight stretches, with its loops."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from warpwise.domain.kernel import CompiledKernel
from warpwise.emulator.program import load_program
from warpwise.emulator.values import is_float
from warpwise.forecast.machine_code.cubin import read_cubin
from warpwise.forecast.machine_code.decoding import Operation, decode
from warpwise.forecast.machine_code.origins import Origin, origins_of


@dataclass(frozen=True)
class MachineLoop:
    """The assembler may make several from one loop of the PTX, each unrolled to another depth."""

    start: int
    end: int
    header: int
    """The first block of the PTX's loop."""


@dataclass(frozen=True, eq=False)
class Stretch:
    """Instructions that are entered only at the first and left only after the last."""

    start: int
    operations: tuple[Operation, ...]
    loops: tuple[MachineLoop, ...]
    """From the outermost in."""


@dataclass(frozen=True, eq=False)
class Listing:
    stretches: tuple[Stretch, ...]
    """Without the slow paths that only rare values or diverged warps take."""
    origins: dict[int, Origin]


@lru_cache(maxsize=16)
def listing_of(kernel: CompiledKernel, compute_capability: tuple[int, int]) -> Listing:
    cubin = read_cubin(kernel.cubin, kernel.symbol)
    origins = origins_of(load_program(kernel.ptx, kernel.symbol, kernel.path), cubin.ptx_lines, kernel.symbol)
    operations = decode(cubin, compute_capability)
    spans = _usual_spans(operations, origins)
    loops = _loops(operations, spans, origins)
    stretches = [
        Stretch(
            start,
            tuple(_with_routine(operations, start, end, origins)),
            tuple(loop for loop in loops if loop.start <= start < loop.end),
        )
        for start, end in spans
    ]
    return Listing(tuple(stretches), origins)


def _usual_spans(operations: list[Operation], origins: dict[int, Origin]) -> list[tuple[int, int]]:
    starts = {0, len(operations)} | {item.target for item in operations if item.target is not None}
    starts |= {position for position, item in enumerate(operations, 1) if item.unit in ("branch", "call", "end")}
    ends = dict(pairwise(sorted(starts)))
    reached, frontier = {0}, [0]
    while frontier:
        end = ends[frontier.pop()]
        last = operations[end - 1]
        onward = set() if last.unit in ("branch", "end") and not last.is_conditional else {end}
        if _calls_routine(last, origins):
            onward = onward if _is_long_division(last, origins) else set()
        elif last.target is not None:
            onward.add(last.target)
        frontier += onward.intersection(ends) - reached
        reached |= onward.intersection(ends)
    spans = [(start, ends[start]) for start in sorted(reached)]
    return [(start, end) for start, end in spans if not _is_slow_path(operations[end - 1], origins)]


def _calls_routine(operation: Operation, origins: dict[int, Origin]) -> bool:
    """The assembler has routines of its own for what is too long to write in place."""
    origin = origins.get(operation.origin)
    is_call = operation.unit == "call" and not operation.is_conditional
    return is_call and origin is not None and origin.opcode not in ("bra", "mov", "call")


def _is_long_division(call: Operation, origins: dict[int, Origin]) -> bool:
    origin = origins[call.origin]
    return origin.opcode in ("div", "rem") and not is_float(origin.modifiers[-1])


def _is_slow_path(last: Operation, origins: dict[int, Origin]) -> bool:
    return _calls_routine(last, origins) and not _is_long_division(last, origins)


def _with_routine(operations: list[Operation], start: int, end: int, origins: dict[int, Origin]) -> list[Operation]:
    """The routine that divides 64-bit integers counts as part of each stretch that calls it."""
    own, last = operations[start:end], operations[end - 1]
    if not _calls_routine(last, origins):
        return own
    for item in operations[last.target :]:
        own.append(item._replace(origin=last.origin))
        if item.unit == "end":
            break
    return own


def _loops(operations: list[Operation], spans: list[tuple[int, int]], origins: dict[int, Origin]) -> list[MachineLoop]:
    """Outer ones first. A way back that is no branch in the PTX retries an atomic."""
    loops: dict[tuple[int, int], MachineLoop] = {}
    for _, end in spans:
        last = operations[end - 1]
        origin = origins.get(last.origin)
        goes_back = last.unit == "branch" and last.target is not None and last.target < end
        if goes_back and origin and origin.loops and origin.opcode not in ("atom", "red"):
            loop = MachineLoop(last.target or 0, end, origin.loops[-1])
            loops[loop.start, loop.header] = loop
    return sorted(loops.values(), key=lambda loop: (loop.start, -loop.end))
