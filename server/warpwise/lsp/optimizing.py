"""Optimize this kernel: the search, the review and the edit."""

import asyncio
from dataclasses import dataclass

from lsprotocol import types

from warpwise.domain.errors import InputError
from warpwise.engine import jobs, offer_wording, wording
from warpwise.engine.best_so_far import BestSoFar
from warpwise.engine.edits import edits_of
from warpwise.engine.offers import Offer, Optimization, SearchProgress
from warpwise.engine.reports import KernelOutline
from warpwise.engine.requests import Request
from warpwise.lsp.confirming import confirm
from warpwise.lsp.offers import review_json, steps_json, summary
from warpwise.lsp.session import Session
from warpwise.lsp.snapshots import KernelKey, Snapshot
from warpwise.workers.background import BackgroundWorker


@dataclass(frozen=True)
class _Search:
    snapshot: Snapshot
    kernel: KernelOutline
    request: Request
    result: Optimization
    was_cancelled: bool


class Optimizer:
    def __init__(self, session: Session) -> None:
        self.last_searches: dict[tuple[str, KernelKey], dict[str, object]] = {}
        """By document and kernel, as the report gives them."""
        self._session = session
        self._editor = session.editor
        self._busy: set[str] = set()
        self._unanswered: dict[str, _Search] = {}

    def pending_offer(self, snapshot: Snapshot, kernel: KernelOutline) -> Offer | None:
        """One that the editor could not ask about, for as long as the text stays the same."""
        search = self._unanswered.get(snapshot.uri)
        is_current = search and search.request.text == snapshot.text.text and search.kernel.position == kernel.position
        return search.result.offer if search and is_current else None

    async def accept(self, target: object, _token: types.ProgressToken | None) -> None:
        snapshot, kernel = await self._session.find_kernel(target)
        if (offer := self.pending_offer(snapshot, kernel)) is None:
            raise InputError(f"no rewrite of {kernel.name} is waiting; run Optimize")
        await self._apply(self._unanswered.pop(snapshot.uri), offer)

    async def optimize(self, target: object, token: types.ProgressToken | None) -> None:
        snapshot, kernel = await self._session.find_kernel(target)
        if snapshot.uri in self._busy:
            raise InputError("a kernel of this file is being optimised; wait for it, or cancel it")
        technique = target.get("technique") if isinstance(target, dict) else None
        self._busy.add(snapshot.uri)
        try:
            with self._session.status.working(f"Optimizing {kernel.name}"):
                search = await self._search(snapshot, kernel, technique and str(technique), token)
        finally:
            self._busy.discard(snapshot.uri)
        offer = search.result.offer
        if offer is None:
            self._remember(search, "unchanged")
            self._editor.tell(f"{kernel.name} is unchanged. {' '.join(search.result.notes)}")
            return
        # There is no point in asking about an edit that cannot be made. Applying it says why it cannot.
        is_wanted = self._session.files.obstacle(edits_of(offer, search.request)) or await self._ask(search, offer)
        self._remember(search, "discarded")
        if is_wanted is None:
            self._unanswered[snapshot.uri] = search
        elif is_wanted:
            await self._apply(search, offer)

    async def _search(
        self, snapshot: Snapshot, kernel: KernelOutline, technique: str | None, token: types.ProgressToken | None
    ) -> _Search:
        options, request = self._session.settings.search_options(technique), self._session.request_now(snapshot)
        worker, cancel = BackgroundWorker("search"), asyncio.get_running_loop().create_future()
        so_far = BestSoFar()
        async with self._editor.progress(f"Optimizing {kernel.name}", token, cancel.cancel) as report:

            def on_progress(progress: SearchProgress) -> None:
                so_far.note(progress)
                report(wording.search_progress(progress), progress.fraction)

            arguments = (request, kernel.position, options, self._session.gpu, on_progress)
            search = asyncio.create_task(worker.call(jobs.optimize, *arguments, limit_s=options.limit_s))
            try:
                await asyncio.wait([search, cancel], return_when=asyncio.FIRST_COMPLETED)
            finally:
                search.cancel()
                worker.stop()
            result = search.result() if search.done() else so_far.result()
        return _Search(snapshot, kernel, request, result, cancel.cancelled())

    async def _apply(self, search: _Search, offer: Offer) -> None:
        session, name, edits = self._session, search.kernel.name, edits_of(offer, search.request)
        if not await session.files.apply(edits, f"Optimize {name}"):
            return
        self._remember(search, "applied")
        if not self._editor.is_extended:
            checks = ("Verified on the emulator.", offer_wording.offer_numerics(offer))
            self._editor.tell(" ".join((summary(name, offer, edits, search.request), *checks, *search.result.notes)))
        if gpu := session.gpu:
            session.start(confirm(session, search.snapshot, search.kernel, search.request, offer, gpu))

    async def _ask(self, search: _Search, offer: Offer) -> bool | None:
        """Whether to apply it. None if the editor cannot ask."""
        edits = edits_of(offer, search.request)
        if self._editor.is_extended:
            review = review_json(offer, edits, search.request, self._session.files)
            target, notes = search.snapshot.target(search.kernel), search.result.notes
            return await self._editor.review(
                {"target": target, "cancelled": search.was_cancelled, "notes": notes, **review}
            )
        if not (offer.conditions or offer.other_files or search.was_cancelled):
            return True
        parts = (
            "Cancelled. This is the best verified rewrite so far." * search.was_cancelled,
            summary(search.kernel.name, offer, edits, search.request),
            f"But {'; '.join(offer.conditions)}." * bool(offer.conditions),
        )
        otherwise = "Nothing has changed yet: a code action on the kernel applies this rewrite."
        return await self._editor.offer(" ".join(filter(None, parts)), "Apply", "Discard", otherwise)

    def _remember(self, search: _Search, outcome: str) -> None:
        offer = search.result.offer
        self.last_searches[search.snapshot.uri, search.snapshot.key_of(search.kernel)] = {
            "headlineText": offer_wording.offer_headline(offer, search.request) if offer else "No rewrite was offered",
            "outcome": outcome,
            "candidates": search.result.candidates,
            "notes": search.result.notes,
            "steps": steps_json(offer) if offer else [],
        }
