"""The entry points of the language model's own jobs, for `Worker.call`. Each imports its work when it runs."""

from collections.abc import Callable

from warpwise.engine.model_reports import Opinions, Teaching, TuningReport
from warpwise.engine.offers import SearchOptions
from warpwise.engine.requests import Request
from warpwise.gpu.local import GpuChoice


def train(name: str, most_pairs: int, epochs: int, on_progress: Callable[[str, float], None]) -> TuningReport:
    from warpwise.engine import language_training

    return language_training.train_language_model(name, most_pairs, epochs, on_progress)


def compare(request: Request, position: int, candidate: Request, name: str | None) -> Opinions:
    from warpwise.engine import comparing

    return comparing.compare(request, position, candidate, name)


def teach(
    request: Request,
    position: int,
    options: SearchOptions,
    gpu: GpuChoice | None,
    on_progress: Callable[[str, float], None],
) -> Teaching:
    from warpwise.engine import teaching

    return teaching.teach(request, position, options, gpu, on_progress)
