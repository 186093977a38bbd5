"""How much of each access misses L1, and how much of that reaches DRAM."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import exp

from warpwise.domain.profile import LINE_BYTES, SECTOR_BYTES, BufferTraffic, Profile, Site
from warpwise.forecast.placement import Placement


@dataclass(frozen=True)
class Misses:
    """The chances that a request has to wait, be it for its own miss or for a neighbour's."""

    l2: float = 0.0
    dram: float = 0.0
    other_blocks: float = 0.0
    """For data that another running block is fetching from DRAM."""
    dram_sectors: float = 0.0
    """How many a request fetches."""


@dataclass(frozen=True)
class Traffic:
    """One site's, in bytes over the launch."""

    l2: float = 0.0
    dram: float = 0.0
    """On first touch."""
    scattered: float = 0.0
    """What else lies in the 256 bytes around those, and is not touched at about the same time."""
    dram_again: float = 0.0
    """Read again after L2 has lost it."""
    dram_shared: float = 0.0
    """Read by several blocks from a buffer too large for L2, which helps only while they run together."""
    unwritten: float = 0.0
    """Of the sectors written, those with bytes that no block writes, so that DRAM must supply them."""
    misses: Misses = field(default_factory=Misses)


def traffic_of(profile: Profile, placement: Placement) -> dict[Site, Traffic]:
    groups: dict[tuple[str, bool], list[Site]] = defaultdict(list)
    for site in profile.sites:
        if site.space == "global":
            groups[site.name, site.kind == "load"].append(site)
    buffers = {buffer.name: buffer for buffer in profile.buffers}
    caches = _Caches(profile, placement, groups)
    found: dict[Site, Traffic] = {}
    for (name, is_load), sites in groups.items():
        # A variable with an initialiser is no buffer of the launch. Every block sees the same few bytes of it.
        per_block = round(sum(site.novelty.to_block for site in sites) / placement.blocks)
        buffer = buffers.get(name) or BufferTraffic(name, per_block, per_block, per_block, is_gathered=False)
        found |= caches.loads(buffer, sites) if is_load else caches.writes(buffer, sites, (name, True) in groups)
    return found


def overflow(needed_bytes: float, capacity_bytes: float) -> float:
    """The share of a cyclic working set that a cache loses. Uneven sets and schedules blur the edge."""
    ratio = (needed_bytes / capacity_bytes) ** 3
    return ratio / (1 + ratio)


