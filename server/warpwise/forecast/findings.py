"""The costs that a known technique addresses, where they are a real part of the time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from warpwise.domain.forecast import Finding
from warpwise.domain.kernel import CompiledKernel
from warpwise.domain.launch import Launch
from warpwise.domain.profile import LINE_BYTES, SECTOR_BYTES, Site
from warpwise.emulator.threads import WARP
from warpwise.forecast.demands import Work
from warpwise.forecast.resources import DEMANDS

_WORTH_SAYING = 0.1
_NEGLIGIBLE_US = 1.0
_WASTEFUL = 1.9
_FEW_WARPS = 0.25
_DRAM = tuple(name for name, demand in DEMANDS.items() if demand.pipe == "dram")
_CACHES = (
    *(name for name, demand in DEMANDS.items() if demand.limit in ("l1", "l2")),
    *("l2_waits", "dram_waits", "wide_dram_waits", "own_wavefronts", "own_misses", "own_stores"),
)
_BANKS = ("shared_wavefronts", "phase_wavefronts", "own_wavefronts")
_ISSUE = ("instructions", "logic", "multiplies", "stalls", "short_waits", "phase_instructions")
_DOUBLES = ("fp64", "wide_special")
_CONTENTION = ("contended_lines", "contended_floats", "shared_atomic_retries", "retry_waits")


@dataclass(frozen=True)
class Evidence:
    kernel: CompiledKernel
    launch: Launch
    work: Work
    shares: Mapping[tuple[str, int | None], float]
    """Of the time, by demand and line."""
    time_us: float
    saved_if_spread: float
    """The share of the time that would go if the same work filled the device."""

    def share(self, line: int | None, demands: Iterable[str]) -> float:
        return sum(self.shares.get((name, line), 0.0) for name in demands)

    def sites(self, is_wanted: Callable[[Site], bool]) -> dict[int | None, list[Site]]:
        by_line = defaultdict(list)
        for site in filter(is_wanted, self.work.profile.sites):
            by_line[site.line].append(site)
        return by_line


def findings_of(evidence: Evidence) -> tuple[Finding, ...]:
    kinds = (_uncoalesced, _bank_conflicts, _doubles, _contention, _divergence, _spills, _too_few_blocks)
    found = [finding for kind in kinds for finding in _worth_saying(list(kind(evidence)))]
    found = [finding for finding in found if finding.share * evidence.time_us > _NEGLIGIBLE_US]
    return tuple(sorted(found, key=lambda finding: -finding.share))


def _worth_saying(findings: list[Finding]) -> list[Finding]:
    """A cost that is spread thinly over many lines is shown once, at the worst of them."""
    total = sum(finding.share for finding in findings)
    large = [finding for finding in findings if finding.share > _WORTH_SAYING]
    if large or total <= _WORTH_SAYING:
        return large
    return [replace(max(findings, key=lambda finding: finding.share), share=total)]


def _uncoalesced(evidence: Evidence) -> Iterator[Finding]:
    def needed(site: Site) -> float:
        return max(site.transactions.needed_bytes / SECTOR_BYTES, site.transactions.requests)

    for line, sites in evidence.sites(lambda site: site.space == "global" and site.kind != "atomic").items():
        worst = max(sites, key=lambda site: site.transactions.sectors - needed(site))
        counts = worst.transactions
        if counts.sectors > max(_WASTEFUL * needed(worst), needed(worst) + 2 * counts.requests):
            waste = 1 - sum(map(needed, sites)) / sum(site.transactions.sectors for site in sites)
            share = waste * evidence.share(line, _CACHES) + _unused(evidence.work, worst) * evidence.share(line, _DRAM)
            touched, enough = (round(each / counts.requests) for each in (counts.sectors, needed(worst)))
            message = f"each warp touches {touched} sectors of `{worst.name}` where {enough} would do"
            yield Finding("coalesce_access", line, message, share)


def _unused(work: Work, site: Site) -> float:
    """The share of the buffer's DRAM traffic that no thread asks for."""
    group = [other for other in work.traffic if (other.name, other.kind) == (site.name, site.kind)]
    moved = sum(work.traffic[other].dram for other in group)
    return max(1 - sum(other.novelty.to_block_exact for other in group) / max(moved, 1.0), 0.0)


def _bank_conflicts(evidence: Evidence) -> Iterator[Finding]:
    def needed(site: Site) -> float:
        counts = site.transactions
        return max(counts.needed_bytes / LINE_BYTES, counts.requests * max(site.size_bytes / 8, 1))

    for line, sites in evidence.sites(lambda site: site.space == "shared" and site.kind != "atomic").items():
        worst = max(sites, key=lambda site: site.transactions.wavefronts - needed(site))
        counts = worst.transactions
        if counts.wavefronts > _WASTEFUL * needed(worst):
            waste = 1 - sum(map(needed, sites)) / sum(site.transactions.wavefronts for site in sites)
            passes, enough = (round(each / counts.requests) for each in (counts.wavefronts, needed(worst)))
            message = f"bank conflicts make each warp take {passes} passes over `{worst.name}` where {enough} would do"
            yield Finding("pad_shared", line, message, waste * evidence.share(line, _BANKS))


