"""After a rewrite is applied: the GPU's confirmation, and Revert."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lsprotocol import types

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.launch import describe_size
from warpwise.engine import jobs, offer_wording
from warpwise.engine.edits import edits_of, request_after
from warpwise.engine.offers import Confirmation, FileEdit, Offer
from warpwise.engine.reports import KernelOutline
from warpwise.engine.requests import Request
from warpwise.gpu.local import GpuChoice
from warpwise.lsp.session import Session
from warpwise.lsp.snapshots import Snapshot
from warpwise.lsp.text import BOM, is_same_code, reverted
from warpwise.workers.background import BackgroundWorker

_LIMIT_S = 600.0
_CHANGE_NOTICE_S = 2.0
_NOISE = 1.01


async def confirm(
    session: Session, snapshot: Snapshot, kernel: KernelOutline, request: Request, offer: Offer, gpu: GpuChoice
) -> None:
    """`snapshot` and `request` are from before the edit."""
    editor, edits = session.editor, edits_of(offer, request)
    with suppress(TimeoutError):
        await asyncio.wait_for(session.documents.when_changed(snapshot), _CHANGE_NOTICE_S)
    current = session.documents.snapshots.get(snapshot.uri)
    if current is None:
        return
    # The editor may have saved the files by now, so the original's texts go with its request.
    original = request_after(request, [replace(edit, after=edit.before) for edit in edits])
    rewritten = request_after(request, edits)
    if current.version != snapshot.version:
        rewritten = replace(rewritten, text=current.text.text)
    worker = BackgroundWorker("confirmation")
    try:
        with session.status.working(f"Confirming {kernel.name} on the GPU"):
            outcome = await worker.call(jobs.confirm, original, kernel.position, rewritten, gpu, limit_s=_LIMIT_S)
    except WarpwiseError as error:
        editor.warn(f"The rewrite of {kernel.name} could not be confirmed on the GPU: {error}")
        return
    finally:
        worker.stop()
    session.look_again_at(snapshot, kernel)
    where = f"on {request.device.name}{offer_wording.at_sizes(outcome.sizes)}"
    if objection := _objection(outcome, where):
        question = f"The rewritten {kernel.name} {objection}."
        # As an error: VS Code hides any other question after some seconds.
        if await editor.offer(question, "Revert", "Keep", kind=types.MessageType.Error):
            await _revert(session, kernel.name, edits)
    elif outcome.speedup:
        gain = f"{kernel.name}: measured {offer_wording.gain(outcome.speedup)} {where}"
        editor.tell(" ".join((f"{gain}, and no difference was found.", *outcome.notes)))


async def _revert(session: Session, name: str, edits: list[FileEdit]) -> None:
    """In every file or in none."""
    undoing = []
    for edit in edits:
        current = session.files.text_of(edit.path)
        if current is not None and is_same_code(current, edit.before):
            continue
        mark = BOM if current and current.startswith(BOM) else ""
        before, after = (mark + text.removeprefix(BOM) for text in (edit.before, edit.after))
        text = None if current is None else reverted(before, after, current)
        if current is None or text is None:
            file = Path(edit.path).name
            cause = f"{file} is gone" if current is None else f"you have edited the rewritten lines of {file}"
            session.editor.warn(f"{name} was not reverted, since {cause}. Nothing was changed; Undo can take it back.")
            return
        undoing.append(FileEdit(edit.path, current, text))
    if undoing:
        await session.files.apply(undoing, f"Revert {name}")


def _objection(outcome: Confirmation, where: str) -> str | None:
    speedup = outcome.speedup
    if outcome.difference or speedup is None:
        return f"differs from the original on the GPU: {outcome.difference}"
    if speedup.high < 1 / _NOISE:
        return f"is slower: it was measured to take {1 / speedup.value:.2f}× as long {where}"
    if speedup.low < _NOISE:
        return f"is not measurably faster {where}"
    if outcome.slower_at is not None:
        return f"was measured {offer_wording.gain(speedup)} {where}, but slower at {describe_size(outcome.slower_at)}"
    return None
