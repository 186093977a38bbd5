"""What checking a kernel, or a rewrite against its original, found."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

FaultKind: TypeAlias = Literal[
    "out_of_bounds", "misaligned", "uninitialized", "race", "divergent_barrier", "absent_lane", "assertion", "launch"
]
Outcome: TypeAlias = Literal["equivalent", "different", "undecided"]
Numerics: TypeAlias = Literal["exact", "reordered", "lower_precision"]


@dataclass(frozen=True)
class Fault:
    """Something that a kernel did and CUDA does not allow."""

    kind: FaultKind
    message: str
    """Names the thread and the memory."""
    line: int | None
    guessed: bool = False
    """It rests on a size or on data that we made up, so the user's program may never meet it."""

    def __str__(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str
    """For `equivalent`, what was tried; for `different`, the counterexample."""
    numerics: Numerics = "exact"
    assumes: tuple[str, ...] = ()
    """What the candidate needs and the original did not."""
    executor: Literal["emulator", "gpu"] = "emulator"
