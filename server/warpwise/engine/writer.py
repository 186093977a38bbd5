"""The language model's part in a search. Whatever goes wrong with it, the search goes on."""

from collections.abc import Sequence
from time import monotonic

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.forecast import LIMIT_NAMES, Forecast
from warpwise.model.answer import AnswerError, WorkedExample
from warpwise.model.protocol import LanguageModel
from warpwise.model.requests import choose_technique, write_rewrite
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.rewrites.splice import apply_model_rewrite, kernel_text, launch_formula, require_replaceable
from warpwise.search.problem import Failure
from warpwise.source.tokens import tokenize

_FAST_TECHNIQUE = "fast_intrinsics"
_FAST_INTRINSICS = frozenset(
    {"__expf", "__exp10f", "__logf", "__log2f", "__log10f", "__sinf", "__cosf", "__sincosf", "__tanf", "__tanhf"}
    | {"__powf", "__fdividef"}
)


class ModelWriter:
    def __init__(
        self, model: LanguageModel, techniques: Sequence[str], seed: int, deadline: float, allow_fast: bool
    ) -> None:
        self.techniques = [name for name in techniques if allow_fast or name != _FAST_TECHNIQUE]
        self.calls = 0
        self.breakdown: WarpwiseError | None = None
        """What put the model out of use."""
        self._model = model
        self._seed = seed
        self._deadline = deadline
        self._allow_fast = allow_fast

    def choose(self, subject: Subject, forecast: Forecast, options: Sequence[str]) -> str | None:
        if self.breakdown or not _is_in_one_file(subject):
            return None
        try:
            require_replaceable(subject)
            return choose_technique(self._model, kernel_text(subject), _findings(forecast), options, *self._next_call())
        except AnswerError:
            return None
        except WarpwiseError as error:
            self.breakdown = error
            return None

    def write(
        self, subject: Subject, forecast: Forecast, technique: str, example: WorkedExample | None
    ) -> Rewrite | Failure | None:
        formula = launch_formula(subject) if _is_in_one_file(subject) else None
        if self.breakdown or formula is None:
            return None
        prompt = (kernel_text(subject), formula, _findings(forecast), technique, example)
        try:
            answer = write_rewrite(self._model, *prompt, *self._next_call())
        except AnswerError as error:
            return Failure(str(error))
        except WarpwiseError as error:
            self.breakdown = error
            return None
        try:
            rewrite = apply_model_rewrite(subject, answer)
        except InputError as error:
            return Failure(str(error))
        added = set() if self._allow_fast else _fast_intrinsics(answer.definition) - _fast_intrinsics(prompt[0])
        return Failure(f"it brings in {min(added)}, which needs --allow-lower-precision") if added else rewrite

    def _next_call(self) -> tuple[int, float]:
        """Its seed and its time limit."""
        self.calls += 1
        return self._seed + self.calls, max(self._deadline - monotonic(), 0.1)


def _is_in_one_file(subject: Subject) -> bool:
    """The model's answer is put into one file, which must hold the launches too."""
    return all(workload.source.path == subject.source.path for workload in subject.workloads)


def _findings(forecast: Forecast) -> list[str]:
    return [f"limited by {LIMIT_NAMES[forecast.limit]}", *(finding.message for finding in forecast.findings)]


def _fast_intrinsics(code: str) -> set[str]:
    return {token.text for token in tokenize(code)} & _FAST_INTRINSICS
