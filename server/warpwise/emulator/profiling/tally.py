"""Adds up each memory instruction's transactions and footprint."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from warpwise.domain.profile import SECTOR_BYTES, AccessKind, Novelty, Site, Transactions
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.layout import Region
from warpwise.emulator.machine import Access
from warpwise.emulator.profiling.footprints import Footprint
from warpwise.emulator.profiling.plan import Plan
from warpwise.emulator.profiling.transactions import Splitter
from warpwise.emulator.profiling.weights import Weights
from warpwise.emulator.threads import WARP, Lanes
from warpwise.emulator.values import Array, is_float

_WORD = 4
_SECTORS = Transactions._fields.index("sectors")


class _Key(NamedTuple):
    instruction: Instruction
    region: Region
    kind: AccessKind
    size_bytes: int


class Tally:
    def __init__(self, weights: Weights, plan: Plan) -> None:
        self._weights = weights
        self._plan = plan
        self._splitter = Splitter()
        self._totals: dict[_Key, Array] = defaultdict(lambda: np.zeros(len(Transactions._fields)))
        self._merged: dict[_Key, float] = defaultdict(float)
        self._footprints: dict[tuple[Region, bool], Footprint] = defaultdict(lambda: Footprint(weights))
        self._last_store: tuple[Region, Array] | None = None

    def add(self, access: Access, region: Region, lanes: Lanes, offsets: Array, kind: AccessKind) -> None:
        key = _Key(access.instruction, region, kind, access.size_bytes)
        by_warp = self._split(access, region, lanes, offsets, kind)
        totals = (self._weights.of_warp * self._weights.repeats) @ by_warp
        self._totals[key] += totals
        if region.space == "global":
            footprint = self._footprints[region, kind == "load"]
            footprint.add(key, lanes.index, offsets, access.size_bytes, by_warp[:, _SECTORS])
            self._merged[key] += totals[_SECTORS] * self._repeated_share(region, lanes, offsets, kind)

    def summary(self) -> tuple[tuple[Site, ...], dict[Region, float]]:
        """The sites, and for each region the most that a block loads in one pass."""
        novelties: dict[object, Novelty] = {}
        pass_bytes = {}
        for (region, is_load), footprint in self._footprints.items():
            found, most_in_a_pass = footprint.study()
            novelties |= found
            if is_load:
                pass_bytes[region] = most_in_a_pass
        return tuple(self._site(key, novelties.get(key, Novelty())) for key in self._totals), pass_bytes

    def _split(self, access: Access, region: Region, lanes: Lanes, offsets: Array, kind: AccessKind) -> Array:
        if region.space == "local":
            # The hardware interleaves the lanes' local memories, a word at a time.
            places = (offsets // _WORD * WARP + lanes.pick(self._weights.threads.lane_in_warp)) * _WORD
            return self._splitter.split(places, _WORD, lanes, True, kind)
        if region.space == "shared" and access.instruction.opcode == "wmma" and len(offsets) % WARP == 0:
            # The emulator gives neighbouring lanes the halves of a row. The hardware reads eight rows at a time.
            offsets = offsets.reshape(-1, WARP // 2, 2).swapaxes(1, 2).ravel()
        return self._splitter.split(offsets, access.size_bytes, lanes, region.space == "global", kind)

    def _repeated_share(self, region: Region, lanes: Lanes, offsets: Array, kind: AccessKind) -> float:
        """For a store straight after another, the share of the lanes that stay in their sectors."""
        last, self._last_store = self._last_store, (region, lanes.spread(offsets)) if kind == "store" else None
        if kind != "store" or last is None or last[0] is not region:
            return 0.0
        return float(np.mean((lanes.pick(last[1]) ^ offsets) < SECTOR_BYTES))

    def _site(self, key: _Key, novelty: Novelty) -> Site:
        instruction, region, kind, size_bytes = key
        totals = Transactions(*self._totals[key].tolist())
        has_floats = any(map(is_float, instruction.modifiers))
        merged = self._merged[key]
        if instruction.opcode == "wmma":
            totals, merged = _whole_rows(totals), 0.0
        if kind == "atomic" and not has_floats and instruction not in self._plan.gathers:
            totals = _aggregated(totals)
        place = self._plan.places[instruction]
        return Site(
            place, instruction.line, kind, region.space, region.name, size_bytes, has_floats, totals, novelty, merged
        )


def _whole_rows(totals: Transactions) -> Transactions:
    """The emulator moves a matrix in interleaved pieces, where the hardware moves each sector once."""
    pieces = max(totals.sectors * SECTOR_BYTES / totals.needed_bytes, 1.0)
    return totals._replace(sectors=totals.sectors / pieces, lines=totals.lines / pieces, partial_sectors=0.0)


def _aggregated(totals: Transactions) -> Transactions:
    """The assembler has one lane act for the warp in an integer atomic on an address that all its lanes share."""
    has_one_address = totals.needed_bytes <= totals.requests * 8
    return totals._replace(turns=totals.requests, sector_turns=totals.requests) if has_one_address else totals
