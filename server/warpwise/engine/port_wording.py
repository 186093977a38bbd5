"""A port in words, as both front ends show it."""

from collections.abc import Iterator

from warpwise.domain.launch import describe_size
from warpwise.engine.offer_wording import NUMERICS
from warpwise.engine.ports import COPY_GB_PER_S, CPU_OPERATIONS_PER_NS, Port, PortedKernel, PortTime
from warpwise.engine.requests import Request
from warpwise.engine.wording import duration

_KINDS = {
    "map": "a thread for each element",
    "histogram": "atomic updates",
    "reduction": "a reduction in two passes",
    "prefix_sum": "a prefix sum in two passes",
    "one_thread": "scalar work in one thread",
    "model": "written by the model",
}


def headline(port: Port, request: Request) -> str:
    return " ".join(_time(each, port, request) for each in port.times)


def _time(time: PortTime, port: Port, request: Request) -> str:
    kind = "measured at " if time.evidence == "measured" else f"forecast ≈{'?' * time.is_unsure} "
    assumed = f" ({', '.join(port.assumed)} assumed)" * bool(port.assumed)
    where = f" at {describe_size(time.size)}{assumed}" if time.size else ""
    launches = "one launch" if time.launches == 1 else f"{time.launches:,} launches"
    copies = f"{(time.bytes_in + time.bytes_out) / 1e6:,.3g} MB at an assumed {COPY_GB_PER_S:g} GB/s"
    if time.uncounted:
        copies += f"; the data decides how much of {', '.join(time.uncounted)} is copied, which is left out"
    return (
        f"Kernel time: {kind}{duration(time.kernel_us)} on {request.device.name}{where}, in {launches}. "
        f"With transfers: {'at least ' * bool(time.uncounted)}≈ {duration(time.total_us)} ({copies})."
    )


def gain(port: Port) -> str:
    """At the last size. It says what the comparison with a CPU rests on."""
    time = port.times[-1]
    basis = (
        f"The serial function was not run: this takes its {time.operations:.2g} arithmetic operations "
        f"at an assumed {CPU_OPERATIONS_PER_NS:g} a nanosecond."
    )
    even = f"The wrapper gains only if a call takes over {duration(time.total_us)} on your CPU"
    if time.saved_us <= 0:
        return f"The kernels alone are likely to be slower than the CPU at this size. {even}. {basis}"
    if time.copies_cost_more:
        advice = f"keep the data on the device and call {port.launcher}"
        return f"The copies are likely to cost more than the kernels save: {advice}. {even}. {basis}"
    if time.uncounted:
        return f"{even}, and more for the copies that are left out. {basis}"
    return f"{even}, which is likely. {basis}"


def kernel(each: PortedKernel) -> str:
    origin = f" (line {each.line})" if each.line else ""
    steps = "".join(f", then {step.technique}" for step in each.steps)
    return f"{each.name}{origin}: {_KINDS[each.kind]}{steps}"


def verification(port: Port) -> str:
    again = " The optimised port was then verified against that one." * any(each.steps for each in port.kernels)
    return f"Verified against the function itself, run as one thread. {port.verification}{again}"


def numerics(port: Port) -> str:
    """The reference is compiled for the GPU too."""
    return f"{NUMERICS[port.numerics]} A CPU's floats may differ from both in their last digits."


def details(port: Port) -> Iterator[str]:
    yield gain(port)
    yield f"{verification(port)} {numerics(port)}"
    yield from (f"Before you accept: {each}." for each in port.conditions)
    yield from port.notes
