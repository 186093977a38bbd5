"""A forecast as the keys of a JSON line."""

from warpwise.engine.reports import LaunchReport
from warpwise.engine.requests import Request


def forecast_fields(launch: LaunchReport, request: Request) -> dict[str, object]:
    forecast = launch.forecast
    return {
        "size": launch.size,
        "grid": launch.grid,
        "block": launch.block,
        "shared_bytes": launch.shared_bytes,
        "time_us": round(forecast.time_us, 3),
        "low_us": round(forecast.low_us, 3),
        "high_us": round(forecast.high_us, 3),
        "confident": forecast.confident,
        "limit": forecast.limit,
        "device": request.device.key,
        "instance": launch.instance,
        "warm_us": round(forecast.warm_us, 3),
        "floor_us": round(forecast.floor_us, 3),
        "measured_us": launch.measured and launch.measured.time_us,
        "doubts": forecast.doubts,
        "notes": forecast.notes,
        "assumed": [name for name, (_, origin) in launch.values.items() if origin == "assumed"],
        "findings": [
            {"line": each.line, "technique": each.technique, "message": each.message} for each in forecast.findings
        ],
    }
