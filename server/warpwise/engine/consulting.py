"""The calls that one job makes to a language model. Whatever goes wrong with the model, the job goes on."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import TypeVar

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.forecast import LIMIT_NAMES, Forecast
from warpwise.model.answer import AnswerError
from warpwise.model.protocol import LanguageModel
from warpwise.model.requests import Task
from warpwise.rewrites.rewrite import Subject
from warpwise.rewrites.splice import kernel_text, launch_formula

Answer = TypeVar("Answer")
_SHORTEST_CALL_S = 0.1
# In a row. The kernel is then too long for the model, or the server refuses whatever it is sent.
_MOST_UNANSWERED = 4


@dataclass
class Allowance:
    """The time that one of the model's roles has left."""

    seconds: float = inf


class Consultant:
    def __init__(self, model: LanguageModel, seed: int, deadline: float) -> None:
        self.model = model
        self.deadline = deadline
        self.calls = 0
        self.breakdown: WarpwiseError | None = None
        """What put the model out of use."""
        self._seed = seed
        self._unanswered = 0

    def can_ask(self, allowance: Allowance) -> bool:
        return not self.breakdown and allowance.seconds > 0 and monotonic() < self.deadline

    def dismiss(self) -> None:
        """Frees the model's memory, and ends the questions that can be done without."""
        self.deadline = -inf
        self.model.stop()

    def ask(self, request: Callable[[int, float], Answer], allowance: Allowance) -> Answer | AnswerError | None:
        """`request` is given a seed and a time limit. None once the model has broken down."""
        if self.breakdown:
            return None
        self.calls += 1
        began = monotonic()
        try:
            limit_s = max(min(self.deadline - began, allowance.seconds), _SHORTEST_CALL_S)
            answer = request(self._seed + self.calls, limit_s)
            self._unanswered = 0
            return answer
        except AnswerError as error:
            self._unanswered += 1
            self.breakdown = error if self._unanswered >= _MOST_UNANSWERED else None
            return error
        except WarpwiseError as error:
            self.breakdown = error
            return None
        finally:
            allowance.seconds -= monotonic() - began


def task_of(subject: Subject, forecast: Forecast) -> Task | None:
    launch = launch_formula(subject)
    costs = (f"{each.message} (remedy: {each.technique.replace('_', ' ')})" for each in forecast.findings)
    findings = (f"limited by {LIMIT_NAMES[forecast.limit]}", *costs)
    return Task(subject.kernel.name, kernel_text(subject), launch, findings) if launch else None
