"""Every kernel of a folder, ranked by the time that there is to gain."""

import os
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine import jobs
from warpwise.engine.reports import KernelOutline, LaunchReport
from warpwise.engine.requests import Request
from warpwise.project.listing import MAX_FILES, absolute, list_files
from warpwise.project.scanning import content
from warpwise.source.text import decode, read_bytes
from warpwise.workers.worker import Worker


@dataclass(frozen=True)
class Ranked:
    path: str
    line: int | None
    kernel: str | None
    """None for a mistake that may hide kernels."""
    outcome: LaunchReport | WarpwiseError
    """Of several launches, the one with most to gain."""


def time_to_gain_us(launch: LaunchReport) -> float:
    """At most: it would then run at the device's limit."""
    time_us = launch.measured.time_us if launch.measured else launch.forecast.time_us
    return max(time_us - launch.forecast.floor_us, 0.0)


def files_with_kernels(folder: Path) -> list[str]:
    """The longest first, so that none of them starts last. A CUDA file may spell `__global__` with a macro."""
    listing = list_files(absolute(str(folder)), absolute(str(folder)))
    if not listing.is_complete:
        raise InputError(f"it is past the limits of a workspace ({MAX_FILES:,} sources); name a part", str(folder))
    paths = [path for path in listing.stamps if path.endswith((".cu", ".cuh")) or b"__global__" in content(path)]
    return sorted(paths, key=lambda path: (-listing.stamps[path][1], path))


class Ranking:
    def __init__(self, template: Request, kernel_name: str | None, limit_s: float) -> None:
        """`template` has all that the files' requests share. `limit_s` is for one kernel."""
        self._template, self._kernel_name, self._limit_s = template, kernel_name, limit_s
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()

    def of(self, paths: Sequence[str], on_file: Callable[[str, float], None]) -> list[Ranked]:
        """Most to gain first, and last those with no forecast."""
        found: list[Ranked] = []
        workers = [Worker("analysis") for _ in range(max(min(_cores(), len(paths)), 1))]
        with ThreadPoolExecutor(len(workers)) as threads, ExitStack() as ending:
            for worker in workers:
                self._idle.put(worker)
                ending.callback(worker.close)
            ending.callback(threads.shutdown, wait=False, cancel_futures=True)
            if paths:
                # Once, or each worker would read the whole workspace for itself.
                workers[0].call(jobs.index_workspace, replace(self._template, path=paths[0]))
            for count, (path, kernels) in enumerate(zip(paths, threads.map(self._of_file, paths), strict=True), 1):
                found += kernels
                on_file(Path(path).name, count / len(paths))
        return sorted(found, key=_rank)

    def _of_file(self, path: str) -> list[Ranked]:
        worker = self._idle.get()
        try:
            return list(self._kernels(worker, replace(self._template, path=path, text=decode(read_bytes(Path(path))))))
        except WarpwiseError as error:
            return [] if self._kernel_name else [Ranked(path, None, None, error)]
        finally:
            self._idle.put(worker)

    def _kernels(self, worker: Worker, request: Request) -> Iterator[Ranked]:
        # A name that one file does not know may be for another.
        outline = worker.call(jobs.outline, replace(request, settings={}), None, limit_s=self._limit_s)
        if outline.error and "__global__" in request.text and not self._kernel_name:
            yield Ranked(request.path, None, None, outline.error)
        for kernel in outline.kernels:
            is_named = self._kernel_name in (None, kernel.name, kernel.name.rpartition("::")[2])
            # A header's kernel is listed with its header.
            if is_named and kernel.path == request.path:
                yield Ranked(request.path, kernel.line, kernel.name, self._outcome(worker, request, kernel))

    def _outcome(self, worker: Worker, request: Request, kernel: KernelOutline) -> LaunchReport | WarpwiseError:
        try:
            report = worker.call(jobs.analyse, request, kernel.position, False, limit_s=self._limit_s)
        except WarpwiseError as error:
            return error
        return max(report.launches, key=time_to_gain_us)


def _rank(each: Ranked) -> tuple[float, str, int]:
    gain_us = time_to_gain_us(each.outcome) if isinstance(each.outcome, LaunchReport) else -1.0
    return -gain_us, each.path, each.line or 0


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
