"""The two forecasters of a speedup, and their blend."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import exp, log, tanh
from typing import Protocol

from warpwise.domain.forecast import Ratio
from warpwise.forecast.tuned import Tuning
from warpwise.model.guide import LABELS, softmax
from warpwise.model.protocol import LanguageModel
from warpwise.model.speedups import EDGES, KernelPair, speedup_chat

Odds = Sequence[float]
"""A probability for each of the eight bins."""

_TAIL = 0.05
# No bin is ruled out, so that one surprise does not outweigh all other evidence.
_LEAST_ODDS = 1e-6


@dataclass(frozen=True)
class Comparison:
    pair: KernelPair
    numeric: Ratio | None
    """From the two profiles. None where the emulator cannot run one of the kernels."""


class Forecaster(Protocol):
    def odds(self, comparison: Comparison, limit_s: float) -> Odds | None:
        """None if it has nothing to go on."""


class NumericForecaster:
    def odds(self, comparison: Comparison, limit_s: float) -> Odds | None:
        return odds_of(comparison.numeric) if comparison.numeric else None


class LanguageForecaster:
    def __init__(self, model: LanguageModel, tuning: Tuning) -> None:
        self._model, self._tuning = model, tuning

    def odds(self, comparison: Comparison, limit_s: float) -> Odds:
        logits = self._model.logits(speedup_chat(comparison.pair), LABELS, limit_s, self._tuning.adapter)
        return softmax(logits, self._tuning.temperature)


def bin_of(speedup: float) -> int:
    return bisect_right(EDGES, speedup)


def odds_of(ratio: Ratio) -> Odds:
    """The log of the speedup is taken to be logistic, whose tails are heavier than a normal's, as errors' are."""
    below = [(1 + tanh(log(edge / ratio.value) / _scale(ratio) / 2)) / 2 for edge in EDGES]
    return _normalised([max(high - low, _LEAST_ODDS) for low, high in pairwise((0.0, *below, 1.0))])


def blended_odds(numeric: Odds | None, language: Odds, weight: float) -> Odds:
    """A product, so the model moves an unsure numeric forecast far, and a sure one little."""
    if numeric is None:
        return language
    return _normalised([own * max(other, _LEAST_ODDS) ** weight for own, other in zip(numeric, language, strict=True)])


def blended_ratio(numeric: Ratio, language: Odds, weight: float) -> Ratio:
    """Within a bin the numeric forecast keeps its shape, so candidates in one bin can still be told apart."""
    if weight == 0:
        return numeric
    before = odds_of(numeric)
    after = blended_odds(before, language, weight)

    def quantile(share: float) -> float:
        at = min(bisect_left(list(accumulate(after)), share), len(EDGES))
        own = sum(before[:at]) + before[at] * (share - sum(after[:at])) / after[at]
        return numeric.value * exp(_scale(numeric) * log(own / (1 - own)))

    return Ratio(quantile(0.5), quantile(_TAIL), quantile(1 - _TAIL))


def _scale(ratio: Ratio) -> float:
    return max(log(ratio.high / ratio.low) / 2, 1e-3) / log(1 / _TAIL - 1)


def _normalised(weights: Sequence[float]) -> Odds:
    total = sum(weights)
    return [each / total for each in weights]
