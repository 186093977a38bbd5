"""Turns a profile and the machine code into the work that each part of a device is given."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from math import prod

from warpwise.domain.device import Device
from warpwise.domain.profile import SECTOR_BYTES, Profile, Site
from warpwise.emulator.threads import WARP
from warpwise.forecast.caches import Misses, Traffic, overflow, traffic_of
from warpwise.forecast.latency import chain_cycles
from warpwise.forecast.machine_code.decoding import Unit
from warpwise.forecast.machine_code.frequencies import frequencies
from warpwise.forecast.machine_code.listing import Listing
from warpwise.forecast.machine_code.origins import Origin
from warpwise.forecast.placement import Placement
from warpwise.forecast.resources import Ledger

# From the atomics probe: about this much consecutive memory is served by one unit of L2.
_SLICE_BYTES = 512
# The share of L2 that writes may fill, and so stay in after the launch has ended.
_KEPT_WRITES = 0.3
_GLOBAL_UNITS = ("load", "store", "atomic", "local_load", "local_store")
_SHARED_UNITS = ("shared_load", "shared_store", "shared_atomic")
_PHASED = {"instructions": "phase_instructions"} | dict.fromkeys(
    ("shared_wavefronts", "load_wavefronts", "store_wavefronts"), "phase_wavefronts"
)
_BITS: Mapping[str, int] = {"tf32": 32, "f64": 256, "s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8, "s4": 4, "u4": 4, "b1": 1}


class Work:
    def __init__(self, listing: Listing, profile: Profile, placement: Placement) -> None:
        self.ledger = Ledger()
        self.profile, self.placement, self.origins = profile, placement, listing.origins
        self.stretches = frequencies(listing, profile.runs)
        self.traffic = traffic_of(profile, placement)
        self.spills: dict[int | None, float] = defaultdict(float)
        """By source line, the accesses to local memory that the PTX does not have."""
        self.issued: dict[tuple[int, Unit, int], float] = defaultdict(float)
        """By line of the PTX, unit and width."""
        for stretch, runs in self.stretches.items():
            for key, copies in Counter((it.origin, it.unit, it.width_bytes) for it in stretch.operations).items():
                self.issued[key] += copies * runs.warps
        self._ptx_lines = {place: line for line, origin in self.origins.items() for place in origin.places}
        self._sites: dict[int, list[Site]] = defaultdict(list)
        for site in profile.sites:
            if site.space != "global":
                self._sites[self._ptx_lines[site.place]].append(site)
        local_bytes = placement.residency.local_bytes * placement.resident_warps * WARP
        self._local_misses = Misses(
            overflow(local_bytes, placement.l1_bytes), overflow(local_bytes * placement.busy_sms, placement.l2_bytes)
        )
        self._add_instructions()
        self._add_tensor_work()
        self._add_shared_memory()
        self._add_global_memory()
        self._add_contention()
        self._add_latency()

    def source_line(self, ptx_line: int) -> int | None:
        origin = self.origins.get(ptx_line)
        return origin.source_line if origin else None

    def _add_instructions(self) -> None:
        device, cycle = self.placement.device, self.placement.sm_cycle_us
        for (ptx_line, unit, width), count in self.issued.items():
            line, origin = self.source_line(ptx_line), self.origins.get(ptx_line)
            amounts = {name: count * each for name, each in _costs(unit, device).items()}
            self.ledger.add(line, cycle, instructions=count, **amounts)
            if unit in ("local_load", "local_store"):
                self._add_local_memory(ptx_line, unit, count, width)
                self.spills[line] += count * (origin is None or "local" not in origin.modifiers)
        self.ledger.add(None, self.placement.cycle_us, blocks=self.placement.blocks)

    def _add_local_memory(self, ptx_line: int, unit: Unit, count: float, width: int) -> None:
        """A spill is not in the PTX, and moves one whole line for each word."""
        placement, line, missed = self.placement, self.source_line(ptx_line), self._local_misses
        seen = [site.transactions for site in self._sites[ptx_line] if site.space == "local"]
        words = count * width / 4
        requests = sum(each.requests for each in seen)
        lines = words * (sum(each.lines for each in seen) / requests if seen else 1)
        sectors = words * (sum(each.sectors for each in seen) / requests if seen else 4)
        self.ledger.add(line, placement.sm_cycle_us, load_wavefronts=words, tag_lines=lines, tag_sectors=sectors)
        self.ledger.add(line, placement.dram_byte_us, dram_rereads=sectors * SECTOR_BYTES * missed.dram)
        if unit == "local_store":
            self._add_writes_to_l2(line, sectors, lines)
        else:
            self._add_reads_from_l2(line, sectors * missed.l2, lines * missed.l2)

    def _add_tensor_work(self) -> None:
        cycle = self.placement.sm_cycle_us / self.placement.device.tensor_fmas_per_sm
        for origin in self.origins.values():
            if origin.opcode.endswith("mma") and (origin.opcode != "wmma" or "mma" in origin.modifiers):
                runs = sum(self.profile.runs[block].warps for block in origin.blocks)
                self.ledger.add(origin.source_line, cycle, tensor=runs * _half_precision_fmas(origin))

    def _add_shared_memory(self) -> None:
        """The assembler joins neighbouring accesses into wide ones, so each machine instruction is counted."""
        sites, cycle = self._sites, self.placement.sm_cycle_us
        for (ptx_line, unit, width), count in self.issued.items():
            requests = sum(site.transactions.requests for site in sites[ptx_line])
            each = sum(site.transactions.wavefronts for site in sites[ptx_line]) / requests if requests else 1.0
            line, count = self.source_line(ptx_line), min(count, requests or count)
            if unit in ("shared_load", "shared_store"):
                wavefronts = count * max(each, width / 8)
                self.ledger.add(line, cycle, shared_wavefronts=wavefronts)
                self._add_own(line, own_wavefronts=wavefronts - count)
            elif unit == "constant" and requests:
                addresses = sum(site.transactions.needed_bytes for site in sites[ptx_line]) / requests / width
                self.ledger.add(line, cycle, constant_requests=count * max(addresses, 1.0))
        for site in (site for group in sites.values() for site in group):
            self._add_replays(site)

    def _add_replays(self, site: Site) -> None:
        counts, cycle = site.transactions, self.placement.sm_cycle_us
        origin = self.origins[self._ptx_lines[site.place]]
        if site.kind == "atomic" and site.is_float:
            self.ledger.add(site.line, cycle, shared_atomic_wavefronts=2 * counts.wavefronts)
            self.ledger.add(site.line, cycle, shared_atomic_retries=counts.turns)
            # A compare-and-swap loop lets one thread through at a time, from all the warps that meet there.
            rivals = (counts.turns / counts.requests / WARP) * (self.placement.residency.warps_per_block - 1)
            self._add_own(site.line, retry_waits=counts.turns * (1 + rivals))
        elif site.kind == "atomic":
            self.ledger.add(site.line, cycle, shared_atomic_wavefronts=counts.wavefronts)
            self.ledger.add(site.line, cycle, shared_atomic_turns=counts.turns)
        elif site.space == "shared" and (
            origin.opcode == "cp" or not any("shared" in each for each in origin.modifiers)
        ):
            # A copy or a generic access, which the machine code does not show to be shared.
            self.ledger.add(site.line, cycle, shared_wavefronts=counts.wavefronts)

    def _add_global_memory(self) -> None:
        written = sum(traffic.dram for site, traffic in self.traffic.items() if site.kind != "load")
        kept = min(_KEPT_WRITES * self.placement.device.l2_bytes / max(written, 1.0), 1.0)
        for site, traffic in self.traffic.items():
            counts = site.transactions
            self.ledger.add(site.line, self.placement.sm_cycle_us, tag_lines=counts.lines, tag_sectors=counts.sectors)
            self._add_own(site.line, own_wavefronts=max(counts.wavefronts, counts.lines / 4) - counts.requests)
            if site.kind == "load":
                self._add_load(site, traffic)
            else:
                self._add_write(site, traffic, kept)

    def _add_load(self, site: Site, traffic: Traffic) -> None:
        counts, placement, sectors = site.transactions, self.placement, traffic.l2 / SECTOR_BYTES
        lines = min(sectors * counts.lines / counts.sectors, sectors)
        self.ledger.add(site.line, placement.sm_cycle_us, load_wavefronts=counts.wavefronts)
        self._add_reads_from_l2(site.line, sectors, lines)
        self.ledger.add(
            site.line,
            placement.dram_byte_us,
            dram_reads=traffic.dram,
            dram_scattered_reads=traffic.scattered,
            dram_rereads=traffic.dram_again,
            dram_shared_rereads=traffic.dram_shared,
        )

    def _add_write(self, site: Site, traffic: Traffic, kept: float) -> None:
        counts, placement, sectors = site.transactions, self.placement, traffic.l2 / SECTOR_BYTES
        sent = sectors / counts.sectors
        self.ledger.add(site.line, placement.sm_cycle_us, store_wavefronts=max(counts.wavefronts, counts.turns))
        if site.kind == "atomic":
            self.ledger.add(site.line, placement.sm_cycle_us, port_store_sectors=sectors)
            self.ledger.add(site.line, placement.l2_cycle_us, l2_atomics=sectors)
        else:
            self._add_writes_to_l2(site.line, sectors, sent * counts.lines)
            self.ledger.add(site.line, placement.l2_cycle_us, l2_partial_stores=sent**2 * counts.partial_sectors)
        self.ledger.add(
            site.line,
            placement.dram_byte_us,
            dram_writes=traffic.dram * (1 - kept),
            dram_first_writes=traffic.dram * kept,
            dram_fills=traffic.unwritten,
            dram_scattered_writes=traffic.scattered,
        )

    def _add_reads_from_l2(self, line: int | None, sectors: float, lines: float) -> None:
        placement = self.placement
        self.ledger.add(line, placement.sm_cycle_us, fill_lines=lines, port_load_sectors=sectors, port_load_lines=lines)
        self.ledger.add(line, placement.l2_cycle_us, l2_load_sectors=sectors, l2_load_lines=lines)
        self._add_own(line, own_misses=sectors)

    def _add_writes_to_l2(self, line: int | None, sectors: float, lines: float) -> None:
        self.ledger.add(line, self.placement.sm_cycle_us, port_store_sectors=sectors, port_store_lines=lines)
        self.ledger.add(line, self.placement.l2_cycle_us, l2_store_sectors=sectors, l2_store_lines=lines)
        self._add_own(line, own_stores=sectors)

    def _add_contention(self) -> None:
        """Atomics on one place queue whichever blocks they come from. Only the most contended buffer counts."""
        atomics = [site for site in self.traffic if site.kind == "atomic"]
        spans = defaultdict(int, {buffer.name: buffer.span_bytes for buffer in self.profile.buffers})
        queues = {site: site.transactions.sector_turns / max(spans[site.name] / _SLICE_BYTES, 1.0) for site in atomics}
        by_buffer = {name: sum(queues[site] for site in atomics if site.name == name) for name in spans}
        for site in atomics:
            if by_buffer[site.name] == max(by_buffer.values()):
                floats = site.is_float * site.transactions.sector_turns / max(spans[site.name] / SECTOR_BYTES, 1.0)
                self.ledger.add(
                    site.line, self.placement.cycle_us, contended_lines=queues[site], contended_floats=floats
                )

    def _add_latency(self) -> None:
        placement, warps = self.placement, self.placement.residency.warps_per_block
        misses = {self._ptx_lines[site.place]: traffic.misses for site, traffic in self.traffic.items()}
        for (name, ptx_line), cycles in chain_cycles(self.stretches, misses, self._local_misses).items():
            self.ledger.add(self.source_line(ptx_line), placement.warp_cycle_us, **{name: cycles})
        for (ptx_line, unit, _), count in self.issued.items():
            if unit == "barrier":
                self._add_own(self.source_line(ptx_line), barrier_waits=count, barrier_arrivals=count * warps)
        if any(unit == "barrier" for _, unit, _ in self.issued):
            self._add_phases()
        self.ledger.add(None, placement.cycle_us * (placement.waves - 1), block_starts=1, warp_starts=warps)

    def _add_phases(self) -> None:
        """Barriers keep a block's warps in step, so none of them works while the others wait for memory."""
        scale = self.placement.warp_cycle_us / self.placement.sm_cycle_us
        for (name, line), amount in list(self.ledger.entries.items()):
            if name in _PHASED:
                self.ledger.add(line, scale, **{_PHASED[name]: amount})

    def _add_own(self, line: int | None, **cycles: float) -> None:
        """Time that each warp spends on its own share of some work."""
        self.ledger.add(line, self.placement.warp_cycle_us / self.placement.residency.warps_per_block, **cycles)


