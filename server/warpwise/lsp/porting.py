"""Port this function to CUDA: the action, the work, the review and the edit."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from lsprotocol import types

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine import jobs, port_wording, wording
from warpwise.engine.offers import FileEdit
from warpwise.engine.ports import Port, PortProgress, SerialFunction
from warpwise.engine.requests import Request
from warpwise.lsp import commands
from warpwise.lsp.files import sendable
from warpwise.lsp.session import Session
from warpwise.lsp.snapshots import Snapshot
from warpwise.lsp.text import BOM
from warpwise.workers.background import BackgroundWorker

TITLE = "Port this function to CUDA"


@dataclass(frozen=True)
class _Ported:
    target: dict[str, object]
    request: Request
    port: Port
    was_cancelled: bool


class Porter:
    def __init__(self, session: Session) -> None:
        self._session, self._editor = session, session.editor
        self._busy: set[str] = set()
        self._unanswered: dict[str, _Ported] = {}

    async def actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        snapshot = self._session.documents.snapshots.get(params.text_document.uri)
        first, last = params.range.start.line + 1, params.range.end.line + 1
        if snapshot is None or any(
            each.lines[0] <= first <= last <= each.lines[1] for each in snapshot.kernels if snapshot.defines(each)
        ):
            return []
        here = [each for each in await self._functions(snapshot) if each.lines[0] <= first <= each.lines[1]]
        found = [types.Command(TITLE, commands.PORT, arguments=[_target(snapshot, each)]) for each in here]
        waiting = self._unanswered.get(snapshot.uri)
        if (
            waiting
            and waiting.request.text == snapshot.text.text
            and [waiting.target] in [each.arguments for each in found]
        ):
            conditions = f", although {'; '.join(waiting.port.conditions)}" * bool(waiting.port.conditions)
            found.insert(
                0,
                types.Command(sendable(f"Apply the port{conditions}"), commands.APPLY_PORT, arguments=[waiting.target]),
            )
        return [types.CodeAction(each.title, types.CodeActionKind.RefactorRewrite, command=each) for each in found]

    async def _functions(self, snapshot: Snapshot) -> tuple[SerialFunction, ...]:
        if snapshot.serial_functions is None:
            try:
                snapshot.serial_functions = await self._session.documents.ask(jobs.serial_functions, snapshot.request)
            except WarpwiseError:
                snapshot.serial_functions = ()
        return snapshot.serial_functions

    async def accept(self, target: object, _token: types.ProgressToken | None) -> None:
        if (waiting := self._unanswered.pop(self._snapshot(target).uri, None)) is None:
            raise InputError("no port is waiting; run it first")
        await self._apply(waiting)

    async def port(self, target: object, token: types.ProgressToken | None) -> None:
        snapshot = self._snapshot(target)
        function = await self._chosen(snapshot, target if isinstance(target, dict) else {})
        if snapshot.uri in self._busy:
            raise InputError("a function of this file is being ported; wait for it, or cancel it")
        self._busy.add(snapshot.uri)
        try:
            with self._session.status.working(f"Porting {function.name}"):
                ported = await self._run(snapshot, function, token)
        finally:
            self._busy.discard(snapshot.uri)
        if ported is None:
            self._editor.tell(f"Cancelled before a port of {function.name} was verified, so nothing changed.")
            return
        # There is no point in asking about an edit that cannot be made. Applying it says why it cannot.
        is_wanted = self._obstacle(ported) or await self._ask(ported)
        if is_wanted is None:
            self._unanswered[snapshot.uri] = ported
        elif is_wanted:
            await self._apply(ported)

    def _snapshot(self, target: object) -> Snapshot:
        if not (isinstance(target, dict) and isinstance(uri := target.get("uri"), str)):
            raise InputError('the command takes one argument, as in {"uri": "file:///a.c", "function": "name"}')
        if (snapshot := self._session.documents.snapshots.get(uri)) is None:
            raise InputError(f"{uri} is not open")
        return snapshot

    async def _chosen(self, snapshot: Snapshot, target: dict[str, object]) -> SerialFunction:
        name, line = target.get("function"), target.get("line")
        at = line if isinstance(line, int) else 0
        named = [
            each for each in await self._functions(snapshot) if name in (None, each.name, each.name.rpartition("::")[2])
        ]
        if not named and isinstance(name, str):
            # The port itself says what is wrong with it.
            return SerialFunction(name, (at, at))
        if not named:
            raise InputError("there is no serial function with a loop", snapshot.request.path)
        return min(named, key=lambda each: max(each.lines[0] - at, at - each.lines[1], 0))

    async def _run(
        self, snapshot: Snapshot, function: SerialFunction, token: types.ProgressToken | None
    ) -> _Ported | None:
        options, request = self._session.settings.search_options(None), self._session.request_now(snapshot)
        worker, cancel = BackgroundWorker("port"), asyncio.get_running_loop().create_future()
        verified: list[Port] = []
        async with self._editor.progress(f"Porting {function.name}", token, cancel.cancel) as report:

            def on_progress(progress: PortProgress) -> None:
                verified[:] = filter(None, [progress.verified])
                report(progress.activity, progress.fraction)

            arguments = (request, function.name, function.lines[0], options, self._session.gpu, on_progress)
            work = asyncio.create_task(worker.call(jobs.port, *arguments, limit_s=options.limit_s))
            try:
                await asyncio.wait([work, cancel], return_when=asyncio.FIRST_COMPLETED)
            finally:
                work.cancel()
                worker.stop()
            port = work.result() if work.done() else next(iter(verified), None)
        return _Ported(_target(snapshot, function), request, port, cancel.cancelled()) if port else None

    def _obstacle(self, ported: _Ported) -> str | None:
        """A new file is made from the function's, so that must not have changed either."""
        request = ported.request
        return self._session.files.obstacle([FileEdit(request.path, request.text, request.text)])

    async def _ask(self, ported: _Ported) -> bool | None:
        """Whether to apply it. None if the editor cannot ask."""
        port = ported.port
        if self._editor.is_extended:
            return await self._editor.review(self._review_json(ported))
        if not (port.conditions or ported.was_cancelled or port.before is None or port.times[-1].copies_cost_more):
            return True
        parts = (
            "Cancelled. This is the first port, verified but not optimised." * ported.was_cancelled,
            f"{port.function}: {port_wording.headline(port, ported.request)} {port_wording.gain(port)}",
            f"It creates {Path(port.path).name}." * (port.before is None),
            f"But {'; '.join(port.conditions)}." * bool(port.conditions),
        )
        otherwise = "Nothing has changed yet: a code action on the function applies this port."
        return await self._editor.offer(sendable(" ".join(filter(None, parts))), "Apply", "Discard", otherwise)

    def _review_json(self, ported: _Ported) -> dict[str, object]:
        port, time = ported.port, ported.port.times[-1]
        before, after = (sendable(each.removeprefix(BOM)) for each in (port.before or "", port.text))
        steps = [step for kernel in port.kernels for step in kernel.steps]
        return {
            "kind": "port",
            "target": {"uri": ported.target["uri"], "kernel": port.function, "line": ported.target["line"]},
            "cancelled": ported.was_cancelled,
            "headlineText": port_wording.headline(port, ported.request),
            "speedup": dict.fromkeys(("value", "low", "high"), port.speedup),
            "evidence": time.evidence,
            "unsure": time.is_unsure,
            "files": [{"uri": self._session.files.uri_of(port.path), "before": before, "after": after}],
            "kernelsText": [port_wording.kernel(each) for each in port.kernels],
            "steps": [wording.step_fields(step) | {"gainText": wording.step_gain(step)} for step in steps],
            "verificationText": port_wording.verification(port),
            "numerics": port.numerics,
            "numericsText": port_wording.numerics(port),
            "conditions": port.conditions,
            "notes": (port_wording.gain(port), *port.notes),
        }

    async def _apply(self, ported: _Ported) -> None:
        port, files, label = ported.port, self._session.files, f"Port {ported.port.function}"
        if port.before is not None:
            is_applied = await files.apply([FileEdit(port.path, port.before, port.text)], label)
        elif obstacle := self._obstacle(ported):
            self._editor.warn(f"{label}: {obstacle}, so nothing was written. Run it again.")
            return
        else:
            is_applied = await files.create(port.path, port.text, label)
        if is_applied and not self._editor.is_extended:
            headline = f"{port.function} is ported. {port_wording.headline(port, ported.request)}"
            self._editor.tell(sendable(" ".join((headline, *port_wording.details(replace(port, conditions=()))))))


def _target(snapshot: Snapshot, function: SerialFunction) -> dict[str, object]:
    return {"uri": snapshot.uri, "function": function.name, "line": function.lines[0]}
