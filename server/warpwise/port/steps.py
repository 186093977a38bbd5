"""A plan is the function's body with these in place of the loops that become kernels."""

from dataclasses import dataclass

from warpwise.ir.nodes import Body, Expr, Loop, Name, Stmt
from warpwise.ir.types import Type
from warpwise.ir.updates import Operator


@dataclass(frozen=True)
class Carried:
    """A scalar that a loop folds its terms into."""

    name: str
    operator: Operator
    type: Type
    companions: tuple[tuple[str, Type], ...] = ()
    """Of an arg-min or an arg-max: what is set along with it. The first is the turn that set it, counted from 1."""
    keeps_last: bool = False
    """Of equal values. Otherwise the first."""

    @property
    def parts(self) -> tuple[tuple[str, Type], ...]:
        return (self.name, self.type), *self.companions


@dataclass(frozen=True)
class Kernel(Stmt):
    pass


@dataclass(frozen=True)
class Map(Kernel):
    """A thread for each point of the outer loops of a perfect nest."""

    loop: Loop
    extents: tuple[Expr, ...]
    """For each of those loops, the most turns that it takes, as the host can work it out. Empty if it cannot."""
    fastest: int = 0
    """Which of them neighbouring threads should differ in."""


@dataclass(frozen=True)
class Fold(Kernel):
    """A reduction in two launches: each block folds some turns, and then one block folds their results."""

    loop: Loop
    carried: "Folded"
    is_nested: bool = False
    """Blocks share the turns of the loop, and their threads those of the loop inside it."""
    before: Body = ()
    after: Body = ()
    """What one thread of the second launch does around the last step."""


@dataclass(frozen=True)
class Scan(Kernel):
    """A loop that uses its running totals, in two launches: each block's total, and then the loop itself."""

    loop: Loop
    carried: "Folded"
    terms: Body = ()
    """The part of the loop's body that updates the totals."""


@dataclass(frozen=True)
class Single(Kernel):
    """What one thread does."""

    body: Body


class Folded:
    """Not a tuple, so that the tree's walkers pass it over."""

    def __init__(self, scalars: list[Carried]) -> None:
        self.scalars = scalars

    @property
    def names(self) -> set[str]:
        return {name for each in self.scalars for name, _ in each.parts}

    @property
    def turns(self) -> list[Name]:
        return [Name(each.companions[0][0]) for each in self.scalars if each.companions]
