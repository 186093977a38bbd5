"""When not to trust a forecast, and how much wider its interval is then."""

from dataclasses import dataclass, field
from math import hypot, log

from warpwise.domain.forecast import LIMIT_NAMES
from warpwise.domain.launch import Launch
from warpwise.emulator.values import Array
from warpwise.forecast.demands import Work
from warpwise.forecast.model import Model
from warpwise.forecast.resources import DEMANDS

# Half-widths in logarithms. They are judgements: no measurement can calibrate what was never measured.
UNMEASURED_WIDTH = {True: 0.12, False: 0.4}
"""By whether a measured device has the same architecture."""
_UNFINISHED_WIDTH, _UNKNOWN_WIDTH, _GUESSED_WIDTH, _UNFAMILIAR_WIDTH = 2.3, 0.7, 0.4, 0.4
_UNFAMILIAR_SHARE = 0.2
_WIDEST_CONFIDENT = log(2.0) / 2


@dataclass
class Trust:
    half_width: float
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def doubt(self, reason: str, extra_width: float = 0.0) -> None:
        self.doubts.append(reason)
        self.half_width = hypot(self.half_width, extra_width)


def assess(model: Model, work: Work, launch: Launch, shares: Array, half_width: float) -> Trust:
    trust, profile = Trust(half_width), work.profile
    if profile.unfinished_lines:
        trust.doubt(f"how long the loop at {_lines(profile.unfinished_lines)} runs is a guess", _UNFINISHED_WIDTH)
    if on_data := tuple(line for line in profile.data_dependent_lines if line not in profile.unfinished_lines):
        trust.doubt(f"the data decides how long the loop at {_lines(on_data)} runs")
    if profile.unknown_instructions:
        trust.doubt(f"the emulator does not know {_names(profile.unknown_instructions)}", _UNKNOWN_WIDTH)
    if guessed := tuple(name for name in profile.steering_buffers if launch.buffers[name].guessed):
        trust.doubt(f"branches or addresses depend on {_names(guessed)}, whose contents are a guess", _GUESSED_WIDTH)
    excess = (shares - model.largest_shares) * (model.largest_shares < _UNFAMILIAR_SHARE)
    if excess.max() > _UNFAMILIAR_SHARE:
        limit = list(DEMANDS.values())[int(excess.argmax())].limit
        trust.doubt(f"no measured kernel depends on {LIMIT_NAMES[limit]} in this way", _UNFAMILIAR_WIDTH)
    if half_width > _WIDEST_CONFIDENT and not trust.doubts:
        trust.doubt("forecasts of kernels like this one were often far off")
    _assess_device(trust, model, work)
    return trust


def _assess_device(trust: Trust, model: Model, work: Work) -> None:
    device = work.placement.device
    if fit := model.devices.get(device.key):
        trust.half_width = hypot(trust.half_width, fit.extra_width)
        if fit.extra_width > _WIDEST_CONFIDENT:
            trust.doubt(f"the measurements on {device.name} are few, or fit poorly")
    elif any(fit.architecture == device.architecture and fit.extra_width == 0 for fit in model.devices.values()):
        trust.half_width = hypot(trust.half_width, UNMEASURED_WIDTH[True])
        trust.notes.append(f"{device.name} has no measurements, but a measured device has the same SM.")
    else:
        trust.doubt(
            f"{device.name} has no measurements, so its rates come from its specification", UNMEASURED_WIDTH[False]
        )


def _lines(lines: tuple[int, ...]) -> str:
    return f"line {lines[0]}" if len(lines) == 1 else f"each of lines {', '.join(map(str, lines))}"


def _names(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names[:3]) + (" and more" if len(names) > 3 else "")
