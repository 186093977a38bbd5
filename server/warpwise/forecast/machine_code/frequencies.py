"""How often each stretch of machine code runs, from how often the PTX's basic blocks do.

The assembler unrolls loops, hoists out of them and turns branches into predicates, so an instruction's own origin can
mislead. A stretch takes its count from the instructions that stay where the PTX has them: accesses and branches.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median_low

import numpy as np

from warpwise.domain.profile import Runs
from warpwise.forecast.machine_code.decoding import Operation, Unit
from warpwise.forecast.machine_code.listing import Listing, MachineLoop, Stretch

# PTX opcodes that become one machine instruction for each copy of their block.
_FIXED: Mapping[Unit, tuple[str, ...]] = {
    "load": ("ld", "cp"),
    "shared_load": ("ld",),
    "store": ("st",),
    "shared_store": ("st",),
    "atomic": ("atom", "red"),
    "shuffle": ("shfl",),
    "barrier": ("bar", "barrier"),
}
_MOVABLE: Mapping[Unit, tuple[str, ...]] = dict.fromkeys(("fp32", "fp64"), ("add", "sub", "mul", "fma"))


def frequencies(listing: Listing, runs: Sequence[Runs]) -> dict[Stretch, Runs]:
    """In the order of the code, without the stretches that do not run."""
    counter = _Counter(listing, runs)
    found: dict[Stretch, Runs] = {}
    previous: dict[tuple[MachineLoop, ...], Runs] = defaultdict(Runs)
    for stretch in counter.live:
        counted = counter.count(stretch)
        if counted is not None:
            previous[stretch.loops] = counted
        if not counter.is_remainder(stretch):
            found[stretch] = previous[stretch.loops]
    return {stretch: counted for stretch, counted in found.items() if counted.warps}


class _Counter:
    def __init__(self, listing: Listing, runs: Sequence[Runs]) -> None:
        self._origins = listing.origins
        self._runs = np.array(runs)
        self._kept_headers = {loop.header for stretch in listing.stretches for loop in stretch.loops}
        copies = {origin.blocks[0]: origin.blocks for origin in listing.origins.values() if origin.blocks}
        self._headers = {header: copies.get(header, [header]) for header in self._kept_headers}
        self._own = {stretch: self._own_operations(stretch) for stretch in listing.stretches}
        self._depths = self._choose_loops(listing.stretches, runs)
        self.live = [stretch for stretch in listing.stretches if all(loop in self._depths for loop in stretch.loops)]
        self._copies = Counter((item.origin, item.unit) for stretch in self.live for item in self._own[stretch])
        self._trips_per_round: Counter[int] = Counter()
        for loop, depth in self._depths.items():
            self._trips_per_round[loop.header] += depth

    def count(self, stretch: Stretch) -> Runs | None:
        if stretch.loops and stretch.start == stretch.loops[-1].start:
            header = stretch.loops[-1].header
            return Runs(*(self._runs[self._headers[header]].sum(axis=0) / self._trips_per_round[header]).tolist())
        own, last = self._own[stretch], stretch.operations[-1]
        always = [item for item in own if not item.is_conditional]
        fixed = [self._by_copies(item) for item in always if self._is_in(item, _FIXED)]
        if last.is_conditional and last.unit in ("branch", "end") and self._is_direct(last, stretch):
            fixed.append(self._by_rounds(last, stretch))
        if fixed:
            return self._scaled(*max(fixed, key=self._warps))
        others = [self._by_copies(item) for item in always if self._is_in(item, _MOVABLE)]
        others = others or [self._by_rounds(item, stretch) for item in own if self._is_direct(item, stretch)]
        # An access under a predicate shows only how often the stretch runs at the least.
        at_least = [self._by_copies(item) for item in own if self._is_in(item, _FIXED)]
        at_least += sorted(others, key=self._warps)[len(others) // 2 :][:1]
        return self._scaled(*max(at_least, key=self._warps)) if at_least else None

    def is_remainder(self, stretch: Stretch) -> bool:
        """Whether it only runs the last trips of an unrolled loop, which that loop's count covers."""
        anchors = [item for item in stretch.operations if self._is_anchor(item)]
        return len(anchors) > 1 and not any(map(self._is_anchor, self._own[stretch]))

    def _choose_loops(self, stretches: Sequence[Stretch], runs: Sequence[Runs]) -> dict[MachineLoop, int]:
        """Of each PTX loop's versions, those unrolled furthest that its trips fill, with how far they are unrolled."""
        bodies: dict[tuple[MachineLoop, ...], list[Operation]] = defaultdict(list)
        for stretch in stretches:
            if stretch.loops:
                bodies[stretch.loops] += [item for item in self._own[stretch] if self._is_direct(item, stretch)]
        versions: dict[tuple[int, int], dict[tuple[MachineLoop, ...], int]] = defaultdict(dict)
        for loops, body in bodies.items():
            copies = Counter((item.origin, item.opcode) for item in [*filter(self._is_anchor, body)] or body)
            versions[len(loops), loops[-1].header][loops] = median_low(copies.values()) if copies else 1
        chosen: dict[MachineLoop, int] = {}
        for (_, header), found in sorted(versions.items()):
            depths = {loops[-1]: depth for loops, depth in found.items() if set(loops[:-1]) <= chosen.keys()}
            trips = runs[header].warps / max(runs[header].entries, 1.0)
            filled = [depth for depth in depths.values() if depth <= trips * 1.01]
            best = max(filled, default=min(depths.values(), default=0))
            chosen |= {loop: depth for loop, depth in depths.items() if depth == best}
        return chosen

    def _own_operations(self, stretch: Stretch) -> list[Operation]:
        """Those that have not been moved into or out of a loop, unless that loop was unrolled away."""
        here = stretch.loops[-1].header if stretch.loops else None
        homes = {
            line: next((header for header in reversed(self._origins[line].loops) if header in self._kept_headers), None)
            for line in {item.origin for item in stretch.operations} & self._origins.keys()
        }
        return [item for item in stretch.operations if homes.get(item.origin, -1) == here]

    def _is_direct(self, operation: Operation, stretch: Stretch) -> bool:
        origin = self._origins.get(operation.origin)
        return origin is not None and origin.loops[-1:] == tuple(loop.header for loop in stretch.loops[-1:])

    def _is_in(self, operation: Operation, table: Mapping[Unit, tuple[str, ...]]) -> bool:
        origin = self._origins.get(operation.origin)
        return origin is not None and origin.opcode in table.get(operation.unit, ())

    def _is_anchor(self, operation: Operation) -> bool:
        return self._is_in(operation, _FIXED) or self._is_in(operation, _MOVABLE)

    def _by_copies(self, operation: Operation) -> tuple[int, int]:
        return operation.origin, self._copies[operation.origin, operation.unit]

    def _by_rounds(self, operation: Operation, stretch: Stretch) -> tuple[int, int]:
        return operation.origin, self._trips_per_round[stretch.loops[-1].header] if stretch.loops else 1

    def _warps(self, candidate: tuple[int, int]) -> float:
        line, divisor = candidate
        return float(sum(self._runs[block, 0] for block in self._origins[line].blocks)) / divisor

    def _scaled(self, line: int, divisor: int) -> Runs:
        return Runs(*(self._runs[self._origins[line].blocks].sum(axis=0) / divisor).tolist())
