"""Which earlier accesses a thread is sure to see, given the barriers and fences between them."""

import numpy as np

from warpwise.emulator.instruction import Instruction
from warpwise.emulator.threads import WARP, Lanes, Threads
from warpwise.emulator.values import Array

_MAX_WARPS = 32


class Ordering:
    """Time counts the tracked accesses of a launch. It lasts over all of the launch's batches of blocks."""

    def __init__(self, threads: Threads) -> None:
        self.sites: list[Instruction] = []
        """The instruction at each time."""
        self._fenced_at: Array | None = None
        self._published_at = np.full(threads.launch.blocks, -1, np.int32)
        self.begin(threads)

    def begin(self, threads: Threads) -> None:
        self.threads = threads
        self._warp_has_seen = np.full((threads.width // WARP, _MAX_WARPS), -1, np.int32)
        self._lane_has_seen: Array | None = None
        self._acquired_at = np.full(len(threads.block_numbers), -1, np.int32)

    @property
    def now(self) -> int:
        return len(self.sites) - 1

    def tick(self, instruction: Instruction) -> int:
        self.sites.append(instruction)
        return self.now

    def block_barrier(self, arrived: Lanes, whole_block: bool) -> None:
        warps = (arrived.warps != 0).reshape(len(self.threads.block_numbers), -1)
        seen = self._warp_has_seen.reshape(*warps.shape, _MAX_WARPS)
        if whole_block:
            seen[warps] = self.now
            return
        pooled = np.where(warps[:, :, None], seen, -1).max(axis=1)
        pooled[:, : warps.shape[1]][warps] = self.now
        seen[...] = np.where(warps[:, :, None], pooled[:, None, :], seen)

    def warp_barrier(self, lanes: Lanes, members: Array) -> None:
        everyone = self.threads.real.warps.repeat(WARP)
        if whole := lanes.where(members == everyone):
            warps = np.flatnonzero(whole.warps)
            self._warp_has_seen[warps, warps % (self.threads.per_block // WARP)] = self.now
        if partial := lanes.where(members != everyone):
            if self._lane_has_seen is None:
                self._lane_has_seen = np.full((self.threads.width, WARP), -1, np.int32)
            named = members[partial.index, None] >> np.arange(WARP, dtype=np.uint32) & 1
            self._lane_has_seen[partial.index] = np.where(named, self.now, self._lane_has_seen[partial.index])

    def fence(self, lanes: Lanes) -> None:
        if self._fenced_at is None:
            self._fenced_at = np.full_like(self._published_at, -1)
        self._fenced_at[self.threads.block_numbers[self.threads.block[lanes.index]]] = self.now

    def atomic(self, lane_numbers: Array, publishes: bool) -> None:
        """A fence and then an atomic publish a block's writes to whichever block runs an atomic later."""
        if self._fenced_at is not None:
            blocks = self.threads.block[lane_numbers]
            self._acquired_at[blocks] = self.now
            if publishes:
                numbers = self.threads.block_numbers[blocks]
                self._published_at[numbers] = self._fenced_at[numbers]

    def sees(self, lane_numbers: Array, other_ids: Array, times: Array, was_atomic: bool) -> Array:
        """Whether each lane comes after what the thread `other_ids` did at `times`."""
        own_ids, per_block = self.threads.ids.take(lane_numbers), self.threads.per_block
        other_block = other_ids // per_block
        other_warp = (other_ids - other_block * per_block) // WARP
        seen_until = self._warp_has_seen.take(lane_numbers // WARP * _MAX_WARPS + other_warp)
        ordered: Array = (other_ids == own_ids) | (other_block == own_ids // per_block) & (times <= seen_until)
        if self._lane_has_seen is not None:
            in_warp = other_ids // WARP == own_ids // WARP
            ordered |= in_warp & (times <= self._lane_has_seen[lane_numbers, other_ids % WARP])
        if self._fenced_at is not None:
            # The atomic that publishes comes after the fence, and is seen along with what it publishes.
            is_published = was_atomic or times <= self._published_at[other_block]
            ordered |= is_published & (times <= self._acquired_at[self.threads.block[lane_numbers]])
        return ordered
