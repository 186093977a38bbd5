"""Which of a kernel's buffers a pointer may point into, and whether two buffers can overlap."""

from collections.abc import Iterable

from warpwise.rewrites.launches import has_other_uses
from warpwise.rewrites.phrases import free_names, listed, words
from warpwise.rewrites.rewrite import Subject
from warpwise.rewrites.variables import Code, Variable, code_of
from warpwise.source.kernels import LaunchSite
from warpwise.source.syntax import enclosing, node_text
from warpwise.workload.c_types import SCALARS, VECTORS

RESTRICT = frozenset({"__restrict__", "__restrict"})
_ALLOCATORS = ("cudaMalloc", "cudaMallocManaged", "cudaMallocAsync", "cudaMallocPitch")


def may_point(code: Code, variable: Variable) -> bool:
    """A struct, an `auto` or an array parameter may hold an address too."""
    if variable.marks or (variable.is_parameter and "[" in node_text(variable.declarator)):
        return True
    siblings = (each for group in code.variables.values() for each in group if each.is_parameter and "*" in each.marks)
    is_element = any(each.type == variable.type and not code.definitions(each.type) for each in siblings)
    return not (variable.type in SCALARS or variable.type in VECTORS or is_element)


def buffers_behind(code: Code, variable: Variable, seen: frozenset[Variable] = frozenset()) -> set[str]:
    """The parameters and global variables that its value may come from."""
    if variable.is_global:
        is_memory = "__device__" in variable.qualifiers or "__managed__" in variable.qualifiers
        return {variable.name} if is_memory else set()
    if variable in seen or not may_point(code, variable):
        return set()
    found = {variable.name} if variable.is_parameter else set()
    sources = [(code.text(variable.declarator.byte_range), variable.start)]
    for at in code.uses(variable):
        statement = enclosing(code.node_at(at), "expression_statement", "for_statement")
        if statement and (at in code.writes(variable.name, at) or variable.marks.count("*") != 1):
            sources.append((code.text(statement.byte_range), at))
    for text, at in sources if "&" not in variable.marks else sources[:1]:
        for name in free_names(code.source.expand(text, at)):
            if other := code.variable(name, at):
                found |= buffers_behind(code, other, seen | {variable})
    return found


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
    code, kernel = code_of(subject.source), subject.kernel
    names = [each.name for each in kernel.parameters]
    if any(each.name in (first, second) and RESTRICT & set(words(each.type_text)) for each in kernel.parameters):
        return True
    launches = subject.source.launches_of(kernel)
    if not launches or second not in names or has_other_uses(code, kernel):
        return False
    allocations = [[_allocation(code, each, names.index(name)) for name in (first, second)] for each in launches]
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
