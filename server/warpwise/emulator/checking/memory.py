"""Memory that checks every access."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from warpwise.domain.launch import TYPE_BYTES
from warpwise.domain.verdict import Fault, FaultKind
from warpwise.emulator.checking.ordering import Ordering
from warpwise.emulator.checking.races import AccessKind, RaceTracker
from warpwise.emulator.instruction import Instruction
from warpwise.emulator.layout import Layout, Region
from warpwise.emulator.machine import Access, Update
from warpwise.emulator.threads import Lanes, Threads
from warpwise.emulator.values import UNSIGNED, Array

_WIDEST_ACCESS = 32
_VERBS: Mapping[AccessKind, str] = {"read": "reads", "write": "writes", "atomic": "atomically updates"}


class FaultError(Exception):
    """Ends a run at its first fault."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Storage:
    """A region's bytes: one copy for the grid, one for each block, or one for each thread."""

    def __init__(self, region: Region, copies: int, initial: bytes | None) -> None:
        self.region = region
        self.size = region.size_bytes or 0
        self.stride = -(-max(self.size, 1) // _WIDEST_ACCESS) * _WIDEST_ACCESS
        self.data = np.zeros(copies * self.stride, np.uint8)
        self.undefined: Array | None = None
        """255 for each byte that holds nothing yet."""
        self.tracker: RaceTracker | None = None
        self.extent = 0
        """Just past the highest byte addressed, in bounds or not."""
        if initial is None:
            self.undefined = np.full_like(self.data, 255)
        else:
            self.data[: len(initial)] = np.frombuffer(initial, np.uint8)

    def name_of(self, offset: int) -> str:
        name, buffer = self.region.name, self.region.buffer
        if buffer:
            return f"`{name}[{offset // TYPE_BYTES[buffer.type] - buffer.offset}]`"
        return f"byte {offset} of " + {"shared": f"shared `{name}`", "local": name}.get(self.region.space, f"`{name}`")

    def describe_size(self) -> str:
        buffer = self.region.buffer
        return f"{buffer.count} elements" if buffer else f"{self.size} bytes"


@dataclass(frozen=True)
class _Part:
    """The lanes of an access that fall in one region."""

    storage: Storage
    chosen: Array | None
    lanes: Array
    index: Array
    """In units of the access's size."""

    def place(self, access: Access, position: int) -> str:
        return self.storage.name_of(int(self.index[position]) * access.size_bytes % self.storage.stride)


def _rows(data: Array, access: Access) -> Array:
    return data.view(access.dtype).reshape(-1, access.elements)


class CheckedMemory:
    def __init__(
        self,
        layout: Layout,
        threads: Threads,
        contents: Mapping[str, Array],
        filler: Mapping[Instruction, int],
        reverses_atomics: bool,
    ):
        """`filler` gives the byte that an instruction finds where CUDA defines none; elsewhere that is 0."""
        self.layout = layout
        self.ordering = Ordering(threads)
        self.undefined_reads: dict[Instruction, Fault] = {}
        self.prints: Counter[bytes] = Counter()
        self.storage: dict[int, Storage] = {}
        self._filler = filler
        self._reverses_atomics = reverses_atomics
        for slot, region in layout.regions.items():
            if region.buffer:
                initial = contents[region.name].tobytes() if region.buffer.fill else None
                self.storage[slot] = Storage(region, 1, initial)
                if region.buffer.role != "in":
                    self._track(self.storage[slot])
            elif region.space not in ("shared", "local"):
                self.storage[slot] = Storage(region, 1, region.initial)

    def begin(self, threads: Threads) -> None:
        self.threads = threads
        self.ordering.begin(threads)
        for slot, region in self.layout.regions.items():
            if region.space == "local":
                self.storage[slot] = Storage(region, threads.width, None)
            elif region.space == "shared":
                self.storage[slot] = Storage(region, len(threads.block_numbers), None)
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
        for part in self._resolve(access, lanes, np.broadcast_to(addresses, lanes.count), "write"):
            storage = part.storage
            if values is not None:
                every = np.broadcast_to(values, (lanes.count, access.elements))
                self._write(access, part, every if part.chosen is None else every[part.chosen])
            else:
                self._check_race(access, part, "write")
            if storage.undefined is not None:
                _rows(storage.undefined, access)[part.index] = 0 if values is not None else ~access.dtype.type(0)

    def update(self, access: Access, lanes: Lanes, addresses: Array, update: Update) -> Array:
        found = np.empty((lanes.count, access.elements), access.dtype)
        as_bits = replace(access, dtype=UNSIGNED[access.dtype.itemsize])
        for part in self._resolve(access, lanes, np.broadcast_to(addresses, lanes.count), "atomic"):
            self._check_race(access, part, "atomic")
            storage = part.storage
            if storage.undefined is not None:
                _rows(storage.data, as_bits)[part.index] = self._read(as_bits, part)
                _rows(storage.undefined, as_bits)[part.index] = 0
            turns = slice(None, None, -1 if self._reverses_atomics else 1)
            chosen = (np.arange(lanes.count) if part.chosen is None else part.chosen)[turns]
            found[chosen] = update(_rows(storage.data, access), part.index[turns], chosen)
        return found

    def undefined(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> int:
        self.undefined_reads.setdefault(instruction, self._describe(instruction, kind, lane, what))
        return self._filler.get(instruction, 0)

    def fault(self, instruction: Instruction, kind: FaultKind, lane: int, what: str) -> None:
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
        storage.tracker = RaceTracker(self.ordering, len(storage.data), defers_reads=storage.region.space == "shared")

    def _resolve(self, access: Access, lanes: Lanes, addresses: Array, kind: AccessKind) -> Iterator[_Part]:
        for region, chosen, offsets in self.layout.locate(addresses, access.is_shared):
            numbers = lanes.index if chosen is None else lanes.index[chosen]
            if region is None or (kind != "read" and region.space in ("const", "param")):
                pointer = "a null pointer" if 0 <= offsets[0] < 1 << 32 and not access.is_shared else "a stray pointer"
                self.fault(access.instruction, "out_of_bounds", numbers[0], f"{_VERBS[kind]} through {pointer}")
                return
            storage = self.storage[region.slot]
            self._check_range(access, storage, numbers, offsets, kind)
            if region.space in ("shared", "local"):
                offsets = (
                    offsets + (self.threads.block[numbers] if region.space == "shared" else numbers) * storage.stride
                )
            elif kind != "read" and storage.tracker is None:
                self._track(storage)
            yield _Part(storage, chosen, numbers, offsets >> access.size_bytes.bit_length() - 1)

    def _check_range(self, access: Access, storage: Storage, lanes: Array, offsets: Array, kind: AccessKind) -> None:
        size = access.size_bytes
        end = int(offsets.max()) + size
        storage.extent = max(storage.extent, end)
        if end > storage.size or offsets.min() < 0:
            first = np.flatnonzero((offsets < 0) | (offsets > storage.size - size))[0]
            outside = offsets[first] if offsets[first] < 0 else max(offsets[first], storage.size)
            what = f"{_VERBS[kind]} {storage.name_of(outside)}, outside its {storage.describe_size()}"
            self.fault(access.instruction, "out_of_bounds", lanes[first], what)
        if np.bitwise_or.reduce(offsets) % size:
            first = np.flatnonzero(offsets % size)[0]
            what = f"{_VERBS[kind]} {size} bytes at {storage.name_of(offsets[first])}, which is not aligned to {size}"
            self.fault(access.instruction, "misaligned", lanes[first], what)

    def _read(self, access: Access, part: _Part) -> Array:
        values: Array = _rows(part.storage.data, access).take(part.index, axis=0)
        if part.storage.undefined is None:
            return values
        undefined = _rows(part.storage.undefined, access).take(part.index, axis=0)
        if not undefined.any():
            return values
        first = int(undefined.any(axis=1).argmax())
        what = f"reads {part.place(access, first)} before anything is written there"
        byte = self.undefined(access.instruction, "uninitialized", part.lanes[first], what)
        filled: Array = (
            values & ~undefined | np.full(access.dtype.itemsize, byte, np.uint8).view(access.dtype) & undefined
        )
        return filled

    def _write(self, access: Access, part: _Part, values: Array) -> None:
        storage = part.storage
        rows = _rows(storage.data, access)
        if storage.tracker is None:
            rows[part.index] = values
            return
        changes = rows.take(part.index, axis=0) != values
        if storage.undefined is not None:
            changes |= _rows(storage.undefined, access).take(part.index, axis=0) != 0
        self._check_race(access, part, "write", changes.any(axis=1))
        rows[part.index] = values
        overwritten = rows.take(part.index, axis=0) != values
        if overwritten.any() and not access.is_atomic:
            first = int(overwritten.any(axis=1).argmax())
            winner = self.threads.describe(self.threads.ids[part.lanes[part.index == part.index[first]][-1]])
            what = f"and {winner} write different values to {part.place(access, first)} at once"
            self.fault(access.instruction, "race", part.lanes[first], what)

    def _check_race(self, access: Access, part: _Part, kind: AccessKind, changes: Array | None = None) -> None:
        tracker = part.storage.tracker
        if tracker is not None:
            index = np.broadcast_to(part.index, part.lanes.shape)
            counted_as: AccessKind = "atomic" if access.is_atomic else kind
            if race := tracker.access(counted_as, access.instruction, part.lanes, index, access.size_bytes, changes):
                other = f"{self.threads.describe(race.other_thread)} {_VERBS[race.other_kind]} it"
                where = f" on line {race.other_site.line}" if race.other_site.line else ""
                place = part.place(access, race.position if len(part.index) > 1 else 0)
                what = f"{_VERBS[kind]} {place} and {other}{where}, with nothing to order the two"
                self.fault(access.instruction, "race", part.lanes[race.position], what)
        if access.is_atomic:
            self.ordering.atomic(part.lanes)
