"""Code actions. Each is a command, not an edit: only `workspace/applyEdit` is checked against a document's version."""

import asyncio
from collections.abc import Iterator

from lsprotocol import types

from warpwise.domain.errors import WarpwiseError
from warpwise.engine import jobs, offer_wording, wording
from warpwise.engine.reports import KernelOutline, KernelReport
from warpwise.lsp import commands
from warpwise.lsp.diagnostics import finding_diagnostics
from warpwise.lsp.optimizing import Optimizer
from warpwise.lsp.porting import Porter
from warpwise.lsp.session import Session
from warpwise.lsp.snapshots import Snapshot
from warpwise.lsp.views import touches

_Kind = types.CodeActionKind
KINDS = [_Kind.Refactor, _Kind.RefactorRewrite, _Kind.QuickFix]
# How long to wait for the techniques to be tried. The editor's own requests come at every move of the cursor.
_PATIENCE_WHEN_ASKED_S = 15.0
_PATIENCE_S = 1.5
# A selection over more kernels than this is about none of them.
_MOST_KERNELS = 2


class Actions:
    def __init__(self, session: Session, optimizer: Optimizer, porter: Porter) -> None:
        self._optimizer, self._porter = optimizer, porter
        self._session = session
        self._titles: dict[bool, dict[str, str]] = {}
        self._trying: dict[tuple[str, int, int], asyncio.Task[None]] = {}

    async def at(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        kinds = tuple(f"{getattr(kind, 'value', kind)}." for kind in params.context.only or ("refactor", "quickfix"))
        if not any(f"{kind.value}.".startswith(kinds) for kind in KINDS):
            return []
        snapshot = await self._session.documents.when_ready(
            params.text_document.uri, lambda each: touches(each, params.range)
        )
        kernels = [each for each in snapshot.kernels if touches(each, params.range)] if snapshot else []
        actions = await self._porter.actions(params)
        for kernel in kernels:
            if snapshot and isinstance(report := snapshot.report_of(kernel), KernelReport):
                actions += self._pending_rewrite(snapshot, kernel)
                optimize = commands.command("Optimize this kernel", commands.OPTIMIZE, snapshot, kernel)
                actions.append(types.CodeAction(optimize.title, _Kind.RefactorRewrite, command=optimize))
                if len(kernels) <= _MOST_KERNELS:
                    actions += await self._techniques(snapshot, kernel, params)
                    actions += _workload_actions(snapshot, kernel, report)
        return [each for each in actions if f"{getattr(each.kind, 'value', '')}.".startswith(kinds)]

    def _pending_rewrite(self, snapshot: Snapshot, kernel: KernelOutline) -> Iterator[types.CodeAction]:
        if offer := self._optimizer.pending_offer(snapshot, kernel):
            conditions = f", although {'; '.join(offer.conditions)}" * bool(offer.conditions)
            title = f"Apply the rewrite ({offer.evidence} {offer_wording.gain(offer.speedup)}){conditions}"
            command = commands.command(title, commands.APPLY_REWRITE, snapshot, kernel)
            yield types.CodeAction(title, _Kind.RefactorRewrite, command=command)

    async def _techniques(
        self, snapshot: Snapshot, kernel: KernelOutline, params: types.CodeActionParams
    ) -> list[types.CodeAction]:
        """A technique is the quick fix on the line of its diagnostic, and a refactoring elsewhere in the kernel."""
        key = (snapshot.uri, snapshot.version, kernel.position)
        if key not in self._trying:
            self._trying[key] = asyncio.create_task(self._try_techniques(snapshot, kernel))
            self._trying[key].add_done_callback(lambda _: self._trying.pop(key))
        is_automatic = params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
        await asyncio.wait([self._trying[key]], timeout=_PATIENCE_S if is_automatic else _PATIENCE_WHEN_ASKED_S)
        first, last = params.range.start.line, params.range.end.line
        costs = [each for each in finding_diagnostics(snapshot, kernel) if first <= each.range.start.line <= last]
        actions = []
        for name, title in self._titles.get(self._session.settings.allow_lower_precision, {}).items():
            if snapshot.results[kernel.position].applies.get(name):
                answered = [each for each in costs if each.code == name]
                command = commands.command(title, commands.OPTIMIZE, snapshot, kernel, technique=name)
                kind = _Kind.QuickFix if answered else _Kind.RefactorRewrite
                actions.append(types.CodeAction(title, kind, answered or None, command=command))
        return sorted(actions, key=lambda action: action.kind != _Kind.QuickFix)

    async def _try_techniques(self, snapshot: Snapshot, kernel: KernelOutline) -> None:
        """One job for each, so that the next edit's hint never waits for them all."""
        documents, allow_lower = self._session.documents, self._session.settings.allow_lower_precision
        applies = snapshot.results[kernel.position].applies
        diagnosed = {each.code for each in finding_diagnostics(snapshot, kernel)}
        try:
            if allow_lower not in self._titles:
                self._titles[allow_lower] = await documents.ask(jobs.technique_titles, allow_lower)
        except WarpwiseError:
            return
        for name in sorted(self._titles[allow_lower], key=lambda name: name not in diagnosed):
            current = documents.snapshots.get(snapshot.uri)
            if name not in applies and current and current.version == snapshot.version:
                try:
                    applies[name] = await documents.ask(jobs.technique_applies, snapshot.request, kernel.position, name)
                except WarpwiseError:
                    applies[name] = False


def _workload_actions(snapshot: Snapshot, kernel: KernelOutline, report: KernelReport) -> Iterator[types.CodeAction]:
    shown = snapshot.shown_launch(kernel)
    if shown and shown.values and not wording.is_from_spec(shown):
        command = commands.command("Set workload…", commands.SET_WORKLOAD, snapshot, kernel)
        yield types.CodeAction(command.title, _Kind.Refactor, command=command)
    for launch in report.launches:
        if launch is not shown:
            title = f"Show the time of {wording.launch_name(launch, snapshot.request)}"
            command = commands.command(title, commands.SELECT_LAUNCH, snapshot, kernel, launch=launch.ordinal + 1)
            yield types.CodeAction(title, _Kind.Refactor, command=command)
