"""`warpwise forecast DIR`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from warpwise.cli.fields import forecast_fields
from warpwise.cli.kernels import LIMIT_S, request_with_text, target_device
from warpwise.cli.output import DONE, from_here, print_json, say
from warpwise.cli.progress import progress_bar
from warpwise.cli.tables import print_table
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.forecast import LIMIT_NAMES
from warpwise.engine import wording
from warpwise.engine.ranking import Ranked, Ranking, files_with_kernels, time_to_gain_us
from warpwise.engine.reports import LaunchReport
from warpwise.engine.requests import Request
from warpwise.project.listing import absolute


def rank(arguments: Namespace) -> int:
    """A kernel with no forecast is part of the answer, and no failure."""
    folder = arguments.file
    if arguments.spec:
        raise InputError("--spec is for one file; a project keeps its specs in warpwise.toml", str(folder))
    template = request_with_text(folder, "", target_device(arguments), arguments)
    if not Path(absolute(str(folder))).is_relative_to(Path.cwd()):
        template = replace(template, workspace=absolute(str(folder)))
    with progress_bar("Forecasting") as report:
        ranked = Ranking(template, arguments.kernel, LIMIT_S).of(files_with_kernels(folder), report)
    if not ranked:
        named = f" named '{arguments.kernel}'" if arguments.kernel else ""
        raise InputError(f"no file in this folder defines a kernel{named}", str(folder))
    print_ranking = _print_lines if arguments.json else _print_tables
    print_ranking(ranked, template)
    return DONE


def _reason(error: WarpwiseError) -> str:
    return str(WarpwiseError(error.message, error.path and from_here(error.path), error.line))


def _print_lines(ranked: Sequence[Ranked], request: Request) -> None:
    for each in ranked:
        place = {"kernel": each.kernel, "path": from_here(each.path), "line": each.line}
        if isinstance(each.outcome, LaunchReport):
            gain_us = round(time_to_gain_us(each.outcome), 3)
            print_json(**place, gain_us=gain_us, **forecast_fields(each.outcome, request))
        else:
            print_json(**place, error=_reason(each.outcome))


def _print_tables(ranked: Sequence[Ranked], request: Request) -> None:
    rows = [_row(each, each.outcome) for each in ranked if isinstance(each.outcome, LaunchReport)]
    if rows:
        say(f"One launch of each kernel on {request.device.name}. To gain: its time less that at the device's limit.")
        print_table([("To gain", "Time", "Limited by", "Kernel", "Place", "Sizes"), *rows])
    if len(rows) < len(ranked):
        say("\nNo forecast:" if rows else "No forecast:")
    for each in ranked:
        if isinstance(each.outcome, WarpwiseError):
            kernel = f"{each.kernel} ({from_here(each.path)}:{each.line}): " if each.kernel else ""
            say(f"  {kernel}{_reason(each.outcome)}")


def _row(each: Ranked, launch: LaunchReport) -> tuple[str, ...]:
    return (
        wording.about(time_to_gain_us(launch)),
        wording.short_time(launch),
        LIMIT_NAMES[launch.forecast.limit],
        each.kernel or "",
        f"{from_here(each.path)}:{each.line}",
        wording.sizes(launch),
    )
