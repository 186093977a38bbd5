"""One search from start to offer: its budget, its progress, and what is remembered of it."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.forecast import LIMIT_NAMES, Ratio
from warpwise.engine import assessing
from warpwise.engine.consulting import Allowance, Consultant
from warpwise.engine.editions import Edition, built
from warpwise.engine.finalists import Finalists, leader
from warpwise.engine.guiding import ModelGuide
from warpwise.engine.judging import Judge
from warpwise.engine.lineage import Variant
from warpwise.engine.offering import Offering
from warpwise.engine.offers import Offer, Optimization, SearchOptions, SearchProgress
from warpwise.engine.pool import OutOfTimeError, Pool
from warpwise.engine.problem import KernelProblem
from warpwise.engine.timed_finalists import TimedFinalists
from warpwise.engine.workshop import Workshop
from warpwise.engine.writer import ModelWriter
from warpwise.forecast.tuned import load_tuning, tunings_folder
from warpwise.gpu.local import GpuChoice
from warpwise.model.protocol import LanguageModel
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.search.learning import learn
from warpwise.search.monte_carlo import Search
from warpwise.search.problem import Move
from warpwise.search.storage import default_graph
from warpwise.search.trails import Footstep, Trail, save_trail

# Of the budget, for the finalists.
_KEPT_SHARE = 0.2
_KEPT_SHARE_WITH_GPU = 0.45
_ONE_VERDICT_S = 4.0
# Of the time for searching.
_GUIDE_SHARE, _JUDGE_SHARE = 0.2, 0.15
# With nothing to offer yet, a verdict that is under way is worth this much more than the budget.
_GRACE_S = 5.0


def _check_technique(options: SearchOptions) -> None:
    if options.technique and options.technique not in TECHNIQUES:
        raise InputError(f"there is no rewrite named '{options.technique}'; there is: {', '.join(TECHNIQUES)}")
    if options.technique and TECHNIQUES[options.technique].lowers_precision and not options.allow_lower_precision:
        raise InputError(f"{options.technique} lowers precision, which needs --allow-lower-precision or its setting")


def _searching_s(budget_s: float, has_gpu: bool) -> float:
    kept_s = max(budget_s * (_KEPT_SHARE_WITH_GPU if has_gpu else _KEPT_SHARE), _ONE_VERDICT_S)
    return max(budget_s - kept_s, budget_s / 2)


class SearchRun:
    def __init__(
        self,
        model: LanguageModel | None,
        edition: Edition,
        options: SearchOptions,
        gpu: GpuChoice | None,
        pool: Pool,
        began: float,
        on_progress: Callable[[SearchProgress], None],
    ) -> None:
        """`began` is when the budget began, on the monotonic clock."""
        _check_technique(options)
        self._began, self._started = began, time.time()
        self._options, self._on_progress = options, on_progress
        self._notes: list[str] = []
        self._ending = ""
        self._shown = SearchProgress("", 0.0, 0, 1.0)
        self._workshop = Workshop(pool, options.allow_lower_precision)
        self._workshop.deadline = deadline = self._began + _searching_s(options.budget_s, has_gpu=gpu is not None)
        self._workshop.meanwhile = lambda: self._report(self._shown.activity)
        self._original = Variant(assessing.assess(edition, None))
        self._offering = Offering(self._original)
        self._offer_of = cache(self._offering.offer)
        graph, workshop, self._writer, guide, judge = default_graph(), self._workshop, None, None, None
        if model:
            consultant, searching_s = Consultant(model, options.seed, deadline), deadline - began
            self._writer = ModelWriter(consultant, workshop, options.allow_lower_precision)
            asking = partial(self._on_model_turn, "The model is weighing the next steps")
            guide = ModelGuide(consultant, workshop, Allowance(_GUIDE_SHARE * searching_s), asking)
            judge = self._judge_of(consultant, Allowance(_JUDGE_SHARE * searching_s))
        roles = (self._writer, self._on_attempt, graph.techniques if model else (), judge)
        self._problem = KernelProblem(self._original, options, workshop, *roles)
        self._guide = guide
        self._search = Search(self._problem, graph, options.seed, guide)
        self._finalists = Finalists(self._problem, self._workshop)
        self._timed = gpu and TimedFinalists(self._problem, self._finalists, gpu)

    def run(self) -> Optimization:
        try:
            self._explore()
        except OutOfTimeError:
            self._ending = ", and the time ran out"
        self._workshop.pool.expect(())
        if self._writer:
            # It may hold the GPU's memory, which the timings need.
            self._writer.consultant.dismiss()
        self._finish()
        variant, offer = self._best()
        self._remember(variant or self._original)
        notes = [] if offer else [self._why_none()]
        if fixed_shape := self._offering.fixed_shape():
            notes.append(fixed_shape)
        notes += self._model_notes()
        notes += [
            f"{name} broke down, and the search went on: {error}" for name, error in self._problem.breakdowns.items()
        ]
        notes += dict.fromkeys((*(self._timed.notes if self._timed else ()), *self._notes))
        calls = self._writer.consultant.calls if self._writer else 0
        return Optimization(offer, self._search.candidates, calls, tuple(notes))

    def _model_notes(self) -> Iterator[str]:
        if self._guide and self._guide.obstacle:
            yield f"The model could not guide every step: {self._guide.obstacle}."
        if self._writer and self._writer.consultant.breakdown:
            yield f"The search went on without the model: {self._writer.consultant.breakdown}"
        elif self._writer and self._writer.obstacle:
            yield f"The model could not write every step: {self._writer.obstacle}."

    def _judge_of(self, consultant: Consultant, allowance: Allowance) -> Judge | None:
        # An endpoint has to be asked for its identity.
        if not tunings_folder().exists():
            return None
        try:
            tuning = load_tuning(consultant.model.identity)
        except WarpwiseError as error:
            self._notes.append(f"The model's forecasts were not used: {error}")
            return None
        asking = partial(self._on_model_turn, "The model is forecasting a candidate")
        return Judge(consultant, tuning, allowance, asking) if tuning.weight else None

    def _explore(self) -> None:
        search = self._search
        while search.candidates != self._options.max_candidates:
            if not search.step():
                return
            self._finalists.review(search.candidates, search.stalled_for)
        self._ending = ", and no more were allowed"

    def _on_attempt(self, move: Move) -> None:
        technique = move.technique.replace("_", " ")
        if move.by_model:
            self._on_model_turn(f"The model is writing {technique}")
        else:
            self._on_turn(f"Trying {technique}")

    def _on_model_turn(self, activity: str) -> None:
        # The model's turn is long, and a cancel during it should lose nothing.
        self._finalists.settle()
        self._on_turn(activity)

    def _on_turn(self, activity: str) -> None:
        if time.monotonic() > self._workshop.deadline:
            raise OutOfTimeError
        self._report(activity)

    def _finish(self) -> None:
        end = self._began + self._options.budget_s
        for self._workshop.deadline in (end, end + _GRACE_S):
            try:
                self._judge(end)
                return
            except OutOfTimeError:
                self._ending = ", and the time ran out"
                if self._best()[1]:
                    return

    def _judge(self, end: float) -> None:
        if self._timed and not self._timed.timed:
            self._timed.run(end, self._report)
        if not (self._timed and self._timed.timed):
            self._report("Verifying a finalist")
            self._finalists.finish()

    def _best(self) -> tuple[Variant | None, Offer | None]:
        passed = self._finalists.passed()
        # What the GPU has turned down must not come back on a forecast.
        if self._timed and self._timed.timed:
            best = self._timed.best
            return best, self._offer_of(best, passed[best], self._timed.speedups[best]) if best else None
        best = leader(each for each in passed if each.is_surely_faster)
        return best, self._offer_of(best, passed[best]) if best else None

    def _report(self, activity: str) -> None:
        (variant, offer), candidates = self._best(), self._search.candidates
        if (activity, candidates, offer) == (self._shown.activity, self._shown.candidates, self._shown.best_offer):
            return
        is_new_offer = offer is not self._shown.best_offer
        spent = (time.monotonic() - self._began) / self._options.budget_s
        fraction = max(spent, (1 - _KEPT_SHARE) * candidates / (self._options.max_candidates or 1e9))
        self._shown = SearchProgress(activity, min(fraction, 1.0), candidates, self._search.best.state.speedup, offer)
        self._on_progress(self._shown)
        if variant and is_new_offer:
            self._remember(variant)

    def _remember(self, offered: Variant) -> None:
        """A home that cannot be written must not cost the user their result."""
        speedups = self._timed.speedups if self._timed else {}
        try:
            save_trail(self._trail(offered, speedups))
            if speedups:
                learn(self._trail(each, speedups) for each in sorted(speedups, key=lambda each: -len(each.steps)))
        except WarpwiseError as error:
            self._notes.append(f"This search was not remembered: {error}")

    def _trail(self, variant: Variant, speedups: Mapping[Variant, Ratio]) -> Trail:
        measured = {each.key: speedup.value for each, speedup in speedups.items()}
        steps = tuple(
            Footstep(step.move.technique, step.rewrite.summary, step.parent.longest_forecast.limit, made.gain, timed)
            for step, made in zip(variant.steps, variant.line[1:], strict=True)
            for timed in [measured.get(made.key)]
        )
        kernel, device = built(self._original.edition).kernel, self._original.edition.request.device
        place = (kernel.qualified_name, str(Path(kernel.path).resolve()), device.key)
        return Trail(*place, self._started, self._search.candidates, self._original.key, variant.key, steps)

    def _why_none(self) -> str:
        search, variants = self._search, self._problem.variants
        if self._finalists.refusals:
            return f"A rewrite looked faster, but did not pass verification: {self._finalists.refusals[0]}"
        if self._timed and (timed := len(self._timed.timed)):
            outcome = "one rewrite, and it was not" if timed == 1 else f"{timed} rewrites, and none was"
            return f"The GPU timed {outcome} faster without being slower at some size."
        if any(each.is_surely_faster for each in variants):
            return "A rewrite looked faster, but the time ran out before it was verified."
        if nearness := self._offering.nearness():
            return nearness
        if search.failures and not variants:
            tried = f"No rewrite could be made{self._ending}: {search.failures[0][1].reason.rstrip('.')}"
        elif search.candidates:
            tried = self._offering.shortfall(variants, search.candidates) + self._ending
        else:
            tried = f"No rewrite was tried{self._ending}" if self._ending else "No rewrite applies"
        advice = "" if self._writer else " A model knows more techniques: see `warpwise model download`."
        return f"{tried}. The kernel is limited by {LIMIT_NAMES[self._original.longest_forecast.limit]}.{advice}"
