"""The model's rewrites: each is put into the file, compiled and verified at once, and sent back if it is wrong."""

from collections.abc import Callable
from dataclasses import dataclass

from warpwise.domain.errors import CompileError, InputError, WarpwiseError, WorkerError
from warpwise.engine import assessing
from warpwise.engine.assessing import Assessment
from warpwise.engine.consulting import Allowance, Consultant, task_of
from warpwise.engine.editions import built
from warpwise.engine.lineage import Variant
from warpwise.engine.pool import Job
from warpwise.engine.workshop import Workshop
from warpwise.model.answer import AnswerError, ModelRewrite, parse_answer
from warpwise.model.requests import Chat, Task
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.rewrites.splice import apply_model_rewrite, kernel_text, require_replaceable
from warpwise.source.tokens import tokenize

MOST_REPAIRS = 2
_ASSESSING_LIMIT_S = 60.0
_FAST_INTRINSICS = frozenset(
    {"__expf", "__exp10f", "__logf", "__log2f", "__log10f", "__sinf", "__cosf", "__sincosf", "__tanf", "__tanhf"}
    | {"__powf", "__fdividef"}
)


@dataclass(frozen=True)
class Written:
    """It passed verification, or it is the parent's own code."""

    answer: str
    rewrite: Rewrite
    assessment: Assessment
    lowers_precision: bool = False


@dataclass(frozen=True)
class Rejected:
    reason: str
    repair: Chat | None = None
    """What to ask next, if another try is worth it."""


class ModelWriter:
    def __init__(self, consultant: Consultant, workshop: Workshop, allow_fast: bool) -> None:
        self.consultant = consultant
        self.obstacle: str | None = None
        """Why the model could not be asked for a rewrite, or could not finish one."""
        self._workshop = workshop
        self._allow_fast = allow_fast
        self._is_replaceable = True

    @property
    def can_write(self) -> bool:
        return self._is_replaceable and not self.consultant.breakdown

    def task(self, parent: Variant) -> Task | None:
        """None if no answer could take the kernel's place."""
        subject = built(parent.edition).subject
        try:
            require_replaceable(subject)
            if any(workload.source.path != subject.source.path for workload in subject.workloads):
                raise InputError(f"{subject.kernel.name} is launched from another file")
        except InputError as error:
            self.obstacle, self._is_replaceable = error.message, False
            return None
        return task_of(subject, parent.longest_forecast)

    def write(
        self, parent: Variant, chat: Chat, read: Callable[[str], ModelRewrite] = parse_answer
    ) -> Written | Rejected | None:
        """One call. None if the model has broken down."""
        answer = self.consultant.ask(lambda *call: chat.answer(self.consultant.model, *call), Allowance())
        if isinstance(answer, AnswerError):
            self.obstacle = answer.message
            return Rejected(answer.message)
        if answer is None:
            return None
        try:
            outcome = self._checked(parent, answer, read(answer))
        except WorkerError as error:
            return Rejected(error.message)
        except WarpwiseError as error:
            outcome = error.message
        if isinstance(outcome, Written):
            return outcome
        is_hopeless = len(chat.refused) >= MOST_REPAIRS or answer in chat.refused
        return Rejected(outcome, None if is_hopeless else chat.repairing(answer, outcome))

    def _checked(self, parent: Variant, answer: str, parsed: ModelRewrite) -> Written | str:
        subject = built(parent.edition).subject
        rewrite = apply_model_rewrite(subject, parsed)
        if (added := _fast(parsed.definition) - _fast(kernel_text(subject))) and not self._allow_fast:
            return f"it brings in {min(added)}, which needs --allow-lower-precision"
        edition = assessing.edition_after(parent.edition, rewrite)
        try:
            assessment = self._workshop.result(Job(assessing.assess, (edition, None), _ASSESSING_LIMIT_S))
        except CompileError as error:
            return _with_its_line(error, subject, rewrite.text)
        if assessment.key == parent.key:
            return Written(answer, rewrite, assessment)
        verdict = self._workshop.verdict(edition)
        if verdict.outcome != "equivalent":
            return verdict.reason
        return Written(answer, rewrite, assessment, bool(added) or verdict.numerics == "lower_precision")


def _with_its_line(error: CompileError, subject: Subject, text: str) -> str:
    """The model has not seen the file, so a line's number would tell it nothing."""
    lines = text.split("\n")
    is_here = error.path == subject.source.path and error.line and error.line <= len(lines)
    where = f" in `{lines[error.line - 1].strip()}`" if is_here and error.line else ""
    return f"it does not compile: {error.message}{where}"


def _fast(code: str) -> set[str]:
    return {token.text for token in tokenize(code)} & _FAST_INTRINSICS
