"""Optimize one kernel: search, verify beside the search, and offer the best."""

from collections.abc import Callable
from dataclasses import replace
from time import monotonic

from warpwise.engine.model_session import opened_model
from warpwise.engine.offers import Optimization, SearchOptions, SearchProgress
from warpwise.engine.pool import Job, Pool, worker_count
from warpwise.engine.requests import Request
from warpwise.gpu.local import GpuChoice
from warpwise.model.protocol import LanguageModel

_START_LIMIT_S = 120.0


def optimize(
    request: Request,
    position: int,
    options: SearchOptions,
    gpu: GpuChoice | None,
    on_progress: Callable[[SearchProgress], None],
) -> Optimization:
    """`gpu` is None unless the request's device is that GPU."""
    with opened_model(options) as (model, notes):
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
    began = monotonic()
    with pool_for(request, position, worker_count()) as pool:
        # These take a while to load, which is best done while the first worker loads them too.
        from warpwise.engine.editions import Edition
        from warpwise.engine.search_run import SearchRun

        return SearchRun(model, Edition(request, position), options, gpu, pool, began, on_progress).run()


def pool_for(request: Request, position: int, size: int) -> Pool:
    return Pool(size, Job(prepare_worker, (request, position), _START_LIMIT_S))


def prepare_worker(request: Request, position: int) -> None:
    from warpwise.engine import assessing
    from warpwise.engine.editions import Edition

    assessing.prepare(Edition(request, position))
