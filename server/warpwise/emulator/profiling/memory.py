"""Memory that counts accesses, and holds only the values that steer the kernel."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from warpwise.domain.launch import TYPE_BYTES, Buffer
from warpwise.domain.profile import BufferTraffic, Count
from warpwise.domain.verdict import Fault, FaultKind
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.layout import Layout, Region
from warpwise.emulator.machine import Access, Update
from warpwise.emulator.profiling.dataflow import Dataflow, address_registers
from warpwise.emulator.profiling.footprints import Footprint
from warpwise.emulator.profiling.synthetic import synthetic_bytes
from warpwise.emulator.profiling.transactions import global_transactions, shared_wavefronts
from warpwise.emulator.profiling.weights import Weights
from warpwise.emulator.threads import Lanes
from warpwise.emulator.values import Array

_GLOBAL_COUNTS: dict[str, tuple[Count, Count, Count]] = {
    "load": ("load_requests", "load_sectors", "load_lines"),
    "store": ("store_requests", "store_sectors", "store_lines"),
    "atomic": ("atomic_requests", "atomic_sectors", "atomic_lines"),
}


@dataclass
class _Use:
    loads: Footprint
    stores: Footprint
    start: int
    end: int
    is_gathered: bool = False


class CountingMemory:
    def __init__(self, layout: Layout, weights: Weights, dataflow: Dataflow) -> None:
        self.layout = layout
        self.counts: dict[Instruction, dict[Count, float]] = defaultdict(lambda: defaultdict(float))
        self.stray_access: Fault | None = None
        self._weights = weights
        self._dataflow = dataflow
        self._uses: dict[Region, _Use] = {}
        self._contents: dict[Region, Array] = {}

    def load(self, access: Access, lanes: Lanes, addresses: Array) -> Array:
        return self._access(access, lanes, addresses, "load")

    def store(self, access: Access, lanes: Lanes, addresses: Array, values: Array | None) -> None:
        if values is not None:
            self._access(access, lanes, addresses, "store", values)

    def update(self, access: Access, lanes: Lanes, addresses: Array, update: Update) -> Array:
        return self._access(access, lanes, addresses, "atomic")

    def undefined(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> int:
        return 0

    def fault(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> None:
        """Skipped trips make threads seem absent, so faults are left to the check."""

    def synchronize_warps(self, lanes: Lanes, members: Array) -> None:
        """Costs nothing worth counting."""

    def fence(self, lanes: Lanes) -> None:
        """Costs nothing worth counting."""

    def printed(self, lanes: Lanes, format_address: int) -> None:
        """Costs nothing worth counting."""

    def traffic(self) -> tuple[BufferTraffic, ...]:
        return tuple(
            BufferTraffic(
                region.name,
                use.end - use.start,
                use.end,
                use.loads.total_bytes(),
                use.stores.total_bytes(),
                use.is_gathered,
            )
            for region, use in self._uses.items()
        )

    def _access(self, access: Access, lanes: Lanes, addresses: Array, kind: str, stored: Array | None = None) -> Array:
        steers = access.instruction in self._dataflow.steering
        loaded = np.zeros((1, access.size_bytes), np.uint8)
        for region, chosen, offsets in self.layout.locate(addresses, access.is_shared):
            if region is None:
                continue
            part = lanes if chosen is None else _subset(lanes, chosen)
            self._count(access, region, part, offsets, kind)
            if steers and stored is not None:
                self._write(region, part, offsets, stored if chosen is None or len(stored) == 1 else stored[chosen])
            elif steers and chosen is None:
                loaded = self._read(region, part, offsets, access.size_bytes)
            elif steers:
                loaded = np.broadcast_to(loaded, (lanes.count, access.size_bytes)).copy()
                loaded[chosen] = self._read(region, part, offsets, access.size_bytes)
        return np.ascontiguousarray(loaded).view(access.dtype)

    def _count(self, access: Access, region: Region, lanes: Lanes, offsets: Array, kind: str) -> None:
        if region.space == "param":
            return
        counts, weights = self.counts[access.instruction], self._weights.of_warp * self._weights.repeats
        requests = float(weights @ (lanes.warps != 0))
        if region.space == "shared":
            counts["shared_requests"] += requests
            passes = shared_wavefronts(offsets, access.size_bytes, lanes, broadcasts=kind != "atomic")
            counts["shared_atomic_turns" if kind == "atomic" else "shared_wavefronts"] += float(weights @ passes)
        elif region.space == "global":
            sectors, lines, needed = global_transactions(offsets, access.size_bytes, lanes)
            names = (*_GLOBAL_COUNTS[kind], "needed_sectors")
            for name, amount in zip(
                names, (requests, weights @ sectors, weights @ lines, weights @ needed), strict=True
            ):
                counts[name] += float(amount)
        else:
            counts["local_requests" if region.space == "local" else "constant_requests"] += requests
        if region.buffer:
            self._note_use(access, region, region.buffer, lanes, offsets, kind)

    def _note_use(
        self, access: Access, region: Region, buffer: Buffer, lanes: Lanes, offsets: Array, kind: str
    ) -> None:
        start, end = int(offsets.min()), int(offsets.max()) + access.size_bytes
        if region not in self._uses:
            self._uses[region] = _Use(Footprint(self._weights), Footprint(self._weights), start, end)
        use = self._uses[region]
        use.start, use.end = min(use.start, start), max(use.end, end)
        (use.loads if kind == "load" else use.stores).add(lanes.index, offsets, access.size_bytes)
        registers = address_registers(access.instruction)
        is_gathered = not self._dataflow.loaded.isdisjoint(registers)
        use.is_gathered |= is_gathered
        is_outside = region.size_bytes is not None and (start < 0 or end > region.size_bytes)
        if is_outside and not is_gathered and not self._weights.stale and self.stray_access is None:
            element = (start if start < 0 else end - 1) // TYPE_BYTES[buffer.type] - buffer.offset
            lane = lanes.index[offsets.argmin() if start < 0 else offsets.argmax()]
            what = f"addresses `{buffer.name}[{element}]`, outside its {buffer.count} elements"
            self.stray_access = Fault("out_of_bounds", f"{self._describe(lane)} {what}", access.instruction.line)

    def _describe(self, lane: int) -> str:
        threads = self._weights.threads
        return threads.describe(
            int(threads.block_numbers[threads.block[lane]]) * threads.per_block + threads.rank[lane]
        )

    def _places(self, region: Region, lanes: Lanes, offsets: Array, size_bytes: int) -> tuple[Array, Array]:
        """The region's bytes, and a row of places in them for each lane. A stray offset wraps round."""
        threads, size = self._weights.threads, max(region.size_bytes or 0, 1)
        copy = {"shared": threads.block, "local": threads.lane}.get(region.space, np.zeros(1, np.int64))
        if region not in self._contents:
            self._contents[region] = np.zeros((int(copy[-1]) + 1) * size, np.uint8)
            self._contents[region][: len(region.initial or b"")] = np.frombuffer(region.initial or b"", np.uint8)
        return self._contents[region], (lanes.pick(copy) * size)[:, None] + (
            offsets[:, None] + np.arange(size_bytes)
        ) % size

    def _read(self, region: Region, lanes: Lanes, offsets: Array, size_bytes: int) -> Array:
        if region.buffer:
            return synthetic_bytes(region, region.buffer, offsets, size_bytes)
        contents, places = self._places(region, lanes, offsets, size_bytes)
        return np.asarray(contents[places])

    def _write(self, region: Region, lanes: Lanes, offsets: Array, values: Array) -> None:
        if region.space in ("shared", "local"):
            rows = np.ascontiguousarray(values).view(np.uint8)
            contents, places = self._places(region, lanes, np.broadcast_to(offsets, lanes.count), rows.shape[1])
            contents[places] = rows


def _subset(lanes: Lanes, chosen: Array) -> Lanes:
    mask = np.zeros_like(lanes.mask)
    mask[lanes.index[chosen]] = True
    return Lanes(mask)
