"""Faults, costs, slowdowns and the reasons for a missing forecast, each on its line."""

from collections.abc import Iterator

from lsprotocol import types

from warpwise.domain.errors import WarpwiseError
from warpwise.engine import wording
from warpwise.engine.reports import KernelOutline, KernelReport
from warpwise.lsp.documents import Snapshot

_SOURCE = "warpwise"
_Severity = types.DiagnosticSeverity


def diagnostics(snapshot: Snapshot) -> Iterator[types.Diagnostic]:
    if snapshot.outline and snapshot.outline.error and "__global__" in snapshot.text.text:
        yield _no_forecast(snapshot, snapshot.outline.error, 1)
    for kernel in snapshot.kernels:
        report = snapshot.reports.get(kernel.position)
        line = kernel.line if snapshot.defines(kernel) else kernel.lines[0]
        if isinstance(report, WarpwiseError):
            yield _no_forecast(snapshot, report, line)
        elif report:
            yield from finding_diagnostics(snapshot, kernel)
            for slowdown in filter(None, map(wording.slowdown, report.launches)):
                yield _on_line(snapshot, line, f"{kernel.name} is {slowdown}", _Severity.Warning, "slowdown")
        for fault in snapshot.faults.get(kernel.position, ()):
            message = f"With guessed sizes or data, {fault.message}" if fault.guessed else fault.message
            severity = _Severity.Information if fault.guessed else _Severity.Error
            yield _on_line(snapshot, fault.line or kernel.line, message, severity, fault.kind)


def finding_diagnostics(snapshot: Snapshot, kernel: KernelOutline) -> list[types.Diagnostic]:
    report = snapshot.reports.get(kernel.position)
    if not (snapshot.defines(kernel) and isinstance(report, KernelReport)):
        return []
    found = {}
    for launch in report.launches:
        for finding in launch.forecast.findings:
            line = finding.line or launch.site_line or kernel.line
            diagnostic = _on_line(snapshot, line, wording.finding(finding), _Severity.Hint, finding.technique)
            diagnostic.code_description = types.CodeDescription(f"{report.techniques_uri}#{finding.technique}")
            found[line, finding.technique] = diagnostic
    return list(found.values())


def reason(error: WarpwiseError, snapshot: Snapshot) -> str:
    """Without the path if that is this document's."""
    return str(WarpwiseError(error.message, None, error.line) if error.path == snapshot.request.path else error)


def _no_forecast(snapshot: Snapshot, error: WarpwiseError, otherwise_line: int) -> types.Diagnostic:
    is_here = error.path == snapshot.request.path
    line = error.line if is_here and error.line else otherwise_line
    return _on_line(snapshot, line, f"No forecast: {error.message if is_here else error}", _Severity.Information, None)


def _on_line(snapshot: Snapshot, line: int, message: str, severity: _Severity, code: str | None) -> types.Diagnostic:
    return types.Diagnostic(snapshot.text.line_range(line), message, severity, code, source=_SOURCE)
