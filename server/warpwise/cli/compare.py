"""`warpwise model compare`."""

from argparse import Namespace

from warpwise.cli.kernels import LIMIT_S, for_each_kernel, request_for, target_device
from warpwise.cli.output import DONE, print_json, say
from warpwise.cli.tables import print_table
from warpwise.domain.launch import describe_size
from warpwise.engine import model_jobs
from warpwise.engine.model_reports import COMPARING_LIMIT_S, Opinions
from warpwise.engine.reports import KernelOutline
from warpwise.model.speedups import BIN_NAMES, EDGES
from warpwise.workers.worker import Worker


def compare(arguments: Namespace) -> int:
    device = target_device(arguments)
    original, candidate = (request_for(path, device, arguments) for path in (arguments.file, arguments.candidate))
    with Worker("comparison") as worker:

        def forecast(kernel: KernelOutline) -> int:
            given = (original, kernel.position, candidate, arguments.model)
            opinions = worker.call(model_jobs.compare, *given, limit_s=LIMIT_S + COMPARING_LIMIT_S)
            if arguments.json:
                _print_line(kernel.name, device.key, opinions)
            else:
                _print_odds(kernel.name, device.name, opinions)
            return DONE

        return for_each_kernel(worker, original, arguments, forecast)


def _print_line(kernel: str, device: str, opinions: Opinions) -> None:
    speedup = opinions.speedup
    print_json(
        kernel=kernel,
        device=device,
        size=opinions.size,
        edges=EDGES,
        numeric=opinions.numeric,
        model=opinions.model,
        blend=opinions.blend,
        weight=opinions.weight,
        speedup=speedup and speedup.value,
        low=speedup and speedup.low,
        high=speedup and speedup.high,
        notes=opinions.notes,
    )


def _print_odds(kernel: str, device: str, opinions: Opinions) -> None:
    where = f"on {device}" + (f" at {describe_size(opinions.size)}" if opinions.size else "")
    if ratio := opinions.speedup:
        interval = f"90% interval {ratio.low:.2f} to {ratio.high:.2f}"
        say(f"{kernel}: forecast ≈ {ratio.value:.2f}× as fast {where} ({interval})")
    else:
        say(f"{kernel}: the model's guess from the text alone, {where}")
    rows = {"numeric": opinions.numeric, "model": opinions.model}
    if opinions.numeric and opinions.model:
        rows[f"blend, weight {opinions.weight:g}"] = opinions.blend
    shown = ((name, *(f"{each:.0%}" for each in odds)) for name, odds in rows.items() if odds)
    print_table([("speedup", *BIN_NAMES), *shown])
    for note in (*opinions.notes, "This does not check that the two compute the same; `warpwise verify` does."):
        say(f"  {note}")
