"""Which of a search's variants are verified, and which of those is the best."""

from bisect import bisect_left
from collections.abc import Callable, Iterable

from warpwise.domain.verdict import Verdict
from warpwise.engine.lineage import Variant
from warpwise.engine.problem import KernelProblem
from warpwise.engine.workshop import Workshop
from warpwise.search.problem import Attempt

AS_GOOD = 1.05
# What a rewrite may lose to one that the user has to accept conditions for.
_WORTH_NO_CONDITIONS = 1.1
_CLEARLY_BETTER = 1.5
# Counted in candidates, as is all that steers the search.
_VERDICT_LAG = 8
_SETTLED = 12
_MOST_REFUSALS = 8


def leader(variants: Iterable[Variant], speedup: Callable[[Variant], float] = lambda x: x.speedup) -> Variant | None:
    """Of those within 5% of the best, the one with the fewest steps."""
    merits = {
        each: speedup(each) / (_WORTH_NO_CONDITIONS if any(step.rewrite.assumes for step in each.steps) else 1.0)
        for each in variants
    }
    enough = max(merits.values(), default=0.0) / AS_GOOD
    as_good = (each for each, merit in merits.items() if merit >= enough)
    return min(as_good, key=lambda each: (len(each.steps), -merits[each]), default=None)


class Finalists:
    def __init__(self, problem: KernelProblem, workshop: Workshop) -> None:
        self.refusals: list[str] = []
        """Why each variant that looked faster did not pass."""
        self._problem = problem
        self._workshop = workshop
        self._asked: list[Variant] = []
        self._verdicts: dict[Variant, Verdict] = {}
        self._pending: tuple[Variant, int] | None = None
        self._pruned: set[Variant] = set()

    def passed(self) -> dict[Variant, Verdict]:
        """So far, without waiting."""
        verdicts = ((each, self._workshop.verdict_so_far(each.edition)) for each in self._asked)
        return {each: verdict for each, verdict in verdicts if verdict and verdict.outcome == "equivalent"}

    def review(self, candidates: int, stalled_for: int) -> None:
        """After each candidate. It has one variant at a time verified beside the search."""
        if self._pending and candidates >= self._pending[1]:
            self.settle()
        if self._pending or (best := self._leader()) is None:
            return
        if best.speedup > self._in_hand() * (AS_GOOD if stalled_for >= _SETTLED else _CLEARLY_BETTER):
            self.begin(best)
            self._pending = best, candidates + _VERDICT_LAG

    def settle(self) -> None:
        """Waits for the verdict that is under way."""
        if self._pending:
            self.passes(self._pending[0])
            self._pending = None

    def finish(self) -> None:
        """Verifies the best until one passes. The best of the suspects then gets one chance, if it is far ahead."""
        while len(self.refusals) < _MOST_REFUSALS and (best := self.shortened_leader()) and not self.passes(best):
            pass
        if self._pending:
            # The result must not depend on whether this verdict happens to be in.
            self._is_equivalent(self._pending[0])
        unjudged = (each for each in self._problem.variants if each.is_surely_faster and not self._is_refused(each))
        best = leader(each for each in unjudged if self._problem.is_suspect(each))
        if best and best.speedup > self._in_hand() * _CLEARLY_BETTER:
            self._is_equivalent(best)

    def begin(self, variant: Variant) -> None:
        if variant not in self._asked:
            self._asked.append(variant)
            self._workshop.begin_verdict(variant.edition)

    def passes(self, variant: Variant) -> bool:
        """If it does not, the first step that fails is found, so that only what descends from that is suspect."""
        if self._is_equivalent(variant):
            return True
        if not self._problem.is_suspect(variant):
            line = variant.line[1:]
            self._problem.blame(line[bisect_left(line[:-1], True, key=lambda each: not self._is_equivalent(each))])
        return False

    def shortened_leader(self) -> Variant | None:
        """The leader, once its steps have been replayed without each one that seems to do nothing."""
        while (best := self._leader()) and best not in self._pruned:
            self._pruned.add(best)
            steps = best.steps
            for at, made in enumerate(best.line[1:-1]):
                if made.gain < AS_GOOD or any(step.move == steps[at].move for step in steps[at + 1 :]):
                    self._replay(best, without=at)
        return best

    def _replay(self, variant: Variant, without: int) -> None:
        state = variant.line[without]
        for step in variant.steps[without + 1 :]:
            made = None if step.move.by_model else self._problem.make(Attempt(state, step.move, step.choice))
            if not isinstance(made, Variant):
                return
            state = made

    def _leader(self) -> Variant | None:
        sure = (each for each in self._problem.variants if each.is_surely_faster)
        return leader(each for each in sure if not self._problem.is_suspect(each) and not self._is_refused(each))

    def _in_hand(self) -> float:
        passed = (each for each, verdict in self._verdicts.items() if verdict.outcome == "equivalent")
        return max((each.speedup for each in passed if each.is_surely_faster), default=0.0)

    def _is_refused(self, variant: Variant) -> bool:
        return any(each.key == variant.key and self._verdicts[each].outcome != "equivalent" for each in self._verdicts)

    def _is_equivalent(self, variant: Variant) -> bool:
        if variant not in self._verdicts:
            self.begin(variant)
            self._verdicts[variant] = verdict = self._workshop.verdict(variant.edition)
            if verdict.outcome != "equivalent":
                self.refusals.append(verdict.reason)
        return self._verdicts[variant].outcome == "equivalent"
