"""What the search needs from its caller, and what it gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeAlias, TypeVar

from warpwise.model.answer import WorkedExample

State = TypeVar("State")
Ending: TypeAlias = Literal["exhausted", "budget", "candidates"]


@dataclass(frozen=True)
class Move:
    technique: str
    by_model: bool = False
    """The model writes it, which takes hundreds of times as long as a mechanical rewrite."""


@dataclass(frozen=True)
class Candidate(Generic[State]):
    key: str
    """Equal for candidates with the same normalised code and launch."""
    state: State
    description: str = ""


@dataclass(frozen=True)
class Failure:
    """A candidate that could not be written, compiled or verified."""

    reason: str


class Problem(Protocol[State]):
    def root(self) -> Candidate[State]: ...

    def moves(self, state: State) -> Sequence[Move]:
        """The techniques on offer. Asked of every state, so it must be quick."""

    def limit(self, state: State) -> str | None:
        """The resource that holds this state back, as a forecast names it."""

    def propose(self, state: State, move: Move, example: WorkedExample | None) -> Iterator[Candidate[State] | Failure]:
        """One candidate for each choice of parameters, or none where the move does not apply. It is read lazily."""

    def evaluate(self, state: State) -> float | Failure:
        """The speedup over the root. Asked once for each key."""


@dataclass(frozen=True)
class Budget:
    seconds: float
    candidates: int | None = None


@dataclass(frozen=True)
class Progress:
    trying: Move
    candidates: int
    best_speedup: float
    elapsed_s: float


@dataclass(frozen=True)
class Step:
    move: Move
    description: str


@dataclass(frozen=True)
class Found(Generic[State]):
    state: State
    speedup: float
    steps: tuple[Step, ...]
    """The shortest way there from the root."""


@dataclass(frozen=True)
class SearchResult(Generic[State]):
    found: tuple[Found[State], ...]
    """Best first, slower ones included. Of two within 5%, the one with fewer steps comes first."""
    failures: tuple[tuple[Move, Failure], ...]
    ending: Ending

    @property
    def candidates(self) -> int:
        return len(self.found) + len(self.failures)
