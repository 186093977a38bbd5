"""Compare warpwise's times on this machine's GPU with those that corpus/tools/measure.py recorded on the same model.

Run it from the repository's root: python -m benchmarks.gpu_timing [TIMES.jsonl]
It exits 1 if a launch fails or is more than 5% off, and 2 if there is nothing to compare.
"""

import argparse
import json
import random
import sys
from pathlib import Path
from statistics import median
from time import monotonic

from tests.corpus import CORPUS, recorded_launches
from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.kernel import BuildFlags, CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.gpu.local import BUILT_IN_DRIVERS, Gpu, GpuChoice
from warpwise.source.file import SourceFile
from warpwise.workload.spec import load_spec
from warpwise.workload.workload import WorkloadOptions, workloads_of

TARGET = 0.05


def recorded_times(path: Path) -> dict[str, float]:
    try:
        rows = [json.loads(line) for line in path.read_text().splitlines()]
    except (OSError, ValueError) as error:
        raise InputError(f"no recorded times ({error}); make them with corpus/tools/measure.py", str(path)) from None
    times = {row["id"]: row["cold_us"] for row in rows if "cold_us" in row and row["id"] in recorded_launches()}
    if not times:
        raise InputError("it times no launch of the corpus", str(path))
    return times


def variant_of(name: str, device: Device) -> tuple[CompiledKernel, Launch]:
    row = recorded_launches()[name]
    path = CORPUS / "families" / row["file"]
    spec = load_spec(path.parent / "family.toml")
    index = name.rpartition("@")[2]
    size = spec.check if index == "check" else spec.sizes[int(index)]
    defines = tuple(f"{key}={value}" for key, value in row["defines"].items())
    source = SourceFile(str(path), path.read_text(), BuildFlags(defines, architecture=device.architecture))
    workloads = workloads_of(source, source.kernel_named(spec.kernel), device, WorkloadOptions(spec))
    return next((workload.compiled(launch), launch) for workload in workloads if (launch := workload.launch(size)))


def run(gpu: Gpu, driver: str, times_path: Path | None, count: int) -> bool:
    device = gpu.device()
    recorded = recorded_times(times_path or CORPUS / "measurements" / device.key / "times.jsonl")
    names = sorted(random.Random(0).sample(sorted(recorded), min(count, len(recorded))))
    errors, walls_s = [], []
    for name in names:
        try:
            variant = variant_of(name, device)
            begun = monotonic()
            time_us = gpu.measure(*variant, recorded[name]).time_us
        except WarpwiseError as error:
            print(f"{driver} {name}: {error}")
            continue
        walls_s.append(monotonic() - begun)
        error_share = time_us / recorded[name] - 1
        errors.append(abs(error_share))
        print(f"{driver} {name}: {time_us:.2f} µs, recorded {recorded[name]:.2f} µs, {error_share:+.1%}")
    within = sum(error <= TARGET for error in errors)
    print(f"{driver} on {device.name}: {within} of {len(names)} launches within {TARGET:.0%}")
    if errors:
        print(f"  error: median {median(errors):.1%}, worst {max(errors):.1%}")
        print(f"  one measurement: median {median(walls_s):.2f} s, worst {max(walls_s):.2f} s")
    return within == len(names)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", nargs="?", type=Path, help="default: the corpus's times for this model of GPU")
    parser.add_argument("--driver", action="append", help="default: both built-in drivers")
    parser.add_argument("--launches", type=int, default=100, help="how many to draw from the recorded ones")
    options = parser.parse_args()
    results = []
    for driver in options.driver or BUILT_IN_DRIVERS:
        try:
            with Gpu(GpuChoice(driver)) as gpu:
                results.append(run(gpu, driver, options.times, options.launches))
        except WarpwiseError as error:
            print(f"{driver}: nothing was measured: {error}")
    if not results:
        return 2
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
