from math import exp
from random import Random

import pytest

from warpwise.domain.forecast import Ratio
from warpwise.engine.language_pairs import split
from warpwise.forecast.blend import Comparison, bin_of, blended_odds, blended_ratio, odds_of
from warpwise.forecast.pairs import MeasuredPair, corpus_pairs
from warpwise.forecast.scoring import calibration_error, fit_temperature, fit_weight
from warpwise.model.guide import softmax

PAIRS = corpus_pairs()


def test_a_ratio_and_its_odds_agree():
    assert [bin_of(each) for each in (0.1, 0.25, 0.99, 1, 1.5, 100)] == [0, 1, 3, 4, 5, 7]
    odds = odds_of(Ratio(1.0, 0.5, 2.0))
    assert (sum(odds[:2]), sum(odds[:4]), sum(odds[6:])) == pytest.approx((0.05, 0.5, 0.05), abs=1e-4)


def test_the_blend_is_a_distribution_that_an_indifferent_model_leaves_alone():
    random = Random(0)
    for _ in range(500):
        value, width = exp(random.uniform(-6, 6)), exp(random.expovariate(3))
        ratio = Ratio(value, value / width, value * width)
        language = softmax([random.gauss(0, 20) for _ in range(8)])
        blend = blended_ratio(ratio, language, random.random())
        assert 0 < blend.low <= blend.value <= blend.high
        assert blended_ratio(ratio, language, 0) == ratio
        assert blended_ratio(ratio, [1 / 8] * 8, 1).value == pytest.approx(value, rel=1e-3)
        assert blended_odds(None, language, 0) == language


def test_the_model_moves_an_unsure_forecast_more_than_a_sure_one():
    faster = softmax(range(8))
    sure, unsure = (blended_ratio(Ratio(1.2, 1.2 / x, 1.2 * x), faster, 1).value for x in (1.05, 3))
    assert sure == pytest.approx(1.2, rel=0.01) and unsure > 2


def test_only_a_model_that_knows_something_gets_weight():
    random = Random(0)
    knowing = [softmax([2.0 * (at == bin_of(each.speedup)) for at in range(8)]) for each in PAIRS]
    assert fit_weight(PAIRS, knowing) >= 0.5
    assert fit_weight(PAIRS[:20], knowing[:20]) == 0
    for _ in range(10):
        pairs = random.sample(PAIRS, 66)
        assert fit_weight(pairs, [softmax([random.gauss(0, 1) for _ in range(8)]) for _ in pairs]) == 0


def test_scaling_finds_the_temperature_and_mends_the_calibration():
    random, speedups = Random(0), (0.1, 0.3, 0.6, 0.8, 1.2, 1.5, 3, 9)
    truths = [[random.gauss(0, 1.5) for _ in range(8)] for _ in range(1500)]
    comparison = Comparison(PAIRS[0].comparison.pair, None)
    pairs = [MeasuredPair("", comparison, random.choices(speedups, softmax(each))[0]) for each in truths]
    too_sure = [[4 * each for each in row] for row in truths]
    assert fit_temperature(pairs, too_sure) == pytest.approx(4, rel=0.2)
    before, after = (calibration_error(pairs, [softmax(each, x) for each in too_sure]) for x in (1, 4))
    assert before > 0.25 and after < 0.05


def test_the_users_pairs_do_not_push_out_the_corpus():
    own = [MeasuredPair(f"mine {at % 10}", each.comparison, each.speedup) for at, each in enumerate(PAIRS[:400])]
    for side in split(PAIRS, own, 200):
        assert 0 < sum(each.family.startswith("mine") for each in side) <= len(side) / 2
        assert len({each.family for each in side}) > 10


def test_no_family_is_on_both_sides_of_any_split():
    training, _ = split(PAIRS, [], 200)
    _, left_out = split(PAIRS[::-3], [], 90)
    assert (len(training), len(left_out)) == (200, 30)
    assert not {each.family for each in training} & {each.family for each in left_out}