class _Caches:
    def __init__(self, profile: Profile, placement: Placement, groups: dict[tuple[str, bool], list[Site]]) -> None:
        self._placement = placement
        loads = [sites for (_, is_load), sites in groups.items() if is_load]
        most = max((site.transactions.requests for sites in loads for site in sites), default=0.0)
        busy = [[site.transactions for site in sites if site.transactions.requests > most / 8] for sites in loads]
        widest = [max((each.lines / each.requests for each in sites), default=0.0) for sites in busy]
        lines = sum(count / _warps_sharing(sites) for count, sites in zip(widest, loads, strict=True))
        self._lost_between_trips = overflow(lines * LINE_BYTES * placement.resident_warps, placement.l1_bytes)
        in_sm = sum(min(each.pass_bytes * placement.resident_blocks, each.span_bytes) for each in profile.buffers)
        in_device = sum(min(each.pass_bytes * placement.running_blocks, each.span_bytes) for each in profile.buffers)
        self._lost_between_passes = overflow(in_sm, placement.l1_bytes)
        self._l2_lost_between_passes = overflow(in_device, placement.l2_bytes)

    def loads(self, buffer: BufferTraffic, sites: Sequence[Site]) -> dict[Site, Traffic]:
        placement, span = self._placement, max(buffer.span_bytes, SECTOR_BYTES)
        by_blocks = max(sum(site.novelty.to_block for site in sites), 1.0)
        # Blocks that follow each other on an SM share what fits in its L1.
        beyond_first = max(1 - placement.busy_sms * span / by_blocks, 0.0)
        missed = 1 - beyond_first * min(placement.l1_bytes / span, 1.0)
        first = _first_share(buffer, sum(site.novelty.to_block_bursts for site in sites))
        beyond_l2 = missed * (1 - first) * max(1 - placement.l2_bytes / span, 0.0)
        lost_soon = self._lost_between_trips * overflow(span, placement.l1_bytes)
        lost_later = self._lost_between_passes * overflow(span, placement.l1_bytes / 2)
        found = {}
        for site in sites:
            novelty, asked = site.novelty, site.transactions.sectors * SECTOR_BYTES
            later = max(novelty.to_pass - novelty.to_block, 0.0) * lost_later
            l2 = novelty.to_block * missed + later + max(asked - novelty.to_pass, 0.0) * lost_soon
            again = later * self._l2_lost_between_passes + buffer.is_gathered * beyond_l2 * novelty.to_block_bursts
            in_step = 1.0 if buffer.is_gathered else _warps_sharing([site])
            running = 0.0 if buffer.is_gathered else placement.running_blocks / placement.blocks
            from_dram = (first * novelty.to_block + again) * in_step
            found[site] = Traffic(
                l2=l2,
                dram=first * novelty.to_block_bursts,
                scattered=_scattered(site, first + buffer.is_gathered * beyond_l2, buffer, sites),
                dram_again=again,
                dram_shared=0.0 if buffer.is_gathered else beyond_l2 * novelty.to_block,
                misses=Misses(
                    l2=_chance(site, l2 + (in_step - 1) * novelty.to_block * missed),
                    dram=_chance(site, from_dram),
                    other_blocks=_chance(site, novelty.to_block * in_step) * max(running - first, 0.0),
                    dram_sectors=from_dram / SECTOR_BYTES / site.transactions.requests,
                ),
            )
        return found

    def writes(self, buffer: BufferTraffic, sites: Sequence[Site], is_loaded_too: bool) -> dict[Site, Traffic]:
        by_blocks = sum(site.novelty.to_block for site in sites)
        first = _first_share(buffer, by_blocks)
        beyond_l2 = (1 - first) * max(1 - self._placement.l2_bytes / max(buffer.span_bytes, 1), 0.0)
        exact = sum(site.novelty.to_block_exact for site in sites)
        has_holes = not is_loaded_too and exact < 0.9 * first * by_blocks
        found = {}
        for site in sites:
            written = (first + buffer.is_gathered * beyond_l2) * site.novelty.to_block
            sectors = site.transactions.sector_turns if site.kind == "atomic" else site.transactions.sectors
            found[site] = Traffic(
                l2=(sectors - site.merged_sectors) * SECTOR_BYTES,
                dram=written,
                scattered=_scattered(site, first + buffer.is_gathered * beyond_l2, buffer, sites),
                unwritten=written * (has_holes or (site.kind == "atomic" and not is_loaded_too)),
            )
        return found


def _warps_sharing(sites: Sequence[Site]) -> float:
    """Warps that share data run roughly in step, so all of them wait for the first one's miss."""
    by_blocks = sum(site.novelty.to_pass for site in sites)
    return max(sum(site.novelty.to_warp for site in sites) / by_blocks, 1.0) if by_blocks else 1.0


def _chance(site: Site, missed_bytes: float) -> float:
    counts = site.transactions
    return min(missed_bytes / SECTOR_BYTES / counts.requests * min(counts.phases / counts.sectors, 1.0), 1.0)


def _first_share(buffer: BufferTraffic, bytes_by_blocks: float) -> float:
    """Of the bytes that are new to their blocks, the share that is new to the device."""
    cover = max(bytes_by_blocks, 1.0) / max(buffer.span_bytes, SECTOR_BYTES)
    return (1 - exp(-cover)) / cover if buffer.is_gathered else min(1 / cover, 1.0)


def _scattered(site: Site, share: float, buffer: BufferTraffic, sites: Sequence[Site]) -> float:
    """Neighbouring blocks fill the gaps that a block leaves, unless the buffer is touched thinly or at random."""
    thinness = max(1 - sum(each.novelty.to_block for each in sites) / max(buffer.span_bytes, 1), 0.0)
    gaps = max(site.novelty.to_block_pages - site.novelty.to_block_bursts, 0.0)
    return share * gaps * (1.0 if buffer.is_gathered else thinness)
