"""How much of the real launch a sampled block or trip stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from warpwise.domain.launch import Launch
from warpwise.emulator.threads import WARP, Threads
from warpwise.emulator.values import Array

# Multiples of these spread evenly over [0, 1), alone and together.
_IRRATIONALS = (0.6180339887, 0.4142135624, 0.7320508076)


@dataclass
class Trip:
    repeats: Array | float = 1.0
    """For each warp, the trips whose work this one stands for."""
    novelty: Array | float | None = 1.0
    """For each lane, the trips that each touch as much new memory as this one.

    A trip that follows a jump finds everything new, so it has None, and the trip before the jump is raised instead.
    """


class Weights:
    def __init__(self, launch: Launch, sampled_blocks: int) -> None:
        numbers, self.of_block = _sample_blocks(launch, sampled_blocks)
        self.threads = Threads(launch, numbers)
        self.of_warp = self.of_block.repeat(self.threads.per_block // WARP)
        self.repeats = np.ones(len(self.of_warp))
        """For each warp, the product over the trips in progress."""
        self.trips: tuple[Trip, ...] = ()
        self.passes = 0
        """The long or outermost loops that have ended."""
        self.stale: set[str] = set()
        """The registers that may be wrong because a jump skipped their updates."""

    @contextmanager
    def inside(self, trip: Trip) -> Iterator[None]:
        outside = self.trips, self.repeats
        self.trips, self.repeats = (*self.trips, trip), self.repeats * trip.repeats
        yield
        self.trips, self.repeats = outside


def _sample_blocks(launch: Launch, wanted: int) -> tuple[Array, Array]:
    """The first block, the last, and a lattice between them.

    Each block comes with its mirror image through the grid's centre, so work that rises evenly along any axis, or
    fills a triangle, is estimated almost exactly.
    """
    if launch.blocks <= wanted:
        return np.arange(launch.blocks), np.ones(launch.blocks)
    pairs = (wanted - 2) // 2
    *inner_extents, outer_extent = [extent for extent in launch.grid if extent > 1]
    serials = np.arange(pairs)
    jitter, *spreads = ((0.3 + serials * irrational) % 1 for irrational in _IRRATIONALS)
    numbers = ((serials + (0.5 if inner_extents else jitter)) / (2 * pairs) * outer_extent).astype(np.int64)
    for extent, spread in zip(reversed(inner_extents), (jitter, *spreads), strict=False):
        numbers = numbers * extent + (spread * extent).astype(np.int64)
    numbers = numbers.clip(1, launch.blocks - 2)
    inner, repeats = np.unique(np.concatenate([numbers, launch.blocks - 1 - numbers]), return_counts=True)
    weights = repeats * ((launch.blocks - 2) / (2 * pairs))
    return np.concatenate([[0], inner, [launch.blocks - 1]]), np.concatenate([[1.0], weights, [1.0]])
