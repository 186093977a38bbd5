"""A kernel checked on the emulator: on its own, or against another file's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.domain.verdict import Fault, Verdict
from warpwise.engine.loading import counterpart, kernels_of, points_of, source_of, workloads_at, workloads_for
from warpwise.engine.requests import Request
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.text import identity
from warpwise.verify.diagnosis import likely_fault
from warpwise.verify.verifier import verify
from warpwise.workload.functions import name_of
from warpwise.workload.workload import Workload


def find_faults(request: Request, position: int) -> tuple[Fault, ...]:
    """The first fault of each launch that does not merely follow from our guesses."""
    faults = filter(None, map(likely_fault, workloads_at(request, position)))
    return tuple({(fault.kind, fault.line): fault for fault in faults}.values())


def verify_kernel(request: Request, position: int, candidate: Request, allow_lower_precision: bool) -> Verdict:
    source = source_of(request)
    kernel = kernels_of(source)[position]
    try:
        before = workloads_for(request, source, kernel)
        if _lacks_surroundings(candidate, kernel, source, before):
            after = _in_place(request, candidate, kernel, source)
        else:
            after = _rewritten(candidate, kernel, source)
        points_of(before)
        return verify(before, after, allow_lower_precision)
    except UnsupportedError as error:
        return Verdict("undecided", str(error))


def _rewritten(candidate: Request, kernel: Kernel, original: SourceFile) -> tuple[Workload, ...]:
    source = source_of(candidate)
    return workloads_for(
        candidate, source, _successor(kernel, original, source) or counterpart(kernel, original, source)
    )


def _successor(kernel: Kernel, original: SourceFile, other: SourceFile) -> Kernel | None:
    """Where new kernels with other names share its work: the last that its host function launches."""
    known = {each.qualified_name for each in kernels_of(original)}
    is_kept = any(each.qualified_name == kernel.qualified_name for each in kernels_of(other))
    before, after = (sum(len(file.launches_of(each)) for each in kernels_of(file)) for file in (original, other))
    if is_kept or after <= before:
        return None
    hosts = {name_of(site.function) for site in original.launches_of(kernel)}
    new = (each for each in kernels_of(other) if each.qualified_name not in known)
    launched = {site.line: each for each in new for site in other.launches_of(each) if name_of(site.function) in hosts}
    return launched[max(launched)] if launched else None


def _lacks_surroundings(candidate: Request, kernel: Kernel, original: SourceFile, before: Sequence[Workload]) -> bool:
    """Other files use the original and not the candidate, which has no files or flags of its own either."""
    source = source_of(candidate)
    after: Sequence[Workload] = ()
    # It may need what the original's includer declares.
    with suppress(InputError):
        after = _rewritten(candidate, kernel, original)
    flags, known = ({*each.flags.defines, *each.flags.options} for each in (source, original))
    lacks_users = not _users(original, before) <= _files(source, after)
    return lacks_users and _files(source, after) <= _files(original, before) and flags <= known


def _users(source: SourceFile, workloads: Sequence[Workload]) -> set[str]:
    """The other files that include it, launch its kernel, or call the function that does."""
    paths = (source.context, *(path for each in workloads for path in (each.source.path, each.caller.path)))
    return set(map(identity, paths)) - {identity(source.path)}


def _files(source: SourceFile, workloads: Sequence[Workload]) -> set[str]:
    """All the others that its workloads are read from."""
    sources = {source, *(file for each in workloads for file in (each.source, each.caller))}
    return {identity(file.path) for each in sources for file in (each, *each.headers)} - {identity(source.path)}


def _in_place(request: Request, candidate: Request, kernel: Kernel, original: SourceFile) -> tuple[Workload, ...]:
    """As if the candidate were saved over the original. Its mistakes are still reported under its own name."""
    try:
        workloads = _rewritten(replace(request, text=candidate.text), kernel, original)
        for workload in workloads:
            workload.compile(workload.instance)
    except InputError as error:
        if error.path == original.path:
            raise type(error)(error.message, candidate.path, error.line) from None
        raise
    return workloads
