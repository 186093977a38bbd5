"""Scores the forecaster on families that it was not trained on, as `corpus/tools/score.py forecast` would.

usage: python -m benchmarks.forecast

Needs torch and matplotlib. Draws docs/forecasting.png.
"""

import json
import os
import statistics
import tempfile
import time
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.forecast_weights import DEVICE, measured_launch, measurements
from tests.corpus import FAMILIES, ROOT, manifest
from warpwise.emulator.program import load_program
from warpwise.forecast.features import work_of
from warpwise.forecast.fitting import SHORT_US, fit, folds
from warpwise.forecast.forecaster import forecast_launch, forecast_ratio
from warpwise.forecast.machine_code.listing import listing_of
from warpwise.forecast.resources import DEMANDS
from warpwise.forecast.samples import corpus_samples
from warpwise.forecast.weights import save_model, trained_weights_path

OUTER_FOLDS = 5
SURE_GAIN = 1.1


def left_out_forecasts(samples):
    """Rates, networks and intervals all come from a fit without the family, and go through the product's own path."""
    forecasts, ratios = {}, {}
    for is_left_out in folds(samples, OUTER_FOLDS):
        save_model(fit(samples[~is_left_out], lambda: None).model, trained_weights_path())
        ids = [id for id in samples.names[is_left_out].tolist() if "[" not in id and truth(id) >= SHORT_US]
        for id in ids:
            measured = measured_launch(id)
            forecasts[id] = forecast_launch(measured.kernel, measured.launch, DEVICE)
        for first, second in pairs(ids):
            ratios[first, second] = forecast_ratio(forecasts[first], forecasts[second])
    trained_weights_path().unlink()
    return forecasts, ratios


def truth(id, key="cold_us"):
    return measurements("times")[id][key]


def groups(ids):
    found = {}
    for id in ids:
        found.setdefault((id.partition("/")[0], id.rpartition("@")[2]), []).append(id)
    return found.values()


def pairs(ids):
    return [pair for group in groups(ids) for pair in combinations(group, 2)]


def accuracy(times_us):
    misses = [abs(said / truth(id) - 1) for id, said in times_us.items()]
    apart = [(a, b) for a, b in pairs(times_us) if max(truth(a), truth(b)) > 1.1 * min(truth(a), truth(b))]
    picks = [min(map(truth, each)) / truth(min(each, key=times_us.get)) for each in groups(times_us) if len(each) > 1]
    return {
        "launches": len(misses),
        "median_error": statistics.median(misses),
        "mean_error": statistics.mean(misses),
        "within_2x": np.mean([0.5 <= said / truth(id) <= 2 for id, said in times_us.items()]),
        "pairs_ordered": np.mean([(times_us[a] - times_us[b]) * (truth(a) - truth(b)) > 0 for a, b in apart]),
        "best_recovered": statistics.mean(picks),
    }


def honesty(forecasts):
    confident = [abs(each.time_us / truth(id) - 1) for id, each in forecasts.items() if each.confident]
    return {
        "interval_coverage": np.mean([each.low_us <= truth(id) <= each.high_us for id, each in forecasts.items()]),
        "interval_ratio": statistics.geometric_mean(each.high_us / each.low_us for each in forecasts.values()),
        "confident": len(confident) / len(forecasts),
        "confident_within_25": np.mean([miss <= 0.25 for miss in confident]),
        "warm_median_error": np.median(
            [abs(each.warm_us / truth(id, "warm_us") - 1) for id, each in forecasts.items()]
        ),
    }


def ratio_figures(ratios):
    true = {(first, second): truth(first) / truth(second) for first, second in ratios}
    sure = [true[pair] for pair, ratio in ratios.items() if ratio.low > SURE_GAIN]
    return {
        "pairs": len(ratios),
        "coverage": np.mean([ratio.low <= true[pair] <= ratio.high for pair, ratio in ratios.items()]),
        "interval_ratio": statistics.geometric_mean(ratio.high / ratio.low for ratio in ratios.values()),
        "sure_gains": len(sure),
        "sure_gains_that_are_faster": np.mean([gain > 1 for gain in sure]),
        "gains_over_1.5_called_sure": np.mean([ratios[pair].low > SURE_GAIN for pair in ratios if true[pair] > 1.5]),
    }


