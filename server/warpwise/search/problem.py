"""What the search needs from its caller."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from warpwise.model.answer import WorkedExample

State = TypeVar("State")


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
    """Among the move's choices of parameters, of which the likeliest is 0."""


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
