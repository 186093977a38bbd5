"""Figures in words, as both front ends show them. `≈` marks a forecast, `≈?` an unsure one."""

from collections.abc import Iterator
from datetime import datetime

from warpwise.domain.forecast import LIMIT_NAMES, Finding
from warpwise.domain.launch import Dim3, describe_size
from warpwise.engine.reports import LaunchReport
from warpwise.engine.requests import Request

_ORIGINS = {
    "--set": "from --set",
    "spec": "from the spec",
    "comment": "from the comment",
    "constant": "from the file",
    "assumed": "assumed",
}
_SLOWDOWN = 0.05
_SLOWDOWN_SPREADS = 4
_SLOWDOWN_US = 0.5


def duration(microseconds: float, digits: int = 2) -> str:
    if microseconds < 0.1:
        return "under 0.1 µs"
    rounded = float(f"{microseconds:.{digits}g}")
    unit, scale = next((each for each in (("s", 1e6), ("ms", 1e3)) if rounded >= each[1]), ("µs", 1.0))
    value = rounded / scale
    return f"{value:,.{max(digits - len(str(int(value))), 0)}f} {unit}"


def shape(dimensions: Dim3) -> str:
    used = 3 if dimensions[2] > 1 else 2 if dimensions[1] > 1 else 1
    return "×".join(map(str, dimensions[:used]))


def forecast_time(launch: LaunchReport) -> str:
    return f"≈{'' if launch.forecast.confident else '?'} {duration(launch.forecast.time_us)}"


def short_time(launch: LaunchReport) -> str:
    return duration(launch.measured.time_us, 3) if launch.measured else forecast_time(launch)


def interval(launch: LaunchReport) -> str:
    return f"{duration(launch.forecast.low_us)} to {duration(launch.forecast.high_us)}"


def headline(launch: LaunchReport, request: Request) -> str:
    measured = " measured" if launch.measured else ""
    return f"{short_time(launch)}{measured} on {request.device.name} · limited by {LIMIT_NAMES[launch.forecast.limit]}"


def sizes(launch: LaunchReport) -> str:
    is_assumed = any(launch.values.get(name, ("", ""))[1] == "assumed" for name in launch.size)
    return describe_size(launch.size) + " (assumed)" * is_assumed


def explanation(launch: LaunchReport, request: Request) -> Iterator[tuple[str, str]]:
    """Labelled facts, as plain text."""
    forecast = launch.forecast
    if measured := launch.measured:
        warm = duration(measured.warm_us, 3)
        yield "Measured", f"{duration(measured.time_us, 3)} ± {measured.spread:.1%}; {warm} with a warm cache"
    else:
        yield "Forecast", f"90% interval {interval(launch)}; ≈ {duration(forecast.warm_us)} with a warm cache"
        if forecast.doubts:
            yield "Unsure", "; ".join(forecast.doubts)
        yield from (("Note", note) for note in forecast.notes)
    share = min(forecast.floor_us / (measured.time_us if measured else forecast.time_us), 1)
    yield (
        "At the device's limit",
        f"{'≈ ' * (forecast.floor_us >= 0.1)}{duration(forecast.floor_us)}, so it runs at {percent(share)} of the peak",
    )
    spills = f", {launch.spill_bytes} bytes spilled" if launch.spill_bytes else ""
    yield "Resources", f"{launch.registers} registers{spills}, {forecast.occupancy:.0%} occupancy"
    shared = f", {launch.shared_bytes} bytes of dynamic shared memory" if launch.shared_bytes else ""
    site = f" on line {launch.site_line}" if launch.site_line else ""
    yield f"Launch{site}", f"grid {shape(launch.grid)}, block {shape(launch.block)}{shared}"
    if forecast.costliest_lines:
        yield "Costliest lines", ", ".join(f"{line} ({part:.0%})" for line, part in forecast.costliest_lines[:3])
    yield from inputs(launch, request)
    if launch.history:
        yield (
            "Last measurements",
            ", ".join(
                f"{duration(past.measurement.time_us, 3)} ({datetime.fromtimestamp(past.at):%b %d %H:%M})"
                for past in launch.history
            ),
        )


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def inputs(launch: LaunchReport, request: Request) -> Iterator[tuple[str, str]]:
    for origin, words in _ORIGINS.items():
        if named := [f"{name}={value}" for name, (value, source) in launch.values.items() if source == origin]:
            remedy = "; to set yours, write `// warpwise: NAME=VALUE` above the kernel" if origin == "assumed" else ""
            yield f"Values {words}", " ".join(named) + remedy
    flags = [f"-D{each}" for each in request.defines] + [f"-I{each}" for each in request.include_dirs]
    yield "Flags", " ".join([f"-arch={request.device.architecture}", *flags])


def slowdown(launch: LaunchReport) -> str | None:
    """Set if the code as it is now was measured slower than the code before it, beyond the noise."""
    history = launch.history
    before = next((past.measurement for past in history if not past.is_current), None)
    if before is None or not history[0].is_current:
        return None
    now = history[0].measurement
    noise = max(_SLOWDOWN, _SLOWDOWN_SPREADS * (now.spread + before.spread))
    if now.time_us <= before.time_us * (1 + noise) + _SLOWDOWN_US:
        return None
    times = f"{duration(before.time_us, 3)} to {duration(now.time_us, 3)}"
    return f"measured {now.time_us / before.time_us - 1:.0%} slower than before the last change: {times}"


def finding(cost: Finding) -> str:
    return f"{cost.message.rstrip('.')} (≈ {cost.share:.0%} of the time)"
