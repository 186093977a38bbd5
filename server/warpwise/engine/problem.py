"""One kernel's optimisation, as the search sees it."""

from collections.abc import Iterator, Sequence

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.forecast import Forecast, Ratio
from warpwise.domain.verdict import Verdict
from warpwise.engine.analysis import forecast_point
from warpwise.engine.loading import Point, counterpart, points_of, source_of, workloads_for
from warpwise.engine.offers import SearchOptions
from warpwise.engine.requests import Request
from warpwise.engine.variants import Variant, files_of, mean_ratio, paired_points, request_with, subject_of
from warpwise.engine.writer import ModelWriter
from warpwise.forecast.forecaster import forecast_ratio
from warpwise.model.answer import WorkedExample
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.search.problem import Candidate, Failure, Move
from warpwise.store.database import Store
from warpwise.verify.verifier import verify

_SEARCH_POINTS = 3


class KernelProblem:
    def __init__(
        self, request: Request, subject: Subject, options: SearchOptions, store: Store, writer: ModelWriter | None
    ) -> None:
        self.request = request
        self._source = source_of(request)
        self._options = options
        self._store = store
        self._writer = writer
        self.original = Variant(subject, [(point, point) for point in points_of(subject.workloads)])

    def root(self) -> Candidate[Variant]:
        return Candidate(self.original.key, self.original)

    def moves(self, state: Variant) -> Sequence[Move]:
        if self._options.technique:
            return [Move(self._options.technique)] if state is self.original else []
        by_model = self._writer.techniques if self._writer else ()
        allow_lower = self._options.allow_lower_precision
        mechanical = [name for name, each in TECHNIQUES.items() if allow_lower or not each.lowers_precision]
        if state.history and state.history[-1][0] == Move("tune_block"):
            mechanical.remove("tune_block")
        return [*map(Move, mechanical), *(Move(technique, by_model=True) for technique in by_model)]

    def limit(self, state: Variant) -> str:
        return self.longest_forecast(state).limit

    def guide(self, state: Variant, options: Sequence[str]) -> str | None:
        return self._writer.choose(state.subject, self.longest_forecast(state), options) if self._writer else None

    def propose(
        self, state: Variant, move: Move, example: WorkedExample | None
    ) -> Iterator[Candidate[Variant] | Failure]:
        rewrites: Iterator[Rewrite | Failure]
        if move.by_model and self._writer:
            rewrites = self._writer.write(state.subject, self.longest_forecast(state), move.technique, example)
        else:
            rewrites = TECHNIQUES[move.technique].propose(state.subject)
        for rewrite in rewrites:
            yield rewrite if isinstance(rewrite, Failure) else self._build(state, move, rewrite)

    def evaluate(self, state: Variant) -> float | Failure:
        """A model's rewrite is verified at once. A mechanical one waits until it is a finalist."""
        last_move, _ = state.history[-1]
        try:
            if last_move.by_model and (verdict := self.verdict(state)).outcome != "equivalent":
                return Failure(verdict.reason)
            return self.screened_speedup(state).value
        except WarpwiseError as error:
            return Failure(str(error))

    def verdict(self, state: Variant) -> Verdict:
        before, after = self.original.subject.workloads, state.subject.workloads
        state.verdict = state.verdict or verify(before, after, self._options.allow_lower_precision)
        return state.verdict

    def screened_speedup(self, state: Variant) -> Ratio:
        """From a few sizes spread over the workload."""
        pairs = state.pairs
        spread = {(2 * at + 1) * len(pairs) // (2 * _SEARCH_POINTS) for at in range(_SEARCH_POINTS)}
        return mean_ratio([self.ratio(*pairs[at]) for at in sorted(spread)])

    def ratio(self, before: Point, after: Point) -> Ratio:
        return forecast_ratio(self.forecast(before), self.forecast(after))

    def forecast(self, point: Point) -> Forecast:
        return forecast_point(point, self.request.device, self._store)

    def longest_forecast(self, state: Variant) -> Forecast:
        return self.forecast(state.pairs[(2 * _SEARCH_POINTS - 1) * len(state.pairs) // (2 * _SEARCH_POINTS)][1])

    def _build(self, parent: Variant, move: Move, rewrite: Rewrite) -> Candidate[Variant] | Failure:
        original = self.original.subject
        texts = {**parent.texts, parent.subject.source.path: rewrite.text, **rewrite.other_texts}
        if unseen := texts.keys() - files_of(original.workloads).keys():
            return Failure(f"it edits {min(unseen)}, which is not compiled with the kernel and so cannot be verified")
        try:
            request = request_with(self.request, texts)
            source = source_of(request)
            workloads = workloads_for(request, source, counterpart(original.kernel, self._source, source))
            pairs = paired_points(original.workloads, workloads)
        except WarpwiseError as error:
            return Failure(str(error))
        if any(new.compiled.needs_relaxed_constexpr > old.compiled.needs_relaxed_constexpr for old, new in pairs):
            return Failure("nvcc compiles it only with --expt-relaxed-constexpr")
        variant = Variant(subject_of(workloads), pairs, (*parent.history, (move, rewrite)), texts)
        return Candidate(variant.key, variant, rewrite.summary)
