"""How the launches of a rewritten kernel compare with the original's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from warpwise.domain.errors import InputError
from warpwise.domain.forecast import Ratio
from warpwise.engine.loading import Point, points_of
from warpwise.engine.requests import Request
from warpwise.rewrites.rewrite import Subject
from warpwise.source.file import SourceFile
from warpwise.store.record import code_key, digest
from warpwise.verify.pairing import pairings
from warpwise.workload.workload import Workload

_SLOWER = 1.05
_LAUNCH_NOISE_US = 0.5


def content_key(points: Sequence[Point]) -> str:
    """Equal for two spellings of the same code and launches."""
    return digest([(code_key(x.compiled), x.launch.grid, x.launch.block, x.launch.shared_bytes) for x in points])


def is_slower(before_us: float, after_us: float) -> bool:
    """At one size, forecast or measured. A smaller loss is put down to noise and to the launch."""
    return after_us > _SLOWER * before_us + _LAUNCH_NOISE_US


def subject_of(workloads: Sequence[Workload]) -> Subject:
    """Its source is the file that defines the kernel, which may be a header of the one that launches it."""
    kernel = workloads[0].kernel
    return Subject(files_of(workloads)[kernel.path], kernel, tuple(workloads))


def files_of(workloads: Sequence[Workload]) -> dict[str, SourceFile]:
    return {file.path: file for each in workloads for file in (*each.source.headers, each.source)}


def request_with(request: Request, texts: Mapping[str, str]) -> Request:
    """The request as it would be once these files held these texts."""
    by_file = {Path(path).resolve(): (path, text) for path, text in (*request.buffers.items(), *texts.items())}
    _, text = by_file.pop(Path(request.path).resolve(), (request.path, request.text))
    return replace(request, text=text, buffers=dict(by_file.values()))


def paired_points(before: Sequence[Workload], after: Sequence[Workload]) -> list[tuple[Point, Point]]:
    """Raises InputError unless every launch of the original has its like.

    Where something other than the sizes chooses among launches, such as a pointer's alignment, the first is taken.
    """
    likeliest = [each for each in pairings(before, after, allow_lower=False) if each.alternative == 0]
    pairs = []
    for point in points_of(before):
        pairing = likeliest[point.ordinal]
        rival, problem = pairing.rival_at(point.size), pairing.problem_at(point.size, point.launch)
        if rival is None or problem:
            workload = rival.workload if rival else after[0]
            line = workload.site.line if workload.site else None
            raise InputError(f"the launch fails: {problem}", workload.source.path, line)
        pairs.append((point, Point(rival.workload, point.size, rival.launch, point.ordinal)))
    return pairs


def mean_ratio(ratios: Sequence[Ratio]) -> Ratio:
    """The errors at different sizes are taken to go together, so the interval does not narrow."""
    values, lows, highs = zip(*((ratio.value, ratio.low, ratio.high) for ratio in ratios), strict=True)
    return Ratio(geometric_mean(values), geometric_mean(lows), geometric_mean(highs))
