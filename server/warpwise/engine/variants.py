"""A text of the file in which one kernel may have been rewritten, and how it compares with the original."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import geometric_mean

from warpwise.domain.errors import InputError
from warpwise.domain.forecast import Ratio
from warpwise.domain.verdict import Verdict
from warpwise.engine.loading import Point, points_of
from warpwise.engine.requests import Request
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.search.problem import Move
from warpwise.source.file import SourceFile
from warpwise.store.record import code_key
from warpwise.verify.assumptions import NO_OVERLAP
from warpwise.verify.pairing import pairings
from warpwise.workload.workload import Workload


@dataclass(eq=False)
class Variant:
    subject: Subject
    pairs: Sequence[tuple[Point, Point]]
    """Each launch of the original at each size, and this variant's in its place."""
    history: tuple[tuple[Move, Rewrite], ...] = ()
    texts: Mapping[str, str] = field(default_factory=dict)
    """The files that differ from the original's, by path."""
    verdict: Verdict | None = None

    @property
    def changes_launch(self) -> bool:
        return any(rewrite.changes_launch for _, rewrite in self.history)

    @property
    def reshapings(self) -> dict[str, Rewrite]:
        """The mechanical steps that changed the launch, by technique. All that they assume is a limit on a size."""
        return {move.technique: each for move, each in self.history if each.changes_launch and not move.by_model}

    @property
    def assumes(self) -> tuple[str, ...]:
        """What the rewrites state and the verifier found, with nothing said twice."""
        limits = [each for rewrite in self.reshapings.values() for each in rewrite.assumes]
        overlaps = [each for _, rewrite in self.history for each in rewrite.assumes if each not in limits]
        found = self.verdict.assumes if self.verdict else ()
        others = [each for each in found if each != NO_OVERLAP]
        # A mechanical rewrite that needs separate buffers either names them, or has proved it from the launch.
        if NO_OVERLAP in found and any(move.by_model for move, _ in self.history):
            overlaps = [NO_OVERLAP]
        # A later step may move an earlier one's size limit. The verifier has seen where it ends up.
        return tuple(dict.fromkeys((*overlaps, *(others or limits))))

    @cached_property
    def key(self) -> str:
        """Equal for two spellings of the same code and launches."""
        launches = [
            (code_key(new.compiled), new.launch.grid, new.launch.block, new.launch.shared_bytes)
            for _, new in self.pairs
        ]
        return repr(launches)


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
