"""Reports as inlay hints and code lenses."""

from collections.abc import Iterator

from lsprotocol import types

from warpwise.domain.errors import WarpwiseError
from warpwise.engine import wording
from warpwise.engine.reports import KernelOutline, LaunchReport
from warpwise.lsp import commands
from warpwise.lsp.diagnostics import is_typing_mistake, reason
from warpwise.lsp.documents import spans
from warpwise.lsp.snapshots import Snapshot

_STALE = " (stale)"


def touches(kernel: KernelOutline, lines: types.Range) -> bool:
    first, last = lines.start.line + 1, lines.end.line + 1
    return any(start <= last and first <= end for start, end in spans(kernel))


def inlay_hints(snapshot: Snapshot, lines: types.Range) -> list[types.InlayHint]:
    fresh = [
        (snapshot.hint_line(kernel), launch, "")
        for kernel in snapshot.kernels
        if touches(kernel, lines) and (launch := snapshot.shown_launch(kernel))
    ]
    stale = [(each.hint_line, each.launch, _STALE) for each in snapshot.stale.values()]
    return [
        _hint(snapshot, line, launch, mark)
        for line, launch, mark in sorted(fresh + stale, key=lambda each: each[0])
        if lines.start.line < line <= lines.end.line + 1
    ]


def _hint(snapshot: Snapshot, line: int, launch: LaunchReport, mark: str) -> types.InlayHint:
    facts = (wording.headline(launch, snapshot.request), wording.sizes(launch), mark and "before your last edits")
    position, tooltip = snapshot.text.line_range(line).end, " · ".join(filter(None, facts))
    return types.InlayHint(position, wording.short_time(launch) + mark, tooltip=tooltip, padding_left=True)


def code_lenses(snapshot: Snapshot, has_gpu: bool, is_extended: bool) -> Iterator[types.CodeLens]:
    for kernel in snapshot.kernels:
        for title, name in _lens_titles(snapshot, kernel, has_gpu, is_extended):
            where = snapshot.text.line_range(kernel.lines[0])
            yield types.CodeLens(where, commands.command(title, name, snapshot, kernel))
    listed = {snapshot.key_of(kernel) for kernel in snapshot.kernels}
    for key, hidden in snapshot.stale.items():
        if key not in listed:
            title, target = wording.headline(hidden.launch, snapshot.request), {"uri": snapshot.uri, "kernel": key[0]}
            explain = types.Command(title + _STALE, commands.EXPLAIN, arguments=[target])
            yield types.CodeLens(snapshot.text.line_range(hidden.lens_line), explain)


def _lens_titles(
    snapshot: Snapshot, kernel: KernelOutline, has_gpu: bool, is_extended: bool
) -> Iterator[tuple[str, str]]:
    report, stale = snapshot.report_of(kernel), snapshot.stale.get(snapshot.key_of(kernel))
    if isinstance(report, WarpwiseError) and not (stale and is_typing_mistake(report, snapshot)):
        yield f"No forecast: {reason(report, snapshot)}", commands.EXPLAIN
    elif stale:
        yield wording.headline(stale.launch, snapshot.request) + _STALE, commands.EXPLAIN
    elif launch := snapshot.shown_launch(kernel):
        yield wording.headline(launch, snapshot.request), commands.SHOW_REPORT if is_extended else commands.EXPLAIN
        yield "Optimize", commands.OPTIMIZE
        if has_gpu:
            yield "Benchmark", commands.BENCHMARK
        if launch.size:
            can_set = is_extended and not wording.is_from_spec(launch)
            yield wording.sizes(launch), commands.SET_WORKLOAD if can_set else commands.EXPLAIN
