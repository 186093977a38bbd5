"""A search and its result in words, as both front ends show them."""

from collections.abc import Sequence

from warpwise.domain.forecast import Ratio
from warpwise.domain.launch import Size, describe_size
from warpwise.engine.offers import Offer, SearchProgress
from warpwise.engine.requests import Request

NUMERICS = {
    "exact": "Results are bit for bit the same.",
    "reordered": "Results differ only by rounding.",
    "lower_precision": "It computes in lower precision.",
}


def search_progress(progress: SearchProgress) -> str:
    return f"{progress.activity} · {progress.candidates} candidates · best ≈ {progress.best_speedup:.1f}×"


def gain(speedup: Ratio) -> str:
    return f"{speedup.value:.{1 if speedup.value >= 1.5 else 2}f}× faster"


def at_sizes(measured: Sequence[Size]) -> str:
    distinct = list(dict.fromkeys(map(describe_size, measured)))
    return f" over {len(distinct)} sizes" if len(distinct) > 1 else f" at {distinct[0]}" if distinct[0] else ""


def offer_headline(offer: Offer, request: Request) -> str:
    speedup = offer.speedup
    kind = "measured" if offer.evidence == "measured" else f"forecast ≈{'?' * offer.is_unsure}"
    where = f"on {request.device.name}{at_sizes(offer.sizes)}"
    return f"{kind} {gain(speedup)} {where} (90% interval {speedup.low:.2f} to {speedup.high:.2f})"


def offer_numerics(offer: Offer) -> str:
    return NUMERICS[offer.numerics]
