"""Remakes the pairs of the corpus that ship for `warpwise train --language-model`.

usage: python -m benchmarks.model_pairs

Needs torch. A family's pairs are its naive kernel against each step and each tuned form, and each step against its
parent, at the size where the naive kernel takes longest. Each numeric forecast is from a fit that left the family out.
"""

import os
import tempfile
from collections import defaultdict

from benchmarks.forecast_weights import DEVICE, measured_launch, measurements, timed_ids, workload_of
from tests.corpus import manifest
from warpwise.domain.launch import describe_size
from warpwise.engine.listed_code import compact_code, version_of
from warpwise.forecast.blend import Comparison
from warpwise.forecast.fitting import FOLDS, fit, folds
from warpwise.forecast.forecaster import forecast_launch, forecast_ratio
from warpwise.forecast.pairs import MeasuredPair, save_corpus_pairs
from warpwise.forecast.samples import corpus_samples
from warpwise.forecast.weights import save_model, trained_weights_path
from warpwise.model.speedups import KernelPair


def family_pairs(family):
    times = {id: measurements("times")[id]["cold_us"] for id in timed_ids() if id.startswith(f"{family}/")}
    naive = max((id for id in times if id.startswith(f"{family}/0.cu@")), key=times.get)
    at = naive.rpartition("@")[2]
    launches = {id: measured_launch(id) for id in times if id.endswith(f"@{at}")}
    versions = {id: version_of(compact_code(workload_of(id)), each.launch) for id, each in launches.items()}
    forecasts = {id: forecast_launch(each.kernel, each.launch, DEVICE) for id, each in launches.items()}
    steps = [step for step in manifest(family)["steps"] if step.get("parent", "0.cu") != "0.cu"]
    ends = [(naive, id) for id in launches if id != naive]
    ends += [(f"{family}/{step['parent']}@{at}", f"{family}/{step['file']}@{at}") for step in steps]
    size = describe_size(manifest(family)["sizes"][int(at)])
    for before, after in (each for each in ends if set(each) <= launches.keys()):
        pair = KernelPair(versions[before], versions[after], DEVICE, size)
        numeric = forecast_ratio(forecasts[before], forecasts[after])
        yield MeasuredPair(family, Comparison(pair, numeric), times[before] / times[after])


def main():
    samples, pairs = corpus_samples(), defaultdict(list)
    with tempfile.TemporaryDirectory() as home:
        os.environ["WARPWISE_HOME"] = home
        for is_left_out in folds(samples, FOLDS):
            save_model(fit(samples[~is_left_out], lambda: None).model, trained_weights_path())
            for family in sorted(set(samples.families[is_left_out].tolist())):
                pairs[family] += family_pairs(family)
    save_corpus_pairs([each for family in sorted(pairs) for each in pairs[family]])
    print(f"{sum(map(len, pairs.values()))} pairs of {len(pairs)} families")


if __name__ == "__main__":
    main()
