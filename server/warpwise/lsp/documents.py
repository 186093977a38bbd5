"""The open documents, and the background work that keeps what is known of them up to date."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.verdict import Fault
from warpwise.engine import jobs
from warpwise.engine.reports import KernelOutline, KernelReport, Outline
from warpwise.engine.requests import Request
from warpwise.lsp.text import Text
from warpwise.workers.background import BackgroundWorker
from warpwise.workers.worker import Worker

_ANALYSIS_LIMIT_S = 60.0
_PAUSE_BEFORE_CHECKS_S = 0.5
_CHECKS_IDLE_S = 10.0


@dataclass
class Snapshot:
    """One version of a document, and what has been worked out of it so far."""

    uri: str
    version: int
    text: Text
    request: Request
    outline: Outline | None = None
    reports: dict[int, KernelReport | WarpwiseError] = field(default_factory=dict)
    faults: dict[int, tuple[Fault, ...]] = field(default_factory=dict)
    fixes: dict[int, dict[str, str]] = field(default_factory=dict)

    @property
    def kernels(self) -> list[KernelOutline]:
        """Its own, and those of its headers that it launches."""
        return list(self.outline.kernels) if self.outline else []

    def defines(self, kernel: KernelOutline) -> bool:
        return kernel.path == self.request.path

    def may_include(self, path: Path) -> bool:
        """By name alone, since one file can be reached by many paths."""
        included = self.outline is not None and any(Path(each).name == path.name for each in self.outline.headers)
        return included or path.name in self.text.text

    def has_reports(self, wanted: Callable[[KernelOutline], bool]) -> bool:
        return self.outline is not None and all(each.position in self.reports for each in self.kernels if wanted(each))


class Documents:
    def __init__(self, worker: Worker, on_update: Callable[[Snapshot], None]) -> None:
        """`on_update` hears when all of a snapshot's forecasts are in, and again for each kernel with faults."""
        self.snapshots: dict[str, Snapshot] = {}
        self._analyser = BackgroundWorker("analysis", worker=worker)
        # Checks take far longer than forecasts, and must not hold up the next hint.
        self._checker = BackgroundWorker("check", _CHECKS_IDLE_S)
        self._on_update = on_update
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._news = asyncio.Event()

    def put(self, snapshot: Snapshot) -> None:
        self.remove(snapshot.uri)
        self.snapshots[snapshot.uri] = snapshot
        self._tasks[snapshot.uri] = asyncio.create_task(self._work_out(snapshot))

    def remove(self, uri: str) -> None:
        self.snapshots.pop(uri, None)
        if task := self._tasks.pop(uri, None):
            task.cancel()
        self._announce()

    async def when_ready(self, uri: str, wanted: Callable[[KernelOutline], bool] = lambda _: True) -> Snapshot | None:
        """The newest snapshot, once the wanted kernels have their reports. None if the document is not open."""
        while (snapshot := self.snapshots.get(uri)) and not snapshot.has_reports(wanted):
            await self._news.wait()
        return snapshot

    async def when_changed(self, snapshot: Snapshot) -> None:
        while (current := self.snapshots.get(snapshot.uri)) and current.version == snapshot.version:
            await self._news.wait()

    async def fixes_for(self, snapshot: Snapshot, kernel: KernelOutline) -> dict[str, str]:
        """Worked out when first asked for, so that no hint waits for them."""
        report = snapshot.reports[kernel.position]
        if kernel.position not in snapshot.fixes and isinstance(report, KernelReport):
            techniques = [finding.technique for launch in report.launches for finding in launch.forecast.findings]
            arguments = (snapshot.request, kernel.position, techniques)
            with suppress(WarpwiseError):
                snapshot.fixes[kernel.position] = await self._analyser.call(
                    jobs.find_fixes, *arguments, limit_s=_ANALYSIS_LIMIT_S
                )
        return snapshot.fixes.get(kernel.position, {})

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _work_out(self, snapshot: Snapshot) -> None:
        request = snapshot.request
        try:
            snapshot.outline = await self._analyser.call(jobs.outline, request, limit_s=_ANALYSIS_LIMIT_S)
        except WarpwiseError as error:
            snapshot.outline = Outline((), error)
        self._announce()
        for kernel in snapshot.kernels:
            try:
                report = await self._analyser.call(
                    jobs.analyse, request, kernel.position, False, limit_s=_ANALYSIS_LIMIT_S
                )
                snapshot.reports[kernel.position] = report
            except WarpwiseError as error:
                snapshot.reports[kernel.position] = error
            self._announce()
        self._on_update(snapshot)
        await asyncio.sleep(_PAUSE_BEFORE_CHECKS_S)
        for kernel in snapshot.kernels:
            if snapshot.defines(kernel) and isinstance(snapshot.reports[kernel.position], KernelReport):
                await self._check(snapshot, kernel)

    async def _check(self, snapshot: Snapshot, kernel: KernelOutline) -> None:
        try:
            faults = await self._checker.call(
                jobs.find_faults, snapshot.request, kernel.position, limit_s=_ANALYSIS_LIMIT_S
            )
        except WarpwiseError:
            # A kernel that cannot be checked has no known fault. `warpwise verify` says why it cannot.
            return
        if faults:
            snapshot.faults[kernel.position] = faults
            self._on_update(snapshot)
