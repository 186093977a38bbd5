"""The graph's edges and one search's path along them, ready to be shown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import geometric_mean

from warpwise.search.graph import START, Lesson, ReasoningGraph
from warpwise.search.trails import Trail


@dataclass(frozen=True)
class Edge:
    follows: str
    technique: str
    gain: float | None
    """The geometric mean of its measured steps. None if it has none."""
    steps: int
    own_steps: int
    """Those of the steps that the user's GPU measured."""
    taken_at: tuple[int, ...]
    """Which steps of the search took it, counted from 1."""
    forecast_gain: float | None = None
    forecast_steps: int = 0
    """A teacher's steps that no GPU has timed. They are not among `steps`."""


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
        measured, forecast = ([x.gain for x in facts.get("lessons", ()) if x.is_measured == each] for each in (1, 0))
        edges.append(Edge(*pair, _mean(measured), len(measured), own[pair], taken_at, _mean(forecast), len(forecast)))
    edges.sort(key=lambda edge: (nodes.index(edge.follows), -(edge.gain or 0), edge.technique))
    return Chart(nodes, tuple(edges), trail)


def _mean(gains: Sequence[float]) -> float | None:
    return geometric_mean(gains) if gains else None
