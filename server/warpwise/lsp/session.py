"""One editor's state: its settings, its device and its documents."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine.reports import KernelOutline
from warpwise.engine.requests import DEFAULT_DEVICE, Request
from warpwise.gpu.catalogue import device_named
from warpwise.gpu.local import GpuChoice, local_device
from warpwise.lsp.diagnostics import diagnostics
from warpwise.lsp.documents import Documents, Snapshot
from warpwise.lsp.editor import Editor
from warpwise.lsp.settings import Settings, updated
from warpwise.lsp.text import Text
from warpwise.workers.background import in_thread
from warpwise.workers.worker import Worker


class Session:
    def __init__(self, server: LanguageServer, worker: Worker) -> None:
        self.editor = Editor(server)
        self.documents = Documents(worker, self._publish)
        self.settings = Settings()
        self._server = server
        self._target = device_named(DEFAULT_DEVICE)
        self._local: Device | None = None
        self._revision = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def gpu(self) -> GpuChoice | None:
        """None if there is none, or nothing may run on it."""
        return self.settings.gpu_choice if self._local and self.settings.trusted else None

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(self._telling_errors(work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _telling_errors(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except WarpwiseError as error:
            self.editor.tell(str(error), types.MessageType.Error)

    async def configure(self, given: object, is_first: bool = False) -> None:
        before = self.settings
        self.settings, problems = updated(before, given)
        try:
            self._target = device_named(self.settings.device)
        except InputError as error:
            problems.append(error)
        for problem in problems:
            self.editor.tell(str(problem), types.MessageType.Error)
        if is_first or before.gpu_choice != self.settings.gpu_choice:
            self._local = await in_thread(partial(local_device, self.settings.gpu_choice))
        if self.settings != before:
            self.look_again()

    def update(self, uri: str, version: int, text: str) -> None:
        # A document that is not on disk gets a name, and no folder to find headers or specs in.
        path = to_fs_path(uri) or str(Path("/", PurePosixPath(uri.rpartition(":")[2]).name))
        root = Path(self._server.workspace.root_path or Path(path).parent)
        # Half of a surrogate pair, which an editor can hold, is no text that can be sent on.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        request = Request(
            path=path,
            text=text,
            device=self._local or self._target,
            defines=self.settings.defines,
            include_dirs=tuple(str(root / folder) for folder in self.settings.include_dirs),
            workspace=self._server.workspace.root_path,
            revision=self._revision,
        )
        encoding = types.PositionEncodingKind(self._server.workspace.position_encoding or "utf-16").value
        self.documents.put(Snapshot(uri, version, Text(text, encoding), request))

    def close(self, uri: str) -> None:
        self.documents.remove(uri)
        self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def look_again(self, *uris: str) -> None:
        """For when something other than the text has changed: a header, a spec, a setting or a measurement."""
        self._revision += 1
        for snapshot in list(self.documents.snapshots.values()):
            if not uris or snapshot.uri in uris:
                self.update(snapshot.uri, snapshot.version, snapshot.text.text)

    def changed_on_disk(self, uri: str) -> list[str]:
        """Looks again at the documents that the file bears on, and returns them."""
        path = Path(to_fs_path(uri) or uri)
        affected = [
            snapshot.uri
            for snapshot in self.documents.snapshots.values()
            if snapshot.uri == uri or path.suffix == ".toml" or snapshot.may_include(path)
        ]
        if affected:
            self.look_again(*affected)
        return affected

    async def find_kernel(self, target: object) -> tuple[Snapshot, KernelOutline]:
        """`target` is a command's argument. Its line may be out of date, so it only tells namesakes apart."""
        if not (isinstance(target, dict) and isinstance(uri := target.get("uri"), str)):
            raise InputError('the command takes one argument, as in {"uri": "file:///a.cu", "kernel": "name"}')
        name, line = target.get("kernel"), target.get("line")

        def is_named(kernel: KernelOutline) -> bool:
            return name in (None, kernel.name, kernel.name.rpartition("::")[2])

        snapshot = await self.documents.when_ready(uri, is_named)
        if snapshot is None:
            raise InputError(f"{uri} is not open")
        if not (kernels := list(filter(is_named, snapshot.kernels))):
            missing = InputError(
                f"no kernel is named '{name}'" if name else "there is no kernel", snapshot.request.path
            )
            raise (snapshot.outline and snapshot.outline.error) or missing
        near = line if isinstance(line, int) else 0
        return snapshot, min(kernels, key=lambda each: max(each.lines[0] - near, near - each.lines[1]))

    def _publish(self, snapshot: Snapshot) -> None:
        published = types.PublishDiagnosticsParams(snapshot.uri, list(diagnostics(snapshot)), snapshot.version)
        self._server.text_document_publish_diagnostics(published)
        self.editor.refresh()
