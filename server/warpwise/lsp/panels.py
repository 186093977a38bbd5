"""The answers to `warpwise/report` and `warpwise/ptx`, as docs/protocol.md gives them."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import prod

from warpwise.domain.device import Device
from warpwise.domain.forecast import LIMIT_NAMES
from warpwise.domain.launch import describe_size
from warpwise.engine import jobs, wording
from warpwise.engine.reports import KernelOutline, LaunchReport, ListedLine
from warpwise.lsp.files import Files, sendable
from warpwise.lsp.session import Session
from warpwise.lsp.snapshots import KernelKey
from warpwise.lsp.text import Text

Json = dict[str, object]


async def report(session: Session, last_searches: Mapping[tuple[str, KernelKey], Json], target: object) -> Json:
    snapshot, kernel, launch = await session.find_launch(target)
    request = snapshot.request
    swept = await session.documents.ask(jobs.sweep, request, kernel.position, launch.ordinal)
    return {
        "target": snapshot.target(kernel),
        "instance": launch.instance,
        "device": request.device.name,
        "headlineText": wording.headline(launch, request),
        "sizeText": wording.sizes(launch),
        "time": {"us": _time_us(launch), "evidence": _evidence(launch), "text": wording.short_time(launch)},
        "facts": [{"label": sendable(label), "text": text} for label, text in wording.explanation(launch, request)],
        "roofline": _roofline(launch, request.device),
        "resources": _resources(launch),
        "lines": _lines(launch, kernel, session.files),
        "sweep": _sweep(swept, launch),
        "history": [
            {
                "at": past.at,
                "us": past.measurement.time_us,
                "text": wording.duration(past.measurement.time_us, 3),
                "isCurrent": past.is_current,
                "evidence": "measured",
            }
            for past in launch.history
        ],
        "lastSearch": last_searches.get((snapshot.uri, snapshot.key_of(kernel))),
    }


async def ptx(session: Session, target: object) -> Json:
    snapshot, kernel, launch = await session.find_launch(target)
    listings = await session.documents.ask(jobs.listings, snapshot.request, kernel.position, launch.ordinal)
    uri_of = cache(session.files.uri_of)

    def listed(lines: Sequence[ListedLine]) -> list[Json]:
        return [{"text": sendable(it.text), "uri": it.path and uri_of(it.path), "line": it.line} for it in lines]

    return {
        "target": snapshot.target(kernel),
        "instance": listings.instance,
        "architecture": snapshot.request.device.architecture,
        "ptx": listed(listings.ptx),
        "sass": None if listings.sass is None else listed(listings.sass),
        "sassProblem": listings.sass_problem,
    }


def _time_us(launch: LaunchReport) -> float:
    return launch.measured.time_us if launch.measured else launch.forecast.time_us


def _evidence(launch: LaunchReport) -> str:
    return "measured" if launch.measured else "forecast"


def _roofline(launch: LaunchReport, device: Device) -> Json:
    counts = launch.forecast.roofline
    return {
        "unit": counts.unit,
        "peakGflops": counts.peak_gflops,
        "peakGbPerS": device.dram_gb_per_s,
        "flops": counts.flops,
        "bytes": counts.used_bytes,
        "intensity": counts.flops / counts.used_bytes if counts.flops and counts.used_bytes else None,
        "gflops": 1e-3 * counts.flops / _time_us(launch),
        "evidence": _evidence(launch),
    }


def _resources(launch: LaunchReport) -> list[Json]:
    return [
        {
            "key": key,
            "name": LIMIT_NAMES[key],
            "us": time_us,
            "text": wording.about(time_us),
            "isLimit": key == launch.forecast.limit,
            "evidence": "forecast",
        }
        for key, time_us in sorted(launch.forecast.resources_us.items(), key=lambda item: -item[1])
        if time_us > 0
    ]


def _lines(launch: LaunchReport, kernel: KernelOutline, files: Files) -> list[Json]:
    text, uri = Text(sendable(files.text_of(kernel.path) or ""), "utf-8"), files.uri_of(kernel.path)
    return [
        {"uri": uri, "line": line, "share": share, "source": text.line(line).strip(), "evidence": "forecast"}
        for line, share in launch.forecast.costliest_lines
    ]


def _sweep(launches: Sequence[LaunchReport], current: LaunchReport) -> Json | None:
    """Against the product of the sizes that vary."""
    names = [name for name in current.size if len({each.size.get(name) for each in launches}) > 1]
    if not names:
        return None

    def volume(launch: LaunchReport) -> float:
        return prod(launch.size.get(name, 1) for name in names)

    points = [
        {
            "x": volume(each),
            "sizeText": describe_size(each.size),
            "us": each.forecast.time_us,
            "lowUs": each.forecast.low_us,
            "highUs": each.forecast.high_us,
            "unsure": not each.forecast.confident,
            "evidence": "forecast",
            "measuredUs": each.measured.time_us if each.measured else None,
            "isCurrent": each.size == current.size,
        }
        for each in sorted(launches, key=volume)
    ]
    return {"name": " × ".join(names), "points": points}
