"""The usual search on each kernel of a verified port that takes a good share of its time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine import wording
from warpwise.engine.loading import kernels_of, source_of
from warpwise.engine.offers import Offer, SearchOptions, SearchProgress
from warpwise.engine.optimization import optimize_with
from warpwise.engine.port_checks import Version
from warpwise.gpu.local import GpuChoice
from warpwise.model.protocol import LanguageModel
from warpwise.port.launching import Written
from warpwise.port.specs import as_toml

_LEAST_SHARE = 0.1
_LEAST_BUDGET_S = 8.0
_NEAR_THE_PEAK = 0.8
_WORTH_A_LIMIT = 1.25


@dataclass
class Searched:
    version: Version
    """Each kernel's rewrite has passed on its own. The sequence has yet to."""
    offers: dict[str, Offer] = field(default_factory=dict)
    candidates: int = 0
    model_calls: int = 0
    conditions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def search_kernels(
    first: Version,
    kernels: Sequence[Written],
    model: LanguageModel | None,
    options: SearchOptions,
    gpu: GpuChoice | None,
    deadline: float,
    report: Callable[[str], None],
) -> Searched:
    """The longest go first, and the time is shared as they share the port's."""
    shares, result = _shares(first), Searched(first)
    with TemporaryDirectory(prefix="warpwise-") as folder:
        spec = Path(folder, "port.toml")
        spec.write_text(as_toml(first.workload.spec), encoding="utf-8")
        while shares and options.max_candidates != 0:
            left_s, (name, share) = deadline - monotonic(), max(shares.items(), key=lambda each: each[1])
            if left_s < _LEAST_BUDGET_S:
                result.notes.append(f"There was no time to optimise {', '.join(shares)}; give a larger budget.")
                break
            budget_s = min(left_s, max(left_s * share / sum(shares.values()), 2 * _LEAST_BUDGET_S))
            del shares[name]

            def on_progress(progress: SearchProgress, name: str = name) -> None:
                report(f"{name}: {wording.search_progress(progress)}")

            kernel = next(each for each in kernels if each.name == name)
            request = replace(
                result.version.request,
                text=kernel.uncapped(result.version.request.text),
                spec_path=str(spec),
                settings={},
            )
            position = [each.name for each in kernels_of(source_of(request))].index(name)
            try:
                found = optimize_with(model, request, position, replace(options, budget_s=budget_s), gpu, on_progress)
            except WarpwiseError as error:
                if options.technique and isinstance(error, InputError):
                    raise
                result.notes.append(f"{name} was not optimised: {error.message}")
                continue
            result.candidates += found.candidates
            result.model_calls += found.model_calls
            if (
                found.offer
                and not found.offer.other_files
                and (found.offer.speedup.value >= _WORTH_A_LIMIT or not kernel.uncapping)
            ):
                limit = f"{name} takes at most 65,535 blocks of rows, and more are reported as an error"
                result.conditions += [limit] * bool(kernel.uncapping)
                result.version, result.offers[name] = result.version.with_text(found.offer.text), found.offer
    return result


def _shares(version: Version) -> dict[str, float]:
    """Of the time, summed over the sizes."""
    shares: dict[str, float] = defaultdict(float)
    for forecast in version.forecasts:
        if forecast.total.floor_us < _NEAR_THE_PEAK * forecast.total.time_us:
            for part in forecast.parts:
                shares[part.kernel.partition("<")[0].rpartition("::")[2]] += part.time_us / forecast.total.time_us
    return {name: share for name, share in shares.items() if share >= _LEAST_SHARE * len(version.forecasts)}
