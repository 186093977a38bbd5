"""The best and the most doubtful of a search's variants, timed on the GPU."""

from collections.abc import Callable, Iterator
from time import monotonic

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.forecast import Ratio
from warpwise.engine.editions import pairs_of
from warpwise.engine.finalists import Finalists, leader
from warpwise.engine.lineage import Variant
from warpwise.engine.measuring import compare_on_gpu
from warpwise.engine.problem import KernelProblem
from warpwise.gpu.local import GpuChoice
from warpwise.search.shortlist import shortlist

_MEASURED_GAIN = 1.03


class TimedFinalists:
    def __init__(self, problem: KernelProblem, finalists: Finalists, gpu: GpuChoice) -> None:
        self.speedups: dict[Variant, Ratio] = {}
        """Of each variant that gave the original's results on the GPU, faster or not."""
        self.timed: list[Variant] = []
        self.notes: list[str] = []
        self._faster: list[Variant] = []
        self._problem = problem
        self._finalists = finalists
        self._gpu = gpu

    @property
    def best(self) -> Variant | None:
        return leader(self._faster, lambda each: self.speedups[each].value)

    def run(self, deadline: float, announce: Callable[[str], None]) -> None:
        """Stops at the deadline, or when the GPU cannot be had."""
        for variant in self._verified(announce):
            announce("Timing a finalist on the GPU")
            try:
                self._time(variant)
            except WarpwiseError as error:
                self.notes.append(f"The GPU could not time the finalists: {error}")
                return
            if monotonic() > deadline:
                return

    def _verified(self, announce: Callable[[str], None]) -> Iterator[Variant]:
        """Each is verified while the one before it is timed."""
        chosen = self._shortlist()
        for at, variant in enumerate(chosen):
            if self._problem.is_suspect(variant):
                continue
            announce("Verifying a finalist")
            for coming in chosen[at : at + 2]:
                self._finalists.begin(coming)
            if self._finalists.passes(variant):
                yield variant

    def _shortlist(self) -> list[Variant]:
        """The leader goes first. Those that are forecast to be slower at some size go last."""
        first = self._finalists.shortened_leader()
        sound = (each for each in self._problem.variants if not self._problem.is_suspect(each))
        shortest = list({each.key: each for each in sorted(sound, key=lambda each: -len(each.steps))}.values())
        chosen = [first] if first else []
        for is_slower in (False, True):
            group = [each for each in shortest if bool(each.slower_at) == is_slower]
            chosen += [group[at] for at in shortlist(list(map(self._problem.hoped_ratio, group)))]
        return [each for each in chosen if each is first or first is None or each.key != first.key]

    def _time(self, variant: Variant) -> None:
        outcome = compare_on_gpu(pairs_of(variant.edition), variant.edition.request.device, self._gpu)
        self.timed.append(variant)
        self.notes += outcome.notes
        if outcome.difference:
            self._finalists.refusals.append(f"it differs on the GPU: {outcome.difference}")
        elif outcome.speedup:
            self.speedups[variant] = outcome.speedup
            if outcome.speedup.low > _MEASURED_GAIN and outcome.slower_at is None:
                self._faster.append(variant)
