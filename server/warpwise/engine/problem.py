"""One kernel's optimisation, as the search sees it."""

from collections import Counter
from collections.abc import Callable, Sequence

from warpwise.domain.errors import WarpwiseError, WorkerError
from warpwise.domain.forecast import Ratio
from warpwise.engine import assessing
from warpwise.engine.assessing import Assessment
from warpwise.engine.judging import Judge, shifted
from warpwise.engine.lineage import Step, Variant
from warpwise.engine.offers import SearchOptions
from warpwise.engine.pool import Job
from warpwise.engine.workshop import Workshop
from warpwise.engine.writer import ModelWriter, Rejected
from warpwise.model.answer import WorkedExample
from warpwise.model.requests import Chat, rewrite_chat
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.rewrite import Rewrite
from warpwise.search.problem import Attempt, Candidate, Failure, Move

_CANDIDATE_LIMIT_S = 60.0
_RESHAPING = Move("tune_block")
_FAST = "fast_intrinsics"
# A technique that is to blame for this many failed verdicts is not fit for this kernel.
_STRIKES = 2


class KernelProblem:
    def __init__(
        self,
        original: Variant,
        options: SearchOptions,
        workshop: Workshop,
        writer: ModelWriter | None = None,
        on_attempt: Callable[[Move], None] = lambda _: None,
        model_techniques: Sequence[str] = (),
        judge: Judge | None = None,
    ) -> None:
        self.original = original
        self.variants: list[Variant] = []
        """Every one that was made. The same code is here once for each way that led to it."""
        self.breakdowns: dict[str, WorkerError] = {}
        """The first crash or hang of each technique that had one."""
        self._options = options
        self._workshop = workshop
        self._writer = writer
        self._on_attempt = on_attempt
        self._model_moves = [
            Move(name, by_model=True) for name in model_techniques if options.allow_lower_precision or name != _FAST
        ]
        self._judge = judge
        self._repair: Chat | None = None
        self._made: dict[Attempt[Variant], Variant] = {}
        self._culprits: set[str] = set()
        self._strikes: Counter[Move] = Counter()

    def root(self) -> Candidate[Variant]:
        return self._candidate(self.original)

    def moves(self, state: Variant) -> Sequence[Move]:
        if self._options.technique:
            return [] if state.step else [Move(self._options.technique)]
        by_model = self._model_moves if self._writer and self._writer.can_write else []
        if not self._options.use_mechanical:
            return by_model
        allow_lower = self._options.allow_lower_precision
        moves = [Move(name) for name, each in TECHNIQUES.items() if allow_lower or not each.lowers_precision]
        if state.step and state.step.move == _RESHAPING:
            moves.remove(_RESHAPING)
        return [*moves, *by_model]

    def expect(self, attempts: Sequence[Attempt[Variant]]) -> None:
        self._workshop.pool.expect(_job(each) for each in attempts if self._strikes[each.move] < _STRIKES)

    def attempt(self, attempt: Attempt[Variant], example: WorkedExample | None) -> Candidate[Variant] | Failure | None:
        made = self.make(attempt, example)
        return self._candidate(made) if isinstance(made, Variant) else made

    def make(self, attempt: Attempt[Variant], example: WorkedExample | None = None) -> Variant | Failure | None:
        if attempt in self._made:
            return self._made[attempt]
        if self._strikes[attempt.move] >= _STRIKES:
            return None
        try:
            outcome = self._written(attempt, example) if attempt.move.by_model else self._rewritten(attempt)
        except WarpwiseError as error:
            if isinstance(error, WorkerError):
                self.breakdowns.setdefault(attempt.move.technique, error)
            return Failure(str(error))
        if outcome is None or isinstance(outcome, Failure):
            return outcome
        rewrite, assessment = outcome
        if assessment.key == attempt.state.key:
            return attempt.state
        variant = Variant(assessment, Step(attempt.state, attempt.move, attempt.choice, rewrite))
        self._made[attempt] = variant
        self.variants.append(variant)
        if self._judge:
            self._judge.consider(variant)
        return variant

    def hoped_ratio(self, variant: Variant) -> Ratio:
        """Its forecast speedup, with the language model's opinion blended in."""
        return shifted(variant.ratio, self._shift(variant))

    def _shift(self, variant: Variant) -> float:
        return self._judge.shift(variant) if self._judge else 1.0

    def blame(self, culprit: Variant) -> None:
        """It failed verification, and its parent did not."""
        self._culprits.add(culprit.key)
        if culprit.step and not culprit.step.move.by_model:
            self._strikes[culprit.step.move] += 1

    def is_suspect(self, state: Variant) -> bool:
        return bool(self._culprits) and any(
            each.key in self._culprits or self._strikes[each.step.move] >= _STRIKES for each in state.line if each.step
        )

    def _rewritten(self, attempt: Attempt[Variant]) -> tuple[Rewrite, Assessment] | None:
        self._on_attempt(attempt.move)
        return self._workshop.result(_job(attempt))

    def _written(
        self, attempt: Attempt[Variant], example: WorkedExample | None
    ) -> tuple[Rewrite, Assessment] | Failure | None:
        """A model's rewrite is verified at once. A mechanical one waits until it is a finalist."""
        writer, parent = self._writer, attempt.state
        if writer is None or (task := writer.task(parent)) is None:
            return None
        chat = self._repair if attempt.choice else rewrite_chat(task, attempt.move.technique, example)
        self._on_attempt(attempt.move)
        outcome = writer.write(parent, chat) if chat else None
        if isinstance(outcome, Rejected):
            self._repair = outcome.repair
            return Failure(outcome.reason, is_mendable=outcome.repair is not None)
        return (outcome.rewrite, outcome.assessment) if outcome else None

    def _candidate(self, variant: Variant) -> Candidate[Variant]:
        limit, speedup = variant.longest_forecast.limit, variant.speedup * self._shift(variant)
        return Candidate(variant.key, variant, speedup, limit, bool(variant.slower_at), variant.is_near_limit)


def _job(attempt: Attempt[Variant]) -> Job[tuple[Rewrite, Assessment] | None]:
    parent = attempt.state
    arguments = (parent.edition, attempt.move.technique, attempt.choice, parent.screen)
    return Job(assessing.attempt, arguments, _CANDIDATE_LIMIT_S)
