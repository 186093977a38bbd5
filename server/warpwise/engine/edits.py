"""An offer as the files that it changes."""

from collections.abc import Iterable
from dataclasses import replace

from warpwise.engine.offers import FileEdit, Offer
from warpwise.engine.requests import Request
from warpwise.source.text import identity


def edits_of(offer: Offer, request: Request) -> list[FileEdit]:
    """The requested file comes first, unless only others change."""
    edits = (FileEdit(request.path, request.text, offer.text), *offer.other_files)
    return [edit for edit in edits if edit.before != edit.after]


def request_after(request: Request, edits: Iterable[FileEdit]) -> Request:
    texts = (*request.buffers.items(), *((edit.path, edit.after) for edit in edits))
    by_file = {identity(path): (path, text) for path, text in texts}
    _, text = by_file.pop(identity(request.path), (request.path, request.text))
    return replace(request, text=text, buffers=dict(by_file.values()))
