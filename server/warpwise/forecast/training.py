"""`warpwise train`: fits the forecaster to the corpus and the user's own measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count
from math import inf
from pathlib import Path

import numpy as np

from warpwise.domain.errors import InputError, UnavailableError, WarpwiseError
from warpwise.domain.launch import Scalar
from warpwise.emulator.values import Array
from warpwise.forecast.samples import MeasuredLaunch, Samples, corpus_samples, joined, sample_of
from warpwise.forecast.weights import save_model

__all__ = ["MeasuredLaunch", "TrainingReport", "train"]


@dataclass(frozen=True)
class TrainingReport:
    corpus_launches: int
    own_launches: int
    skipped: tuple[str, ...]
    """For each measurement that could not be used, why."""
    devices: tuple[str, ...]
    corpus_error: float
    """The median relative error on launches of 10 µs or more, each forecast by a fit that left its family out."""
    own_error: float | None
    """The same for all of the user's launches, with their kernels left out."""


def train(
    measured: Sequence[MeasuredLaunch], output: Path, on_progress: Callable[[str, float], None]
) -> TrainingReport:
    """`on_progress` is given what is being done, and the share of the work that is finished."""
    if find_spec("torch") is None:
        raise UnavailableError('training needs torch; in a clone of warpwise, run `pip install ".[train]"`')
    from warpwise.forecast.fitting import FOLDS, SHORT_US, fit

    tables, skipped = [corpus_samples()], []
    for number, each in enumerate(measured):
        on_progress("profiling your kernels", 0.5 * number / len(measured))
        try:
            tables.append(_own_sample(each))
        except WarpwiseError as error:
            skipped.append(f"{each.launch.kernel}: {error}")
    samples, steps = joined(tables), count(1)
    on_progress("fitting", 0.5)
    result = fit(samples, lambda: on_progress("fitting", 0.5 + 0.5 * next(steps) / (FOLDS + 1)))
    save_model(result.model, output)
    errors: Array = abs(result.left_out_us / samples.times_us - 1)
    corpus, own = tables[0], errors[len(tables[0]) :]
    return TrainingReport(
        corpus_launches=len(corpus),
        own_launches=len(own),
        skipped=tuple(skipped),
        devices=tuple(result.model.devices),
        corpus_error=float(np.median(errors[: len(corpus)][(corpus.families != "") & (corpus.times_us >= SHORT_US)])),
        own_error=float(np.median(own)) if len(own) else None,
    )


def _own_sample(measured: MeasuredLaunch) -> Samples:
    if not (0 < measured.time_us < inf and 0 < measured.warm_us < inf):
        raise InputError("its measured time is not a positive number")
    family = f"{measured.kernel.path}:{measured.launch.kernel}"
    values = [leaf.value for leaf in measured.launch.leaves() if isinstance(leaf, Scalar)]
    return sample_of(measured, family, f"{family}{values}", measured.launch.kernel, weight=1.0)
