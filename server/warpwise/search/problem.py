"""What the search needs from its caller."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from warpwise.model.answer import WorkedExample

State = TypeVar("State")
Seen = TypeVar("Seen", contravariant=True)


@dataclass(frozen=True)
class Move:
    technique: str
    by_model: bool = False
    """The model writes it, which takes dozens of times as long as a mechanical rewrite."""


@dataclass(frozen=True)
class Attempt(Generic[State]):
    state: State
    move: Move
    choice: int
    """Among the move's choices of parameters, of which the likeliest is 0. For the model, the number of repairs."""


@dataclass(frozen=True)
class Candidate(Generic[State]):
    key: str
    """Equal for candidates with the same normalised code and launch."""
    state: State
    speedup: float
    """Over the root, as the geometric mean over the sizes."""
    limit: str | None = None
    """The resource that holds it back, as a forecast names it."""
    is_slower_somewhere: bool = False
    """So it may lead to the best, but is never the best."""
    is_near_limit: bool = False


@dataclass(frozen=True)
class Failure:
    """A candidate that could not be written, compiled or verified."""

    reason: str
    is_mendable: bool = False
    """The next choice is the model's repair of it."""


class Problem(Protocol[State]):
    def root(self) -> Candidate[State]: ...

    def moves(self, state: State) -> Sequence[Move]:
        """The techniques on offer, whether or not they apply. Asked of every state, so it must be quick."""

    def expect(self, attempts: Sequence[Attempt[State]]) -> None:
        """The likeliest next attempts, in order, to work on ahead. It must not change what they come to."""

    def attempt(self, attempt: Attempt[State], example: WorkedExample | None) -> Candidate[State] | Failure | None:
        """None where the move does not apply, or has no more choices."""

    def is_suspect(self, state: State) -> bool:
        """It may have inherited a fault, so nothing is built on it."""


class Guide(Protocol[Seen]):
    """A second opinion on what to try. Odds add up to 1, or are empty where it has no opinion."""

    def code(self, state: Seen) -> str:
        """By which the nearest worked example is found."""

    def technique_odds(self, state: Seen, techniques: Sequence[str]) -> Sequence[float]: ...

    def choice_odds(self, state: Seen, technique: str) -> Sequence[float]:
        """For a mechanical move's choices of parameters, in their order."""
