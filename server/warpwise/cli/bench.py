"""`warpwise bench`."""

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from warpwise.cli.kernels import for_each_kernel, gpu_choice, request_for
from warpwise.cli.output import DONE, FAILED, print_json, remark, report_error, say, worst
from warpwise.domain.errors import InputError
from warpwise.domain.launch import Size, describe_size
from warpwise.domain.measurement import Measurement
from warpwise.engine import jobs, wording
from warpwise.engine.reports import Benchmark, KernelOutline
from warpwise.engine.requests import DEFAULT_DEVICE, Request
from warpwise.gpu.catalogue import device_named
from warpwise.gpu.local import Gpu
from warpwise.source.text import read_bytes
from warpwise.workers.worker import Worker

_Key = tuple[str, str, str]
_LIMIT_S = 1800.0


def bench(arguments: Namespace) -> int:
    wanted = device_named(arguments.device or DEFAULT_DEVICE)
    request = request_for(arguments.file, wanted, arguments)
    baseline = _read_baseline(arguments.baseline) if arguments.baseline else None
    choice = gpu_choice(arguments)
    with Gpu(choice) as gpu:
        request = replace(request, device=gpu.device())
    if arguments.device and wanted.key != request.device.key:
        raise InputError(f"--device is {wanted.name}, but this machine's GPU is {request.device.name}")

    def time(kernel: KernelOutline) -> int:
        statuses = []
        for result in worker.call(jobs.bench, request, kernel.position, choice, True, False, limit_s=_LIMIT_S):
            if result.measurement:
                _print(kernel, result, result.measurement, request, arguments.json)
            if result.measurement and baseline is not None:
                statuses.append(_against(baseline, result, result.measurement, arguments.max_slowdown))
            if result.error:
                statuses.append(report_error(result.error, arguments.json, kernel.name, size=result.size))
        return worst(*statuses)

    with Worker("benchmark") as worker:
        return for_each_kernel(worker, request, arguments, time)


def _print(kernel: KernelOutline, result: Benchmark, measured: Measurement, request: Request, as_json: bool) -> None:
    if as_json:
        times = {"time_us": measured.time_us, "warm_us": measured.warm_us, "spread": measured.spread}
        print_json(kernel=kernel.name, size=result.size, device=measured.device, **times, instance=result.instance)
    else:
        cold, warm = wording.duration(measured.time_us, 3), wording.duration(measured.warm_us, 3)
        say(f"{_title(result)}: measured {cold} ± {measured.spread:.1%} on {request.device.name}; {warm} when warm")


def _title(result: Benchmark) -> str:
    return f"{result.instance} at {describe_size(result.size)}" if result.size else result.instance


def _key(instance: str, size: Size, device: str) -> _Key:
    return instance, json.dumps(size, sort_keys=True), device


def _against(baseline: dict[_Key, list[float]], result: Benchmark, measured: Measurement, max_slowdown: float) -> int:
    """Launches with the same name and size meet the baseline's in order."""
    earlier = baseline.get(_key(result.instance, result.size, measured.device))
    if not earlier:
        remark(f"warpwise: the baseline has no time for {_title(result)} on {measured.device}")
        return FAILED
    before = earlier.pop(0)
    if measured.time_us <= before * (1 + max_slowdown):
        return DONE
    times = f"{wording.duration(before, 3)} to {wording.duration(measured.time_us, 3)}"
    remark(f"warpwise: {_title(result)} is {measured.time_us / before - 1:.1%} slower than the baseline: {times}")
    return FAILED


def _read_baseline(path: Path) -> dict[_Key, list[float]]:
    baseline: dict[_Key, list[float]] = {}
    for number, line in enumerate(read_bytes(path).splitlines(), 1):
        try:
            match json.loads(line) if line.strip() else {"error": None}:
                case {
                    "kernel": str(name),
                    "size": dict(size),
                    "device": str(device),
                    "time_us": int() | float() as time,
                } as row if time > 0:
                    baseline.setdefault(_key(str(row.get("instance", name)), size, device), []).append(time)
                case {"error": _}:
                    continue
                case _:
                    raise ValueError(line)
        except ValueError:
            raise InputError("this is not a line of `warpwise bench --json`", str(path), number) from None
    return baseline
