"""Changes to the host code around a launch, which no run of the kernel would show."""

from dataclasses import replace

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import Buffer, Launch, Size
from warpwise.domain.sequence import (
    Allocation,
    LaunchSequence,
    Release,
)
from warpwise.verify.host_code import DeviceCall, HostCode
from warpwise.verify.pairing import Pairing
from warpwise.verify.runs import run_with
from warpwise.verify.sizes import valid_launch
from warpwise.verify.trials import Result, Trial
from warpwise.workload.workload import Workload


def check_surroundings(pairing: Pairing, passed: list[Result], sizes: list[Size]) -> str | None:
    """A counterexample, if there is one. Raises UnsupportedError for a change whose effect is not known."""
    if not isinstance(pairing.original, Workload):
        return _check_sequences(pairing, [*sizes, *pairing.original.sizes])
    before = HostCode(pairing.original)
    result = passed[0] if passed else None
    rival = pairing.rival_at(result.trial.size) if result else None
    is_one_for_one = len(pairing.originals) == len(pairing.rivals)
    rivals = [pairing.rivals[pairing.originals.index(pairing.original)]] if is_one_for_one else pairing.rivals
    if not is_one_for_one and len(pairing.originals) > 1:
        rivals = [rival.workload] if rival else []
    for after in map(HostCode, rivals):
        if after.stream != before.stream:
            return f"it is launched on {_describe(after.stream)}, and the original on {_describe(before.stream)}"
        if after.loops != before.loops:
            raise UnsupportedError("the host repeats the launch in another loop, and single launches are compared")
        if after.device_calls != before.device_calls:
            return _changed_calls(before, after, result)
    return None


def _check_sequences(pairing: Pairing, sizes: list[Size]) -> str | None:
    """All was emulated in the order in which it was queued, which holds only on one stream."""
    for size in sizes:
        before, after = valid_launch(pairing.original, size), valid_launch(pairing.rivals[0], size)
        if not isinstance(before, LaunchSequence) or not isinstance(after, LaunchSequence):
            continue
        streams = (each.stream for each in before.operations if isinstance(each.action, Launch))
        own = after.stream or next(streams, None)
        known = set() if after.stream else {(type(each.action), each.stream) for each in before.operations}
        for each in after.operations:
            is_ordered = not isinstance(each.action, Allocation | Release) or each.action.is_stream_ordered
            if each.stream != own and is_ordered and (type(each.action), each.stream) not in known:
                where = f"line {each.line} queues its work on {_describe(each.stream)}, and not on {_describe(own)}"
                if isinstance(each.action, Launch):
                    return where
                raise UnsupportedError(f"{where}, so nothing is seen to keep the two in order")
        if len(leaks := _leaks(after)) > len(_leaks(before)):
            raise UnsupportedError(f"{Trial(size)}, the candidate allocates `{min(leaks)}` and is not seen to free it")
    return None


def _leaks(sequence: LaunchSequence) -> set[str]:
    actions = [each.action for each in sequence.operations]
    allocated, freed = ({x.target.name for x in actions if isinstance(x, kind)} for kind in (Allocation, Release))
    return allocated - freed


def _describe(stream: str | None) -> str:
    return "the default stream" if stream is None else f"stream `{stream}`"


def _changed_calls(before: HostCode, after: HostCode, result: Result | None) -> str:
    dropped = [call for call in before.device_calls if call not in after.device_calls]
    added = [call for call in after.device_calls if call not in before.device_calls]
    if result and not any(call.comes_first for call in added):
        for call in dropped:
            if counterexample := _without_memset(call, before.argument_cleared_by(call), result):
                return counterexample
    changes = [f"drops {call}" for call in dropped] + [f"adds {call}" for call in added]
    change = changes[0] if changes else "reorders or repeats its other device calls"
    raise UnsupportedError(f"the candidate {change}, and only the kernel's own launches are emulated")


def _without_memset(call: DeviceCall, position: int | None, result: Result) -> str | None:
    """Runs the candidate with nothing in the buffer that the original's host fills."""
    cleared = None if position is None else result.original.launch.arguments[position]
    run = result.candidate
    if not isinstance(cleared, Buffer) or run is None:
        return None
    launch = run.launch.with_buffers(lambda each: replace(each, fill=None) if each.name == cleared.name else each)
    try:
        fault = run_with(run.programs, launch, run.contents, 4 * run.steps, frozenset()).execution.fault
    except StepLimitError:
        return None
    return f"it drops {call}; then {result.trial}, {fault}" if fault else None
