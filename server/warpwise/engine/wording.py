"""Figures in words, as both front ends show them. `≈` marks a forecast, `≈?` an unsure one."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from warpwise.domain.errors import CompileError, StepLimitError, UnsupportedError, WarpwiseError
from warpwise.domain.forecast import LIMIT_NAMES, Finding
from warpwise.domain.launch import Dim3, describe_size
from warpwise.engine import offer_wording
from warpwise.engine.offers import RewriteStep, SearchProgress
from warpwise.engine.reports import LaunchReport
from warpwise.engine.requests import Request

_ORIGINS = {
    "--set": "from --set",
    "spec": "from the spec",
    "comment": "from the comment",
    "constant": "from the file",
    "assumed": "assumed",
}
_MOST_FLAGS = 8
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


def is_from_spec(launch: LaunchReport) -> bool:
    return bool(launch.size) and all(launch.values.get(name, ("", "spec"))[1] == "spec" for name in launch.size)


def about(microseconds: float) -> str:
    return f"{'≈ ' * (microseconds >= 0.1)}{duration(microseconds)}"


def launch_name(launch: LaunchReport, request: Request) -> str:
    """Enough to tell it from the kernel's other launches."""
    parts = (launch.instance, site(launch, request), f"(grid {shape(launch.grid)}, block {shape(launch.block)})")
    return " ".join(filter(None, parts))


def site(launch: LaunchReport, request: Request) -> str:
    if not launch.site_line:
        return ""
    if launch.site_path == request.path:
        return f"on line {launch.site_line}"
    path, folder = Path(launch.site_path).absolute(), Path(request.workspace or Path(request.path).parent).absolute()
    return f"in {path.relative_to(folder) if path.is_relative_to(folder) else path}:{launch.site_line}"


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
    yield "At the device's limit", f"{about(forecast.floor_us)}, so it runs at {percent(share)} of the peak"
    spills = f", {launch.spill_bytes} bytes spilled" if launch.spill_bytes else ""
    yield "Resources", f"{launch.registers} registers{spills}, {forecast.occupancy:.0%} occupancy"
    shared = f", {launch.shared_bytes} bytes of dynamic shared memory" if launch.shared_bytes else ""
    yield f"Launch {site(launch, request)}".rstrip(), f"grid {shape(launch.grid)}, block {shape(launch.block)}{shared}"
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
    groups = [f"-arch={request.device.architecture}"]
    for origin in dict.fromkeys(source for _, source in launch.flags):
        flags = [flag for flag, source in launch.flags if source == origin]
        more = f" and {len(flags) - _MOST_FLAGS} more" * (len(flags) > _MOST_FLAGS)
        groups.append(f"{' '.join(flags[:_MOST_FLAGS])}{more} ({Path(origin).name})")
    yield "Flags", "; ".join(groups)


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


def remedy(error: WarpwiseError) -> str | None:
    """For a kernel with no forecast. Other errors say themselves what to do."""
    if isinstance(error, CompileError):
        return "if your build compiles it, give its -I and -D flags in compile_commands.json or warpwise.toml"
    if isinstance(error, StepLimitError):
        return "if it does end on your data, give the real sizes in a `// warpwise:` comment, or the data in a spec"
    if isinstance(error, UnsupportedError):
        return "on a GPU, `warpwise bench` may still time it"
    return None


def search_progress(progress: SearchProgress) -> str:
    """With what a cancel would keep."""
    offer = progress.best_offer
    return offer_wording.search_progress(progress) + (f" · verified ≈ {offer.speedup.value:.1f}×" if offer else "")


def step_gain(done: RewriteStep) -> str:
    return f"≈ {done.gain:.{1 if done.gain >= 1.5 else 2}f}×"


def step_fields(done: RewriteStep) -> dict[str, object]:
    return {"technique": done.technique, "description": done.description, "why": done.why, "gain": round(done.gain, 3)}


def step(done: RewriteStep) -> str:
    """What was done, what that gained, and why."""
    return f"{done.description.rstrip('.')} ({step_gain(done)}). {done.why}".rstrip()


def finding(cost: Finding) -> str:
    return f"{cost.message.rstrip('.')} (≈ {cost.share:.0%} of the time)"
