"""Searches among sizes that need only the host code, and so can reach sizes too large to emulate."""

from collections.abc import Callable, Iterable

from warpwise.domain.launch import Size
from warpwise.verify.launched import AnyWorkload
from warpwise.verify.sizes import Sizes, valid_launch

_FAR_VALUES = tuple(1 << power for power in (26, 23, 20, 17, 15, 13, 11, 10, 8, 6, 5))
_REMAINDERS = 64


def far_size(workload: AnyWorkload, sizes: Sizes, name: str) -> Size | None:
    """One size about as large as the workload can be launched at, and the others small."""
    small = sizes.alone(name, sizes.floor[name]) or workload.sizes[0]
    candidates = ({**small, name: value - odd} for value in _FAR_VALUES for odd in (0, 1))
    return next((size for size in candidates if valid_launch(workload, size)), None)


def least_size(size: Size, names: Iterable[str], holds: Callable[[Size], bool], keeps_remainders: bool) -> Size:
    """Lowers each name in turn by bisection, as far as `holds` stays true."""
    step = _REMAINDERS if keeps_remainders else 1
    for name in names:
        high, remainder = divmod(int(size[name]), step)
        low = 0 if remainder else 1
        while low < high:
            middle = (low + high) // 2
            if holds({**size, name: middle * step + remainder}):
                high = middle
            else:
                low = middle + 1
        size = {**size, name: high * step + remainder}
    return size
