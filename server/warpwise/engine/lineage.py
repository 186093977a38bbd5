"""A rewritten kernel as the search knows it: how it was made, and how fast it is forecast to be."""

from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean

from warpwise.domain.forecast import Forecast, Ratio
from warpwise.engine.assessing import Assessment, Screen
from warpwise.engine.editions import Edition
from warpwise.engine.variants import is_slower, mean_ratio
from warpwise.forecast.forecaster import forecast_ratio
from warpwise.rewrites.rewrite import Rewrite
from warpwise.search.limits import SHORTEST_LAUNCH_US
from warpwise.search.problem import Move
from warpwise.search.shortlist import SURE_GAIN

_WORTH_FINISHING = 0.98
# What a step may cost if it mends a size at which its parent is slower than the original.
_WORTH_MENDING = 0.6
_NEAR_THE_LIMIT = 0.8


@dataclass(frozen=True)
class Step:
    parent: "Variant"
    move: Move
    choice: int
    rewrite: Rewrite


@dataclass(eq=False)
class Variant:
    assessment: Assessment
    step: Step | None = None
    """None for the original."""

    @property
    def edition(self) -> Edition:
        return self.assessment.edition

    @property
    def key(self) -> str:
        return self.assessment.key

    @cached_property
    def line(self) -> tuple["Variant", ...]:
        """From the original to this one."""
        return (*self.step.parent.line, self) if self.step else (self,)

    @property
    def steps(self) -> list[Step]:
        return [each.step for each in self.line if each.step]

    @cached_property
    def times_us(self) -> tuple[float, ...]:
        """At the sizes that screening left out, it is taken to differ from its parent as it does at the others."""
        known = {at: forecast.time_us for at, forecast in self.assessment.forecasts.items()}
        if self.step is None:
            return tuple(known.values())
        before = self.step.parent.times_us
        scale = geometric_mean(time_us / before[at] for at, time_us in known.items())
        return tuple(known.get(at, time_us * scale) for at, time_us in enumerate(before))

    @cached_property
    def speedup(self) -> float:
        return geometric_mean(old / new for old, new in zip(self.line[0].times_us, self.times_us, strict=True))

    @property
    def gain(self) -> float:
        return self.speedup / self.step.parent.speedup if self.step else 1.0

    @cached_property
    def ratio(self) -> Ratio:
        """The speedup with its interval, over the sizes that were forecast."""
        before = self.line[0].assessment.forecasts
        return mean_ratio([forecast_ratio(before[at], after) for at, after in self.assessment.forecasts.items()])

    @cached_property
    def slower_at(self) -> list[int]:
        return [at for at, time_us in enumerate(self.times_us) if is_slower(self.line[0].times_us[at], time_us)]

    @property
    def is_complete(self) -> bool:
        return len(self.assessment.forecasts) == len(self.times_us)

    @property
    def is_surely_faster(self) -> bool:
        """Forecast at every size: faster on the whole, and nowhere slower."""
        return self.is_complete and not self.slower_at and self.ratio.low > SURE_GAIN

    @property
    def longest_forecast(self) -> Forecast:
        return max(self.assessment.forecasts.values(), key=lambda forecast: forecast.time_us)

    @property
    def is_near_limit(self) -> bool:
        return geometric_mean(map(_share_of_limit, self.assessment.forecasts.values())) >= _NEAR_THE_LIMIT

    @cached_property
    def screen(self) -> Screen:
        """For its children: a small size, a large one, the one with most to gain, and those at which it is slower."""
        count, forecasts = len(self.times_us), self.assessment.forecasts
        farthest = min(forecasts, key=lambda at: _share_of_limit(forecasts[at]))
        positions = tuple(sorted({count // 4, 3 * count // 4, farthest, *self.slower_at}))
        own_us = geometric_mean(self.times_us[at] for at in positions)
        return Screen(self.key, positions, own_us / (_WORTH_MENDING if self.slower_at else _WORTH_FINISHING))


def _share_of_limit(forecast: Forecast) -> float:
    """The time that any launch takes is allowed for."""
    return min((forecast.floor_us + SHORTEST_LAUNCH_US) / forecast.time_us, 1.0)
