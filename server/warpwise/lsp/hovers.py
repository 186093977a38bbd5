"""A kernel's forecast explained, in Markdown or in plain text."""

import json
import re
from collections.abc import Iterator
from typing import Literal
from urllib.parse import quote

from warpwise.domain.errors import WarpwiseError
from warpwise.engine import wording
from warpwise.engine.reports import KernelOutline, KernelReport, LaunchReport
from warpwise.lsp.commands import SELECT_LAUNCH
from warpwise.lsp.diagnostics import reason
from warpwise.lsp.files import sendable
from warpwise.lsp.snapshots import Snapshot

Style = Literal["plain", "markdown", "links"]
"""`links` is Markdown in which a link may run one of our commands."""
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~$]")
_LAUNCHES_LISTED = 12


def is_explained_at(kernel: KernelOutline, line: int, snapshot: Snapshot) -> bool:
    """Its signature and its launches. The body is left to clangd."""
    last = snapshot.text.at_byte(kernel.body_byte).line + 1 if snapshot.defines(kernel) else 0
    return kernel.lines[0] <= line <= last or line in kernel.launch_lines


def explanation(snapshot: Snapshot, kernel: KernelOutline, style: Style, line: int | None = None) -> str:
    """On a launch's line it is about that launch, and elsewhere about the one that the hint shows."""
    report, shown = snapshot.report_of(kernel), snapshot.shown_launch(kernel)
    if isinstance(report, WarpwiseError):
        facts = [("Reason", reason(report, snapshot)), ("Remedy", wording.remedy(report) or "")]
        return _section(f"No forecast for {kernel.name}", [each for each in facts if each[1]], style)
    if report is None or shown is None:
        return ""
    here = [each for each in report.launches if each.site_line == line and snapshot.is_at(each.site_path)]
    launch = shown if shown in here or not here else here[0]
    title = f"{launch.instance}: {wording.headline(launch, snapshot.request)}"
    section = _section(title, list(wording.explanation(launch, snapshot.request)), style)
    if len(report.launches) == 1:
        return section
    return "\n".join([section, "", *_launch_list(snapshot, kernel, report, shown, style)])


def _launch_list(
    snapshot: Snapshot, kernel: KernelOutline, report: KernelReport, shown: LaunchReport, style: Style
) -> Iterator[str]:
    how = "Pick one" if style == "links" else "A code action picks one"
    yield f"It has {len(report.launches)} launches. {how} for the hint:"
    for launch in report.launches[:_LAUNCHES_LISTED]:
        name = wording.launch_name(launch, snapshot.request)
        name = sendable(name) if style == "plain" else _escape(name)
        if style == "links" and launch is not shown:
            arguments = json.dumps([snapshot.target(kernel) | {"launch": launch.ordinal + 1}])
            name = f"[{name}](command:{SELECT_LAUNCH}?{quote(arguments, safe='')})"
        yield f"- {name}: {wording.short_time(launch)}{' (shown)' * (launch is shown)}"


def _section(title: str, facts: list[tuple[str, str]], style: Style) -> str:
    if style == "plain":
        return sendable("\n".join([title, *(f"{label}: {text}" for label, text in facts)]))
    return "\n".join([f"**{_escape(title)}**", "", *(f"- {_escape(f'{label}: {text}')}" for label, text in facts)])


def _escape(text: str) -> str:
    """Text between backticks stays code, where nothing is markup. All other markup is made literal."""
    pieces = " ".join(sendable(text).split()).split("`")
    if len(pieces) % 2 == 0 or not all(pieces[1:-1]):
        pieces = ["`".join(pieces)]
    return "`".join(piece if at % 2 else _MARKDOWN_SYNTAX.sub(_literal, piece) for at, piece in enumerate(pieces))


def _literal(found: re.Match[str]) -> str:
    """An underscore inside a word is no markup, and names read better without the backslash."""
    before, after = found.string[: found.start()][-1:], found.string[found.end() :][:1]
    return found[0] if found[0] == "_" and before.isalnum() and after.isalnum() else f"\\{found[0]}"
