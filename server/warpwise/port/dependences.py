"""Which accesses of a loop may meet in different turns."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from warpwise.ir.analysis import Analysis
from warpwise.ir.dependence import carried_variables
from warpwise.ir.jumps import exits
from warpwise.ir.nodes import Expr, Jump, Loop, Stmt
from warpwise.ir.polynomial import atom
from warpwise.ir.tree import find
from warpwise.port.facts import Facts
from warpwise.port.serial import Swap
from warpwise.port.touches import Touch, touches_in


class Dependences:
    """Arrays of different names are taken not to overlap, but for the `aliases` of pointers that are swapped."""

    def __init__(self, analysis: Analysis, loop: Loop, assumed: Sequence[Expr], aliases: set[frozenset[str]]) -> None:
        self.analysis, self.loop = analysis, loop
        self.scope = analysis.before(loop)
        self.touches = touches_in(analysis, loop)
        self._assumed, self._aliases = assumed, aliases
        self._known: dict[tuple[object, ...], bool] = {}

    @cached_property
    def variables(self) -> set[str]:
        return carried_variables(self.analysis, self.loop)

    @cached_property
    def exit(self) -> Stmt | None:
        """A statement after which the later turns do not run as they would alone."""
        leaving = (each for each in exits(self.loop.body) if not isinstance(each, Jump) or each.keyword != "continue")
        return next(leaving, None) or next(find(self.loop, Swap), None)

    @cached_property
    def arrays(self) -> dict[str, tuple[Touch, Touch]]:
        """For each that the loop carries, an access and one in a later turn that may meet it."""
        found: dict[str, tuple[Touch, Touch]] = {}
        for first, second in sorted(self._pairs(self.touches, self.touches), key=lambda pair: pair[1].writes):
            if first.array not in found and self._meet(first, second):
                found[first.array] = first, second
        return found

    @property
    def is_parallel(self) -> bool:
        return not (self.exit or self.variables or self.arrays)

    def runs_back(self, earlier: Sequence[Touch], later: Sequence[Touch]) -> bool:
        """Whether one of the first may meet one of the second in a later turn."""
        return any(self._meet(*pair) for pair in self._pairs(earlier, later))

    def may_coincide(self, fixed: Touch, other: Touch) -> bool:
        """In any turn, where the first has one address all through the loop."""
        if fixed.offset is None or other.offset is None:
            return True
        facts = Facts(self.analysis, self._assumed, self.loop).enter_at(fixed, 1).enter_at(other, 2)
        return facts.may_be_zero(facts.value(fixed.offset, fixed.scope, 1) - facts.value(other.offset, other.scope, 2))

    def _pairs(self, earlier: Sequence[Touch], later: Sequence[Touch]) -> Iterator[tuple[Touch, Touch]]:
        for first in earlier:
            for second in later:
                is_same = first.array == second.array or frozenset((first.array, second.array)) in self._aliases
                is_other_member = first.member and second.member and first.member != second.member
                if is_same and (first.writes or second.writes) and not is_other_member:
                    yield first, second

    def _meet(self, first: Touch, second: Touch) -> bool:
        key = tuple(
            (each.offset, each.array, each.scope.conditions, *map(id, each.scope.loops)) for each in (first, second)
        )
        if key not in self._known:
            self._known[key] = self._solve(first, second)
        return self._known[key]

    def _solve(self, first: Touch, second: Touch) -> bool:
        loop = self.loop
        if first.offset is None or second.offset is None or loop in (first.statement, second.statement):
            return True
        facts = Facts(self.analysis, self._assumed, loop).enter_at(first, 1).enter_at(second, 2)
        earlier, later = (facts.value(atom(loop.counter), each.scope, side) for side, each in ((1, first), (2, second)))
        facts.at_least_zero += [
            later - earlier - 1,
            later - earlier - facts.value(self.scope.value(loop.step), self.scope),
        ]
        return facts.may_be_zero(
            facts.value(first.offset, first.scope, 1) - facts.value(second.offset, second.scope, 2)
        )
