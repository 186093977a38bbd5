"""Timing on the user's GPU: when asked, and on save."""

import asyncio

from lsprotocol import types

from warpwise.domain.errors import UnavailableError, WarpwiseError
from warpwise.domain.launch import describe_size
from warpwise.engine import jobs, wording
from warpwise.engine.reports import Benchmark, KernelOutline, KernelReport
from warpwise.gpu.local import GpuChoice
from warpwise.lsp.session import Session
from warpwise.lsp.snapshots import Snapshot
from warpwise.workers.background import BackgroundWorker

_DEBOUNCE_S = 0.2
_IDLE_S = 20.0
_LIMIT_S = 600.0


class Benchmarker:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._worker = BackgroundWorker("benchmark", _IDLE_S)
        self._after_save: dict[str, asyncio.Task[None]] = {}
        self._told: set[tuple[str, str]] = set()

    async def benchmark(self, target: object, token: types.ProgressToken | None) -> None:
        snapshot, kernel = await self._session.find_kernel(target)
        if not self._session.settings.trusted:
            raise UnavailableError("nothing runs on the GPU in an untrusted workspace")
        async with self._session.editor.progress(f"Timing {kernel.name}", token):
            results = await self._time(snapshot, kernel, self._session.settings.gpu_choice, only_new=False)
        for result in results:
            where = f" at {describe_size(result.size)}" if result.size else ""
            if result.measurement:
                time = wording.duration(result.measurement.time_us, 3)
                self._session.editor.tell(
                    f"{result.instance}: measured {time} on {snapshot.request.device.name}{where}."
                )
            if result.error:
                self._session.editor.warn(f"{result.instance}{where}: {result.error}")
        self._session.look_again_at(snapshot, kernel)

    def saved(self, uri: str) -> None:
        """Times what the save may have changed: the file's own kernels, and those of open files that include it."""
        session = self._session
        affected = session.saved(uri)
        for each in affected if session.settings.benchmark_on_save and session.gpu else ():
            if older := self._after_save.get(each):
                older.cancel()
            self._after_save[each] = session.start(self._time_changed_kernels(each))

    async def _time_changed_kernels(self, uri: str) -> None:
        await asyncio.sleep(_DEBOUNCE_S)
        snapshot = await self._session.documents.when_ready(uri)
        for kernel in snapshot.kernels if snapshot else ():
            report, gpu = snapshot and snapshot.report_of(kernel), self._session.gpu
            if not (snapshot and gpu and isinstance(report, KernelReport)) or all(
                each.measured for each in report.launches
            ):
                continue
            try:
                results = await self._time(snapshot, kernel, gpu, only_new=True)
                errors = [result.error for result in results if result.error]
            except WarpwiseError as error:
                errors = [error]
            for failure in errors:
                self._warn_once(kernel, failure)
            self._session.look_again_at(snapshot, kernel)

    def _warn_once(self, kernel: KernelOutline, error: WarpwiseError) -> None:
        """The same failure would otherwise come up again at every save."""
        if (kernel.name, str(error)) not in self._told:
            self._told.add((kernel.name, str(error)))
            self._session.editor.warn(f"Benchmark of {kernel.name}: {error}")

    async def _time(
        self, snapshot: Snapshot, kernel: KernelOutline, gpu: GpuChoice, only_new: bool
    ) -> tuple[Benchmark, ...]:
        arguments = (snapshot.request, kernel.position, gpu, False, only_new)
        with self._session.status.working(f"Timing {kernel.name}"):
            return await self._worker.call(jobs.bench, *arguments, limit_s=_LIMIT_S, kill_on_cancel=True)
