"""The states that a search has reached, and how it chooses among them."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import copysign, log, sqrt
from typing import Generic

from warpwise.search.problem import Candidate, Failure, Found, Move, State, Step

_DEAD_BAND = log(1.03)
_FAILURE_PENALTY = 0.5
_EXPLORATION = 0.5
_AS_FAST = 1.05


def reward(speedup: float) -> float:
    """Log speedup, less a band around 1 in which a forecast means nothing."""
    return copysign(max(abs(log(speedup)) - _DEAD_BAND, 0.0), log(speedup))


@dataclass
class Tally:
    """Visits and failures, kept apart for the model's turns: a hundred mechanical tries say nothing about its luck."""

    visits: Counter[bool] = field(default_factory=Counter)
    failures: Counter[bool] = field(default_factory=Counter)

    def record(self, by_model: bool, failed: bool) -> None:
        self.visits[by_model] += 1
        self.failures[by_model] += failed

    def score(self, value: float, prior: float, parent: "Tally", by_model: bool) -> float:
        tries = 1 + self.visits[by_model]
        exploration = _EXPLORATION * prior * sqrt(1 + parent.visits[by_model])
        return value + (exploration - _FAILURE_PENALTY * self.failures[by_model]) / tries


@dataclass(eq=False)
class Arm(Generic[State]):
    """A move from one state, with the candidates it has yet to give."""

    move: Move
    prior: float
    proposals: Iterator[Candidate[State] | Failure] | None = None
    spent: bool = False
    tally: Tally = field(default_factory=Tally)


@dataclass(eq=False)
class Link(Generic[State]):
    arm: Arm[State]
    description: str
    target: "Node[State]"


@dataclass(eq=False)
class Node(Generic[State]):
    state: State
    speedup: float
    technique: str
    """The reasoning graph's node that this state was first reached at."""
    depth: int
    """Of the path that first reached it. Descents only go deeper, so they never go round a cycle."""
    arms: list[Arm[State]]
    links: list[Link[State]] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    guided: bool = False

    def deeper_links(self) -> list[Link[State]]:
        return [link for link in self.links if link.target.depth > self.depth]

    def open_arms(self, by_model: bool) -> list[Arm[State]]:
        return [arm for arm in self.arms if arm.move.by_model == by_model and not arm.spent]

    def best_arm(self, by_model: bool) -> Arm[State]:
        return max(self.open_arms(by_model), key=self.arm_score)

    def arm_score(self, arm: Arm[State]) -> float:
        return arm.tally.score(reward(self.speedup), arm.prior, self.tally, arm.move.by_model)


def descend(nodes: list[Node[State]], by_model: bool) -> list[Node[State]]:
    """The path from the root, `nodes[0]`, to the state to try a move from. Empty when no such move is left."""
    values = _values_with_work(nodes, by_model)
    path = [nodes[0]] if nodes[0] in values else []
    while path:
        node = path[-1]
        scores = {
            link.target: link.target.tally.score(values[link.target], link.arm.prior, node.tally, by_model)
            for link in node.deeper_links()
            if link.target in values
        }
        if node.open_arms(by_model):
            scores[node] = node.arm_score(node.best_arm(by_model))
        chosen = max(scores, key=scores.__getitem__)
        if chosen is node:
            break
        path.append(chosen)
    return path


def _values_with_work(nodes: list[Node[State]], by_model: bool) -> dict[Node[State], float]:
    """For each node that leads to an untried move, the best reward of a state that has one."""
    values: dict[Node[State], float] = {}
    for node in sorted(nodes, key=lambda node: -node.depth):
        reachable = [values[link.target] for link in node.deeper_links() if link.target in values]
        if node.open_arms(by_model):
            reachable.append(reward(node.speedup))
        if reachable:
            values[node] = max(reachable)
    return values


def ranked(root: Node[State]) -> tuple[Found[State], ...]:
    left = [Found(node.state, node.speedup, steps) for node, steps in _shortest_paths(root).items() if steps]
    left.sort(key=lambda found: -found.speedup)
    ranking = []
    while left:
        as_fast = [place for place, found in enumerate(left) if found.speedup * _AS_FAST >= left[0].speedup]
        ranking.append(left.pop(min(as_fast, key=lambda place: len(left[place].steps))))
    return tuple(ranking)


def _shortest_paths(root: Node[State]) -> dict[Node[State], tuple[Step, ...]]:
    paths: dict[Node[State], tuple[Step, ...]] = {root: ()}
    waiting = deque([root])
    while waiting:
        node = waiting.popleft()
        for link in node.links:
            if link.target not in paths:
                paths[link.target] = (*paths[node], Step(link.arm.move, link.description))
                waiting.append(link.target)
    return paths