def _costs(unit: Unit, device: Device) -> dict[str, float]:
    """What one warp's instruction asks of an SM, apart from its issue and the memory that it moves."""
    fp32, fp64 = WARP / device.fp32_lanes_per_sm, WARP / device.fp64_lanes_per_sm
    costs: dict[Unit, dict[str, float]] = {
        "logic": {"logic": 1},
        "multiply": {"multiplies": 1},
        "wide_multiply": {"multiplies": 2},
        "fp32": {"fp32": fp32},
        "half": {"fp32": fp32},
        "fp64": {"fp64": fp64},
        "special": {"special": 1},
        "wide_special": {"wide_special": max(fp64 / 2, 1)},
        "shuffle": {"shuffles": 1, "shuffle_requests": 1},
        "match": {"matches": 1},
        "barrier": {"barrier_requests": 1},
    }
    if unit in _GLOBAL_UNITS or unit in _SHARED_UNITS:
        return {"global_requests" if unit in _GLOBAL_UNITS else "shared_requests": 1}
    return costs.get(unit, {})


def _half_precision_fmas(origin: Origin) -> float:
    """A shape is written as `m16n16k16`. Narrower inputs go as much faster as they are narrower."""
    shapes = [each for each in origin.modifiers if each[0] == "m" and each[1:2].isdigit()]
    extents = shapes[0][1:].replace("n", " ").replace("k", " ").split() if shapes else ["0"]
    bits = next((_BITS[each] for each in origin.modifiers if each in _BITS), 16)
    return prod(map(int, extents)) * bits / 16
