"""A kernel checked on the emulator: on its own, or against another file's."""

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.verdict import Fault, Verdict
from warpwise.engine.loading import counterpart, kernels_of, points_of, source_of, workloads_at, workloads_for
from warpwise.engine.requests import Request
from warpwise.verify.diagnosis import likely_fault
from warpwise.verify.verifier import verify


def find_faults(request: Request, position: int) -> tuple[Fault, ...]:
    """The first fault of each launch that does not merely follow from our guesses."""
    faults = filter(None, map(likely_fault, workloads_at(request, position)))
    return tuple({(fault.kind, fault.line): fault for fault in faults}.values())


def verify_kernel(request: Request, position: int, candidate: Request, allow_lower_precision: bool) -> Verdict:
    source, rewritten = source_of(request), source_of(candidate)
    kernel = kernels_of(source)[position]
    try:
        before = workloads_for(request, source, kernel)
        after = workloads_for(candidate, rewritten, counterpart(kernel, source, rewritten))
        points_of(before)
        return verify(before, after, allow_lower_precision)
    except UnsupportedError as error:
        return Verdict("undecided", str(error))
