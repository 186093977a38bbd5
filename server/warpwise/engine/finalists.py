"""From the search's candidates to the one rewrite that is offered, if any."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from time import monotonic
from typing import Literal

from warpwise.domain.device import Device
from warpwise.domain.errors import WarpwiseError
from warpwise.domain.forecast import Ratio
from warpwise.engine.measuring import compare_on_gpu
from warpwise.engine.offers import FileEdit, Offer, RewriteStep
from warpwise.engine.other_launches import files_that_may_launch
from warpwise.engine.problem import KernelProblem
from warpwise.engine.variants import Variant, files_of, mean_ratio, request_with
from warpwise.gpu.local import GpuChoice
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.search.problem import Found
from warpwise.search.shortlist import SURE_GAIN, shortlist

_MEASURED_GAIN = 1.03
_AS_GOOD = 1.05
# What a rewrite may lose to one that assumes more. Forecasts of such near twins cannot be told apart more finely.
_WORTH_NO_CONDITIONS = 1.25
_SLOWER = 0.95
_LAUNCH_NOISE_US = 0.5
_MOST_VERIFIED = 6
_MEASURING_BUDGET_S = 30.0


class Finalists:
    def __init__(
        self, problem: KernelProblem, found: Sequence[Found[Variant]], announce: Callable[[str], None]
    ) -> None:
        self.notes: list[str] = []
        self.refusals: list[str] = []
        """Why each candidate that looked faster was not offered."""
        self.timed = 0
        self._problem = problem
        self._found = found
        self._announce = announce

    def best_measured(self, device: Device, gpu: GpuChoice) -> Offer | None:
        """Falls back on forecasts if the GPU cannot be had."""
        speedups = [self._problem.screened_speedup(each.state) for each in self._found]
        offers: list[Offer] = []
        deadline = monotonic() + _MEASURING_BUDGET_S
        for found in (self._found[at] for at in shortlist(speedups)):
            if (self.timed and monotonic() > deadline) or not self._passes(found):
                continue
            self._announce("Timing a finalist on the GPU")
            try:
                outcome = compare_on_gpu(found.state.pairs, device, gpu)
            except WarpwiseError as error:
                self.notes.append(f"The GPU could not time the finalists: {error}")
                # What the GPU has turned down must not come back on a forecast.
                return _best(offers) if self.timed else self.best_forecast()
            self.timed += 1
            self.notes += outcome.notes
            if outcome.difference:
                self.refusals.append(f"it differs on the GPU: {outcome.difference}")
            elif outcome.speedup and outcome.speedup.low > _MEASURED_GAIN and outcome.slower_at is None:
                offers.append(self._offer(found, outcome.speedup, "measured"))
        return _best(offers)

    def best_forecast(self) -> Offer | None:
        offers: list[Offer] = []
        for found in self._found:
            if len(self.refusals) >= _MOST_VERIFIED or found.speedup <= SURE_GAIN:
                continue
            if offers and not _may_displace(found, offers[0]):
                continue
            speedup = self._sure_speedup(found.state)
            if speedup and self._passes(found):
                offers.append(self._offer(found, speedup, "forecast"))
                if len(offers) > 1:
                    break
        return _best(offers)

    def _sure_speedup(self, variant: Variant) -> Ratio | None:
        """At every size: surely faster on the whole, and nowhere slower."""
        try:
            ratios = [self._problem.ratio(*pair) for pair in variant.pairs]
        except WarpwiseError as error:
            self.refusals.append(str(error))
            return None
        for (before, after), ratio in zip(variant.pairs, ratios, strict=True):
            loss_us = self._problem.forecast(after).time_us - self._problem.forecast(before).time_us
            if ratio.value < _SLOWER and loss_us > _LAUNCH_NOISE_US:
                return None
        speedup = mean_ratio(ratios)
        return speedup if speedup.low > SURE_GAIN else None

    def _passes(self, found: Found[Variant]) -> bool:
        self._announce("Verifying a finalist")
        try:
            verdict = self._problem.verdict(found.state)
        except WarpwiseError as error:
            self.refusals.append(str(error))
            return False
        if verdict.outcome != "equivalent":
            self.refusals.append(verdict.reason)
        return verdict.outcome == "equivalent"

    def _offer(self, found: Found[Variant], speedup: Ratio, evidence: Literal["measured", "forecast"]) -> Offer:
        variant, verdict = found.state, self._problem.verdict(found.state)
        request, files = self._problem.request, files_of(self._problem.original.subject.workloads)
        edits = [FileEdit(path, files[path].text, text) for path, text in variant.texts.items() if path != request.path]
        return Offer(
            text=request_with(request, variant.texts).text,
            other_files=tuple(edit for edit in edits if edit.before != edit.after),
            steps=tuple(RewriteStep(step.move.technique, step.description) for step in found.steps),
            speedup=speedup,
            evidence=evidence,
            sizes=tuple(before.size for before, _ in variant.pairs),
            verification=verdict.reason,
            numerics=verdict.numerics,
            conditions=tuple(self._conditions(variant)),
            is_unsure=evidence == "forecast"
            and not all(self._problem.forecast(each).confident for each in variant.pairs[-1]),
        )

    def _conditions(self, variant: Variant) -> Iterator[str]:
        yield from (f"it assumes that {each}" for each in variant.assumes)
        # What was proved or checked at this file's launches says nothing of another file's.
        is_local = any(move.by_model or not TECHNIQUES[move.technique].suits_any_launch for move, _ in variant.history)
        if is_local and (others := self._other_files):
            if variant.changes_launch:
                yield f"it changes the launch shape, and launches in {others} are not changed with it"
            else:
                yield f"launches in {others} were not checked; they need this shape, and buffers that do not overlap"

    @cached_property
    def _other_files(self) -> str | None:
        return files_that_may_launch(self._problem.original.subject, self._problem.request.workspace)


def _may_displace(found: Found[Variant], offer: Offer) -> bool:
    """One that is as good and asks less of the user."""
    return (
        len(found.state.assumes) < len(offer.conditions) and found.speedup * _WORTH_NO_CONDITIONS >= offer.speedup.value
    )


def _best(offers: Sequence[Offer]) -> Offer | None:
    def merit(offer: Offer) -> float:
        return offer.speedup.value / (_WORTH_NO_CONDITIONS ** len(offer.conditions) * _AS_GOOD ** len(offer.steps))

    return max(offers, key=merit, default=None)
