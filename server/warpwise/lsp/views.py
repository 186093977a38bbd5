"""Reports as the protocol shows them: hints, lenses, hovers and code actions."""

import re
from collections.abc import Iterator

from lsprotocol import types

from warpwise.domain.errors import WarpwiseError
from warpwise.engine import wording
from warpwise.engine.reports import KernelOutline, KernelReport, LaunchReport
from warpwise.lsp.diagnostics import finding_diagnostics, reason
from warpwise.lsp.documents import Documents, Snapshot

OPTIMIZE, BENCHMARK, EXPLAIN = "warpwise.optimize", "warpwise.benchmark", "warpwise.explain"
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~$]")
_LAUNCHES_IN_HOVER = 4


def main_launch(report: KernelReport) -> LaunchReport:
    """The one that takes longest."""
    return max(report.launches, key=lambda launch: launch.forecast.time_us)


def touches(kernel: KernelOutline, lines: types.Range) -> bool:
    first, last = lines.start.line + 1, lines.end.line + 1
    spans = (kernel.lines, *((line, line) for line in kernel.launch_lines))
    return any(start <= last and first <= end for start, end in spans)


def inlay_hints(snapshot: Snapshot, lines: types.Range) -> Iterator[types.InlayHint]:
    for kernel in snapshot.kernels:
        report, position = snapshot.reports.get(kernel.position), _hint_position(snapshot, kernel)
        if isinstance(report, KernelReport) and lines.start.line <= position.line <= lines.end.line:
            launch = main_launch(report)
            tooltip = f"{wording.headline(launch, snapshot.request)} · {wording.sizes(launch)}".rstrip(" ·")
            yield types.InlayHint(position, wording.short_time(launch), tooltip=tooltip, padding_left=True)


def _hint_position(snapshot: Snapshot, kernel: KernelOutline) -> types.Position:
    """At the end of the signature's last line. A kernel from a header has its hint at its first launch."""
    if not snapshot.defines(kernel):
        return snapshot.text.line_range(kernel.lines[0]).end
    brace = snapshot.text.at_byte(kernel.body_byte)
    brace_line = snapshot.text.line_range(brace.line + 1)
    starts_line = brace_line.start.character + 1 == brace.character and brace.line >= kernel.line
    return snapshot.text.line_range(brace.line).end if starts_line else brace_line.end


def code_lenses(snapshot: Snapshot, has_gpu: bool) -> Iterator[types.CodeLens]:
    for kernel in snapshot.kernels:
        report = snapshot.reports.get(kernel.position)
        titles = []
        if isinstance(report, WarpwiseError):
            titles = [(f"No forecast: {reason(report, snapshot)}", EXPLAIN)]
        elif report:
            launch = main_launch(report)
            titles = [(wording.headline(launch, snapshot.request), EXPLAIN)]
            titles += [("Optimize", OPTIMIZE)] * snapshot.defines(kernel)
            titles += [("Benchmark", BENCHMARK)] * has_gpu + [(wording.sizes(launch), EXPLAIN)] * bool(launch.size)
        for title, command in titles:
            yield types.CodeLens(snapshot.text.line_range(kernel.lines[0]), _command(title, command, snapshot, kernel))


async def code_actions(documents: Documents, snapshot: Snapshot, lines: types.Range) -> list[types.CodeAction]:
    """Each is a command, not an edit: only `workspace/applyEdit` is checked against the document's version."""
    actions = []
    for kernel in snapshot.kernels:
        is_wanted = snapshot.defines(kernel) and touches(kernel, lines)
        if not (is_wanted and isinstance(snapshot.reports[kernel.position], KernelReport)):
            continue
        command = _command("Optimize this kernel", OPTIMIZE, snapshot, kernel)
        actions.append(types.CodeAction(command.title, types.CodeActionKind.RefactorRewrite, command=command))
        costs = finding_diagnostics(snapshot, kernel)
        costs = [each for each in costs if lines.start.line <= each.range.start.line <= lines.end.line]
        for technique, title in (await documents.fixes_for(snapshot, kernel)).items() if costs else ():
            if answered := [each for each in costs if each.code == technique]:
                command = _command(title, OPTIMIZE, snapshot, kernel, technique=technique)
                actions.append(types.CodeAction(title, types.CodeActionKind.QuickFix, answered, command=command))
    return actions


def _command(title: str, name: str, snapshot: Snapshot, kernel: KernelOutline, **more: str) -> types.Command:
    return types.Command(
        title, name, arguments=[{"uri": snapshot.uri, "kernel": kernel.name, "line": kernel.line, **more}]
    )


def is_explained_at(kernel: KernelOutline, line: int, snapshot: Snapshot) -> bool:
    """Its signature and its launches. The body is left to clangd."""
    last = snapshot.text.at_byte(kernel.body_byte).line + 1 if snapshot.defines(kernel) else 0
    return kernel.lines[0] <= line <= last or line in kernel.launch_lines


def explanation(snapshot: Snapshot, kernel: KernelOutline, markdown: bool, line: int | None = None) -> str:
    report = snapshot.reports[kernel.position]
    if isinstance(report, WarpwiseError):
        return _section(f"No forecast for {kernel.name}", [("Reason", reason(report, snapshot))], markdown)
    launches = [launch for launch in report.launches if launch.site_line == line] or list(report.launches)
    launches.sort(key=lambda launch: -launch.forecast.time_us)
    return "\n\n".join(
        _section(
            f"{launch.instance}: {wording.headline(launch, snapshot.request)}",
            list(wording.explanation(launch, snapshot.request)),
            markdown,
        )
        for launch in launches[:_LAUNCHES_IN_HOVER]
    )


def _section(title: str, facts: list[tuple[str, str]], markdown: bool) -> str:
    if not markdown:
        return "\n".join([title, *(f"{label}: {text}" for label, text in facts)])
    return "\n".join([f"**{_escape(title)}**", "", *(f"- {label}: {_escape(text)}" for label, text in facts)])


def _escape(text: str) -> str:
    """Text between backticks stays code, where nothing is markup. All other markup is made literal."""
    pieces = " ".join(text.split()).split("`")
    if len(pieces) % 2 == 0 or not all(pieces[1:-1]):
        pieces = ["`".join(pieces)]
    return "`".join(piece if at % 2 else _MARKDOWN_SYNTAX.sub(_literal, piece) for at, piece in enumerate(pieces))


def _literal(found: re.Match[str]) -> str:
    """An underscore inside a word is no markup, and names read better without the backslash."""
    before, after = found.string[: found.start()][-1:], found.string[found.end() :][:1]
    return found[0] if found[0] == "_" and before.isalnum() and after.isalnum() else f"\\{found[0]}"
