"""The graph's edges and one search's path along them, ready to be shown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from warpwise.search.graph import START, Lesson, ReasoningGraph
from warpwise.search.trails import Trail


@dataclass(frozen=True)
class Edge:
    follows: str
    technique: str
    gain: float | None
    """The geometric mean of its measured steps. None for an edge that only the search took."""
    steps: int
    own_steps: int
    """Those of the steps that the user's GPU measured."""
    taken_at: tuple[int, ...]
    """Which steps of the search took it, counted from 1."""


@dataclass(frozen=True)
class Chart:
    nodes: tuple[str, ...]
    """The start, and then the techniques by name."""
    edges: tuple[Edge, ...]
    """In the order of the nodes that they leave, and then the largest gain first."""
    trail: Trail | None


def chart_of(taught: ReasoningGraph, learned: Sequence[Lesson], trail: Trail | None) -> Chart:
    network = ReasoningGraph((*taught.lessons, *learned)).network
    own = Counter((lesson.follows, lesson.technique) for lesson in learned)
    path = list(pairwise((START, *(step.technique for step in (trail.steps if trail else ())))))
    network.add_edges_from(path)
    nodes = (START, *sorted(set(network) - {START}))
    edges = []
    for follows, technique, facts in network.edges(data=True):
        pair = (follows, technique)
        taken_at = tuple(number for number, each in enumerate(path, 1) if each == pair)
        edges.append(Edge(*pair, facts.get("gain"), len(facts.get("lessons", ())), own[pair], taken_at))
    edges.sort(key=lambda edge: (nodes.index(edge.follows), -(edge.gain or 0), edge.technique))
    return Chart(nodes, tuple(edges), trail)
