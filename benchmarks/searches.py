"""One search as `score.py optimize` runs it, and what the benchmarks of searches share."""

import json
import os
import re
import tempfile
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from statistics import geometric_mean

import psutil

from corpus.tools.score import given_spec
from tests.corpus import CORPUS, FAMILIES, ROOT
from warpwise.engine import jobs
from warpwise.engine.offers import SearchOptions
from warpwise.engine.requests import Request
from warpwise.gpu.catalogue import device_named
from warpwise.workers.worker import Worker

DEVICE = device_named("h200")
TWELVE_FAMILIES = sorted(Random(0).sample(FAMILIES, 12))
_LARGEST = 3
_SAMPLING_S = 0.2


def parser_for(usage: str) -> ArgumentParser:
    parser = ArgumentParser(usage=usage)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--families")
    return parser


def chosen_families(pattern: str | None, default: list[str]) -> list[str]:
    return default if pattern is None else [name for name in FAMILIES if re.search(pattern, name)]


def remembered(path: Path, work: Callable[[], dict]) -> dict:
    """So that a run which was stopped goes on where it was."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


@contextmanager
def anonymous_request(family: str, text: str) -> Iterator[Request]:
    """A nameless copy in a folder of its own, with an empty home."""
    with tempfile.TemporaryDirectory() as folder:
        path, spec = Path(folder, "a.cu"), Path(folder, "spec.toml")
        path.write_text(text)
        spec.write_text(given_spec(CORPUS / "families" / family))
        os.environ["WARPWISE_HOME"] = str(Path(folder, "home"))
        yield Request(str(path), text, DEVICE, spec_path=str(spec), workspace=folder)


def searched(family: str, text: str, options: SearchOptions) -> dict:
    """Times count from before the worker starts. Memory is the resident size of this process and all below it."""
    gains_s = []
    # The worker has to find `speedups_by_size`.
    os.environ["PYTHONPATH"] = str(ROOT)

    def on_progress(progress):
        if progress.best_offer:
            gains_s.append(time.monotonic() - begun)

    with anonymous_request(family, text) as request, Worker("search") as worker:
        with _memory_samples() as samples:
            begun = time.monotonic()
            result = worker.call(jobs.optimize, request, 0, options, None, on_progress, limit_s=options.limit_s)
            seconds = time.monotonic() - begun
        offer = result.offer
        return {
            "text": offer and offer.text,
            "techniques": [step.technique for step in offer.steps] if offer else [],
            "speedup": round(offer.speedup.value, 3) if offer else 1.0,
            "largest": _speedup_at_largest(worker, request, offer.text) if offer else 1.0,
            "candidates": result.candidates,
            "first_gain_s": min([*gains_s, seconds]) if offer else None,
            "seconds": seconds,
            "peak_mb": max(samples) / 1e6,
            "notes": result.notes,
        }


def _speedup_at_largest(worker: Worker, request: Request, text: str) -> float:
    return geometric_mean(worker.call(speedups_by_size, request, text)[-_LARGEST:])


def speedups_by_size(request: Request, text: str) -> list[float]:
    from warpwise.engine.loading import workloads_at
    from warpwise.engine.variants import paired_points, request_with
    from warpwise.forecast.forecaster import forecast_launch

    pairs = paired_points(workloads_at(request, 0), workloads_at(request_with(request, {request.path: text}), 0))
    times = ([forecast_launch(point.compiled, point.launch, DEVICE).time_us for point in pair] for pair in pairs)
    return [before / after for before, after in times]


@contextmanager
def _memory_samples() -> Iterator[list[int]]:
    samples, done, own = [0], threading.Event(), psutil.Process()

    def sample() -> None:
        while not done.wait(_SAMPLING_S):
            with suppress(psutil.Error):
                samples.append(sum(each.memory_info().rss for each in (own, *own.children(recursive=True))))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()
