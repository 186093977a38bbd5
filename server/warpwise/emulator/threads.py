"""The threads that run side by side, one to each lane of an array."""

from functools import cached_property
from math import prod

import numpy as np

from warpwise.domain.launch import Dim3, Launch
from warpwise.emulator.values import Array

WARP = 32


class Lanes:
    """The lanes that take part in something. Never empty."""

    def __init__(self, mask: Array) -> None:
        self.mask = mask
        self.count = int(np.count_nonzero(mask))
        self.is_full = self.count == mask.size

    @cached_property
    def index(self) -> Array:
        return self.mask.nonzero()[0]

    @cached_property
    def warps(self) -> Array:
        """For each warp, its lanes as the bits of a member mask."""
        return ballot(self.mask)

    def where(self, condition: Array) -> "Lanes | None":
        if condition.size == 1:
            return self if condition[0] else None
        subset = Lanes(self.mask & condition)
        return self if subset.count == self.count else subset if subset.count else None

    def pick(self, values: Array) -> Array:
        """These lanes' values. A single value stands for all lanes, here and in registers."""
        return values if self.is_full or len(values) == 1 else values.take(self.index, axis=0)

    def spread(self, picked: Array) -> Array:
        """The reverse of `pick`, with zeros in the other lanes."""
        if self.is_full or len(picked) == 1:
            return picked
        values = np.zeros((self.mask.size, *picked.shape[1:]), picked.dtype)
        values[self.index] = picked
        return values


def ballot(mask: Array) -> Array:
    return np.packbits(mask, bitorder="little").view(np.uint32)


def padded_block_size(launch: Launch) -> int:
    return -(-launch.threads_per_block // WARP) * WARP


class Threads:
    """Some blocks of a launch, each padded to whole warps."""

    def __init__(self, launch: Launch, block_numbers: Array) -> None:
        self.launch = launch
        self.block_numbers = block_numbers
        self.per_block = padded_block_size(launch)
        self.width = self.per_block * len(block_numbers)
        self.lane = np.arange(self.width)
        self.block = self.lane // self.per_block
        self.rank = self.lane - self.block * self.per_block
        self.real = Lanes(self.rank < launch.threads_per_block)

    @cached_property
    def ids(self) -> Array:
        """A number for each thread that is unique in the launch."""
        return np.asarray(self.block_numbers.take(self.block) * self.per_block + self.rank, np.int64)

    @cached_property
    def lane_in_warp(self) -> Array:
        return (self.lane & WARP - 1).astype(np.uint32)

    def by_warp(self, values: Array) -> Array:
        return np.broadcast_to(values, self.width).reshape(-1, WARP)

    def per_block_sum(self, mask: Array) -> Array:
        return np.asarray(np.count_nonzero(mask.reshape(-1, self.per_block), axis=1))

    def describe(self, thread_id: int) -> str:
        block, rank = divmod(int(thread_id), self.per_block)
        return f"thread {_position(rank, self.launch.block)} of block {_position(block, self.launch.grid)}"

    def special_register(self, name: str) -> Array | None:
        stem, _, axis = name.partition(".")
        value = self._coordinate(stem, "xyz".index(axis)) if axis in ("x", "y", "z") else self._in_warp(stem)
        return None if value is None else np.atleast_1d(value).astype(np.uint32)

    def _coordinate(self, name: str, axis: int) -> Array | int | None:
        grid, block = self.launch.grid, self.launch.block
        match name:
            case "%tid":
                in_one_block = np.arange(self.per_block, dtype=np.uint32) // prod(block[:axis]) % block[axis]
                return np.tile(in_one_block, len(self.block_numbers)) if block[axis] > 1 else 0
            case "%ctaid":
                coordinates: Array = self.block_numbers // prod(grid[:axis]) % grid[axis]
                return coordinates[:1] if (coordinates == coordinates[0]).all() else coordinates.take(self.block)
        return {"%ntid": block[axis], "%nctaid": grid[axis]}.get(name)

    def _in_warp(self, name: str) -> Array | int | None:
        own = np.uint32(1) << self.lane_in_warp
        below = own - np.uint32(1)
        values: dict[str, Array | int] = {
            "%laneid": self.lane_in_warp,
            "%warpid": self.rank // WARP,
            "%lanemask_eq": own,
            "%lanemask_lt": below,
            "%lanemask_le": below | own,
            "%lanemask_ge": ~below,
            "%lanemask_gt": ~(below | own),
            "%dynamic_smem_size": self.launch.shared_bytes,
        }
        return values.get(name)


def _position(number: int, shape: Dim3) -> str:
    coordinates = [number // prod(shape[:axis]) % shape[axis] for axis in range(3)]
    used = 3 if shape[2] > 1 else 2 if shape[1] > 1 else 1
    return str(coordinates[0]) if used == 1 else f"({', '.join(map(str, coordinates[:used]))})"
