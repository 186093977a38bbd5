"""The reasoning graph: which technique paid off after which, by how much, and how it was done."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log
from statistics import geometric_mean

import networkx

from warpwise.model.answer import WorkedExample
from warpwise.search.limits import counted_as

START = "start"

_SAME_EDGE_WEIGHT = 2.0
_SAME_LIMIT_WEIGHT = 4.0
# Weight of an imagined step that gained nothing, so that one lucky step does not outrank many good ones.
_DOUBT = 4.0
_LEAST_PRIOR = 0.02
_NO_EDGE_SHARE = 0.4


@dataclass(frozen=True)
class Lesson:
    """One step that the teacher took, and what it gained on real hardware."""

    family: str
    follows: str
    """The technique that made the kernel this step began from, or `START`."""
    technique: str
    limit: str | None
    """What held that kernel back."""
    gain: float
    lowers_precision: bool
    example: WorkedExample | None


class ReasoningGraph:
    """A start node and a node for each technique. An edge holds its `lessons` and their geometric mean `gain`."""

    def __init__(self, lessons: Iterable[Lesson]) -> None:
        self.lessons = tuple(lessons)
        self.network: networkx.DiGraph[str] = networkx.DiGraph()
        self.network.add_node(START)
        edges: dict[tuple[str, str], list[Lesson]] = {}
        for lesson in self.lessons:
            edges.setdefault((lesson.follows, lesson.technique), []).append(lesson)
        for (follows, technique), taught in edges.items():
            gain = geometric_mean(lesson.gain for lesson in taught)
            self.network.add_edge(follows, technique, lessons=tuple(taught), gain=gain)

    @property
    def techniques(self) -> list[str]:
        return sorted(node for node in self.network if node != START)

    def prior(self, follows: str, technique: str, limit: str | None) -> float:
        """The log gain to hope for. Never zero, since a user's kernel may be anywhere along a path."""
        hoped, weights = 0.0, _DOUBT
        for lesson in self._lessons_of(technique):
            weight = _SAME_EDGE_WEIGHT if lesson.follows == follows else 1.0
            weight *= _SAME_LIMIT_WEIGHT if _met_limit(lesson, limit) else 1.0
            hoped += weight * log(lesson.gain)
            weights += weight
        prior = max(hoped / weights, 0.0) + _LEAST_PRIOR
        return prior if self.network.has_edge(follows, technique) else prior * _NO_EDGE_SHARE

    def best_example(self, follows: str, technique: str, limit: str | None) -> WorkedExample | None:
        """Of the steps that paid off, the best on this edge, or failing that on another into the same technique."""

        def merit(lesson: Lesson) -> tuple[float, ...]:
            on_edge = lesson.follows == follows
            return not lesson.lowers_precision, lesson.gain > 1, on_edge, _met_limit(lesson, limit), lesson.gain

        best = max((lesson for lesson in self._lessons_of(technique) if lesson.example), key=merit, default=None)
        return best.example if best else None

    def _lessons_of(self, technique: str) -> list[Lesson]:
        if technique not in self.network:
            return []
        return [lesson for *_, edge in self.network.in_edges(technique, data=True) for lesson in edge["lessons"]]


def _met_limit(lesson: Lesson, limit: str | None) -> bool:
    return limit is not None and lesson.limit == counted_as(limit)
