"""One editor's state: its settings, its device and its documents."""

import asyncio
from collections.abc import Coroutine, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine.reports import KernelOutline, LaunchReport
from warpwise.engine.requests import DEFAULT_DEVICE, Request
from warpwise.gpu.catalogue import device_named
from warpwise.gpu.local import GpuChoice, local_device
from warpwise.lsp.diagnostics import diagnostics
from warpwise.lsp.documents import Documents, distance
from warpwise.lsp.editor import Editor
from warpwise.lsp.files import Files, is_unsaved, path_of
from warpwise.lsp.indexing import Indexer
from warpwise.lsp.project_files import ProjectFiles, is_project_file
from warpwise.lsp.settings import Settings, updated
from warpwise.lsp.snapshots import Snapshot
from warpwise.lsp.status import Status
from warpwise.lsp.text import Text
from warpwise.workers.background import in_thread
from warpwise.workers.worker import Worker

# The document that is being typed in goes before those that it bears on.
_PAUSE_FOR_OTHERS_S = 0.3


class Session:
    def __init__(self, server: LanguageServer, worker: Worker) -> None:
        self.editor = Editor(server)
        self.status = Status(self.editor)
        self.documents = Documents(worker, self.status, self._publish)
        self.files = Files(self.editor, self.documents.snapshots)
        self.settings = Settings()
        self._project_files = ProjectFiles(self.editor, self.documents)
        self._indexer = Indexer(self.status, self._look_at_all_again)
        self._server = server
        self._target = device_named(DEFAULT_DEVICE)
        self._local: Device | None = None
        self._revision = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def gpu(self) -> GpuChoice | None:
        """None if there is none, or nothing may run on it."""
        return self.settings.gpu_choice if self._local and self.settings.trusted else None

    @property
    def is_told_of_files(self) -> bool:
        return self.editor.supports("workspace.did_change_watched_files.dynamic_registration")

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
        if self.settings != before and not is_first:
            self.refresh()

    def refresh(self) -> None:
        """For when anything may have changed: the settings, the model, the calibration."""
        self.status.describe(self._local or self._target, self._local is not None, self.settings.search_options(None))
        self._look_at_all_again()

    def update(self, uri: str, version: int, text: str) -> None:
        # Half of a surrogate pair, which an editor can hold, is no text that can be sent on.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        path, older = path_of(uri), self.documents.snapshots.get(uri)
        if is_project_file(path):
            self._project_files.set_text(path, uri, text)
            return
        differs, lines = is_unsaved(uri, text), Text(text, self.editor.encoding)
        if older and not differs:
            # The editor may have read the file again, after a change on disk.
            self._revision += 1
        snapshot = Snapshot(uri, version, lines, self._request(path, text), differs, is_being_typed=older is not None)
        self.documents.put(snapshot)
        if older:
            self.documents.look_at(uri, lines.first_change(older.text))
        elif Path(path).is_absolute():
            self._project_files.add_nearest(Path(path).parent)
        if older or differs:
            self._look_again(self._users_of(snapshot, older or snapshot), _PAUSE_FOR_OTHERS_S)

    def close(self, uri: str) -> None:
        snapshot = self.documents.snapshots.get(uri)
        if is_project_file(path_of(uri)):
            self._project_files.set_text(path_of(uri), uri, None)
        elif snapshot:
            self.documents.remove(uri)
            self.editor.publish(uri, [])
            self._look_again(self._users_of(snapshot) if snapshot.is_unsaved else ())

    def saved(self, uri: str) -> list[str]:
        """Returns the documents whose kernels the file may be part of."""
        snapshot, path = self.documents.snapshots.get(uri), path_of(uri)
        snapshots = list(self.documents.snapshots.values())
        if snapshot is None:
            self.changed_on_disk([uri])
        else:
            snapshot.is_unsaved, snapshot.is_being_typed = is_unsaved(uri, snapshot.text.text), False
            self._revision += 1
            if not self.is_told_of_files:
                # Nothing else tells of a change to its headers.
                self.documents.memories[uri].forget()
            self._look_at_text_again(snapshot)
            self._look_again(self._users_of(snapshot))
        return [each.uri for each in snapshots if each.uri == uri or is_project_file(path) or each.may_include(path)]

    def changed_on_disk(self, uris: Iterable[str]) -> None:
        """Any file may hold a launch, a size or a flag, or may have until now."""
        paths = [path for path in map(path_of, uris) if not self.files.open_at(path)]
        for path in filter(is_project_file, paths):
            self._project_files.add(path)
            self._project_files.check()
        if paths:
            self._indexer.outdate()
            self._look_at_all_again(_PAUSE_FOR_OTHERS_S)

    def _look_at_all_again(self, pause_s: float = 0.0) -> None:
        self._revision += 1
        self._look_again(list(self.documents.snapshots), pause_s)

    def _look_again(self, uris: Iterable[str], pause_s: float = 0.0) -> None:
        """For when something other than their text has changed: a header, a spec or a setting."""
        for uri in uris:
            self.documents.memories[uri].forget()
            self._look_at_text_again(self.documents.snapshots[uri], pause_s)

    def look_again_at(self, snapshot: Snapshot, kernel: KernelOutline) -> None:
        """For when it has been measured."""
        if current := self.documents.snapshots.get(snapshot.uri):
            self.documents.memories[snapshot.uri].forget(snapshot.key_of(kernel))
            self._look_at_text_again(current)

    def _look_at_text_again(self, snapshot: Snapshot, pause_s: float = 0.0) -> None:
        self.documents.put(
            replace(
                snapshot, request=self.request_now(snapshot), outline=None, results={}, stale={}, serial_functions=None
            ),
            pause_s,
        )

    def _users_of(self, *versions: Snapshot) -> list[str]:
        others = (each for each in self.documents.snapshots.values() if each.uri != versions[0].uri)
        return [other.uri for other in others if any(map(other.may_use, versions))]

    def request_now(self, snapshot: Snapshot) -> Request:
        """With the other files as they are by now."""
        return self._request(snapshot.request.path, snapshot.text.text)

    def _request(self, path: str, text: str) -> Request:
        root = self._folder_of(path)
        others = (each for each in self.documents.snapshots.values() if each.is_unsaved and not each.is_at(path))
        return Request(
            path=path,
            text=text,
            device=self._local or self._target,
            defines=self.settings.defines,
            include_dirs=tuple(str(Path(root or Path(path).parent, folder)) for folder in self.settings.include_dirs),
            workspace=root,
            revision=self._revision,
            buffers={each.request.path: each.text.text for each in others},
            waits_for_index=self._indexer.has_indexed(path),
        )

    def _folder_of(self, path: str) -> str | None:
        """The innermost of the workspace's folders that holds the file, else the root."""
        folders = (path_of(folder.uri) for folder in self._server.workspace.folders.values())
        holding = [folder for folder in folders if Path(path).is_relative_to(folder)]
        return max(holding, key=len, default=self._server.workspace.root_path)

    async def find_kernel(self, target: object) -> tuple[Snapshot, KernelOutline]:
        """`target` is a command's argument. Its line may be out of date, so it only tells namesakes apart."""
        if not (isinstance(target, dict) and isinstance(uri := target.get("uri"), str)):
            raise InputError('the command takes one argument, as in {"uri": "file:///a.cu", "kernel": "name"}')
        name, line = target.get("kernel"), target.get("line")
        while snapshot := await self.documents.when_ready(uri, lambda _: False):
            named = [each for each in snapshot.kernels if name in (None, each.name, each.name.rpartition("::")[2])]
            if not named:
                missing = f"no kernel is named '{name}'" if name else "there is no kernel"
                raise (snapshot.outline and snapshot.outline.error) or InputError(missing, snapshot.request.path)
            kernel = min(named, key=lambda each: distance(each, line if isinstance(line, int) else 0))
            if await self.documents.when_ready(uri, kernel.__eq__) is snapshot:
                await self.documents.mend_lines(snapshot, kernel)
                return snapshot, kernel
        raise InputError(f"{uri} is not open")

    async def find_launch(self, target: object) -> tuple[Snapshot, KernelOutline, LaunchReport]:
        """The launch that the hint shows. Raises the reason why there is none."""
        snapshot, kernel = await self.find_kernel(target)
        report, launch = snapshot.report_of(kernel), snapshot.shown_launch(kernel)
        if launch is None:
            raise report if isinstance(report, WarpwiseError) else InputError(f"{kernel.name} has no forecast")
        return snapshot, kernel, launch

    def _publish(self, snapshot: Snapshot) -> None:
        self.editor.publish(snapshot.uri, diagnostics(snapshot), snapshot.version)
        self._project_files.check()
        self.editor.refresh()
        if snapshot.outline and snapshot.outline.lacks_index:
            self._indexer.start(snapshot.request)
