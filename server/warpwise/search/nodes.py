"""The states that a search has reached, and what it hopes for from each move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import copysign, log
from typing import Generic

from warpwise.search.problem import Candidate, Move, State

DEAD_BAND = 1.03
FAILED = -0.5
"""The log gain that a failure counts as."""

# All of these are log gains.
_STEP_COST = 0.02
_SLOWER_COST = 0.15
_UNMENDED_COST = 0.06
_FRUITLESS_COST = 0.015
_PARAMETER_LUCK = 0.08
_REPEAT_LUCK = 0.04

_PARAMETER_SHARE = 0.1
_SECOND_USE_SHARE = 0.4
_TWIN_WEIGHT = 3.0
_UNLIKENESS = 4.0


def reward(speedup: float) -> float:
    """Log speedup, less a band around 1 in which a forecast means nothing."""
    return copysign(max(abs(log(speedup)) - log(DEAD_BAND), 0.0), log(speedup))


@dataclass(eq=False)
class Node(Generic[State]):
    candidate: Candidate[State]
    parent: "Node[State] | None" = None
    move: Move | None = None
    fruitless: int = 0
    """Moves from here that gained nothing."""
    unmended: int = 0
    """Descendants that are still slower at some size, counted at the first state of their line that was."""
    guided: bool = False

    def line(self) -> Iterator["Node[State]"]:
        """Itself and its ancestors."""
        node: Node[State] | None = self
        while node:
            yield node
            node = node.parent

    @property
    def techniques(self) -> list[str]:
        """The latest first."""
        return [node.move.technique for node in self.line() if node.move]

    @property
    def first_slower(self) -> "Node[State]":
        return self.parent.first_slower if self.parent and self.parent.candidate.is_slower_somewhere else self

    @property
    def value(self) -> float:
        cost = _STEP_COST * len(self.techniques) + _FRUITLESS_COST * self.fruitless
        if self.candidate.is_slower_somewhere:
            cost += _SLOWER_COST + _UNMENDED_COST * self.first_slower.unmended
        return reward(self.candidate.speedup) - cost


@dataclass(eq=False)
class Arm(Generic[State]):
    """A move from one state."""

    node: Node[State]
    move: Move
    prior: float
    luck: float
    """Drawn once from the seed. It scales the prior."""
    choice: int = 0
    gains: list[float] = field(default_factory=list)
    hope: float = 0.0

    def reconsider(self, tried: Sequence["Arm[State]"]) -> None:
        """`tried` are the arms of this move, at any state, that have given a candidate."""
        self.hope = self._hope_of_next_choice() if self.gains else self._hope_of_first_choice(tried)

    def _hope_of_next_choice(self) -> float:
        best = max(self.gains)
        return (best + self.gains[-1]) / 2 + self.luck * (_PARAMETER_LUCK + _PARAMETER_SHARE * abs(best))

    def _hope_of_first_choice(self, tried: Sequence["Arm[State]"]) -> float:
        """The graph's prior, drawn towards what the move gave in this search, and more so at states like this."""
        is_used = self.move.technique in self.node.techniques
        hoped, weights = self.luck * self.prior * (_SECOND_USE_SHARE if is_used else 1.0), 1.0
        for other in tried:
            if is_used == (self.move.technique in other.node.techniques):
                apart = abs(log(other.node.candidate.speedup / self.node.candidate.speedup))
                weight = _TWIN_WEIGHT / (1 + _UNLIKENESS * apart)
                hoped += weight * (max(other.gains) + _REPEAT_LUCK)
                weights += weight
        return hoped / weights
