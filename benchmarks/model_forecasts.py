"""What a language model's forecasts are worth: untrained, trained, beside the numeric forecaster, and blended with it.

usage: python -m benchmarks.model_forecasts --model GGUF --out DIR [--pairs N] [--epochs N]

Needs torch. Every fourth family of the corpus, by name, is the test set. `train --language-model` runs on the others,
and leaves some of those out in turn to fit the temperature and the weight. A problem is a test family's naive kernel
against all its variants. Speedup recovered is the best true speedup among the top share by forecast, over the true
best. DIR is warpwise's home for the run, and keeps all that is done, so a stopped run goes on.
"""

import os
from argparse import ArgumentParser
from collections import Counter, defaultdict
from dataclasses import asdict
from itertools import pairwise
from math import ceil, log
from pathlib import Path
from statistics import fmean

from benchmarks.measuring_few import recovered, recovered_at_random
from benchmarks.searches import remembered
from warpwise.engine.language_pairs import split
from warpwise.engine.language_training import logits_of, tune
from warpwise.forecast.blend import bin_of, blended_odds, blended_ratio, odds_of
from warpwise.forecast.pairs import corpus_pairs
from warpwise.forecast.scoring import calibration_error, fit_temperature, log_loss
from warpwise.model.choice import open_model
from warpwise.model.guide import softmax
from warpwise.model.speedups import EDGES

SHARES = (0.01, 0.05, 0.1, 0.25, 0.5)
MIDDLES = [log(low * high) / 2 for low, high in pairwise((EDGES[0] / 2, *EDGES, EDGES[-1] * 2))]


def problems(pairs):
    """The pairs that begin from a family's naive kernel, which is the first pair's."""
    by_family = defaultdict(list)
    for each in pairs:
        by_family[each.family].append(each)
    naive = {family: own[0].comparison.pair.before for family, own in by_family.items()}
    return [each for each in pairs if each.comparison.pair.before == naive[each.family]]


def recovery(pairs, scores):
    """With no scores, the choice is at random."""
    results = []
    for family in {each.family for each in pairs}:
        own = [at for at, each in enumerate(pairs) if each.family == family]
        speedups = [pairs[at].speedup for at in own]
        order = sorted(range(len(own)), key=lambda at: -scores[own[at]]) if scores else None
        counts = [ceil(share * len(own)) for share in SHARES]
        results.append([recovered(speedups, order[:n]) if order else recovered_at_random(speedups, n) for n in counts])
    return [fmean(column) for column in zip(*results, strict=True)]


def show(name, pairs, odds, scores):
    shares = recovery(pairs, scores)
    fit = f"{calibration_error(pairs, odds):11.3f}  {log_loss(pairs, odds):8.2f}"
    print(f"{name:26}  {fit}  {fmean(shares):9.1%}  {'  '.join(f'{each:5.1%}' for each in shares)}")


def expected(odds):
    return [sum(chance * middle for chance, middle in zip(each, MIDDLES, strict=True)) for each in odds]


def report(message, fraction):
    print(f"{fraction:4.0%} {message}", flush=True)


def main():
    parser = ArgumentParser(usage=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()
    pairs = corpus_pairs()
    tested = sorted({each.family for each in pairs})[::4]
    test = problems([each for each in pairs if each.family in tested])
    rest = [each for each in pairs if each.family not in tested]
    training, left_out = split(rest, [], arguments.pairs)
    with open_model(arguments.model) as model:
        scores = arguments.out / model.identity
        home = scores / f"{arguments.pairs}-pairs-{arguments.epochs}-epochs"
        os.environ["WARPWISE_HOME"] = str(home)
        result = remembered(
            home / "result.json", lambda: asdict(tune(model, rest, [], arguments.pairs, arguments.epochs, report))
        )
        scaling = fit_temperature(left_out, logits_of(model, left_out, None, scores, report))
        untrained = logits_of(model, test, None, scores, report)
        in_use = logits_of(model, test, result["adapter"], scores, report)
    print(f"\n{arguments.model}: {result}")
    for name, part in (("training", training), ("left out", left_out), ("test", test)):
        print(f"{name}: {len(part)} pairs of {len({each.family for each in part})} families")
    print(f"{'forecaster':26}  calibration  log loss  recovered  {'  '.join(f'{each:5.0%}' for each in SHARES)}")
    counts = Counter(bin_of(each.speedup) for each in training)
    usual = [(counts[at] + 1) / (len(training) + len(MIDDLES)) for at in range(len(MIDDLES))]
    show("training set's frequencies", test, [usual] * len(test), None)
    for name, logits, temperature in (
        ("untrained, as it comes", untrained, 1.0),
        ("untrained, scaled", untrained, scaling),
        ("trained, scaled" if result["adopted"] else "in use (adapter refused)", in_use, result["temperature"]),
    ):
        odds = [softmax(each, temperature) for each in logits]
        show(name, test, odds, expected(odds))
    ratios, weight = [each.comparison.numeric for each in test], result["weight"]
    show("numeric", test, list(map(odds_of, ratios)), [each.value for each in ratios])
    both = list(zip(ratios, odds, strict=True))
    blend = [blended_odds(odds_of(ratio), each, weight) for ratio, each in both]
    show(f"blend, weight {weight}", test, blend, [blended_ratio(ratio, each, weight).value for ratio, each in both])


if __name__ == "__main__":
    main()
