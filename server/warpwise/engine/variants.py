"""How the launches of a rewritten kernel compare with the original's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from warpwise.domain.errors import InputError
from warpwise.domain.forecast import Ratio
from warpwise.domain.launch import Launch
from warpwise.domain.sequence import LaunchSequence, launches_in
from warpwise.engine.loading import AnyPoint, Point, SequencePoint, points_of
from warpwise.engine.requests import Request
from warpwise.rewrites.rewrite import Subject
from warpwise.source.file import SourceFile
from warpwise.store.record import code_key, digest
from warpwise.verify.launched import Launched
from warpwise.verify.pairing import pairings
from warpwise.verify.sizes import launch_at
from warpwise.workload.workload import Workload

_SLOWER = 1.05
_LAUNCH_NOISE_US = 0.5


def content_key(points: Sequence[AnyPoint]) -> str:
    """Equal for two spellings of the same code and launches."""
    launches = ((point.workload.compiled(x), x) for point in points for x, _ in launches_in(point.launch))
    return digest([(code_key(kernel), x.grid, x.block, x.shared_bytes) for kernel, x in launches])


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


def paired_points(before: Sequence[Workload], after: Sequence[Workload]) -> list[tuple[AnyPoint, AnyPoint]]:
    """Raises InputError unless every launch of the original has its like.

    Where something other than the sizes chooses among launches, such as a pointer's alignment, the first is taken.
    """
    likeliest = [each for each in pairings(before, after, allow_lower=False) if each.alternative == 0]
    pairs: list[tuple[AnyPoint, AnyPoint]] = []
    for point in points_of(before):
        pairing = likeliest[point.ordinal]
        rival, problem = pairing.rival_at(point.size), pairing.problem_at(point.size, point.launch)
        if rival is None or problem:
            workload = rival.workload if rival and isinstance(rival.workload, Workload) else after[0]
            line = workload.site.line if workload.site else None
            raise InputError(f"the launch fails: {problem}", workload.source.path, line)
        whole = launch_at(pairing.original, point.size)
        is_more = isinstance(whole, LaunchSequence) and len(whole.operations) > 1
        old = _point(Launched(pairing.original, whole), point) if whole and is_more else point
        pairs.append((old, _point(rival, point)))
    return pairs


def _point(launched: Launched, original: Point) -> AnyPoint:
    workload, work = launched
    if isinstance(workload, Workload) and isinstance(work, Launch):
        return Point(workload, original.size, work, original.ordinal)
    assert not isinstance(workload, Workload) and not isinstance(work, Launch)
    return SequencePoint(workload, original.size, work)


def mean_ratio(ratios: Sequence[Ratio]) -> Ratio:
    """The errors at different sizes are taken to go together, so the interval does not narrow."""
    values, lows, highs = zip(*((ratio.value, ratio.low, ratio.high) for ratio in ratios), strict=True)
    return Ratio(geometric_mean(values), geometric_mean(lows), geometric_mean(highs))
