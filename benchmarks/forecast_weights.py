"""Remakes the forecaster's table of the corpus, and then its shipped weights.

usage: python -m benchmarks.forecast_weights
"""

import json
from functools import cache, lru_cache

from tests.corpus import CORPUS, manifest, recorded_launches
from warpwise.domain.kernel import BuildFlags
from warpwise.forecast.samples import MeasuredLaunch, joined, sample_of, save_corpus_samples
from warpwise.forecast.training import train
from warpwise.forecast.weights import SHIPPED_WEIGHTS
from warpwise.gpu.catalogue import device_named
from warpwise.source.file import SourceFile, read_source
from warpwise.workload.spec import load_spec
from warpwise.workload.workload import WorkloadOptions, workloads_of

DEVICE = device_named("h200")
# A step has several tuned variants, which say little more than the step itself.
TUNED_WEIGHT = 0.3
PROBE_WEIGHT = 0.5


@cache
def measurements(name):
    lines = (CORPUS / "measurements" / DEVICE.key / f"{name}.jsonl").read_text().splitlines()
    return {row["id"]: row for row in map(json.loads, lines)}


def timed_ids():
    """Every right step at every size that is timed, with the sizes of one variant together."""
    return sorted(id for id in measurements("times") if "/wrong" not in id and not id.endswith("@check"))


@lru_cache(maxsize=4)
def _workload(file, defines):
    path = CORPUS / "families" / file
    source = SourceFile(str(path), read_source(path), BuildFlags(defines))
    options = WorkloadOptions(spec=load_spec(path.with_name("family.toml")))
    return workloads_of(source, source.kernels[0], DEVICE, options)[0]


def workload_of(id):
    row = recorded_launches()[id]
    return _workload(row["file"], tuple(f"{name}={value}" for name, value in row["defines"].items()))


def measured_launch(id):
    workload, times = workload_of(id), measurements("times")[id]
    launch = workload.launch(manifest(id.partition("/")[0])["sizes"][int(id.rpartition("@")[2])])
    return MeasuredLaunch(workload.compiled(launch), launch, DEVICE, times["cold_us"], times["warm_us"])


def corpus_sample(id):
    family, size = id.partition("/")[0], id.rpartition("@")[2]
    if family.startswith("probe_"):
        return sample_of(measured_launch(id), "", "", id, PROBE_WEIGHT)
    return sample_of(measured_launch(id), family, f"{family}@{size}", id, TUNED_WEIGHT if "[" in id else 1.0)


def main():
    ids, samples = timed_ids(), []
    for id in ids:
        samples.append(corpus_sample(id))
        print(f"\rprofiled {len(samples)} of {len(ids)}", end="", flush=True)
    save_corpus_samples(joined(samples))
    print("\n", train([], SHIPPED_WEIGHTS, lambda _step, _share: None))


if __name__ == "__main__":
    main()
