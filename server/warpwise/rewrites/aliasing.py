"""Whether two of a kernel's buffers can overlap."""

from collections.abc import Iterable

from warpwise.rewrites.launches import callers_of
from warpwise.rewrites.phrases import listed, words
from warpwise.rewrites.rewrite import Subject
from warpwise.rewrites.variables import Code
from warpwise.source.kernels import LaunchSite
from warpwise.source.syntax import enclosing, node_text

RESTRICT = frozenset({"__restrict__", "__restrict"})
_ALLOCATORS = ("cudaMalloc", "cudaMallocManaged", "cudaMallocAsync", "cudaMallocPitch")


def overlap_conditions(subject: Subject, written: str, others: Iterable[str]) -> tuple[str, ...] | None:
    """What is left to assume for a buffer to be apart from the others. None if a launch passes one for both."""
    others = sorted(set(others) - {written})
    for _, launch in subject.launches():
        passed = {
            each.name: given.name for each, given in zip(subject.kernel.parameters, launch.arguments, strict=True)
        }
        if any(passed.get(other) == passed.get(written, "") for other in others):
            return None
    unproven = [other for other in others if not _are_apart(subject, written, other)]
    return (f"{written} does not overlap {listed(unproven).replace(' and ', ' or ')}",) if unproven else ()


def _are_apart(subject: Subject, first: str, second: str) -> bool:
    kernel = subject.kernel
    names = [each.name for each in kernel.parameters]
    if any(each.name in (first, second) and RESTRICT & set(words(each.type_text)) for each in kernel.parameters):
        return True
    launches = [
        (code, each) for code, seen in callers_of(subject) or () for each in code.source.written_launches_of(seen)
    ]
    if not launches or not {first, second} <= set(names):
        return False
    allocations = [[_allocation(*each, names.index(name)) for name in (first, second)] for each in launches]
    return all(None not in pair and pair[0] != pair[1] for pair in allocations)


def _allocation(code: Code, launch: LaunchSite, position: int) -> int | None:
    """Where the argument is allocated, if it is a local that nothing else is ever written to."""
    at = launch.node.start_byte
    variable = code.variable(node_text(launch.arguments[position]), at) if position < len(launch.arguments) else None
    if variable is None or variable.is_global or variable.is_parameter or "&" in variable.marks:
        return None
    first = code.initialiser(variable)
    if first and code.text(first) not in ("0", "NULL", "nullptr"):
        return None
    # A write inside a checking macro shows twice: at the macro, and at the name.
    writes = code.writes(variable.name, at)
    statements = {enclosing(code.node_at(each), "expression_statement", "declaration") for each in writes}
    is_allocation = all(each and not set(words(node_text(each))).isdisjoint(_ALLOCATORS) for each in statements)
    return variable.start if writes and is_allocation else None
