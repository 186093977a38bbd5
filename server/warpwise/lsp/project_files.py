"""Diagnostics on `warpwise.toml`, whether it is open or not."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path

from warpwise.domain.errors import WarpwiseError
from warpwise.engine import jobs
from warpwise.lsp.diagnostics import SOURCE
from warpwise.lsp.documents import Documents
from warpwise.lsp.editor import Editor
from warpwise.lsp.files import sendable, text_on_disk
from warpwise.lsp.text import BOM, Text, is_same_code
from warpwise.source.text import identity

PROJECT_FILE = "warpwise.toml"


def is_project_file(path: str) -> bool:
    return Path(path).name == PROJECT_FILE


class ProjectFiles:
    def __init__(self, editor: Editor, documents: Documents) -> None:
        self._editor = editor
        self._documents = documents
        self._uris: dict[str, str] = {}
        self._open: dict[str, str] = {}
        self._problems: dict[str, tuple[str, tuple[WarpwiseError, ...]]] = {}
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._task: asyncio.Task[None] | None = None

    def add(self, path: str, uri: str | None = None) -> None:
        known = self._uris.get(identity(path))
        if known and uri and known != uri and self._published.pop(known, None):
            self._editor.publish(known, [])
        self._uris[identity(path)] = uri or known or str(from_fs_path(path))

    def add_nearest(self, folder: Path) -> None:
        candidates = (each / PROJECT_FILE for each in (folder, *folder.parents))
        if nearest := next(filter(os.path.isfile, candidates), None):
            self.add(str(nearest))

    def set_text(self, path: str, uri: str, text: str | None) -> None:
        """None once it is closed."""
        self.add(path, uri)
        self._open.pop(identity(path), None)
        if text is not None:
            self._open[identity(path)] = text
        self.check()

    def check(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = asyncio.create_task(self._check_all())

    async def _check_all(self) -> None:
        for path, uri in list(self._uris.items()):
            saved = (text_on_disk(path) or "").removeprefix(BOM)
            text = self._open.get(path, saved)
            if self._problems.get(path, ("", ()))[0] != text:
                with suppress(WarpwiseError):
                    self._problems[path] = text, await self._documents.ask(jobs.spec_problems, path, text)
            errors = self._problems.get(path, ("", ()))[1] or (self._misfits(path) if is_same_code(text, saved) else ())
            lines = Text(sendable(text), self._editor.encoding)
            found = [
                types.Diagnostic(lines.line_range(line), message, types.DiagnosticSeverity.Error, source=SOURCE)
                for line, message in dict.fromkeys((each.line or 1, sendable(each.message)) for each in errors)
            ]
            if found != self._published.get(uri, []):
                self._published[uri] = found
                self._editor.publish(uri, found)

    def _misfits(self, path: str) -> tuple[WarpwiseError, ...]:
        """The mistakes that show only beside the kernel that a spec is for. Forecasts read the file from disk."""
        reports = (each.report for snapshot in self._documents.snapshots.values() for each in snapshot.results.values())
        return tuple(
            each for each in reports if isinstance(each, WarpwiseError) and each.path and identity(each.path) == path
        )
