"""Measured launches as a table to train on. The corpus's table ships in the package."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from warpwise.domain.device import Device
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.emulator.values import Array
from warpwise.forecast.features import Features, features_of, work_of

CORPUS_TABLE = Path(__file__).with_name("corpus.npz")
# Three significant digits are plenty, and the zeros after them compress well.
_KEPT_BITS = 0xFFFFE000


@dataclass(frozen=True)
class MeasuredLaunch:
    kernel: CompiledKernel
    launch: Launch
    device: Device
    time_us: float
    warm_us: float


@dataclass(frozen=True)
class Samples:
    """A row for each launch."""

    demands: Array
    traits: Array
    times_us: Array
    warm_us: Array
    devices: Array
    architectures: Array
    families: Array
    """Launches of one family are left out together. The family of a probe, which is never left out, is empty."""
    problems: Array
    """Launches with the same problem are variants of each other."""
    names: Array
    weights: Array

    @property
    def features(self) -> Features:
        return Features(self.demands, self.traits)

    def __len__(self) -> int:
        return len(self.times_us)

    def __getitem__(self, rows: Array) -> "Samples":
        return Samples(**{name: column[rows] for name, column in vars(self).items()})


def sample_of(measured: MeasuredLaunch, family: str, problem: str, name: str, weight: float) -> Samples:
    device = measured.device
    features = features_of(work_of(measured.kernel, measured.launch, device))
    rest = (measured.time_us, measured.warm_us, device.key, device.architecture, family, problem, name, weight)
    return Samples(features.demands, features.traits, *(np.array([value]) for value in rest))


def joined(tables: Sequence[Samples]) -> Samples:
    return Samples(*(np.concatenate([getattr(table, field.name) for table in tables]) for field in fields(Samples)))


def corpus_samples() -> Samples:
    with np.load(CORPUS_TABLE) as table:
        columns = dict(table)
    return Samples(**{name: each.astype(float) if each.dtype.kind == "f" else each for name, each in columns.items()})


def save_corpus_samples(samples: Samples) -> None:
    shortened = {
        name: (getattr(samples, name).astype(np.float32).view(np.uint32) & _KEPT_BITS).view(np.float32)
        for name in ("demands", "traits")
    }
    np.savez_compressed(CORPUS_TABLE, **vars(samples) | shortened)
