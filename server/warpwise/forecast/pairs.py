"""Measured pairs of kernels, for a language model to learn from. The corpus's ship in the package."""

import gzip
import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from warpwise.domain.forecast import Ratio
from warpwise.forecast.blend import Comparison
from warpwise.gpu.catalogue import device_named
from warpwise.model.speedups import KernelPair, Version

CORPUS_PAIRS = Path(__file__).with_name("pairs.json.gz")


@dataclass(frozen=True)
class MeasuredPair:
    family: str
    """Pairs of one family are left out together."""
    comparison: Comparison
    speedup: float


def corpus_pairs() -> list[MeasuredPair]:
    """Each numeric forecast is from a fit that left its family out."""
    pairs = []
    for family, before, after, device, size, numeric, speedup in json.loads(gzip.decompress(CORPUS_PAIRS.read_bytes())):
        pair = KernelPair(Version(*before), Version(*after), device_named(device), size)
        pairs.append(MeasuredPair(family, Comparison(pair, Ratio(*numeric)), speedup))
    return pairs


def save_corpus_pairs(pairs: Sequence[MeasuredPair]) -> None:
    rows = []
    for each in pairs:
        pair, numeric = each.comparison.pair, each.comparison.numeric
        texts = (astuple(pair.before), astuple(pair.after), pair.device.key, pair.size)
        rows.append((each.family, *texts, numeric and [round(x, 4) for x in astuple(numeric)], round(each.speedup, 4)))
    CORPUS_PAIRS.write_bytes(gzip.compress(json.dumps(rows).encode(), mtime=0))
