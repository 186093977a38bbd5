"""Replays the corpus's recorded times: how much of the best speedup is found by measuring only some variants?

usage: python -m benchmarks.measuring_few

Needs torch. Each family is forecast by a fit that left it out. A problem is one family at one size, with its steps
and their tuned forms as the variants.
"""

import os
import tempfile
from math import comb
from statistics import mean

from benchmarks.forecast_weights import DEVICE, measured_launch, measurements
from warpwise.forecast.fitting import SHORT_US, fit, folds
from warpwise.forecast.forecaster import forecast_launch, forecast_ratio
from warpwise.forecast.samples import corpus_samples
from warpwise.forecast.weights import save_model, trained_weights_path
from warpwise.search.shortlist import measuring_order, shortlist

FOLDS = 4
SHARES = (0.1, 0.25, 0.5, 1.0)


def left_out_forecasts():
    samples, forecasts = corpus_samples(), {}
    for is_left_out in folds(samples, FOLDS):
        save_model(fit(samples[~is_left_out], lambda: None).model, trained_weights_path())
        for id in samples.names[is_left_out].tolist():
            measured = measured_launch(id)
            forecasts[id] = forecast_launch(measured.kernel, measured.launch, DEVICE)
    return forecasts


def problems(forecasts):
    """For each, its variants' forecast speedups over the naive kernel, and their true ones."""
    times = {id: row["cold_us"] for id, row in measurements("times").items() if id in forecasts}
    for naive in (id for id in times if "/0.cu@" in id and times[id] >= SHORT_US):
        family, size = naive.split("/0.cu")
        variants = [id for id in times if id.startswith(f"{family}/") and id.endswith(size) and id != naive]
        ratios = [forecast_ratio(forecasts[naive], forecasts[id]) for id in variants]
        yield ratios, [times[naive] / times[id] for id in variants]


def recovered(speedups, chosen):
    """The naive kernel is kept if nothing measured beats it."""
    return max([1, *(speedups[at] for at in chosen)]) / max(1, *speedups)


def recovered_at_random(speedups, count):
    """The exact expectation: the variant of rank r is the best chosen if it is chosen and none above it is."""
    ranked = sorted(speedups, reverse=True)
    chances = [comb(len(ranked) - rank - 1, count - 1) / comb(len(ranked), count) for rank in range(len(ranked))]
    return sum(chance * max(1, each) for chance, each in zip(chances, ranked, strict=True)) / max(1, *ranked)


def show(title, speedups, choices):
    counts = [len(each) for each in choices]
    ours = mean(map(recovered, speedups, choices))
    random = mean(map(recovered_at_random, speedups, (max(count, 1) for count in counts)))
    print(f"{title:10}  {sum(counts) / sum(map(len, speedups)):8.1%}  {ours:8.1%}  {random:6.1%}")


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ["WARPWISE_HOME"] = home
        ratios, speedups = zip(*problems(left_out_forecasts()), strict=True)
    print(f"{len(speedups)} problems, with {mean(map(len, speedups)):.1f} variants on average")
    print("choice      measured  warpwise  random")
    for share in SHARES:
        show(f"{share:.0%}", speedups, [measuring_order(each)[: max(round(share * len(each)), 1)] for each in ratios])
    show("as shipped", speedups, list(map(shortlist, ratios)))


if __name__ == "__main__":
    main()
