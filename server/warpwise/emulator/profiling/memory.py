"""Memory that counts accesses, and holds only the values that steer the kernel."""

from dataclasses import dataclass

import numpy as np

from warpwise.domain.launch import TYPE_BYTES, Buffer
from warpwise.domain.profile import AccessKind, BufferTraffic, Site
from warpwise.domain.verdict import Fault, FaultKind
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.layout import Layout, Region
from warpwise.emulator.machine import Access, Update
from warpwise.emulator.profiling.plan import Plan
from warpwise.emulator.profiling.synthetic import synthetic_bytes
from warpwise.emulator.profiling.tally import Tally
from warpwise.emulator.profiling.weights import Weights
from warpwise.emulator.threads import Lanes
from warpwise.emulator.values import Array

_MOST_ECHOES = 16
_ECHO_STEP = 7919


@dataclass
class _Extent:
    start: int
    end: int
    is_gathered: bool = False


class CountingMemory:
    def __init__(self, layout: Layout, weights: Weights, plan: Plan) -> None:
        self.layout = layout
        self.stray_access: Fault | None = None
        self.steering_buffers: set[str] = set()
        self._weights = weights
        self._plan = plan
        self._tally = Tally(weights, plan)
        self._extents: dict[Region, _Extent] = {}
        self._contents: dict[Region, Array] = {}

    def load(self, access: Access, lanes: Lanes, addresses: Array) -> Array:
        return self._access(access, lanes, addresses, "load")

    def store(self, access: Access, lanes: Lanes, addresses: Array, values: Array | None) -> None:
        if values is not None:
            self._access(access, lanes, addresses, "store", values)

    def update(self, access: Access, lanes: Lanes, addresses: Array, update: Update) -> Array:
        found = self._access(access, lanes, addresses, "atomic")
        (region, chosen, offsets), *_ = self.layout.locate(addresses, access.is_shared)
        # A compare-and-swap is taken to succeed, since the sample's lanes are not its real rivals.
        is_seen = access.instruction in self._plan.dataflow.steering and "cas" not in access.instruction.modifiers
        if not is_seen or region is None or chosen is not None:
            return found
        offsets = np.broadcast_to(offsets, lanes.count)
        if region.space == "shared" and region.size_bytes:
            return self._update_shared(access, region, lanes, offsets, update)
        _, firsts, cells = np.unique(offsets, return_index=True, return_inverse=True)
        return update(np.broadcast_to(found, (lanes.count, access.elements))[firsts], cells, np.arange(lanes.count))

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

    def traffic(self) -> tuple[tuple[Site, ...], tuple[BufferTraffic, ...]]:
        sites, pass_bytes = self._tally.summary()
        buffers = tuple(
            BufferTraffic(region.name, each.end - each.start, each.end, pass_bytes.get(region, 0.0), each.is_gathered)
            for region, each in self._extents.items()
        )
        return sites, buffers

    def _access(
        self, access: Access, lanes: Lanes, addresses: Array, kind: AccessKind, stored: Array | None = None
    ) -> Array:
        steers = access.instruction in self._plan.dataflow.steering
        loaded = np.zeros((1, access.size_bytes), np.uint8)
        for region, chosen, offsets in self.layout.locate(addresses, access.is_shared):
            if region is None:
                continue
            part = lanes if chosen is None else _subset(lanes, chosen)
            if region.space != "param":
                self._tally.add(access, region, part, offsets, kind)
            if region.buffer:
                self._note_extent(access, region, region.buffer, part, offsets)
            if steers and stored is not None:
                self._write(region, part, offsets, stored if chosen is None or len(stored) == 1 else stored[chosen])
            elif steers and chosen is None:
                loaded = self._read(region, part, offsets, access.size_bytes)
            elif steers:
                loaded = np.broadcast_to(loaded, (lanes.count, access.size_bytes)).copy()
                loaded[chosen] = self._read(region, part, offsets, access.size_bytes)
        return np.ascontiguousarray(loaded).view(access.dtype)

    def _note_extent(self, access: Access, region: Region, buffer: Buffer, lanes: Lanes, offsets: Array) -> None:
        start, end = int(offsets.min()), int(offsets.max()) + access.size_bytes
        extent = self._extents.setdefault(region, _Extent(start, end))
        extent.start, extent.end = min(extent.start, start), max(extent.end, end)
        is_gathered = access.instruction in self._plan.gathers
        extent.is_gathered |= is_gathered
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
            self.steering_buffers.add(region.name)
            return synthetic_bytes(region, region.buffer, offsets, size_bytes)
        contents, places = self._places(region, lanes, offsets, size_bytes)
        return np.asarray(contents[places])

    def _update_shared(self, access: Access, region: Region, lanes: Lanes, offsets: Array, update: Update) -> Array:
        contents, places = self._places(region, lanes, offsets, access.size_bytes)
        _, firsts, cells = np.unique(places[:, 0], return_index=True, return_inverse=True)
        rows = np.ascontiguousarray(contents[places[firsts]]).view(access.dtype)
        found = update(rows, cells, np.arange(lanes.count))
        contents[places[firsts]] = rows.view(np.uint8)
        # The trips that this one stands for would have reached other cells, which later code may test for zero.
        span = int(np.ptp(offsets)) + access.size_bytes
        for echo in range(1, min(int(self._weights.repeats.max()), _MOST_ECHOES)):
            moved = offsets.min() + (offsets[firsts] + echo * _ECHO_STEP * access.size_bytes) % span
            contents.put(places[firsts] + (moved - offsets[firsts])[:, None], rows.view(np.uint8), mode="wrap")
        return found

    def _write(self, region: Region, lanes: Lanes, offsets: Array, values: Array) -> None:
        if region.space in ("shared", "local"):
            rows = np.ascontiguousarray(values).view(np.uint8)
            contents, places = self._places(region, lanes, np.broadcast_to(offsets, lanes.count), rows.shape[1])
            contents[places] = rows


def _subset(lanes: Lanes, chosen: Array) -> Lanes:
    mask = np.zeros_like(lanes.mask)
    mask[lanes.index[chosen]] = True
    return Lanes(mask)
