"""Workers that share out jobs. What a job comes to does not depend on who ran it, or when."""

import os
import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic, Self, cast

from warpwise.domain.errors import WarpwiseError
from warpwise.workers.worker import Result, Worker

# With the search's own process, this many stay under 2 GB.
MOST_WORKERS = 6
_WAKE_S = 0.5


class OutOfTimeError(Exception):
    """The result did not come by the deadline. The job goes on."""


@dataclass(frozen=True)
class Job(Generic[Result]):
    """Equal jobs are run once."""

    function: Callable[..., Result]
    arguments: tuple[Hashable, ...]
    limit_s: float


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_WORKERS)


class Pool:
    """One worker starts at once, and the others when jobs wait. They end with the pool, or with this process."""

    def __init__(self, size: int, warm_up: Job[None]) -> None:
        self._size = size
        self._warm_up = warm_up
        self._workers: list[Worker] = []
        self._needed: list[Job[Any]] = []
        self._expected: list[Job[Any]] = []
        self._begun: set[Job[Any]] = set()
        self._outcomes: dict[Job[Any], object] = {}
        self._change = threading.Condition()
        self._is_closed = False

    def __enter__(self) -> Self:
        self._add_worker()
        return self

    def __exit__(self, *_: object) -> None:
        with self._change:
            self._is_closed = True
            self._change.notify_all()
        for worker in self._workers:
            worker.close()

    def begin(self, job: Job[Any]) -> None:
        """It goes before all that is only expected."""
        with self._change:
            self._needed.append(job)
            self._wake()

    def expect(self, jobs: Iterable[Job[Any]]) -> None:
        """Work for idle workers, in this order. It replaces what was expected before."""
        with self._change:
            self._expected = list(jobs)
            self._wake()

    def outcome(self, job: Job[Result]) -> Result | WarpwiseError | None:
        """None if the job has not ended. A crash or a hang is a `WorkerError`."""
        with self._change:
            return cast(Result | WarpwiseError | None, self._outcomes.get(job))

    def wait(self, job: Job[Result], deadline: float, meanwhile: Callable[[], None]) -> Result | WarpwiseError:
        """`meanwhile` is called whenever another job has ended, and now and then."""
        self.begin(job)
        while True:
            with self._change:
                if job not in self._outcomes:
                    self._change.wait(min(max(deadline - monotonic(), 0), _WAKE_S))
                if job in self._outcomes:
                    return cast(Result | WarpwiseError, self._outcomes[job])
            meanwhile()
            if monotonic() >= deadline:
                raise OutOfTimeError

    def _wake(self) -> None:
        waiting = {*self._needed, *self._expected} - self._begun
        running = len(self._begun) - len(self._outcomes)
        for _ in range(len(self._workers), min(self._size, running + len(waiting))):
            self._add_worker()
        self._change.notify_all()

    def _add_worker(self) -> None:
        self._workers.append(Worker("candidate"))
        threading.Thread(target=self._serve, args=(self._workers[-1],), daemon=True).start()

    def _serve(self, worker: Worker) -> None:
        # A worker takes no job until it can begin at once, or a warm one would stand idle beside it.
        _run(worker, self._warm_up)
        while job := self._next_job():
            outcome = _run(worker, job)
            with self._change:
                self._outcomes[job] = outcome
                self._change.notify_all()

    def _next_job(self) -> Job[Any] | None:
        with self._change:
            while not self._is_closed:
                self._needed = [job for job in self._needed if job not in self._begun]
                if job := next((each for each in (*self._needed, *self._expected) if each not in self._begun), None):
                    self._begun.add(job)
                    return job
                self._change.wait()
        return None


def _run(worker: Worker, job: Job[Result]) -> Result | WarpwiseError:
    try:
        return worker.call(job.function, *job.arguments, limit_s=job.limit_s)
    except WarpwiseError as error:
        return error
    except OSError as error:
        return WarpwiseError(f"a worker could not be started: {error.strerror}")
