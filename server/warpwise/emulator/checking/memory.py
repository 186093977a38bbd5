"""Memory that checks every access."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from warpwise.domain.verdict import Fault, FaultKind
from warpwise.emulator.checking.ordering import Ordering
from warpwise.emulator.checking.races import AccessKind, Changes, RaceTracker
from warpwise.emulator.checking.storage import Storage, put_rows
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.layout import SHARED_SLOT_BITS, SLOT_BITS, Layout
from warpwise.emulator.machine import Access, Update
from warpwise.emulator.threads import Lanes, Threads
from warpwise.emulator.values import UNSIGNED, Array

_Bounds = tuple[int, int]
_VERBS: Mapping[AccessKind, str] = {
    "read": "reads",
    "write": "writes",
    "atomic": "atomically updates",
    "atomic_read": "atomically reads",
}


class FaultError(Exception):
    """Ends a run at its first fault."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


@dataclass(slots=True)
class _Part:
    """The lanes of an access that fall in one region."""

    storage: Storage
    chosen: Array | None
    lanes: Array
    index: Array
    """In units of the access's size."""

    def place(self, access: Access, position: int) -> str:
        return self.storage.name_of(int(self.index[position]) * access.size_bytes % self.storage.stride)


class CheckedMemory:
    def __init__(
        self,
        layout: Layout,
        threads: Threads,
        contents: Mapping[str, Array],
        filler: Mapping[Instruction, int],
        reverses_atomics: bool,
        undefined: Mapping[str, Array] | None = None,
    ):
        """`filler` gives the byte that an instruction finds where CUDA defines none; elsewhere that is 0.

        After earlier launches, every buffer has its `contents`, and `undefined` marks the bytes that hold nothing yet.
        """
        self.layout = layout
        self.ordering = Ordering(threads)
        self.undefined_reads: dict[Instruction, Fault] = {}
        self.prints: Counter[bytes] = Counter()
        self.storage: dict[int, Storage] = {}
        self.culprits: tuple[Instruction, ...] = ()
        self._filler = filler
        self._reverses_atomics = reverses_atomics
        for slot, region in layout.regions.items():
            if region.buffer:
                has_contents = region.buffer.fill or undefined is not None
                self.storage[slot] = Storage(region, contents[region.name].tobytes() if has_contents else None)
                if undefined and region.name in undefined:
                    self.storage[slot].mark_undefined(undefined[region.name])
                if region.buffer.role != "in":
                    self._track(self.storage[slot])
            elif region.space not in ("shared", "local"):
                self.storage[slot] = Storage(region, region.initial)

    def begin(self, threads: Threads) -> None:
        self.threads = threads
        self.ordering.begin(threads)
        for slot, region in self.layout.regions.items():
            if region.space == "local":
                self.storage[slot] = Storage(region, None, threads.lane)
            elif region.space == "shared":
                self.storage[slot] = Storage(region, None, threads.block)
                self._track(self.storage[slot])

    def load(self, access: Access, lanes: Lanes, addresses: Array) -> Array:
        loaded = None
        for part in self._resolve(access, lanes, addresses, "read"):
            self._check_race(access, part, "read")
            values = self._read(access, part)
            if part.chosen is None:
                return values
            loaded = np.empty((lanes.count, access.elements), access.dtype) if loaded is None else loaded
            loaded[part.chosen] = values
        assert loaded is not None
        return loaded

    def store(self, access: Access, lanes: Lanes, addresses: Array, values: Array | None) -> None:
        for part in self._resolve(access, lanes, _for_each_lane(addresses, lanes.count), "write"):
            if values is not None:
                every = _for_each_lane(values, lanes.count)
                self._write(access, part, every if part.chosen is None else every[part.chosen])
                continue
            self._check_race(access, part, "write")
            if (undefined := part.storage.rows(access)[1]) is not None:
                undefined[part.index] = ~access.dtype.type(0)

    def update(self, access: Access, lanes: Lanes, addresses: Array, update: Update) -> Array:
        found = np.empty((lanes.count, access.elements), access.dtype)
        for part in self._resolve(access, lanes, _for_each_lane(addresses, lanes.count), "atomic"):
            self._check_race(access, part, "atomic")
            rows, undefined = part.storage.rows(access)
            if undefined is not None and np.count_nonzero(undefined.take(part.index, axis=0)):
                self._define(access, part)
            turns = slice(None, None, -1 if self._reverses_atomics else 1)
            chosen = (np.arange(lanes.count) if part.chosen is None else part.chosen)[turns]
            found[chosen] = update(rows, part.index[turns], chosen)
        return found

    def undefined(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> int:
        self.undefined_reads.setdefault(instruction, self._describe(instruction, kind, lane, what))
        return self._filler.get(instruction, 0)

    def fault(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> NoReturn:
        self.culprits = (instruction, *self.culprits)
        raise FaultError(self._describe(instruction, kind, lane, what))

    def synchronize_block(self, arrived: Lanes, whole_block: bool, whole_batch: bool) -> None:
        self.ordering.block_barrier(arrived, whole_block)
        for storage in self.storage.values():
            if whole_batch and storage.tracker and storage.region.space == "shared":
                storage.tracker.forget()

    def synchronize_warps(self, lanes: Lanes, members: Array) -> None:
        self.ordering.warp_barrier(lanes, members)

    def fence(self, lanes: Lanes) -> None:
        self.ordering.fence(lanes)

    def printed(self, lanes: Lanes, format_address: int) -> None:
        for region, _, offsets in self.layout.locate(np.array([format_address]), is_shared=False):
            text = self.storage[region.slot].data[offsets[0] :].tobytes() if region else b""
            self.prints[text.partition(b"\0")[0]] += lanes.count

    def _describe(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> Fault:
        return Fault(kind, f"{self.threads.describe(self.threads.ids[lane])} {what}", instruction.line)

    def _track(self, storage: Storage) -> None:
        storage.tracker = RaceTracker(self.ordering, len(storage.data), defers=storage.region.space == "shared")

    def _resolve(self, access: Access, lanes: Lanes, addresses: Array, kind: AccessKind) -> list[_Part]:
        if access.releases:
            self.fence(lanes)
        bits = SHARED_SLOT_BITS if access.is_shared else SLOT_BITS
        lowest, highest = _bounds(addresses)
        if lowest >> bits == highest >> bits:
            return [self._part(access, kind, lanes.index, addresses, None, (lowest, highest))]
        slots = addresses >> bits
        parts = []
        for slot in np.unique(slots):
            chosen = np.flatnonzero(slots == slot)
            inside = addresses[chosen]
            parts.append(self._part(access, kind, lanes.index[chosen], inside, chosen, _bounds(inside)))
        return parts

    def _part(
        self, access: Access, kind: AccessKind, lanes: Array, addresses: Array, chosen: Array | None, bounds: _Bounds
    ) -> _Part:
        bits, size = SHARED_SLOT_BITS if access.is_shared else SLOT_BITS, access.size_bytes
        lowest, highest = bounds
        storage = self.storage.get(lowest >> bits)
        if storage is None or (kind != "read" and storage.region.space in ("const", "param")):
            pointer = "a null pointer" if 0 <= lowest < 1 << 32 and not access.is_shared else "a stray pointer"
            what = f"{_VERBS[kind]} through {pointer}"
            self.fault(access.instruction, "out_of_bounds", lanes[0], what)
        base = storage.region.base(bits)
        offsets = addresses - base
        end = highest - base + size
        storage.extent = max(storage.extent, end)
        if lowest < base or end > storage.size:
            self._out_of_bounds(access, storage, lanes, offsets, kind)
        if size > 1 and (lowest if lowest == highest else np.bitwise_or.reduce(offsets)) % size:
            first = np.flatnonzero(offsets % size)[0]
            what = f"{_VERBS[kind]} {size} bytes at {storage.name_of(offsets[first])}, which is not aligned to {size}"
            self.fault(access.instruction, "misaligned", lanes[first], what)
        if storage.starts is not None:
            offsets = offsets + (storage.starts if len(lanes) == len(storage.starts) else storage.starts.take(lanes))
        if kind != "read" and storage.tracker is None and storage.region.space != "local":
            self._track(storage)
        offsets >>= size.bit_length() - 1
        return _Part(storage, chosen, lanes, offsets)

    def _out_of_bounds(self, access: Access, storage: Storage, lanes: Array, offsets: Array, kind: AccessKind) -> None:
        first = np.flatnonzero((offsets < 0) | (offsets > storage.size - access.size_bytes))[0]
        outside = offsets[first] if offsets[first] < 0 else max(offsets[first], storage.size)
        what = f"{_VERBS[kind]} {storage.name_of(outside)}, outside its {storage.describe_size()}"
        self.fault(access.instruction, "out_of_bounds", lanes[first], what)

    def _read(self, access: Access, part: _Part) -> Array:
        rows, undefined_rows = part.storage.rows(access)
        values: Array = rows.take(part.index, axis=0)
        if undefined_rows is None:
            return values
        undefined = undefined_rows.take(part.index, axis=0)
        if not np.count_nonzero(undefined):
            return values
        first = int(undefined.any(axis=1).argmax())
        what = f"reads {part.place(access, first)} before anything is written there"
        byte = self.undefined(access.instruction, "uninitialized", part.lanes[first], what)
        filled: Array = (
            values & ~undefined | np.full(access.dtype.itemsize, byte, np.uint8).view(access.dtype) & undefined
        )
        return filled

    def _define(self, access: Access, part: _Part) -> None:
        """Puts the filler in the undefined bytes that an atomic update is about to read."""
        as_bits = replace(access, dtype=UNSIGNED[access.dtype.itemsize])
        rows, undefined = part.storage.rows(as_bits)
        assert undefined is not None
        rows[part.index] = self._read(as_bits, part)
        undefined[part.index] = 0

    def _write(self, access: Access, part: _Part, values: Array) -> None:
        rows, undefined = part.storage.rows(access)

        def changes(positions: Array) -> Array:
            index = part.index[positions]
            differs = rows[index] != values[positions]
            return np.asarray((differs if undefined is None else differs | (undefined[index] != 0)).any(axis=1))

        self._check_race(access, part, "write", changes)
        put_rows(rows, part.index, values)
        if undefined is not None:
            put_rows(undefined, part.index, np.zeros((1, access.elements), access.dtype))
        if part.storage.tracker is None or access.is_atomic:
            return
        overwritten = rows.take(part.index, axis=0) != values
        if np.count_nonzero(overwritten):
            first = int(overwritten.any(axis=1).argmax())
            winner = self.threads.describe(self.threads.ids[part.lanes[part.index == part.index[first]][-1]])
            what = f"and {winner} write different values to {part.place(access, first)} at once"
            self.fault(access.instruction, "race", part.lanes[first], what)

    def _check_race(self, access: Access, part: _Part, kind: AccessKind, changes: Changes | None = None) -> None:
        tracker = part.storage.tracker
        if tracker is not None:
            index = _for_each_lane(part.index, len(part.lanes))
            counted_as: AccessKind = kind if not access.is_atomic else "atomic_read" if kind == "read" else "atomic"
            if race := tracker.access(counted_as, access.instruction, part.lanes, index, access.size_bytes, changes):
                other = f"{self.threads.describe(race.other_thread)} {_VERBS[race.other_kind]} it"
                where = f" on line {race.other_site.line}" if race.other_site.line else ""
                place = part.place(access, race.position if len(part.index) > 1 else 0)
                what = f"{_VERBS[kind]} {place} and {other}{where}, with nothing to order the two"
                self.culprits = (race.other_site,)
                self.fault(access.instruction, "race", part.lanes[race.position], what)
        if access.is_atomic:
            self.ordering.atomic(part.lanes, publishes=kind != "read")


def _bounds(addresses: Array) -> _Bounds:
    # On short arrays, `argmin` takes a third of the time that `min` does.
    return addresses.item(addresses.argmin()), addresses.item(addresses.argmax())


def _for_each_lane(values: Array, count: int) -> Array:
    return values if len(values) == count else values.repeat(count, axis=0)
