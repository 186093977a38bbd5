"""The workspace's files as the editor has them, open or not, and one edit across several."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path

from warpwise.domain.errors import InputError
from warpwise.engine.offers import FileEdit
from warpwise.lsp.editor import Editor
from warpwise.lsp.snapshots import Snapshot
from warpwise.lsp.text import BOM, Text, is_same_code
from warpwise.source.text import create_file, decode, encode, read_bytes


def path_of(uri: str) -> str:
    """A document that is not on disk gets a name that no file has, and so belongs to no project."""
    scheme, _, rest = uri.partition(":")
    return to_fs_path(uri) or f"{scheme}:{PurePosixPath(unquote(rest.partition('?')[0])).name}"


def text_on_disk(path: str) -> str | None:
    with suppress(InputError):
        return decode(read_bytes(Path(path)))
    return None


def is_unsaved(uri: str, text: str) -> bool:
    return uri.startswith("file:") and (text_on_disk(path_of(uri)) or "").removeprefix(BOM) != text.removeprefix(BOM)


def sendable(text: str) -> str:
    """Without a file's bytes that are not UTF-8, which JSON cannot carry."""
    return encode(text).decode("utf-8", "replace")


class Files:
    def __init__(self, editor: Editor, snapshots: Mapping[str, Snapshot]) -> None:
        self._editor = editor
        self._snapshots = snapshots

    def open_at(self, path: str) -> Snapshot | None:
        return next((snapshot for snapshot in self._snapshots.values() if snapshot.is_at(path)), None)

    def uri_of(self, path: str) -> str:
        """As the editor spells it, if the file is open."""
        snapshot = self.open_at(path)
        return snapshot.uri if snapshot else str(from_fs_path(str(Path(path).absolute())))

    def text_of(self, path: str) -> str | None:
        snapshot = self.open_at(path)
        return snapshot.text.text if snapshot else text_on_disk(path)

    def obstacle(self, edits: Sequence[FileEdit]) -> str | None:
        """Why the edits cannot be made now."""
        for edit in edits:
            name, text = Path(edit.path).name, self.text_of(edit.path)
            if text is None or not is_same_code(text, edit.before):
                return f"{name} has changed meanwhile"
            if sendable(text) != text:
                return f"{name} is not UTF-8, and has to be open in the editor with its own encoding"
        return None

    async def apply(self, edits: Sequence[FileEdit], label: str) -> bool:
        """All of them as one edit, or none, and then the user is told why."""
        if obstacle := self.obstacle(edits):
            self._editor.warn(f"{label}: {obstacle}, so nothing was overwritten. Run it again.")
            return False
        if not await self._editor.apply([self._change(edit) for edit in edits], label):
            self._editor.warn(f"{label}: the editor did not apply the edit, so nothing changed.")
            return False
        return True

    async def create(self, path: str, text: str, label: str) -> bool:
        """Never over a file. An editor that cannot create one has it written for it."""
        if self.open_at(path) or Path(path).exists():
            self._editor.warn(f"{label}: {Path(path).name} has appeared meanwhile, so nothing was overwritten.")
            return False
        if not self._editor.creates_files:
            create_file(Path(path), text)
        elif not await self._editor.create(self.uri_of(path), sendable(text), label):
            self._editor.warn(f"{label}: the editor did not apply the edit, so nothing changed.")
            return False
        self._editor.reveal(self.uri_of(path), types.Range(types.Position(0, 0), types.Position(0, 0)))
        return True

    def _change(self, edit: FileEdit) -> tuple[str, int | None, list[types.TextEdit]]:
        snapshot = self.open_at(edit.path)
        mark = BOM if snapshot and snapshot.text.text.startswith(BOM) else ""
        before, after = (mark + text.removeprefix(BOM) for text in (edit.before, edit.after))
        changes = Text(before, self._editor.encoding).edits_to(after)
        return self.uri_of(edit.path), snapshot.version if snapshot else None, changes
