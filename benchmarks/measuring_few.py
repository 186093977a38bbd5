"""Replays the corpus's recorded times: how much of the best speedup is found by measuring only some variants?

usage: python -m benchmarks.measuring_few

Needs torch. Each family is forecast by a fit that left it out. A problem is one family at one size, with its steps
and their tuned forms as the variants.
"""

import os
import tempfile
from math import ceil, comb
from statistics import mean

from benchmarks.forecast_weights import DEVICE, measured_launch, measurements
from warpwise.forecast.fitting import SHORT_US, fit, folds
from warpwise.forecast.forecaster import forecast_launch, forecast_ratio
from warpwise.forecast.samples import corpus_samples
from warpwise.forecast.weights import save_model, trained_weights_path
from warpwise.search.shortlist import measuring_order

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
    """For each, the true speedups over the naive kernel, in the order in which warpwise would measure them."""
    times = {id: row["cold_us"] for id, row in measurements("times").items() if id in forecasts}
    for naive in (id for id in times if "/0.cu@" in id and times[id] >= SHORT_US):
        family, size = naive.split("/0.cu")
        variants = [id for id in times if id.startswith(f"{family}/") and id.endswith(size) and id != naive]
        order = measuring_order([forecast_ratio(forecasts[naive], forecasts[id]) for id in variants])
        yield [times[naive] / times[variants[at]] for at in order]


def recovered(speedups, count):
    """The naive kernel is kept if nothing measured beats it."""
    return max(1, *speedups[:count]) / max(1, *speedups)


def recovered_at_random(speedups, count):
    """The exact expectation: the variant of rank r is the best chosen if it is chosen and none above it is."""
    ranked = sorted(speedups, reverse=True)
    chances = [comb(len(ranked) - rank - 1, count - 1) / comb(len(ranked), count) for rank in range(len(ranked))]
    return sum(chance * max(1, each) for chance, each in zip(chances, ranked, strict=True)) / max(1, *ranked)


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ["WARPWISE_HOME"] = home
        replays = list(problems(left_out_forecasts()))
    print(f"{len(replays)} problems, with {mean(map(len, replays)):.1f} variants on average")
    print("share  measured  warpwise  random")
    for share in SHARES:
        counts = [ceil(share * len(each)) for each in replays]
        ours, random = (mean(map(score, replays, counts)) for score in (recovered, recovered_at_random))
        print(f"{share:5.0%}  {sum(counts) / sum(map(len, replays)):8.1%}  {ours:8.1%}  {random:6.1%}")


if __name__ == "__main__":
    main()
