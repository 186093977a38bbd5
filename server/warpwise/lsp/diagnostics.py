"""Faults, costs, slowdowns and the reasons for a missing forecast, each on its line."""

from collections.abc import Iterator

from lsprotocol import types

from warpwise.domain.errors import CompileError, WarpwiseError
from warpwise.engine import wording
from warpwise.engine.reports import KernelOutline, KernelReport
from warpwise.lsp.files import sendable
from warpwise.lsp.snapshots import HalfTypedError, Snapshot

SOURCE = "warpwise"
_Severity = types.DiagnosticSeverity


def diagnostics(snapshot: Snapshot) -> list[types.Diagnostic]:
    """One mistake may be the reason for several kernels, and is listed once."""
    return list({(each.range.start.line, each.message): each for each in _diagnostics(snapshot)}.values())


def _diagnostics(snapshot: Snapshot) -> Iterator[types.Diagnostic]:
    if snapshot.outline and snapshot.outline.error and "__global__" in snapshot.text.text:
        yield from _no_forecast(snapshot, snapshot.outline.error, 1)
    for kernel in snapshot.kernels:
        result, line = snapshot.results.get(kernel.position), snapshot.name_line(kernel)
        if result is None:
            continue
        if isinstance(result.report, WarpwiseError):
            yield from _no_forecast(snapshot, result.report, line)
            continue
        yield from finding_diagnostics(snapshot, kernel)
        for slowdown in filter(None, map(wording.slowdown, result.report.launches)):
            yield _on_line(snapshot, line, f"{kernel.name} is {slowdown}", _Severity.Warning, "slowdown")
        for fault in result.faults or ():
            message = f"With guessed sizes or data, {fault.message}" if fault.guessed else fault.message
            severity = _Severity.Information if fault.guessed else _Severity.Error
            # A failing launch has the line of its site, which may be in another file.
            is_here = fault.kind != "launch" or fault.line in kernel.launch_lines
            yield _on_line(snapshot, (is_here and fault.line) or line, message, severity, fault.kind)


def finding_diagnostics(snapshot: Snapshot, kernel: KernelOutline) -> list[types.Diagnostic]:
    report = snapshot.report_of(kernel)
    if not (snapshot.defines(kernel) and isinstance(report, KernelReport)):
        return []
    found = {}
    for launch in report.launches:
        site_line = launch.site_line if snapshot.is_at(launch.site_path) else None
        for finding in launch.forecast.findings:
            line = finding.line or site_line or kernel.line
            diagnostic = _on_line(snapshot, line, wording.finding(finding), _Severity.Hint, finding.technique)
            diagnostic.code_description = types.CodeDescription(f"{report.techniques_uri}#{finding.technique}")
            found[line, finding.technique] = diagnostic
    return list(found.values())


def reason(error: WarpwiseError, snapshot: Snapshot) -> str:
    """Without the path if that is this document's."""
    return sendable(str(WarpwiseError(error.message, None, error.line) if snapshot.is_at(error.path) else error))


def is_typing_mistake(error: WarpwiseError, snapshot: Snapshot) -> bool:
    """Broken C++ in a text that is being edited, which clangd reports better."""
    is_syntax = snapshot.outline is not None and str(snapshot.outline.error) == str(error) and error.line is not None
    is_broken = isinstance(error, CompileError) or (is_syntax and snapshot.is_at(error.path))
    return isinstance(error, HalfTypedError) or (is_broken and snapshot.is_being_typed)


def _no_forecast(snapshot: Snapshot, error: WarpwiseError, otherwise_line: int) -> Iterator[types.Diagnostic]:
    is_here = snapshot.is_at(error.path)
    line = error.line if is_here and error.line else otherwise_line
    message = "; ".join(filter(None, (error.message if is_here else str(error), wording.remedy(error))))
    if not is_typing_mistake(error, snapshot):
        is_in_comment = snapshot.text.line(line).lstrip().lstrip("/").lstrip().startswith("warpwise:")
        severity = _Severity.Warning if is_in_comment else _Severity.Information
        yield _on_line(snapshot, line, f"No forecast: {message}", severity, None)


def _on_line(snapshot: Snapshot, line: int, message: str, severity: _Severity, code: str | None) -> types.Diagnostic:
    return types.Diagnostic(snapshot.text.line_range(line), sendable(message), severity, code, source=SOURCE)
