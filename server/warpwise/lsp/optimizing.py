"""Optimize this kernel: the search, the edit, the GPU's confirmation and Revert."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from lsprotocol import types

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.domain.launch import describe_size
from warpwise.engine import jobs, offer_wording
from warpwise.engine.offers import Confirmation, Offer, Optimization, SearchProgress
from warpwise.engine.reports import KernelOutline
from warpwise.gpu.local import GpuChoice
from warpwise.lsp.documents import Snapshot
from warpwise.lsp.session import Session
from warpwise.lsp.text import reverted
from warpwise.workers.background import BackgroundWorker

_CONFIRM_LIMIT_S = 600.0
_CHANGE_NOTICE_S = 2.0
_NOISE = 1.01


class Optimizer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._editor = session.editor
        self._busy: set[str] = set()

    async def optimize(self, target: object, token: types.ProgressToken | None) -> None:
        snapshot, kernel = await self._session.find_kernel(target)
        if snapshot.uri in self._busy:
            raise InputError("a kernel of this file is being optimised; wait for it, or cancel it")
        technique = target.get("technique") if isinstance(target, dict) else None
        self._busy.add(snapshot.uri)
        try:
            result = await self._search(snapshot, kernel, technique and str(technique), token)
        finally:
            self._busy.discard(snapshot.uri)
        if result.offer is None:
            self._editor.tell(f"{kernel.name} is unchanged. {' '.join(result.notes)}")
        elif await self._apply(snapshot, kernel, result.offer, result.notes) and (gpu := self._session.gpu):
            self._session.start(self._confirm(snapshot, kernel, result.offer, gpu))

    async def _search(
        self, snapshot: Snapshot, kernel: KernelOutline, technique: str | None, token: types.ProgressToken | None
    ) -> Optimization:
        options = self._session.settings.search_options(technique)
        worker = BackgroundWorker("search")
        async with self._editor.progress(f"Optimizing {kernel.name}", token) as report:

            def on_progress(progress: SearchProgress) -> None:
                report(offer_wording.search_progress(progress), progress.fraction)

            arguments = (snapshot.request, kernel.position, options, self._session.gpu, on_progress)
            try:
                return await worker.call(jobs.optimize, *arguments, limit_s=options.limit_s)
            finally:
                worker.stop()

    async def _apply(self, snapshot: Snapshot, kernel: KernelOutline, offer: Offer, notes: tuple[str, ...]) -> bool:
        steps = " ".join(step.description for step in offer.steps)
        summary = f"{kernel.name}: {offer_wording.offer_headline(offer, snapshot.request)}. {steps}"
        if offer.conditions and self._unchanged(snapshot):
            question = f"{summary} But {'; '.join(offer.conditions)}."
            if not await self._editor.offer(question, "Apply", "Discard"):
                return False
        current = self._unchanged(snapshot)
        if current is None:
            self._editor.warn(
                f"The text changed while {kernel.name} was optimised, so nothing was overwritten. Run Optimize again."
            )
            return False
        if not await self._editor.replace_text(current, offer.text, f"Optimize {kernel.name}"):
            self._editor.warn(f"The editor did not apply the rewrite of {kernel.name}, so nothing changed.")
            return False
        self._editor.tell(" ".join((summary, "Verified on the emulator.", offer_wording.offer_numerics(offer), *notes)))
        return True

    def _unchanged(self, snapshot: Snapshot) -> Snapshot | None:
        current = self._session.documents.snapshots.get(snapshot.uri)
        return current if current and current.text.text == snapshot.text.text else None

    async def _confirm(self, snapshot: Snapshot, kernel: KernelOutline, offer: Offer, gpu: GpuChoice) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._session.documents.when_changed(snapshot), _CHANGE_NOTICE_S)
        current = self._session.documents.snapshots.get(snapshot.uri)
        if current is None:
            return
        text = offer.text if current.version == snapshot.version else current.text.text
        worker = BackgroundWorker("confirmation")
        arguments = (snapshot.request, kernel.position, replace(snapshot.request, text=text), gpu)
        try:
            outcome = await worker.call(jobs.confirm, *arguments, limit_s=_CONFIRM_LIMIT_S)
        except WarpwiseError as error:
            self._editor.warn(f"The rewrite of {kernel.name} could not be confirmed on the GPU: {error}")
            return
        finally:
            worker.stop()
        self._session.look_again(snapshot.uri)
        where = f"on {snapshot.request.device.name}{offer_wording.at_sizes(outcome.sizes)}"
        if objection := _objection(outcome, where):
            if await self._editor.offer(f"The rewritten {kernel.name} {objection}.", "Revert", "Keep"):
                await self._revert(snapshot, kernel, offer)
        elif outcome.speedup:
            gain = f"{kernel.name}: measured {offer_wording.gain(outcome.speedup)} {where}"
            self._editor.tell(" ".join((f"{gain}, and no difference was found.", *outcome.notes)))

    async def _revert(self, original: Snapshot, kernel: KernelOutline, offer: Offer) -> None:
        current = self._session.documents.snapshots.get(original.uri)
        text = reverted(original.text.text, offer.text, current.text.text) if current else None
        if current is None or text is None:
            cause = "you have edited the rewritten lines" if current else "its file is closed"
            self._editor.warn(
                f"{kernel.name} was not reverted, since {cause}. Nothing was changed; Undo can take it back."
            )
        elif not await self._editor.replace_text(current, text, f"Revert {kernel.name}"):
            self._editor.warn(f"The editor did not apply the revert of {kernel.name}, so nothing changed.")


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
