"""The measured pairs that a language model is trained on, and those that it is judged on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from random import Random

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.forecast import Ratio
from warpwise.domain.launch import describe_size
from warpwise.engine.listed_code import version_of
from warpwise.forecast.blend import Comparison
from warpwise.forecast.forecaster import forecast_launch, forecast_ratio
from warpwise.forecast.pairs import MeasuredPair
from warpwise.model.speedups import KernelPair, Version
from warpwise.store.record import Record, digest, series_key

LONGEST_PAIR = 8000
"""In characters. It bounds the time and the memory of one step."""
_MOST_OWN_PAIRS = 400
_LEFT_OUT_SHARE = 4


def own_pairs(records: Iterable[Record]) -> list[MeasuredPair]:
    """The first version of each kernel that was timed, against each later one, at the same size on the same device."""
    series: dict[tuple[str, str], dict[Version, Record]] = defaultdict(dict)
    for each in sorted(records, key=lambda record: record.at):
        if each.source and each.measurement.time_us > 0:
            versions = series[series_key(each.kernel.path, each.name, each.size), each.device.key]
            versions[version_of(each.source, each.launch)] = each
    found = [(first, later) for first, *others in (each.values() for each in series.values()) for later in others]
    return [_measured(*each) for each in sorted(found, key=lambda pair: pair[1].at)[-_MOST_OWN_PAIRS:]]


def split(
    corpus: Sequence[MeasuredPair], own: Sequence[MeasuredPair], most: int
) -> tuple[list[MeasuredPair], list[MeasuredPair]]:
    """At most `most` to train on, and a third as many that are left out. The user's own make up to half.

    A family's side follows from its name alone, so no adapter is ever judged on what an earlier one was trained on.
    """
    sources = [[each for each in _in_turns(pairs) if _length(each) <= LONGEST_PAIR] for pairs in (own, corpus)]

    def side(is_left_out: bool) -> list[MeasuredPair]:
        return _alternating([x for x in pairs if _is_left_out(x.family) == is_left_out] for pairs in sources)

    training, left_out = side(False)[:most], side(True)[: max(most // (_LEFT_OUT_SHARE - 1), 1)]
    # Pairs that begin alike follow each other, so the model reads that part once.
    return training, sorted(left_out, key=lambda each: (each.family, each.comparison.pair.before.code))


def _in_turns(pairs: Sequence[MeasuredPair]) -> list[MeasuredPair]:
    """One of each family, then another of each."""
    families = defaultdict(list)
    for each in Random(0).sample(pairs, len(pairs)):
        families[each.family].append(each)
    return _alternating(families.values())


def _alternating(groups: Iterable[Sequence[MeasuredPair]]) -> list[MeasuredPair]:
    return [each for turn in zip_longest(*groups) for each in turn if each]


def _is_left_out(family: str) -> bool:
    return int(digest(family), 16) % _LEFT_OUT_SHARE == 0


def _length(measured: MeasuredPair) -> int:
    pair = measured.comparison.pair
    return len(pair.before.code) + len(pair.after.code)


def _measured(before: Record, after: Record) -> MeasuredPair:
    versions = (version_of(before.source, before.launch), version_of(after.source, after.launch))
    pair = KernelPair(*versions, before.device, describe_size(before.size))
    speedup = before.measurement.time_us / after.measurement.time_us
    family = f"{before.kernel.path}:{before.launch.kernel.partition('<')[0]}"
    return MeasuredPair(family, Comparison(pair, _numeric(before, after)), speedup)


def _numeric(*records: Record) -> Ratio | None:
    try:
        return forecast_ratio(*(forecast_launch(each.kernel, each.launch, each.device) for each in records))
    except WarpwiseError:
        return None
