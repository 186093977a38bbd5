"""The protocol's requests, each handed to the part that answers it."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import BinaryIO

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from warpwise.engine.reports import KernelOutline
from warpwise.lsp import views
from warpwise.lsp.benchmarking import Benchmarker
from warpwise.lsp.documents import Snapshot
from warpwise.lsp.optimizing import Optimizer
from warpwise.lsp.protocol import Protocol
from warpwise.lsp.session import Session
from warpwise.workers.worker import Worker

# An editor that can be told to ask again gets what there is after this long.
_PATIENCE_S = 3.0
_WATCHED = ("**/*.{cu,cuh,h,hh,hpp,inl}", "**/warpwise.toml")


def serve(replies: BinaryIO, worker: Worker) -> None:
    """`worker` does the analysis. The caller has started it, so that it loads while the server does."""
    # Full sync: pygls counts lines differently from the protocol, which corrupts incremental changes.
    sync = types.TextDocumentSyncKind.Full
    server = LanguageServer("warpwise", version("warpwise"), text_document_sync_kind=sync, protocol_cls=Protocol)
    session = Session(server, worker)
    benchmarker = Benchmarker(session)
    _follow_documents(server, session, benchmarker)
    _show_reports(server, session)
    _run_commands(server, session, benchmarker)
    server.start_io(sys.stdin.buffer, replies)


def _follow_documents(server: LanguageServer, session: Session, benchmarker: Benchmarker) -> None:
    @server.feature(types.INITIALIZE)
    async def initialize(params: types.InitializeParams) -> None:
        await session.configure(params.initialization_options, is_first=True)

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    async def configure(params: types.DidChangeConfigurationParams) -> None:
        await session.configure(params.settings)

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        session.update(params.text_document.uri, params.text_document.version, params.text_document.text)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        document = params.text_document
        session.update(document.uri, document.version, server.workspace.get_text_document(document.uri).source)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        benchmarker.saved(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        session.close(params.text_document.uri)

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def changed_on_disk(params: types.DidChangeWatchedFilesParams) -> None:
        for change in params.changes:
            if change.uri not in session.documents.snapshots:
                session.changed_on_disk(change.uri)

    @server.feature(types.INITIALIZED)
    def watch_files(_params: types.InitializedParams) -> None:
        if session.editor.supports("workspace.did_change_watched_files.dynamic_registration"):
            options = types.DidChangeWatchedFilesRegistrationOptions(
                [types.FileSystemWatcher(each) for each in _WATCHED]
            )
            watching = types.Registration("warpwise", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            server.client_register_capability(types.RegistrationParams([watching]))


def _show_reports(server: LanguageServer, session: Session) -> None:
    async def ready(uri: str, wanted: Callable[[KernelOutline], bool], refresh: str) -> Snapshot | None:
        patience = _PATIENCE_S if session.editor.supports(f"workspace.{refresh}.refresh_support") else None
        with suppress(TimeoutError):
            await asyncio.wait_for(session.documents.when_ready(uri, wanted), patience)
        return session.documents.snapshots.get(uri)

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        snapshot = await ready(params.text_document.uri, lambda each: views.touches(each, params.range), "inlay_hint")
        return list(views.inlay_hints(snapshot, params.range)) if snapshot else []

    @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
    async def code_lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
        snapshot = await ready(params.text_document.uri, lambda _: True, "code_lens")
        return list(views.code_lenses(snapshot, session.gpu is not None)) if snapshot else []

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        here, line = types.Range(params.position, params.position), params.position.line + 1
        snapshot = await session.documents.when_ready(params.text_document.uri, lambda each: views.touches(each, here))
        for kernel in snapshot.kernels if snapshot else ():
            if snapshot and views.touches(kernel, here) and views.is_explained_at(kernel, line, snapshot):
                markdown = session.editor.shows_markdown
                kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
                return types.Hover(types.MarkupContent(kind, views.explanation(snapshot, kernel, markdown, line)))
        return None

    kinds = [types.CodeActionKind.RefactorRewrite, types.CodeActionKind.QuickFix]

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=kinds))
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        snapshot = await session.documents.when_ready(
            params.text_document.uri, lambda each: views.touches(each, params.range)
        )
        wanted = tuple(f"{getattr(kind, 'value', kind)}." for kind in params.context.only or ())
        actions = await views.code_actions(session.documents, snapshot, params.range) if snapshot else []
        return [each for each in actions if not wanted or f"{getattr(each.kind, 'value', '')}.".startswith(wanted)]


def _run_commands(server: LanguageServer, session: Session, benchmarker: Benchmarker) -> None:
    async def explain(target: object, _token: types.ProgressToken | None) -> None:
        session.editor.tell(views.explanation(*await session.find_kernel(target), markdown=False))

    commands = {
        views.OPTIMIZE: Optimizer(session).optimize,
        views.BENCHMARK: benchmarker.benchmark,
        views.EXPLAIN: explain,
    }

    async def execute(params: types.ExecuteCommandParams) -> None:
        task = session.start(commands[params.command](next(iter(params.arguments or ()), None), params.work_done_token))
        try:
            # Cancelling the progress ends the task, and the request is answered. Cancelling the request ends both.
            await asyncio.wait([task])
        finally:
            task.cancel()

    for name in commands:
        server.command(name)(execute)
