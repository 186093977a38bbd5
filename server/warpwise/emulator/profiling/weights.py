"""How much of the real launch a sampled block or trip stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from warpwise.domain.launch import Launch
from warpwise.emulator.threads import WARP, Threads, padded_block_size
from warpwise.emulator.values import Array

_SAMPLED_LANES = 6144
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 32


@dataclass
class Trip:
    repeats: Array | float = 1.0
    """For each warp, the trips whose work this one stands for."""
    novelty: Array | float | None = 1.0
    """For each lane, the trips that each touch as much new memory as this one.

    A trip that follows a jump finds everything new, so it has None, and the trip before the jump is raised instead.
    """


class Weights:
    def __init__(self, launch: Launch) -> None:
        numbers, self.of_block = _sample_blocks(launch)
        self.threads = Threads(launch, numbers)
        self.of_warp = self.of_block.repeat(self.threads.per_block // WARP)
        self.repeats = np.ones(len(self.of_warp))
        """For each warp, the product over the trips in progress."""
        self.trips: tuple[Trip, ...] = ()
        self.stale: set[str] = set()
        """The registers that may be wrong because a jump skipped their updates."""

    @contextmanager
    def inside(self, trip: Trip) -> Iterator[None]:
        outside = self.trips, self.repeats
        self.trips, self.repeats = (*self.trips, trip), self.repeats * trip.repeats
        yield
        self.trips, self.repeats = outside


def _sample_blocks(launch: Launch) -> tuple[Array, Array]:
    """The first block, the last, and one from each equal stretch between them."""
    wanted = min(max(_SAMPLED_LANES // padded_block_size(launch), _FEWEST_BLOCKS), _MOST_BLOCKS)
    if launch.blocks <= wanted:
        return np.arange(launch.blocks), np.ones(launch.blocks)
    edges = 1 + np.arange(wanted - 1) * (launch.blocks - 2) // (wanted - 2)
    inner = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    return np.concatenate([[0], inner, [launch.blocks - 1]]), np.concatenate([[1.0], np.diff(edges), [1.0]])
