"""The speedup of one file's kernel over another's, by each forecaster. The model needs only their text."""

from contextlib import suppress
from dataclasses import replace

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.launch import Size, describe_size
from warpwise.engine.analysis import forecast_point
from warpwise.engine.listed_code import compacted, version_at
from warpwise.engine.loading import counterpart, kernels_of, points_of, source_of, workloads_for
from warpwise.engine.model_reports import COMPARING_LIMIT_S, Opinions
from warpwise.engine.model_session import opened_model
from warpwise.engine.offers import SearchOptions
from warpwise.engine.requests import Request
from warpwise.forecast.blend import Comparison, LanguageForecaster, NumericForecaster, Odds, blended_odds, blended_ratio
from warpwise.forecast.forecaster import forecast_ratio
from warpwise.forecast.tuned import Tuning, load_tuning
from warpwise.model.speedups import KernelPair, Version
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.text import decode
from warpwise.store.database import Store

_UNCALIBRATED = "The model's odds are not calibrated; `warpwise train --language-model` does that."


def compare(request: Request, position: int, candidate: Request, name: str | None) -> Opinions:
    """At the last size of the first launch. Raises only if neither forecaster has anything to say."""
    sources = source_of(request), source_of(candidate)
    kernel = kernels_of(sources[0])[position]
    sides = ((request, sources[0], kernel), (candidate, sources[1], counterpart(kernel, *sources)))
    comparison, size, obstacle = _comparison(*sides)
    notes = [f"There is no numeric forecast: {obstacle}"] if obstacle else []
    language, tuning = _language_odds(name, comparison, notes)
    numeric = NumericForecaster().odds(comparison, 0)
    blend = blended_odds(numeric, language, tuning.weight) if language else numeric
    if blend is None:
        raise WarpwiseError(" ".join((*notes, "A model can forecast it from the text.")))
    speedup = comparison.numeric
    if speedup and language:
        speedup = blended_ratio(speedup, language, tuning.weight)
    odds = (tuple(each) if each else None for each in (numeric, language))
    return Opinions(size, next(odds), next(odds), tuple(blend), speedup, tuning.weight, tuple(notes))


def _language_odds(name: str | None, comparison: Comparison, notes: list[str]) -> tuple[Odds | None, Tuning]:
    with opened_model(SearchOptions(model_path=name)) as (model, problems):
        notes += problems
        if model is None:
            return None, Tuning()
        try:
            tuning = load_tuning(model.identity)
            odds = LanguageForecaster(model, tuning).odds(comparison, COMPARING_LIMIT_S)
        except WarpwiseError as error:
            notes.append(f"The model was not used: {error}.")
            return None, Tuning()
    notes += [] if tuning.pairs else [_UNCALIBRATED]
    return odds, tuning


def _comparison(*sides: tuple[Request, SourceFile, Kernel]) -> tuple[Comparison, Size, str | None]:
    """With the size, and what stands in the way of a numeric forecast."""
    device = sides[0][0].device
    before, after = (_as_written(source, kernel) for _, source, kernel in sides)
    comparison = Comparison(KernelPair(before, after, device, ""), None)
    size: Size = {}
    try:
        old = points_of(workloads_for(*sides[0])[:1])[-1]
        size = old.size
        comparison = Comparison(KernelPair(version_at(old), after, device, describe_size(size)), None)
        new = next((each for each in points_of(workloads_for(*sides[1])[:1]) if each.size == size), None)
        if new is None:
            return comparison, size, f"the candidate is not launched at {describe_size(size)}."
        comparison = Comparison(replace(comparison.pair, after=version_at(new)), None)
        with Store() as store:
            ratio = forecast_ratio(forecast_point(old, device, store), forecast_point(new, device, store))
    except WarpwiseError as error:
        return comparison, size, f"{error}."
    return replace(comparison, numeric=ratio), size, None


def _as_written(source: SourceFile, kernel: Kernel) -> Version:
    home = source.view_of(kernel.path) or source
    launch = ""
    with suppress(IndexError):
        launch = compacted(decode(source.written_launches_of(kernel)[0].node.text or b""))
    return Version(compacted(decode(home.data[slice(*kernel.span)])), launch)
