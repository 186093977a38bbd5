"""The model as the search's guide."""

from collections.abc import Callable, Sequence
from itertools import islice

from warpwise.domain.errors import WarpwiseError
from warpwise.engine.consulting import Allowance, Consultant, task_of
from warpwise.engine.editions import Edition, built
from warpwise.engine.lineage import Variant
from warpwise.engine.pool import Job
from warpwise.engine.workshop import Workshop
from warpwise.model.answer import AnswerError
from warpwise.model.guide import LABELS, parameter_odds, technique_odds
from warpwise.model.protocol import LanguageModel
from warpwise.model.requests import Task
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.splice import kernel_text

_LISTING_LIMIT_S = 60.0
_Question = Callable[[LanguageModel, Task, Sequence[str], float], list[float]]


class ModelGuide:
    """A `Guide`. It falls silent when its allowance is spent, so a slow model cannot starve the search."""

    def __init__(
        self, consultant: Consultant, workshop: Workshop, allowance: Allowance, on_question: Callable[[], None]
    ) -> None:
        self.obstacle: str | None = None
        """Why a question got no answer."""
        self._consultant = consultant
        self._workshop = workshop
        self._allowance = allowance
        self._on_question = on_question

    def code(self, state: Variant) -> str:
        return kernel_text(built(state.edition).subject)

    def technique_odds(self, state: Variant, techniques: Sequence[str]) -> Sequence[float]:
        return self._odds(technique_odds, state, techniques)

    def choice_odds(self, state: Variant, technique: str) -> Sequence[float]:
        if not self._consultant.can_ask(self._allowance):
            return ()
        try:
            changes = self._workshop.result(Job(changes_of, (state.edition, technique), _LISTING_LIMIT_S))
        except WarpwiseError:
            return ()
        return self._odds(parameter_odds, state, changes)

    def _odds(self, question: _Question, state: Variant, options: Sequence[str]) -> Sequence[float]:
        if len(set(options)) < 2 or not self._consultant.can_ask(self._allowance):
            return ()
        if (task := task_of(built(state.edition).subject, state.longest_forecast)) is None:
            return ()
        self._on_question()
        model = self._consultant.model
        odds = self._consultant.ask(lambda _, limit_s: question(model, task, options, limit_s), self._allowance)
        if isinstance(odds, AnswerError):
            self.obstacle = odds.message
        return odds if isinstance(odds, list) else ()


def changes_of(edition: Edition, technique: str) -> tuple[str, ...]:
    """What the technique would do with each choice of its parameters."""
    return tuple(each.summary for each in islice(TECHNIQUES[technique].propose(built(edition).subject), len(LABELS)))
