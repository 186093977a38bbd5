"""Where a candidate does a launch's work in several operations: the statements to compare on each side."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from warpwise.domain.errors import UnsupportedError
from warpwise.source.syntax import ancestors, code_children, descendants, node_text
from warpwise.verify.host_code import HostCode, are_alternatives, loop_heads
from warpwise.workload.passage import Passage
from warpwise.workload.workload import Workload

_MARKS = (b"<<<", b"cudaMemset", b"cudaMemcpy")
_CASTS = {"reinterpret_cast", "static_cast"}
_LEADING = ("cudaMemset", "cudaMalloc")


class _Side(NamedTuple):
    host: HostCode
    sites: list[Node]
    calls: list[tuple[Node, str]]
    """The other device calls, each with its text."""


@lru_cache(maxsize=64)
def passages(
    original: Workload, peers: tuple[Workload, ...], rivals: tuple[Workload, ...]
) -> tuple[Passage, Passage] | None:
    """None unless the candidate adds work on the device around the launch, and changes none farther off.

    `peers` and `rivals` are the launches of the two kernels in the host function.
    """
    if not _may_add_work(original, rivals[0]) or len({each.site.function for each in rivals if each.site}) != 1:
        return None
    before, after = _side(peers), _side(rivals)
    dropped, added = _unmatched(before, after), _unmatched(after, before)
    launches_more = len(after.sites) > len(before.sites) and not are_alternatives(_one_a_site(rivals))
    if not added and not launches_more:
        return None
    assert original.site
    own = before.sites.index(original.site.node)
    if len(before.sites) == len(after.sites):
        old, new = _each_with_its_calls(before.sites, dropped), _each_with_its_calls(after.sites, added)
    else:
        own, old, new = 0, [[*before.sites, *dropped]], [[*after.sites, *added]]
    old, new = ([_statements(nodes) for nodes in groups] for groups in (old, new))
    if not all((*old, *new)) or _outside(before, old) != _outside(after, new):
        return None
    if loop_heads(old[own][0], original.source) != loop_heads(new[own][0], rivals[0].source):
        return None
    rival = _in_same_context(original, peers, rivals, after.sites[own])
    try:
        first = Passage(original, old[own])
        return first, Passage(rival, new[own], first)
    except UnsupportedError:
        return None


def _may_add_work(original: Workload, rival: Workload) -> bool:
    """Quick to tell, since a search asks it of every candidate."""
    sites = [each.site for each in (original, rival)]
    texts = [site.function.text or b"" for site in sites if site and site.function and site.is_written_out]
    return len(texts) == 2 and any(texts[1].count(mark) > texts[0].count(mark) for mark in _MARKS)


def _one_a_site(workloads: Sequence[Workload]) -> list[Workload]:
    return list({each.site.node: each for each in workloads if each.site}.values())


def _side(workloads: Sequence[Workload]) -> _Side:
    host = HostCode(workloads[0])
    sites = sorted({each.site.node for each in workloads if each.site}, key=lambda node: node.start_byte)
    return _Side(host, sites, [(node, f"{call.name}{call.arguments}") for node, call in host.placed_calls])


def _unmatched(side: _Side, other: _Side) -> list[Node]:
    """Of calls that read alike, those nearest a launch are taken to be the new ones."""
    surplus = Counter(text for _, text in side.calls) - Counter(text for _, text in other.calls)
    nearest = sorted(side.calls, key=lambda call: min(abs(call[0].start_byte - each.start_byte) for each in side.sites))
    return [node for text, count in surplus.items() for node in [n for n, each in nearest if each == text][:count]]


def _each_with_its_calls(sites: list[Node], calls: list[Node]) -> list[list[Node]]:
    """A call goes with the launch that it shares the least code with. A fill looks ahead, and any other back."""

    def distance(call: Node, site: Node) -> tuple[int, bool, int]:
        shared = _around([call, site])
        is_on_its_side = node_text(call).startswith(_LEADING) == (call.start_byte < site.start_byte)
        return shared.end_byte - shared.start_byte, not is_on_its_side, abs(call.start_byte - site.start_byte)

    owners = {call: min(sites, key=lambda site: distance(call, site)) for call in calls}
    return [[site, *(call for call, owner in owners.items() if owner == site)] for site in sites]


def _around(nodes: Sequence[Node]) -> Node:
    """The least statement that holds them all."""
    start, end = min(each.start_byte for each in nodes), max(each.end_byte for each in nodes)
    holders = (each for each in ancestors(nodes[0]) if each.start_byte <= start and end <= each.end_byte)
    return next(each for each in holders if each.type.endswith(("_statement", "_definition")))


def _statements(nodes: Sequence[Node]) -> list[Node]:
    """Neighbours that hold the nodes, with the allocations and releases beside them. None if there are no such."""
    whole = _around(nodes)
    while whole.type != "compound_statement" and whole.parent and _is_guarded_by_allocation(whole.parent):
        whole = whole.parent
    block = whole if whole.type == "compound_statement" else whole.parent
    if block is None or block.type != "compound_statement":
        return [whole] if whole.type != "function_definition" else []
    siblings = code_children(block)
    held = [at for at, each in enumerate(siblings) if any(_holds(each, node) for node in nodes)]
    first, last = _with_temporaries(siblings, held[0], held[-1])
    if block.parent and _is_guarded_by_allocation(block.parent):
        return _statements([block.parent.children[0]])
    return siblings[first : last + 1]


def _is_guarded_by_allocation(node: Node) -> bool:
    """`if (cudaMallocAsync(...) == cudaSuccess) ...`"""
    condition = node.child_by_field_name("condition") if node.type == "if_statement" else None
    return condition is not None and bool(_pointers(condition, "cudaMalloc"))


def _with_temporaries(siblings: list[Node], first: int, last: int) -> tuple[int, int]:
    """The range, widened to each allocation and release of one pointer that no copy or launch parts it from."""

    def quiet(positions: range) -> list[int]:
        busy = next((at for at in positions if any(mark in (siblings[at].text or b"") for mark in _MARKS)), None)
        return list(positions if busy is None else range(positions.start, busy, positions.step))

    inside = list(range(first, last + 1))
    leading, trailing = quiet(range(first - 1, -1, -1))[::-1] + inside, inside + quiet(range(last + 1, len(siblings)))
    allocations = {name: at for at in leading for name in _pointers(siblings[at], "cudaMalloc")}
    releases = {name: at for at in trailing[::-1] for name in _pointers(siblings[at], "cudaFree")}
    own = allocations.keys() & releases.keys()
    return min([first, *(allocations[name] for name in own)]), max([last, *(releases[name] for name in own)])


def _pointers(statement: Node, function: str) -> set[str]:
    """The variables that the statement hands to the functions whose names begin so."""
    calls = (each for each in descendants(statement, "call_expression") if node_text(each).startswith(function))
    given = (code_children(each.child_by_field_name("arguments") or each)[:1] for each in calls)
    return {node_text(name) for first in given for each in first for name in descendants(each, "identifier")} - _CASTS


def _holds(statement: Node, node: Node) -> bool:
    return statement.start_byte <= node.start_byte < statement.end_byte


def _outside(side: _Side, groups: Sequence[Sequence[Node]]) -> list[tuple[int, str]]:
    """The device calls that no group holds, each with the number of groups before it."""
    return [
        (sum(group[0].start_byte < node.start_byte for group in groups), text)
        for node, text in side.calls
        if not any(_holds(statement, node) for group in groups for statement in group)
    ]


def _in_same_context(original: Workload, peers: Sequence[Workload], rivals: Sequence[Workload], site: Node) -> Workload:
    """A launch has a workload for each of its callers."""
    contexts = [each for each in peers if each.site == original.site]
    others = [each for each in rivals if each.site and each.site.node == site]
    callers = [leg.function.name for leg in original.route.legs]
    if len(contexts) == len(others):
        return others[contexts.index(original)]
    return next((each for each in others if [leg.function.name for leg in each.route.legs] == callers), others[0])
