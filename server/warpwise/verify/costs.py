"""What a trial will cost in emulated steps, foreseen from those that have run."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from math import ceil, log, prod

from warpwise.domain.launch import Size
from warpwise.domain.sequence import Work, launches_in
from warpwise.emulator.threads import padded_block_size
from warpwise.verify.runs import Run, memory_steps

# The emulator runs this many lanes at once, and this many more lanes cost as much as starting an instruction.
_BATCH_LANES, _LANES_PER_STEP = 16_384, 4096
_SHALLOWEST = 100


class Costs:
    """For one kernel. A run's steps are its width, which the launch gives, times a depth that its loops decide."""

    def __init__(self) -> None:
        self._depths: list[tuple[Size, float]] = []
        self._curves: dict[str, dict[float, float]] = defaultdict(dict)
        """For each size, the depth at some of its values while the others are small."""

    def learn(self, size: Size, run: Run, varied: Sequence[str]) -> None:
        depth = max(run.execution.steps, 1) / _width(run.launch)
        self._depths.append((size, depth))
        for name in varied:
            self._curves[name][size[name]] = depth

    def estimate(self, size: Size, launch: Work) -> float:
        """Scales the depth of the most similar run by how each size acts alone."""
        guesses = []
        curves = {name: sorted(curve.items()) for name, curve in self._curves.items()}
        wanted = {name: _depth_at(curve, size[name]) for name, curve in curves.items()}
        for known, depth in self._depths:
            ratios = [wanted[name] / _depth_at(curve, known[name]) for name, curve in curves.items()]
            guesses.append((sum(abs(log(ratio)) for ratio in ratios), depth * prod(ratios)))
        _, depth = min(guesses, key=lambda guess: (guess[0], -guess[1]), default=(0, _SHALLOWEST))
        return depth * _width(launch) + memory_steps(launch)


def _width(work: Work) -> float:
    widths = ((launch.blocks * padded_block_size(launch), repeats) for launch, repeats in launches_in(work))
    return sum((ceil(lanes / _BATCH_LANES) + lanes / _LANES_PER_STEP) * repeats for lanes, repeats in widths) or 1


def _depth_at(curve: list[tuple[float, float]], value: float) -> float:
    """Between and beyond its points, depth grows in proportion to the size, or faster if the points do."""
    if len(curve) < 2 or value <= curve[0][0]:
        return curve[0][1]
    above = min(bisect_left(curve, (value, 0)), len(curve) - 1)
    (low, low_depth), (high, high_depth) = curve[above - 1 : above + 1]
    if high_depth <= low_depth:
        return high_depth
    power = max(log(high_depth / low_depth) / log(high / low), 1)
    return low_depth + (high_depth - low_depth) * float((value**power - low**power) / (high**power - low**power))
