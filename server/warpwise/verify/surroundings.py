"""Changes to the host code around a launch, which no run of the kernel would show."""

from dataclasses import replace

from warpwise.domain.errors import StepLimitError, UnsupportedError
from warpwise.domain.launch import Buffer
from warpwise.verify.host_code import DeviceCall, HostCode
from warpwise.verify.pairing import Pairing
from warpwise.verify.runs import run_with
from warpwise.verify.trials import Result


def check_surroundings(pairing: Pairing, passed: list[Result]) -> str | None:
    """A counterexample, if there is one. Raises UnsupportedError for a change whose effect is not known."""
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
        fault = run_with(run.program, launch, run.contents, 4 * run.steps, frozenset()).execution.fault
    except StepLimitError:
        return None
    return f"it drops {call}; then {result.trial}, {fault}" if fault else None
