"""Which candidates are worth the GPU's time."""

from collections.abc import Sequence
from math import ceil

from warpwise.domain.forecast import Ratio

SURE_GAIN = 1.1
_SHARE = 0.25
_FEWEST = 3


def measuring_order(speedups: Sequence[Ratio]) -> list[int]:
    """Positions, by turns the most promising left and the one whose doubt leaves the most to hope for."""
    left = list(range(len(speedups)))
    order: list[int] = []
    while left:
        is_doubts_turn = len(order) % 2 == 1
        order.append(max(left, key=lambda at: speedups[at].high if is_doubts_turn else speedups[at].value))
        left.remove(order[-1])
    return order


def shortlist(speedups: Sequence[Ratio]) -> list[int]:
    hopeful = [at for at in measuring_order(speedups) if speedups[at].high > SURE_GAIN]
    return hopeful[: max(_FEWEST, ceil(_SHARE * len(speedups)))]