def roofline(samples, forecasts):
    """The shortest launch, plus the longer of DRAM traffic and arithmetic at the device's peak."""
    overhead_us = samples.times_us.min()
    return {id: overhead_us + each.floor_us for id, each in forecasts.items()}


def counter_errors():
    """The median and the 90th percentile of each count's error, where the hardware counted at least 10,000."""
    errors = {}
    for id, counted in measurements("counters").items():
        measured = measured_launch(id)
        for name, amount in estimated_counters(work_of(measured.kernel, measured.launch, DEVICE)).items():
            if counted[name] >= 10_000:
                errors.setdefault(name, []).append(abs(amount / counted[name] - 1))
    return {f"{name}_p{rank}": np.percentile(each, rank) for name, each in errors.items() for rank in (50, 90)}


def estimated_counters(work):
    totals = dict(zip(DEMANDS, work.ledger.totals(), strict=True))
    l2_cycle_us, dram_byte_us = work.placement.l2_cycle_us, work.placement.dram_byte_us
    return {
        "instructions": sum(work.issued.values()),
        "load_sectors": sum(site.transactions.sectors for site in work.traffic if site.kind == "load"),
        "store_sectors": sum(site.transactions.sectors for site in work.traffic if site.kind == "store"),
        "l2_sectors": (totals["l2_load_sectors"] + totals["l2_store_sectors"] + totals["l2_atomics"]) / l2_cycle_us,
        "dram_read_bytes": (totals["dram_reads"] + totals["dram_rereads"] + totals["dram_fills"]) / dram_byte_us,
    }


def forecast_ms(id):
    """CPU time from the compiler's output, with nothing cached."""
    measured = measured_launch(id)
    load_program.cache_clear()
    listing_of.cache_clear()
    start = time.process_time()
    forecast_launch(measured.kernel, measured.launch, DEVICE)
    return 1e3 * (time.process_time() - start)


def speed():
    """Every step at its largest size, and at the largest of its sizes that has under a tenth of the data."""
    large, growth = [], []
    for family in FAMILIES:
        for step in manifest(family)["steps"]:
            ids = [f"{family}/{step['file']}@{index}" for index in range(len(manifest(family)["sizes"]))]
            elements = {id: sum(each.count for each in measured_launch(id).launch.buffers.values()) for id in ids}
            largest = max(ids, key=elements.get)
            large.append(forecast_ms(largest))
            if smaller := [id for id in ids if 10 * elements[id] <= elements[largest]]:
                growth.append(large[-1] / forecast_ms(max(smaller, key=elements.get)))
    return {"median_ms": np.median(large), "p90_ms": np.percentile(large, 90), "at_10x_the_size": np.median(growth)}


def plot(forecasts, plain_us):
    figure, panels = plt.subplots(1, 2, figsize=(9, 4.6), sharex=True, sharey=True, layout="constrained")
    ends = np.array([3, 2 * max(map(truth, forecasts))])
    panels[0].scatter([*map(truth, plain_us)], [*plain_us.values()], s=5, color="tab:gray")
    for confident, label, colour in ((True, "confident", "tab:blue"), (False, "unsure", "tab:orange")):
        chosen = {id: each.time_us for id, each in forecasts.items() if each.confident == confident}
        panels[1].scatter([*map(truth, chosen)], [*chosen.values()], s=5, color=colour, label=label)
    for panel, title in zip(panels, ("Roofline", "warpwise, family left out"), strict=True):
        panel.fill_between(ends, ends / 2, ends * 2, color="black", alpha=0.07, lw=0, label="within a factor of 2")
        panel.set(title=title, xlabel=f"measured on {DEVICE.name} (µs)", xscale="log", yscale="log")
    panels[0].set_ylabel("forecast (µs)")
    panels[1].legend()
    figure.savefig(ROOT / "docs" / "forecasting.png", dpi=100)


def show(title, figures):
    print(title, json.dumps({name: round(float(value), 3) for name, value in figures.items()}), flush=True)


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ["WARPWISE_HOME"] = home
        samples = corpus_samples()
        forecasts, ratios = left_out_forecasts(samples)
        plain_us = roofline(samples, forecasts)
        show("warpwise", accuracy({id: each.time_us for id, each in forecasts.items()}) | honesty(forecasts))
        show("roofline", accuracy(plain_us))
        show("ratios", ratio_figures(ratios))
        plot(forecasts, plain_us)
        show("counters", counter_errors())
        show("speed", speed())


if __name__ == "__main__":
    main()
