"""The states that a search has reached, and what it hopes for from each move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import copysign, log
from statistics import fmean
from typing import Generic

from warpwise.search.problem import Candidate, Move, State

MAX_CHOICES = 8
DEAD_BAND = 1.03
FAILED = -0.5
"""The log gain that a failure counts as."""

# All of these are log gains.
_STEP_COST = 0.02
_SLOWER_COST = 0.15
_UNMENDED_COST = 0.06
_FRUITLESS_COST = 0.015
_PARAMETER_LUCK = 0.16
_REPEAT_LUCK = 0.04

_PARAMETER_SHARE = 0.1
_SECOND_USE_SHARE = 0.4
_TWIN_WEIGHT = 3.0
_UNLIKENESS = 4.0
# However sure the guide is, it can only halve a prior or double it.
_GUIDE_SHARE = 0.5


def reward(speedup: float) -> float:
    """Log speedup, less a band around 1 in which a forecast means nothing."""
    return copysign(max(abs(log(speedup)) - log(DEAD_BAND), 0.0), log(speedup))


def favour_of(odds: float, options: int) -> float:
    """1 for even odds."""
    return min(1 - _GUIDE_SHARE + _GUIDE_SHARE * odds * options, 1 / (1 - _GUIDE_SHARE))


@dataclass(eq=False)
class Node(Generic[State]):
    candidate: Candidate[State]
    parent: "Node[State] | None" = None
    move: Move | None = None
    fruitless: int = 0
    """Moves that gained nothing, from here or from a twin."""
    unmended: int = 0
    """Descendants that are still slower at some size, counted at the first state of their line that was."""
    guided: bool = False

    def line(self) -> Iterator["Node[State]"]:
        """Itself and its ancestors."""
        node: Node[State] | None = self
        while node:
            yield node
            node = node.parent

    @cached_property
    def techniques(self) -> list[str]:
        return [node.move.technique for node in self.line() if node.move]

    def gains_to_copy(self, best: "Node[State]") -> dict[str, float]:
        """What the best gained after the step at which their lines part, by techniques that this line has not used."""
        own = set(self.line())
        later = ((node.move, node, node.parent) for node in best.line() if node.parent not in own)
        return {
            move.technique: max(log(node.candidate.speedup / parent.candidate.speedup), 0.0)
            for move, node, parent in later
            if move and parent and move.technique not in self.techniques
        }

    @property
    def first_slower(self) -> "Node[State]":
        return self.parent.first_slower if self.parent and self.parent.candidate.is_slower_somewhere else self

    @cached_property
    def eldest_twin(self) -> "Node[State]":
        """The first state of its line that is as fast as it is, with nothing but such states between them."""
        if self.parent and reward(self.candidate.speedup / self.parent.candidate.speedup) == 0:
            return self.parent.eldest_twin
        return self

    @property
    def value(self) -> float:
        cost = _STEP_COST * len(self.techniques) + _FRUITLESS_COST * self.eldest_twin.fruitless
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
    left: list[int]
    """The choices that may yet give a candidate."""
    gains: dict[int, float] = field(default_factory=dict)
    """Of the choices that have."""
    choice: int = 0
    """The one to try next."""
    hope: float = 0.0
    guided: bool = False

    def favour(self, odds: float, options: int) -> None:
        """Takes in the guide's odds for this move among so many."""
        self.prior *= favour_of(odds, options)

    def order_choices(self, odds: Sequence[float]) -> None:
        """By the guide's odds, times a prior that falls with the technique's own order."""
        favours = {choice: favour_of(each, len(odds)) for choice, each in enumerate(odds)}
        self.left.sort(key=lambda choice: -favours.get(choice, 0.0) / (1 + choice))

    def reconsider(self, tried: Sequence["Arm[State]"]) -> None:
        """`tried` are the arms of this move, at any state, that have given a candidate."""
        alike = [each for each in tried if each is not self and each.is_second_use == self.is_second_use]
        known = {choice for each in alike for choice in each.gains}
        choices = [*(each for each in self.left if each in known), *[x for x in self.left if x not in known][:1]]
        hopes = {choice: self._hope_of(choice, alike, is_known=choice in known) for choice in choices}
        if hopes:
            self.choice = max(hopes, key=hopes.__getitem__)
            self.hope = hopes[self.choice]

    @property
    def is_second_use(self) -> bool:
        return self.move.technique in self.node.techniques

    def _hope_of(self, choice: int, others: Sequence["Arm[State]"], is_known: bool) -> float:
        """This arm's own hope, drawn towards what the choice gave elsewhere, and more so at states like this one."""
        hoped, weights = self._hope_of_new_choice(), 1.0
        for other in others:
            if choice in other.gains or not is_known:
                apart = abs(log(other.node.candidate.speedup / self.node.candidate.speedup))
                weight = _TWIN_WEIGHT / (1 + _UNLIKENESS * apart)
                hoped += weight * (other.gains[choice] + _REPEAT_LUCK if is_known else other._hope_of_new_choice())
                weights += weight
        return hoped / weights

    def _hope_of_new_choice(self) -> float:
        if not self.gains:
            return self.luck * self.prior * (_SECOND_USE_SHARE if self.is_second_use else 1.0)
        best = max(self.gains.values())
        is_inert = all(abs(gain) < log(DEAD_BAND) for gain in self.gains.values())
        luck = _REPEAT_LUCK if is_inert else _PARAMETER_LUCK + _PARAMETER_SHARE * abs(best)
        return (best + fmean(self.gains.values())) / 2 + self.luck * luck
