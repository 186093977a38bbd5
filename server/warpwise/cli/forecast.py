"""`warpwise forecast`."""

from argparse import Namespace
from itertools import groupby

from warpwise.cli.fields import forecast_fields
from warpwise.cli.kernels import LIMIT_S, for_each_kernel, request_for, target_device
from warpwise.cli.output import DONE, print_json, say
from warpwise.cli.ranking import rank
from warpwise.cli.tables import print_table
from warpwise.domain.forecast import LIMIT_NAMES
from warpwise.engine import jobs, wording
from warpwise.engine.reports import KernelOutline, LaunchReport
from warpwise.engine.requests import Request
from warpwise.workers.worker import Worker


def forecast(arguments: Namespace) -> int:
    if arguments.file.is_dir():
        return rank(arguments)
    request = request_for(arguments.file, target_device(arguments), arguments)
    print_launches = _print_lines if arguments.json else _print_report
    with Worker("analysis") as worker:

        def show(kernel: KernelOutline) -> int:
            launches = worker.call(jobs.analyse, request, kernel.position, True, limit_s=LIMIT_S).launches
            for _, same_site in groupby(launches, key=lambda launch: launch.ordinal):
                print_launches(kernel, list(same_site), request)
            return DONE

        return for_each_kernel(worker, request, arguments, show)


def _print_lines(kernel: KernelOutline, launches: list[LaunchReport], request: Request) -> None:
    for launch in launches:
        print_json(kernel=kernel.name, **forecast_fields(launch, request))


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
