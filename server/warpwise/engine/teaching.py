"""A teacher optimises one kernel step by step, and each verified step joins the user's graph."""

from collections.abc import Callable
from time import monotonic

from warpwise.domain.errors import UnsupportedError, WarpwiseError
from warpwise.engine import assessing
from warpwise.engine.consulting import Allowance, Consultant
from warpwise.engine.editions import Edition, built
from warpwise.engine.lineage import Step, Variant
from warpwise.engine.measuring import compare_on_gpu
from warpwise.engine.model_reports import TaughtStep, Teaching
from warpwise.engine.offers import SearchOptions
from warpwise.engine.optimization import pool_for
from warpwise.engine.pool import OutOfTimeError
from warpwise.engine.requests import Request
from warpwise.engine.variants import paired_points
from warpwise.engine.workshop import Workshop
from warpwise.engine.writer import ModelWriter, Rejected, Written
from warpwise.gpu.local import GpuChoice
from warpwise.model.answer import LaunchFormula, WorkedExample, format_answer
from warpwise.model.choice import open_model
from warpwise.model.protocol import LanguageModel
from warpwise.model.requests import Chat, Task
from warpwise.model.teacher import TeachersStep, parse_step, same_technique, step_chat
from warpwise.search.graph import START, Lesson
from warpwise.search.limits import counted_as
from warpwise.search.naming import known_name
from warpwise.search.nodes import DEAD_BAND
from warpwise.search.problem import Move
from warpwise.search.sharing import merge
from warpwise.search.storage import default_graph
from warpwise.store.record import digest

Progress = Callable[[str, float], None]


def teach(
    request: Request, position: int, options: SearchOptions, gpu: GpuChoice | None, on_progress: Progress
) -> Teaching:
    """`options` name the model, and their candidates are the steps to try."""
    with open_model(options.model_path or "") as model:
        return teach_with(model, request, position, options, gpu, on_progress)


def teach_with(
    model: LanguageModel,
    request: Request,
    position: int,
    options: SearchOptions,
    gpu: GpuChoice | None,
    on_progress: Progress,
) -> Teaching:
    with pool_for(request, position, 1) as pool:
        workshop = Workshop(pool, options.allow_lower_precision)
        workshop.deadline = monotonic() + options.budget_s
        consultant = Consultant(model, options.seed, workshop.deadline)
        trajectory = _Trajectory(Edition(request, position), consultant, workshop, options.allow_lower_precision, gpu)
        steps = options.max_candidates or 0
        try:
            for number in range(steps):
                on_progress(f"step {number + 1} of {steps}", number / steps)
                if not trajectory.advance():
                    break
        except OutOfTimeError:
            trajectory.refusals.append("the time ran out")
    breakdown = str(consultant.breakdown) if consultant.breakdown else None
    notes = tuple(dict.fromkeys(trajectory.notes))
    return Teaching(tuple(trajectory.kept), consultant.calls, tuple(trajectory.refusals), notes, breakdown)


class _Trajectory:
    def __init__(
        self, edition: Edition, consultant: Consultant, workshop: Workshop, allow_lower: bool, gpu: GpuChoice | None
    ) -> None:
        self.kept: list[TaughtStep] = []
        self.refusals: list[str] = []
        self.notes: list[str] = []
        self._state = Variant(assessing.assess(edition, None))
        self._seen = {self._state.key}
        self._fruitless: list[str] = []
        self._consultant, self._workshop, self._gpu = consultant, workshop, gpu
        self._writer = ModelWriter(consultant, workshop, allow_lower)

    def advance(self) -> bool:
        """Tries one step, and goes on from it if it gained. False when no more can be tried."""
        if (task := self._writer.task(self._state)) is None:
            raise UnsupportedError(f"a model cannot rewrite it: {self._writer.obstacle}")
        if monotonic() > self._consultant.deadline:
            raise OutOfTimeError
        known = default_graph().techniques
        outcome = self._repaired(step_chat(task, known, self._fruitless))
        if isinstance(outcome, Rejected):
            self.refusals.append(outcome.reason)
        elif outcome and outcome.assessment.key in self._seen:
            self.refusals.append("it changed nothing")
            self._fruitless.append(parse_step(outcome.answer).technique)
        elif outcome:
            self._seen.add(outcome.assessment.key)
            self._keep(task, outcome, known)
        return not self._consultant.breakdown

    def _repaired(self, chat: Chat) -> Written | Rejected | None:
        outcome = self._writer.write(self._state, chat, lambda answer: parse_step(answer).rewrite)
        return self._repaired(outcome.repair) if isinstance(outcome, Rejected) and outcome.repair else outcome

    def _keep(self, task: Task, written: Written, known: list[str]) -> None:
        parent, step = self._state, parse_step(written.answer)
        variant = Variant(written.assessment, Step(parent, Move(step.technique, by_model=True), 0, written.rewrite))
        if (result := self._gain(parent, variant)) is None:
            return
        gain, is_measured = result
        if gain <= DEAD_BAND:
            # A loss would tell more of the teacher than of the technique.
            self._fruitless.append(step.technique)
            self.refusals.append(f"{step.technique} gained nothing")
            return
        technique = self._technique_of(step, known)
        self._state = Variant(written.assessment, Step(parent, Move(technique, by_model=True), 0, written.rewrite))
        self._fruitless = []
        lesson = Lesson(
            family=digest(parent.key, variant.key, parent.edition.request.device.key),
            follows=parent.step.move.technique if parent.step else START,
            technique=technique,
            limit=counted_as(parent.longest_forecast.limit),
            gain=gain,
            lowers_precision=written.lowers_precision,
            example=_example(task, step),
            is_measured=is_measured,
        )
        merge([lesson])
        self.kept.append(TaughtStep(technique, step.technique, technique not in known, step.why, gain, is_measured))

    def _technique_of(self, step: TeachersStep, known: list[str]) -> str:
        if name := known_name(step.technique, known):
            return name
        model = self._consultant.model
        same = self._consultant.ask(lambda *call: same_technique(model, step, known, *call), Allowance())
        return same if isinstance(same, str) else step.technique if step.technique != START else f"{START}_step"

    def _gain(self, parent: Variant, variant: Variant) -> tuple[float, bool] | None:
        """With whether it was measured. None if the GPU gives other results."""
        if self._gpu is None:
            return variant.gain, False
        pairs = paired_points(built(parent.edition).workloads, built(variant.edition).workloads)
        # It may hold the GPU's memory.
        self._consultant.model.stop()
        try:
            outcome = compare_on_gpu(pairs, parent.edition.request.device, self._gpu)
        except WarpwiseError as error:
            self.notes.append(f"The GPU could not time a step: {error}")
            return variant.gain, False
        if outcome.speedup is None:
            self.refusals.append(f"it differs on the GPU: {outcome.difference}")
            return None
        return outcome.speedup.value, True


def _example(task: Task, step: TeachersStep) -> WorkedExample:
    new = step.rewrite
    after = format_answer(new.definition, LaunchFormula(new.grid, new.block, new.shared_bytes))
    # A graph is UTF-8, and a source file need not be.
    before = format_answer(task.code, task.launch)
    return WorkedExample(*(text.encode(errors="replace").decode() for text in (step.why, before, after)))
