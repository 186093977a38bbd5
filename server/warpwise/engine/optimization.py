"""Optimize one kernel: search, then verify and offer the best."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import monotonic

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.forecast import LIMIT_NAMES
from warpwise.engine.finalists import Finalists
from warpwise.engine.loading import workloads_at
from warpwise.engine.offers import Optimization, SearchOptions, SearchProgress
from warpwise.engine.problem import KernelProblem
from warpwise.engine.requests import Request
from warpwise.engine.variants import Variant, subject_of
from warpwise.engine.writer import ModelWriter
from warpwise.gpu.local import GpuChoice
from warpwise.model.download import installed_model
from warpwise.model.local import LocalModel
from warpwise.model.protocol import LanguageModel
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.rewrite import Subject
from warpwise.search.monte_carlo import search
from warpwise.search.problem import Budget, Progress, SearchResult
from warpwise.search.shortlist import SURE_GAIN
from warpwise.search.storage import default_graph
from warpwise.store.database import Store

# The rest of the budget is kept for the finalists.
_SEARCH_SHARE = 0.85
_NEAR_THE_LIMIT = 0.7
_ENDINGS = {"exhausted": "", "budget": ", and the time ran out", "candidates": ", and no more were allowed"}


def optimize(
    request: Request,
    position: int,
    options: SearchOptions,
    gpu: GpuChoice | None,
    on_progress: Callable[[SearchProgress], None],
) -> Optimization:
    """`gpu` is None unless the request's device is that GPU."""
    path = Path(options.model_path) if options.model_path else installed_model()
    with ExitStack() as stack:
        model, notes = None, []
        if path and options.use_model and not options.technique:
            try:
                model = stack.enter_context(LocalModel(path))
            except WarpwiseError as error:
                if options.model_path:
                    raise
                notes.append(f"The model was not used: {error}")
        result = optimize_with(model, request, position, options, gpu, on_progress)
    return replace(result, notes=(*result.notes, *notes))


def optimize_with(
    model: LanguageModel | None,
    request: Request,
    position: int,
    options: SearchOptions,
    gpu: GpuChoice | None,
    on_progress: Callable[[SearchProgress], None],
) -> Optimization:
    deadline = monotonic() + _SEARCH_SHARE * options.budget_s
    subject, graph = _subject(request, position, options), default_graph()
    allow_fast = options.allow_lower_precision
    writer = ModelWriter(model, graph.techniques, options.seed, deadline, allow_fast) if model else None

    def searching(progress: Progress) -> None:
        activity = f"{'The model is writing' if progress.trying.by_model else 'Trying'} {progress.trying.technique}"
        fraction = max(
            progress.elapsed_s / options.budget_s, _SEARCH_SHARE * progress.candidates / (options.max_candidates or 1e9)
        )
        on_progress(SearchProgress(activity, min(fraction, _SEARCH_SHARE), progress.candidates, progress.best_speedup))

    with Store() as store:
        problem = KernelProblem(request, subject, options, store, writer)
        budget = Budget(max(deadline - monotonic(), 0), options.max_candidates)
        result = search(problem, graph, budget, options.seed, problem.guide, searching)
        best = max((found.speedup for found in result.found), default=1.0)
        finalists = Finalists(
            problem, result.found, lambda activity: on_progress(SearchProgress(activity, 0.9, result.candidates, best))
        )
        offer = finalists.best_measured(request.device, gpu) if gpu else finalists.best_forecast()
        notes = [] if offer else [_why_none(problem, result, finalists, has_model=writer is not None)]
    if writer and writer.breakdown:
        notes.append(f"The search went on without the model: {writer.breakdown}")
    return Optimization(offer, result.candidates, writer.calls if writer else 0, (*notes, *finalists.notes))


def _subject(request: Request, position: int, options: SearchOptions) -> Subject:
    workloads = workloads_at(request, position)
    if options.technique and options.technique not in TECHNIQUES:
        raise InputError(f"there is no rewrite named '{options.technique}'; there is: {', '.join(TECHNIQUES)}")
    return subject_of(workloads)


def _why_none(problem: KernelProblem, result: SearchResult[Variant], finalists: Finalists, has_model: bool) -> str:
    if finalists.refusals:
        return f"A rewrite looked faster, but did not pass verification: {finalists.refusals[0]}"
    if finalists.timed:
        return (
            f"The GPU timed {finalists.timed} of the rewrites, and none was faster without being slower at some size."
        )
    forecast = problem.longest_forecast(problem.original)
    share = forecast.floor_us / forecast.time_us
    if share >= _NEAR_THE_LIMIT:
        return f"Already near the limit: it is forecast to run at {share:.0%} of the device's peak."
    tried = f"None of {result.candidates} candidates is surely {SURE_GAIN}× as fast{_ENDINGS[result.ending]}."
    limit = f"The kernel is limited by {LIMIT_NAMES[forecast.limit]}."
    advice = "" if has_model else " A model knows more techniques: see `warpwise model download`."
    return f"{tried if result.candidates or result.ending != 'exhausted' else 'No rewrite applies.'} {limit}{advice}"
