"""What is known of a document's kernels from its earlier versions."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from warpwise.domain.errors import WarpwiseError, WorkerError
from warpwise.engine.reports import KernelOutline, KernelReport, LaunchReport
from warpwise.lsp.snapshots import HalfTypedError, KernelKey, LastGood, Result, Snapshot
from warpwise.lsp.text import Text

# More than one, since a mistake that is typed and then mended comes back to an earlier state.
_VERSIONS_KEPT = 4


class Memory:
    def __init__(self) -> None:
        self.choices: dict[KernelKey, int] = {}
        self._results: dict[KernelKey, dict[str, tuple[KernelOutline, Result]]] = {}
        self._last_good: dict[KernelKey, tuple[Text, LastGood]] = {}

    def forget(self, key: KernelKey | None = None) -> None:
        """For when something other than the text has changed. Without a key, it has for every kernel."""
        self._results = {each: known for each, known in self._results.items() if key not in (None, each)}

    def restore(self, snapshot: Snapshot) -> None:
        """Gives a snapshot that has just got its outline all that still holds, and the rest as stale."""
        listed = {snapshot.key_of(kernel): kernel for kernel in snapshot.kernels}
        if not (snapshot.outline and (snapshot.outline.error or snapshot.is_half_typed(snapshot.request.path))):
            self._results = {key: each for key, each in self._results.items() if key in listed}
            self._last_good = {key: each for key, each in self._last_good.items() if key in listed}
        mapping_from = cache(snapshot.text.line_mapping)
        for key, (text, good) in self._last_good.items():
            if kernel := listed.get(key):
                snapshot.stale[key] = LastGood(good.launch, kernel.lines[0], snapshot.hint_line(kernel))
            elif hint_line := mapping_from(text)(good.hint_line):
                snapshot.stale[key] = LastGood(good.launch, mapping_from(text)(good.lens_line) or hint_line, hint_line)
        for key, kernel in listed.items():
            if known := self._results.get(key, {}).get(kernel.fingerprint):
                self.record(snapshot, kernel, _moved(*known, kernel, snapshot))

    def record(self, snapshot: Snapshot, kernel: KernelOutline, result: Result) -> None:
        key = snapshot.key_of(kernel)
        snapshot.results[kernel.position] = result
        if not isinstance(result.report, WorkerError):
            others = [each for each in self._results.get(key, {}).items() if each[0] != kernel.fingerprint]
            self._results[key] = dict([*others[1 - _VERSIONS_KEPT :], (kernel.fingerprint, (kernel, result))])
        launch, error = snapshot.shown_launch(kernel), snapshot.outline and snapshot.outline.error
        good = snapshot.stale[key].launch if key in snapshot.stale else None
        if launch and good and error and good.site_line and not launch.site_line:
            # The mistake hides the launch, so this forecast is for one that was made up.
            snapshot.results[kernel.position] = Result(error)
        elif launch and good and snapshot.is_half_typed(good.site_path) and _rests_on_less(launch, good):
            snapshot.results[kernel.position] = Result(
                HalfTypedError("a syntax error hides its launch", good.site_path)
            )
        elif launch:
            self._last_good[key] = snapshot.text, LastGood(launch, kernel.lines[0], snapshot.hint_line(kernel))
            snapshot.stale.pop(key, None)


def _rests_on_less(new: LaunchReport, old: LaunchReport) -> bool:
    """The launch that the old one was for has gone, or more of its values are assumed."""
    before, after = (sum(origin == "assumed" for _, origin in each.values.values()) for each in (old, new))
    return bool(old.site_line) and (not new.site_line or new.site_path != old.site_path or after > before)


def _moved(old: KernelOutline, result: Result, new: KernelOutline, snapshot: Snapshot) -> Result:
    if old.anchors == new.anchors:
        return result

    def shifted(line: int) -> int:
        part = max(bisect_right(old.anchors, line) - 1, 0)
        return line + new.anchors[part] - old.anchors[part]

    report = result.report
    if isinstance(report, WarpwiseError):
        line = report.line and (shifted(report.line) if snapshot.is_at(report.path) else report.line)
        return Result(type(report)(report.message, report.path, line))
    in_kernel = shifted if snapshot.defines(new) else int
    launches = tuple(
        _moved_launch(each, in_kernel, shifted if snapshot.is_at(each.site_path) else int) for each in report.launches
    )
    has_sentences = any(each.forecast.doubts or each.forecast.notes for each in launches)
    # A fault's message names lines, so a kernel that has one is checked again.
    faults = None if result.faults else result.faults
    return Result(KernelReport(launches, report.techniques_uri), faults, result.applies, has_sentences)


def _moved_launch(launch: LaunchReport, in_kernel: Callable[[int], int], at_site: Callable[[int], int]) -> LaunchReport:
    forecast = replace(
        launch.forecast,
        costliest_lines=tuple((in_kernel(line), share) for line, share in launch.forecast.costliest_lines),
        findings=tuple(replace(each, line=each.line and in_kernel(each.line)) for each in launch.forecast.findings),
    )
    return replace(launch, forecast=forecast, site_line=launch.site_line and at_site(launch.site_line))
