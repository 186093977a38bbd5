"""`warpwise forecast`."""

from argparse import Namespace
from itertools import groupby

from warpwise.cli.kernels import LIMIT_S, for_each_kernel, request_for, target_device
from warpwise.cli.output import DONE, print_json, say
from warpwise.cli.tables import print_table
from warpwise.domain.forecast import LIMIT_NAMES
from warpwise.engine import jobs, wording
from warpwise.engine.reports import KernelOutline, LaunchReport
from warpwise.engine.requests import Request
from warpwise.workers.worker import Worker


def forecast(arguments: Namespace) -> int:
    request = request_for(arguments.file, target_device(arguments), arguments)
    with Worker("analysis") as worker:

        def show(kernel: KernelOutline) -> int:
            launches = worker.call(jobs.analyse, request, kernel.position, True, limit_s=LIMIT_S).launches
            for _, same_site in groupby(launches, key=lambda launch: launch.site_line):
                (_print_lines if arguments.json else _print_report)(kernel, list(same_site), request)
            return DONE

        return for_each_kernel(worker, request, arguments, show)


def _print_lines(kernel: KernelOutline, launches: list[LaunchReport], request: Request) -> None:
    for launch in launches:
        forecast = launch.forecast
        print_json(
            kernel=kernel.name,
            size=launch.size,
            grid=launch.grid,
            block=launch.block,
            shared_bytes=launch.shared_bytes,
            time_us=round(forecast.time_us, 3),
            low_us=round(forecast.low_us, 3),
            high_us=round(forecast.high_us, 3),
            confident=forecast.confident,
            limit=forecast.limit,
            device=request.device.key,
            instance=launch.instance,
            warm_us=round(forecast.warm_us, 3),
            measured_us=launch.measured and launch.measured.time_us,
            doubts=forecast.doubts,
            notes=forecast.notes,
            assumed=[name for name, (_, origin) in launch.values.items() if origin == "assumed"],
            findings=[
                {"line": each.line, "technique": each.technique, "message": each.message} for each in forecast.findings
            ],
        )


def _print_report(kernel: KernelOutline, launches: list[LaunchReport], request: Request) -> None:
    """Every size as a table, and the last one explained."""
    last = launches[-1]
    say(f"{last.instance} ({kernel.path}:{kernel.line}): {wording.headline(last, request)}")
    if len(launches) > 1:
        rows = [
            (wording.sizes(each), wording.forecast_time(each), wording.interval(each), LIMIT_NAMES[each.forecast.limit])
            for each in launches
        ]
        print_table([("Size", "Forecast", "90% interval", "Limited by"), *rows])
        say(f"\n  At {wording.sizes(last)}:")
    costs = [
        (f"Line {each.line}" if each.line else "The launch", f"{wording.finding(each)}; see {each.technique}")
        for each in last.forecast.findings
    ]
    print_table([*wording.explanation(last, request), *costs])
    say()
