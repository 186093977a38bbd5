"""How well a language model's odds fit measurements, and the temperature and the weight that follow from that."""

from collections import defaultdict
from collections.abc import Sequence
from math import log, sqrt
from statistics import fmean, stdev

from warpwise.forecast.blend import Odds, bin_of, blended_odds, odds_of
from warpwise.forecast.pairs import MeasuredPair
from warpwise.model.guide import softmax

_TEMPERATURES = [2 ** (step / 4) for step in range(-4, 29)]
_WEIGHTS = [step / 10 for step in range(1, 11)]
_FEWEST_FAMILIES = 5
_STANDARD_ERRORS = 2.5
_LEAST_GAIN = 0.01
_CONFIDENCE_BANDS = 10
_SMALLEST_ODDS = 1e-12


def log_loss(pairs: Sequence[MeasuredPair], odds: Sequence[Odds]) -> float:
    return fmean(_loss(pair, each) for pair, each in zip(pairs, odds, strict=True))


def calibration_error(pairs: Sequence[MeasuredPair], odds: Sequence[Odds]) -> float:
    """How far the confidence in the likeliest bin is from how often that bin is right, in ten bands of confidence."""
    gaps: dict[int, float] = defaultdict(float)
    for pair, each in zip(pairs, odds, strict=True):
        is_right = each.index(max(each)) == bin_of(pair.speedup)
        gaps[min(int(max(each) * _CONFIDENCE_BANDS), _CONFIDENCE_BANDS - 1)] += max(each) - is_right
    return sum(map(abs, gaps.values())) / len(pairs)


def fit_temperature(pairs: Sequence[MeasuredPair], logits: Sequence[Sequence[float]]) -> float:
    return min(_TEMPERATURES, key=lambda each: log_loss(pairs, [softmax(row, each) for row in logits]))


def fit_weight(pairs: Sequence[MeasuredPair], odds: Sequence[Odds]) -> float:
    """Zero unless the blend beats the numeric forecast by more than chance would, family by family."""

    def gains(weight: float) -> list[float]:
        by_family = defaultdict(list)
        for pair, language in zip(pairs, odds, strict=True):
            if pair.comparison.numeric:
                numeric = odds_of(pair.comparison.numeric)
                by_family[pair.family].append(
                    _loss(pair, numeric) - _loss(pair, blended_odds(numeric, language, weight))
                )
        return [fmean(each) for each in by_family.values()]

    def sure_gain(weight: float) -> float:
        each = gains(weight)
        return fmean(each) - _STANDARD_ERRORS * stdev(each) / sqrt(len(each)) if len(each) >= _FEWEST_FAMILIES else 0.0

    best = max(_WEIGHTS, key=sure_gain)
    return best if sure_gain(best) > _LEAST_GAIN else 0.0


def _loss(pair: MeasuredPair, odds: Odds) -> float:
    return -log(max(odds[bin_of(pair.speedup)], _SMALLEST_ODDS))
