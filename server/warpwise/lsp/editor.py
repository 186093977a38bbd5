"""What the server asks of the editor: messages, questions, progress and edits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from uuid import uuid4

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

_ANSWER_S = 5.0


class Editor:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server

    def supports(self, capability: str) -> bool:
        return bool(self._capability(capability))

    def _capability(self, path: str) -> Any:
        found: Any = self._server.client_capabilities
        for name in path.split("."):
            found = getattr(found, name, None)
        return found

    @property
    def shows_markdown(self) -> bool:
        formats = self._capability("text_document.hover.content_format")
        return formats is None or types.MarkupKind.Markdown in formats

    @property
    def is_extended(self) -> bool:
        """It has opted in to the extensions of docs/protocol.md."""
        experimental = self._capability("experimental")
        return isinstance(experimental, dict) and experimental.get("warpwise") not in (None, False)

    @property
    def encoding(self) -> str:
        return types.PositionEncodingKind(self._server.workspace.position_encoding or "utf-16").value

    def publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None = None) -> None:
        self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))

    def show_status(self, status: Mapping[str, object]) -> None:
        self._server.protocol.notify("warpwise/status", status)

    def reveal(self, uri: str, selection: types.Range) -> None:
        if self.supports("window.show_document.support"):
            self._server.window_show_document(types.ShowDocumentParams(uri, take_focus=True, selection=selection))

    async def review(self, rewrite: Mapping[str, object]) -> bool:
        try:
            return bool(await self._server.protocol.send_request_async("warpwise/reviewRewrite", rewrite) == "accept")
        except JsonRpcException as error:
            self.warn(f"The editor could not show the rewrite, so nothing changed: {error.message}")
            return False

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self._server.window_show_message(types.ShowMessageParams(kind, _without_links(message)))

    def warn(self, message: str) -> None:
        self.tell(message, types.MessageType.Warning)

    async def offer(
        self,
        message: str,
        action: str,
        other: str,
        otherwise: str = "",
        kind: types.MessageType = types.MessageType.Warning,
    ) -> bool | None:
        """None if the editor cannot ask. It is then told the message, after `otherwise`."""
        actions = [types.MessageActionItem(action), types.MessageActionItem(other)]
        question = types.ShowMessageRequestParams(kind, _without_links(message), actions)
        try:
            answer = await self._server.window_show_message_request_async(question)
        except JsonRpcException:
            self.warn(f"{otherwise} {message}".lstrip())
            return None
        return answer is not None and answer.title == action

    def refresh(self) -> None:
        if self.supports("workspace.inlay_hint.refresh_support"):
            self._server.workspace_inlay_hint_refresh(None)
        if self.supports("workspace.code_lens.refresh_support"):
            self._server.workspace_code_lens_refresh(None)

    async def apply(self, changes: Sequence[tuple[str, int | None, list[types.TextEdit]]], label: str) -> bool:
        """Each is a URI, a version and edits. The editor refuses if a document is no longer at that version."""
        edit = types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri, version), edits)
                for uri, version, edits in changes
            ]
        )
        if self._capability("workspace.workspace_edit.document_changes") is False:
            edit = types.WorkspaceEdit(changes={uri: edits for uri, _, edits in changes})
        return await self._send(edit, label)

    @property
    def creates_files(self) -> bool:
        operations = self._capability("workspace.workspace_edit.resource_operations") or ()
        return types.ResourceOperationKind.Create in operations

    async def create(self, uri: str, text: str, label: str) -> bool:
        """The editor refuses if the file is there by then."""
        start = types.Position(0, 0)
        filling = [types.TextEdit(types.Range(start, start), text)]
        creating = types.CreateFile(uri, options=types.CreateFileOptions(overwrite=False, ignore_if_exists=False))
        document = types.OptionalVersionedTextDocumentIdentifier(uri, None)
        return await self._send(
            types.WorkspaceEdit(document_changes=[creating, types.TextDocumentEdit(document, filling)]), label
        )

    async def _send(self, edit: types.WorkspaceEdit, label: str) -> bool:
        try:
            return (await self._server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, label))).applied
        except JsonRpcException:
            return False

    @asynccontextmanager
    async def progress(
        self, title: str, token: types.ProgressToken | None, on_cancel: Callable[[], object] | None = None
    ) -> AsyncIterator[Callable[[str, float], None]]:
        """Gives a function to report with. Without `on_cancel`, the user's Cancel cancels the task that is inside."""
        progress = self._server.work_done_progress
        if token is None and self.supports("window.work_done_progress"):
            with suppress(JsonRpcException, TimeoutError):
                fresh = str(uuid4())
                await asyncio.wait_for(progress.create_async(fresh), _ANSWER_S)
                token = fresh
        if token is None:
            self.tell(f"{title}…")
            yield lambda _message, _fraction: None
            return
        progress.begin(token, types.WorkDoneProgressBegin(title, cancellable=True, percentage=0))
        if task := asyncio.current_task():
            progress.tokens[token].add_done_callback(lambda _: (on_cancel or task.cancel)())

        def report(message: str, fraction: float) -> None:
            if token in progress.tokens:
                percentage = int(100 * fraction)
                progress.report(
                    token, types.WorkDoneProgressReport(cancellable=True, message=message, percentage=percentage)
                )

        try:
            yield report
        finally:
            progress.end(token, types.WorkDoneProgressEnd())


def _without_links(message: str) -> str:
    """VS Code makes `[text](target)` in a notification a link, and the message may quote the user's code."""
    return message.replace("](", "] (")
