"""What a candidate needs of its callers that the original did not. These runs never make it `different`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from warpwise.domain.errors import StepLimitError
from warpwise.domain.launch import TYPE_BYTES, Buffer
from warpwise.domain.sequence import Work
from warpwise.emulator.profiling.dataflow import touches_memory
from warpwise.emulator.values import Array
from warpwise.verify.launched import AnyWorkload
from warpwise.verify.pairing import Pairing
from warpwise.verify.runs import Run, run_with
from warpwise.verify.trials import Result, judge
from warpwise.workload.workload import Workload

NO_OVERLAP = "buffers do not overlap"
_MAX_ALIGNMENT = 256
_MAX_OVERLAPS = 8
_CHEAP_STEPS = 4_000


def find_assumptions(pairing: Pairing, results: Sequence[Result]) -> Iterator[str]:
    passed = sorted((each for each in results if each.comparison and not each.difference), key=lambda each: each.steps)
    cheap = [result for result in passed if result.steps <= _CHEAP_STEPS] or passed[:1]
    widest = sorted(cheap, key=lambda each: len(each.candidate.execution.thread_runs) if each.candidate else 0)[-1:]
    # Overlapping buffers make most kernels race, unless there are hardly any threads.
    fewest = sorted(cheap, key=lambda result: result.original.elements)[:2]
    if _adds_restrict(pairing) or any(_needs_separate_buffers(pairing, result) for result in (*fewest, *widest)):
        yield NO_OVERLAP
    if alignment := max((_alignment_needed(pairing, result) for result in _with_new_accesses(passed)), default=0):
        yield f"base pointers are aligned to {alignment} bytes"


def _with_new_accesses(passed: Sequence[Result]) -> Iterator[Result]:
    """The cheapest trial in which the candidate made each kind of memory access."""
    seen: set[str] = set()
    for result in passed:
        ran = result.candidate.execution.thread_runs if result.candidate else ()
        accesses = {item.name for item in ran if touches_memory(item) and not {"param", "local"} & set(item.modifiers)}
        if not accesses <= seen:
            seen |= accesses
            yield result


def _restricted(workload: AnyWorkload) -> set[str]:
    kernels = [workload.kernel] if isinstance(workload, Workload) else workload.kernels.values()
    parameters = ((each, kernel.span[0]) for kernel in kernels for each in kernel.parameters)
    return {each.name for each, at in parameters if "__restrict" in workload.source.expand(each.type_text, at)}


def _adds_restrict(pairing: Pairing) -> bool:
    """The compiler may act on that promise in ways that no run shows."""
    return any(len(_restricted(rival)) > len(_restricted(pairing.original)) for rival in pairing.rivals)


def _differs_when_moved(
    pairing: Pairing, result: Result, move: Callable[[Buffer], Buffer], contents: Mapping[str, Array]
) -> bool:
    def moved(run: Run) -> Run:
        return run_with(run.programs, run.launch.with_buffers(move), contents, 4 * run.steps, frozenset())

    try:
        original = moved(result.original)
        if original.execution.fault or result.candidate is None:
            return False
        return judge(pairing, result.trial, original, moved(result.candidate)).is_wrong
    except StepLimitError:
        return False


def _movable(launch: Work) -> list[Buffer]:
    return [buffer for buffer in launch.buffers.values() if buffer not in launch.variables and buffer.count]


def _needs_separate_buffers(pairing: Pairing, result: Result) -> bool:
    if _restricted(pairing.original):
        return False
    buffers = _movable(result.original.launch)
    pairs = (
        (written, other, at_end)
        for at_end in (False, True)
        for written in buffers
        for other in buffers
        if written.role != "in" and other is not written and other.type == written.type and other.fill
    )
    return any(_differs_when_overlapping(pairing, result, *pair) for pair in islice(pairs, _MAX_OVERLAPS))


def _differs_when_overlapping(pairing: Pairing, result: Result, written: Buffer, other: Buffer, at_end: bool) -> bool:
    """`written` lies at the start of `other`, or starts at its last element."""
    start = (other.count or 1) - 1 if at_end else 0
    joined = replace(other, count=max(other.count or 0, start + (written.count or 0)), role="inout")
    shifts = {written.name: start, other.name: 0}

    def move(buffer: Buffer) -> Buffer:
        return replace(joined, offset=buffer.offset + shifts[buffer.name]) if buffer.name in shifts else buffer

    contents = result.original.contents
    return _differs_when_moved(
        pairing, result, move, {**contents, other.name: np.resize(contents[other.name], joined.count or 0)}
    )


def _alignment_needed(pairing: Pairing, result: Result) -> int:
    buffers = {buffer.name: buffer for buffer in _movable(result.original.launch)}
    needed = 0
    shift = min((TYPE_BYTES[buffer.type] for buffer in buffers.values()), default=_MAX_ALIGNMENT)
    while shift < _MAX_ALIGNMENT:
        padding = {name: -(-shift // TYPE_BYTES[buffer.type]) for name, buffer in buffers.items()}

        def move(buffer: Buffer, padding: Mapping[str, int] = padding) -> Buffer:
            extra = padding.get(buffer.name, 0)
            return replace(buffer, count=(buffer.count or 0) + extra, offset=buffer.offset + extra)

        contents = {
            name: np.pad(values, (padding.get(name, 0), 0)) for name, values in result.original.contents.items()
        }
        if not _differs_when_moved(pairing, result, move, contents):
            break
        needed = shift = 2 * shift
    return needed
