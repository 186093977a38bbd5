"""The language model's forecast of a search's candidates, blended with the numeric one."""

from collections.abc import Callable

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.forecast import Ratio
from warpwise.domain.launch import describe_size
from warpwise.engine.consulting import Allowance, Consultant
from warpwise.engine.editions import pairs_of
from warpwise.engine.lineage import Variant
from warpwise.engine.listed_code import version_at
from warpwise.engine.loading import Point
from warpwise.forecast.blend import Comparison, LanguageForecaster, blended_ratio
from warpwise.forecast.forecaster import forecast_ratio
from warpwise.forecast.tuned import Tuning
from warpwise.model.speedups import KernelPair
from warpwise.search.nodes import DEAD_BAND


class Judge:
    """It steers the search and picks what the GPU times. No figure that the user sees comes from it."""

    def __init__(
        self, consultant: Consultant, tuning: Tuning, allowance: Allowance, on_question: Callable[[], None]
    ) -> None:
        self._consultant, self._allowance, self._on_question = consultant, allowance, on_question
        self._forecaster, self._weight = LanguageForecaster(consultant.model, tuning), tuning.weight
        self._shifts: dict[str, float] = {}
        self._best = 1.0

    def shift(self, variant: Variant) -> float:
        """The blend over the numeric forecast. A variant that was not asked about inherits its parent's."""
        return next((self._shifts[each.key] for each in reversed(variant.line) if each.key in self._shifts), 1.0)

    def consider(self, variant: Variant) -> None:
        """Asks about a new leader, and about one that the emulator had to guess at, which could lead."""
        could_lead = not variant.longest_forecast.confident and variant.ratio.high > self._best
        if variant.key in self._shifts or not (could_lead or variant.speedup > self._best * DEAD_BAND):
            return
        self._best = max(self._best, variant.speedup)
        if not self._consultant.can_ask(self._allowance) or (comparison := _comparison(variant)) is None:
            return
        self._on_question()
        odds = self._consultant.ask(lambda _, limit_s: self._forecaster.odds(comparison, limit_s), self._allowance)
        if isinstance(odds, list) and (numeric := comparison.numeric):
            self._shifts[variant.key] = blended_ratio(numeric, odds, self._weight).value / numeric.value


def shifted(ratio: Ratio, shift: float) -> Ratio:
    return Ratio(ratio.value * shift, ratio.low * shift, ratio.high * shift)


def _comparison(variant: Variant) -> Comparison | None:
    """At the size where the original takes longest."""
    before, after = variant.line[0].assessment.forecasts, variant.assessment.forecasts
    at = max(after, key=lambda each: before[each].time_us)
    try:
        old, new = pairs_of(variant.edition)[at]
    except WarpwiseError:
        return None
    # The prompt has room for one launch a side.
    if not (isinstance(old, Point) and isinstance(new, Point)):
        return None
    pair = KernelPair(version_at(old), version_at(new), variant.edition.request.device, describe_size(old.size))
    return Comparison(pair, forecast_ratio(before[at], after[at]))
