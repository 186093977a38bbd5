"""The reasoning graph: which technique paid off after which, by how much, and how it was done."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import log, sqrt
from statistics import geometric_mean
from typing import TYPE_CHECKING

from warpwise.model.answer import WorkedExample
from warpwise.search.likeness import likeness
from warpwise.search.limits import counted_as

if TYPE_CHECKING:
    import networkx

START = "start"

_SAME_EDGE_WEIGHT = 2.0
_SAME_LIMIT_WEIGHT = 4.0
_FORECAST_WEIGHT = 0.5
# Imagined steps that gained nothing on average, so that one lucky step does not outrank many good ones.
_DOUBT = 4.0
_DOUBT_SPREAD = 0.25
_OPTIMISM = 0.5
_NO_EDGE_SHARE = 0.7
_KIN = {"two_pass_reduction": "expose_parallelism"}
"""For a technique that the corpus never used, one that mends the same weakness. Their priors are alike."""


@dataclass(frozen=True)
class Lesson:
    """One step that was taken, by the teacher or by a search, and what it gained."""

    family: str
    follows: str
    """The technique that made the kernel this step began from, or `START`."""
    technique: str
    limit: str | None
    """What held that kernel back."""
    gain: float
    lowers_precision: bool
    example: WorkedExample | None
    is_measured: bool = True
    """A teacher's step on a machine with no GPU has only a forecast gain."""


class ReasoningGraph:
    def __init__(self, lessons: Iterable[Lesson]) -> None:
        self.lessons = tuple(lessons)
        self._by_technique: dict[str, list[Lesson]] = defaultdict(list)
        for lesson in self.lessons:
            self._by_technique[lesson.technique].append(lesson)

    @cached_property
    def network(self) -> "networkx.DiGraph[str]":
        """A start node and a node for each technique. An edge holds its `lessons` and their geometric mean `gain`."""
        # It takes as long to import as a candidate takes to make, and a search does without it.
        import networkx

        network: networkx.DiGraph[str] = networkx.DiGraph()
        network.add_node(START)
        edges: dict[tuple[str, str], list[Lesson]] = defaultdict(list)
        for lesson in self.lessons:
            edges[lesson.follows, lesson.technique].append(lesson)
        for (follows, technique), taught in edges.items():
            network.add_edge(follows, technique, lessons=tuple(taught), gain=geometric_mean(x.gain for x in taught))
        return network

    @property
    def techniques(self) -> list[str]:
        return sorted({name for lesson in self.lessons for name in (lesson.follows, lesson.technique)} - {START})

    def prior(self, follows: str, technique: str, limit: str | None) -> float:
        """The log gain to hope for. Never zero, since a user's kernel may be anywhere along a path."""
        technique = _KIN.get(technique, technique)
        mean, spread = self.expected_gain(follows, technique, limit)
        has_edge = any(lesson.follows == follows for lesson in self._by_technique[technique])
        return (max(mean, 0.0) + _OPTIMISM * spread) * (1.0 if has_edge else _NO_EDGE_SHARE)

    def expected_gain(self, follows: str, technique: str, limit: str | None) -> tuple[float, float]:
        """The mean and the standard deviation of the technique's log gains, with like steps counting most."""
        total, squares, weights = 0.0, _DOUBT * _DOUBT_SPREAD**2, _DOUBT
        for lesson in self._by_technique[technique]:
            weight = _SAME_EDGE_WEIGHT if lesson.follows == follows else 1.0
            weight *= _SAME_LIMIT_WEIGHT if _met_limit(lesson, limit) else 1.0
            weight *= 1.0 if lesson.is_measured else _FORECAST_WEIGHT
            total += weight * log(lesson.gain)
            squares += weight * log(lesson.gain) ** 2
            weights += weight
        mean = total / weights
        return mean, sqrt(squares / weights - mean**2)

    def best_example(
        self, follows: str, technique: str, limit: str | None, code: str | None = None
    ) -> WorkedExample | None:
        """Of the steps that paid off on this edge, or failing that on another into the same technique, the one that
        began from the kernel most like `code`."""

        def merit(lesson: Lesson) -> tuple[float, ...]:
            on_edge = lesson.follows == follows
            near = likeness(code, lesson.example.before) if code and lesson.example else 0.0
            return not lesson.lowers_precision, lesson.gain > 1, on_edge, near, _met_limit(lesson, limit), lesson.gain

        best = max((lesson for lesson in self._by_technique[technique] if lesson.example), key=merit, default=None)
        return best.example if best else None


def _met_limit(lesson: Lesson, limit: str | None) -> bool:
    return limit is not None and lesson.limit == counted_as(limit)
