"""The open documents, and the background work that keeps what is known of them up to date."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import TypeVar

from warpwise.domain.errors import WarpwiseError
from warpwise.engine import jobs
from warpwise.engine.reports import KernelOutline, KernelReport, Outline
from warpwise.lsp.memory import Memory
from warpwise.lsp.snapshots import Result, Snapshot, Wanted
from warpwise.lsp.status import Status
from warpwise.workers.background import BackgroundWorker
from warpwise.workers.worker import Worker

Answer = TypeVar("Answer")
_ANALYSIS_LIMIT_S = 60.0
_PAUSE_BEFORE_CHECKS_S = 0.5
_CHECKS_IDLE_S = 10.0
_UPDATE_EVERY_S = 2.0


class Documents:
    def __init__(self, worker: Worker, status: Status, on_update: Callable[[Snapshot], None]) -> None:
        """`on_update` hears now and then as a snapshot's forecasts come in, and for each kernel with faults."""
        self.snapshots: dict[str, Snapshot] = {}
        self.memories: dict[str, Memory] = defaultdict(Memory)
        self._analyser = BackgroundWorker("analysis", worker=worker)
        # Checks take far longer than forecasts, and must not hold up the next hint.
        self._checker = BackgroundWorker("check", _CHECKS_IDLE_S)
        self._status = status
        self._on_update = on_update
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._focus: dict[str, int] = {}
        self._awaited: list[tuple[str, Wanted]] = []
        self._asking = 0
        self._news = asyncio.Event()

    def put(self, snapshot: Snapshot, pause_s: float = 0.0) -> None:
        if older := self._tasks.get(snapshot.uri):
            older.cancel()
        snapshot.choices = self.memories[snapshot.uri].choices
        self.snapshots[snapshot.uri] = snapshot
        self._tasks[snapshot.uri] = asyncio.create_task(self._work_out(snapshot, pause_s))
        self._announce()

    def remove(self, uri: str) -> None:
        for by_uri in (self.snapshots, self.memories, self._focus):
            by_uri.pop(uri, None)
        if task := self._tasks.pop(uri, None):
            task.cancel()
        self._announce()

    def look_at(self, uri: str, line: int) -> None:
        """The kernels nearest to this line are worked out first."""
        self._focus[uri] = line

    async def ask(self, job: Callable[..., Answer], *arguments: object) -> Answer:
        """Runs a short job where the kernels are compiled already, ahead of the kernels that nobody waits for."""
        self._asking += 1
        try:
            return await self._analyser.call(job, *arguments, limit_s=_ANALYSIS_LIMIT_S)
        finally:
            self._asking -= 1
            self._announce()

    async def when_ready(self, uri: str, wanted: Wanted | None = None) -> Snapshot | None:
        """The newest snapshot, once the wanted kernels, or else all, have their reports. None if it is not open."""
        entries = [(uri, wanted)] if wanted else []
        self._awaited += entries
        try:
            while (snapshot := self.snapshots.get(uri)) and not snapshot.has_reports(wanted or (lambda _: True)):
                await self._news.wait()
            return snapshot
        finally:
            self._awaited = [each for each in self._awaited if each not in entries]

    async def when_changed(self, snapshot: Snapshot) -> None:
        while (current := self.snapshots.get(snapshot.uri)) and current.version == snapshot.version:
            await self._news.wait()

    async def mend_lines(self, snapshot: Snapshot, kernel: KernelOutline) -> None:
        """Before a report's sentences are shown."""
        result = snapshot.results[kernel.position]
        if result.has_old_lines:
            with suppress(WarpwiseError):
                result.report = await self.ask(jobs.analyse, snapshot.request, kernel.position, False)
                result.has_old_lines = False

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _work_out(self, snapshot: Snapshot, pause_s: float) -> None:
        await asyncio.sleep(pause_s)
        with self._status.working(f"Forecasting {Path(snapshot.request.path).name}"):
            try:
                snapshot.outline = await self.ask(jobs.fingerprinted_outline, snapshot.request)
            except WarpwiseError as error:
                snapshot.outline = Outline((), error)
            self.memories[snapshot.uri].restore(snapshot)
            self._announce()
            await self._forecast_all(snapshot)
        self._on_update(snapshot)
        await asyncio.sleep(_PAUSE_BEFORE_CHECKS_S)
        while kernel := self._most_urgent(
            snapshot, (each for each in snapshot.kernels if _needs_check(snapshot, each))
        ):
            await self._check(snapshot, kernel)

    async def _forecast_all(self, snapshot: Snapshot) -> None:
        updated_at = monotonic()
        while kernel := self._most_urgent(
            snapshot, (each for each in snapshot.kernels if not snapshot.report_of(each))
        ):
            if self._asking and not self._is_awaited(snapshot, kernel):
                await self._news.wait()
                continue
            if monotonic() - updated_at > _UPDATE_EVERY_S and not self._is_awaited(snapshot, kernel):
                self._on_update(snapshot)
                updated_at = monotonic()
            arguments = (snapshot.request, kernel.position, False)
            try:
                result = Result(await self._analyser.call(jobs.analyse, *arguments, limit_s=_ANALYSIS_LIMIT_S))
            except WarpwiseError as error:
                result = Result(error)
            self.memories[snapshot.uri].record(snapshot, kernel, result)
            self._announce()

    def _is_awaited(self, snapshot: Snapshot, kernel: KernelOutline) -> bool:
        return any(uri == snapshot.uri and wanted(kernel) for uri, wanted in self._awaited)

    def _most_urgent(self, snapshot: Snapshot, kernels: Iterable[KernelOutline]) -> KernelOutline | None:
        focus = self._focus.get(snapshot.uri, 1)
        return min(
            kernels, key=lambda each: (not self._is_awaited(snapshot, each), distance(each, focus)), default=None
        )

    async def _check(self, snapshot: Snapshot, kernel: KernelOutline) -> None:
        result = snapshot.results[kernel.position]
        try:
            result.faults = await self._checker.call(
                jobs.find_faults, snapshot.request, kernel.position, limit_s=_ANALYSIS_LIMIT_S
            )
        except WarpwiseError:
            # A kernel that cannot be checked has no known fault. `warpwise verify` says why it cannot.
            result.faults = ()
        if result.faults:
            self._on_update(snapshot)


def distance(kernel: KernelOutline, line: int) -> int:
    """0 inside it or on one of its launches."""
    return min(max(first - line, line - last, 0) for first, last in spans(kernel))


def spans(kernel: KernelOutline) -> list[tuple[int, int]]:
    return [kernel.lines, *((line, line) for line in kernel.launch_lines)]


def _needs_check(snapshot: Snapshot, kernel: KernelOutline) -> bool:
    result = snapshot.results[kernel.position]
    return result.faults is None and isinstance(result.report, KernelReport) and snapshot.defines(kernel)
