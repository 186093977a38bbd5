"""Which candidates are worth the GPU's time."""

from collections.abc import Sequence

from warpwise.domain.forecast import Ratio


def measuring_order(speedups: Sequence[Ratio]) -> list[int]:
    """Positions, by turns the most promising left and the one whose doubt leaves the most to hope for."""
    left = list(range(len(speedups)))
    order: list[int] = []
    while left:
        is_doubts_turn = len(order) % 2 == 1
        order.append(max(left, key=lambda at: speedups[at].high if is_doubts_turn else speedups[at].value))
        left.remove(order[-1])
    return order
