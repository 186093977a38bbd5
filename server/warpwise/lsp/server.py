"""The protocol's requests, each handed to the part that answers it."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any, BinaryIO

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from warpwise.domain.errors import WarpwiseError
from warpwise.lsp import actions, commands, hovers, panels, views, workloads
from warpwise.lsp.benchmarking import Benchmarker
from warpwise.lsp.files import sendable
from warpwise.lsp.optimizing import Optimizer
from warpwise.lsp.porting import Porter
from warpwise.lsp.protocol import Protocol, RequestFailedError, is_worth_logging
from warpwise.lsp.session import Session
from warpwise.lsp.snapshots import Snapshot, Wanted
from warpwise.workers.worker import Worker

# An editor that can be told to ask again gets what there is after this long, or after twice that if there is nothing.
_PATIENCE_S = 1.5
_WATCHED = (
    "**/*.{cu,cuh,c,cc,cpp,cxx,h,hh,hpp,hxx,inl,inc}",
    "**/{warpwise.toml,compile_commands.json,compile_flags.txt}",
)


def serve(replies: BinaryIO, worker: Worker) -> None:
    """`worker` does the analysis. The caller has started it, so that it loads while the server does."""
    # Full sync: pygls counts lines differently from the protocol, which corrupts incremental changes.
    sync = types.TextDocumentSyncKind.Full
    server = LanguageServer("warpwise", version("warpwise"), text_document_sync_kind=sync, protocol_cls=Protocol)
    logging.getLogger("pygls.protocol.json_rpc").addFilter(is_worth_logging)
    session = Session(server, worker)
    benchmarker, optimizer, porter = Benchmarker(session), Optimizer(session), Porter(session)
    _follow_settings(server, session)
    _follow_documents(server, session, benchmarker)
    _show_reports(server, session)
    _offer_actions(server, actions.Actions(session, optimizer, porter))
    _run_commands(server, session, benchmarker, optimizer, porter)
    _answer(server, "warpwise/report", partial(panels.report, session, optimizer.last_searches))
    _answer(server, "warpwise/ptx", partial(panels.ptx, session))
    server.start_io(sys.stdin.buffer, replies)


def _follow_settings(server: LanguageServer, session: Session) -> None:
    @server.feature(types.INITIALIZE)
    async def initialize(params: types.InitializeParams) -> None:
        await session.configure(params.initialization_options, is_first=True)

    @server.feature(types.INITIALIZED)
    def initialized(_params: types.InitializedParams) -> None:
        session.refresh()
        if session.is_told_of_files:
            options = types.DidChangeWatchedFilesRegistrationOptions(
                [types.FileSystemWatcher(each) for each in _WATCHED]
            )
            watching = types.Registration("warpwise", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            server.client_register_capability(types.RegistrationParams([watching]))

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    async def configure(params: types.DidChangeConfigurationParams) -> None:
        await session.configure(params.settings)

    @server.feature("warpwise/refresh")
    def refresh(_params: object) -> None:
        session.refresh()


def _follow_documents(server: LanguageServer, session: Session, benchmarker: Benchmarker) -> None:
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
        session.changed_on_disk(change.uri for change in params.changes)


def _show_reports(server: LanguageServer, session: Session) -> None:
    documents, editor = session.documents, session.editor

    async def ready(uri: str, wanted: Wanted | None, refresh: str) -> Snapshot | None:
        patience = _PATIENCE_S if editor.supports(f"workspace.{refresh}.refresh_support") else None
        for _ in range(2):
            with suppress(TimeoutError):
                return await asyncio.wait_for(documents.when_ready(uri, wanted), patience)
            if (snapshot := documents.snapshots.get(uri)) and snapshot.results:
                break
        return documents.snapshots.get(uri)

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        uri, lines = params.text_document.uri, params.range
        # Some editors ask for the whole file, which says nothing of what is in view.
        if lines.start.line > 0:
            documents.look_at(uri, (lines.start.line + lines.end.line) // 2)
        snapshot = await ready(uri, lambda each: views.touches(each, lines), "inlay_hint")
        return views.inlay_hints(snapshot, lines) if snapshot else []

    @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
    async def code_lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
        snapshot = await ready(params.text_document.uri, None, "code_lens")
        return list(views.code_lenses(snapshot, session.gpu is not None, editor.is_extended)) if snapshot else []

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        uri, line = params.text_document.uri, params.position.line + 1
        here = types.Range(params.position, params.position)
        documents.look_at(uri, line)
        snapshot = await documents.when_ready(uri, lambda each: views.touches(each, here))
        for kernel in snapshot.kernels if snapshot else ():
            if snapshot and views.touches(kernel, here) and hovers.is_explained_at(kernel, line, snapshot):
                await documents.mend_lines(snapshot, kernel)
                kind = types.MarkupKind.Markdown if editor.shows_markdown else types.MarkupKind.PlainText
                style: hovers.Style = "links" if editor.is_extended else "markdown"
                text = hovers.explanation(snapshot, kernel, style if editor.shows_markdown else "plain", line)
                return types.Hover(types.MarkupContent(kind, text))
        return None


def _offer_actions(server: LanguageServer, offered: actions.Actions) -> None:
    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=actions.KINDS))
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        return await offered.at(params)


def _run_commands(
    server: LanguageServer, session: Session, benchmarker: Benchmarker, optimizer: Optimizer, porter: Porter
) -> None:
    async def explain(target: object, _token: types.ProgressToken | None) -> None:
        session.editor.tell(hovers.explanation(*await session.find_kernel(target), "plain"))

    handlers: dict[str, Callable[[object, types.ProgressToken | None], Any]] = {
        commands.OPTIMIZE: optimizer.optimize,
        commands.APPLY_REWRITE: optimizer.accept,
        commands.PORT: porter.port,
        commands.APPLY_PORT: porter.accept,
        commands.BENCHMARK: benchmarker.benchmark,
        commands.EXPLAIN: explain,
        commands.SET_WORKLOAD: partial(workloads.set_workload, session),
        commands.SELECT_LAUNCH: partial(workloads.select_launch, session),
    }

    async def execute(params: types.ExecuteCommandParams) -> None:
        task = session.start(handlers[params.command](next(iter(params.arguments or ()), None), params.work_done_token))
        try:
            # Cancelling the progress ends the task, and the request is answered. Cancelling the request ends both.
            await asyncio.wait([task])
        finally:
            task.cancel()

    for name in handlers:
        server.command(name)(execute)


def _answer(server: LanguageServer, method: str, answer: Callable[[object], Awaitable[object]]) -> None:
    @server.feature(method)
    async def request(params: Any) -> object:
        try:
            # pygls makes a named tuple of the parameters of a method that it does not know.
            return await answer(params._asdict() if isinstance(params, tuple) else params)  # type: ignore[attr-defined]
        except WarpwiseError as error:
            raise RequestFailedError(sendable(str(error))) from None
