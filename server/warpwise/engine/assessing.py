"""The jobs of a search's workers. Each depends on its arguments alone."""

from dataclasses import dataclass, replace
from itertools import islice
from statistics import geometric_mean

from warpwise.domain.errors import InputError
from warpwise.domain.forecast import Forecast
from warpwise.domain.verdict import Verdict
from warpwise.engine.analysis import forecast_point
from warpwise.engine.editions import Edition, built, pairs_of
from warpwise.engine.loading import AnyPoint, SequencePoint, kernels_at
from warpwise.engine.variants import content_key, files_of
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.rewrite import Rewrite
from warpwise.store.database import Store
from warpwise.verify.verifier import verify


@dataclass(frozen=True)
class Screen:
    """A candidate is forecast at these sizes first, and at the others only if it does well enough there."""

    parent_key: str
    positions: tuple[int, ...]
    enough_us: float
    """A geometric mean."""


@dataclass(frozen=True)
class Assessment:
    edition: Edition
    key: str
    forecasts: dict[int, Forecast]
    """By position among the original's launches and sizes. There are none for the parent's own code."""


def prepare(original: Edition) -> None:
    """Loads what every job needs."""
    pairs_of(original)


def attempt(parent: Edition, technique: str, choice: int, screen: Screen) -> tuple[Rewrite, Assessment] | None:
    if any(isinstance(point, SequencePoint) for _, point in pairs_of(parent)):
        # A technique sees one kernel, and would break what the others of its sequence take for granted.
        return None
    rewrite = next(islice(TECHNIQUES[technique].propose(built(parent).subject), choice, None), None)
    if rewrite is None:
        return None
    # The edition holds the texts.
    return replace(rewrite, text="", other_texts={}), assess(edition_after(parent, rewrite), screen)


def edition_after(parent: Edition, rewrite: Rewrite) -> Edition:
    subject = built(parent).subject
    if unseen := rewrite.other_texts.keys() - files_of(subject.workloads).keys():
        raise InputError("it is not compiled with the kernel, so an edit to it cannot be verified", min(unseen))
    return parent.with_texts({subject.source.path: rewrite.text, **rewrite.other_texts})


def assess(edition: Edition, screen: Screen | None) -> Assessment:
    pairs = pairs_of(edition)
    if any(_needs_relaxed_constexpr(new) > _needs_relaxed_constexpr(old) for old, new in pairs):
        raise InputError("nvcc compiles it only with --expt-relaxed-constexpr")
    points = [new for _, new in pairs]
    key, forecasts = content_key(points), {}
    if screen and key == screen.parent_key:
        return Assessment(edition, key, {})
    with Store() as store:
        for at in screen.positions if screen else ():
            forecasts[at] = forecast_point(points[at], edition.request.device, store)
        if not screen or geometric_mean(each.time_us for each in forecasts.values()) <= screen.enough_us:
            forecasts = {at: forecast_point(each, edition.request.device, store) for at, each in enumerate(points)}
    return Assessment(edition, key, forecasts)


def _needs_relaxed_constexpr(point: AnyPoint) -> bool:
    return any(each.needs_relaxed_constexpr for each in kernels_at(point).values())


def verdict(edition: Edition, allow_lower_precision: bool) -> Verdict:
    return verify(built(replace(edition, texts=())).workloads, built(edition).workloads, allow_lower_precision)
