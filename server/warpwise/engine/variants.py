"""A text of the file in which one kernel may have been rewritten, and how it compares with the original."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean

from warpwise.domain.errors import InputError
from warpwise.domain.forecast import Ratio
from warpwise.domain.verdict import Verdict
from warpwise.engine.loading import Point, points_of
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.search.problem import Move
from warpwise.store.record import code_key
from warpwise.verify.assumptions import NO_OVERLAP
from warpwise.verify.sizes import launch_problem
from warpwise.workload.workload import Workload


@dataclass(eq=False)
class Variant:
    subject: Subject
    pairs: Sequence[tuple[Point, Point]]
    """Each launch of the original at each size, and this variant's in its place."""
    history: tuple[tuple[Move, Rewrite], ...] = ()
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


def paired_points(before: Sequence[Workload], after: Sequence[Workload]) -> list[tuple[Point, Point]]:
    """Raises InputError unless every launch of the original has its like."""
    if len(before) != len(after):
        raise InputError(f"the kernel has {len(after)} launches where it had {len(before)}", after[0].source.path)
    pairs = []
    for point in points_of(before):
        workload = after[point.ordinal]
        launch = workload.launch(point.size)
        problem = launch_problem(workload, launch) if launch else "the host code does not reach it"
        if launch is None or problem:
            line = workload.site.line if workload.site else None
            raise InputError(f"the launch fails: {problem}", workload.source.path, line)
        pairs.append((point, Point(workload, point.size, launch, point.ordinal)))
    return pairs


def mean_ratio(ratios: Sequence[Ratio]) -> Ratio:
    """The errors at different sizes are taken to go together, so the interval does not narrow."""
    values, lows, highs = zip(*((ratio.value, ratio.low, ratio.high) for ratio in ratios), strict=True)
    return Ratio(geometric_mean(values), geometric_mean(lows), geometric_mean(highs))