def _doubles(evidence: Evidence) -> Iterator[Finding]:
    """Doubles are taken to be meant in a kernel that has a buffer of them."""
    if any(buffer.type == "double" for buffer in evidence.launch.buffers.values()):
        return
    work, warps = evidence.work, evidence.launch.blocks * evidence.work.placement.residency.warps_per_block
    issued: dict[int | None, float] = defaultdict(float)
    doubles: dict[int | None, float] = defaultdict(float)
    for (ptx_line, _, _), count in work.issued.items():
        issued[work.source_line(ptx_line)] += count
        if ptx_line in work.origins and "f64" in work.origins[ptx_line].modifiers:
            doubles[work.source_line(ptx_line)] += count
    for line, count in doubles.items():
        share = evidence.share(line, _DOUBLES) + count / issued[line] * evidence.share(line, _ISSUE)
        message = (
            f"each thread runs {max(round(count / warps), 1):,} instructions for doubles here, and no buffer holds any"
        )
        yield Finding("single_precision", line, message, share)


def _contention(evidence: Evidence) -> Iterator[Finding]:
    spans = {buffer.name: buffer.span_bytes for buffer in evidence.work.profile.buffers}
    for line, sites in evidence.sites(lambda site: site.kind == "atomic").items():
        worst = max(sites, key=lambda site: site.transactions.turns)
        counts, share = worst.transactions, evidence.share(line, _CONTENTION)
        if worst.name in spans:
            updates = round(sum(site.transactions.sector_turns for site in sites if site.name == worst.name))
            places = max(spans[worst.name] // worst.size_bytes, 1)
            message = f"{updates:,} atomic updates queue for {places:,} element{'s' * (places > 1)} of `{worst.name}`"
            yield Finding("privatize_atomics", line, message, share)
        elif counts.turns > _WASTEFUL * counts.requests:
            message = (
                f"{round(counts.turns / counts.requests)} lanes of each warp queue for one element of `{worst.name}`"
            )
            yield Finding("privatize_atomics", line, message, share)


def _divergence(evidence: Evidence) -> Iterator[Finding]:
    work, launch = evidence.work, evidence.launch
    lanes = launch.threads_per_block / work.placement.residency.warps_per_block
    warps: dict[int | None, float] = defaultdict(float)
    threads: dict[int | None, float] = defaultdict(float)
    for origin in work.origins.values():
        for block in origin.blocks:
            warps[origin.source_line] += work.profile.runs[block].warps
            threads[origin.source_line] += work.profile.runs[block].threads
    for line, count in warps.items():
        if count and _WASTEFUL * threads[line] < count * lanes:
            active = threads[line] / count
            share = (1 - active / lanes) * evidence.share(line, (*_ISSUE, *_DOUBLES, "fp32", "special"))
            message = f"the lanes of a warp diverge, so on average {max(round(active), 1)} of its {WARP} run this line"
            yield Finding("remove_divergence", line, message, share)


def _spills(evidence: Evidence) -> Iterator[Finding]:
    work, kernel = evidence.work, evidence.kernel
    accesses: dict[int | None, float] = defaultdict(float)
    for (ptx_line, unit, _), count in work.issued.items():
        accesses[work.source_line(ptx_line)] += count * (unit in ("load", "store", "local_load", "local_store"))
    share = sum(
        count / accesses[line] * evidence.share(line, (*_CACHES, "dram_rereads")) for line, count in work.spills.items()
    )
    if kernel.spill_bytes:
        message = f"each thread spills {kernel.spill_bytes} bytes that do not fit in its {kernel.registers} registers"
        yield Finding("launch_bounds", max(work.spills, key=work.spills.__getitem__, default=None), message, share)


def _too_few_blocks(evidence: Evidence) -> Iterator[Finding]:
    placement = evidence.work.placement
    sms, blocks = placement.device.sm_count, f"{placement.blocks:,} block{'s' * (placement.blocks > 1)}"
    if placement.blocks < sms:
        message = f"the launch has {blocks}, so {sms - placement.blocks} of the {sms} SMs stay idle"
    elif placement.occupancy < _FEW_WARPS and placement.resident_blocks < placement.residency.blocks:
        message = f"the launch has {blocks}, so an SM has at most {placement.resident_warps} warps to hide latency with"
    else:
        return
    yield Finding("expose_parallelism", None, message, evidence.saved_if_spread)
