"""Indexing a large workspace in the background. A small one is read as it is needed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from warpwise.domain.errors import WarpwiseError
from warpwise.engine import jobs
from warpwise.engine.requests import Request
from warpwise.lsp.status import Status
from warpwise.workers.background import BackgroundWorker

_LIMIT_S = 600.0


class Indexer:
    def __init__(self, status: Status, on_done: Callable[[], None]) -> None:
        self._status = status
        self._on_done = on_done
        self._indexed_for: set[str] = set()
        self._task: asyncio.Task[None] | None = None

    def has_indexed(self, path: str) -> bool:
        """Then a request may wait for the index, and so gets one even where its cache cannot be written."""
        return path in self._indexed_for

    def outdate(self) -> None:
        self._indexed_for.clear()

    def start(self, request: Request) -> None:
        """Another workspace's turn comes when its files are looked at again, after this one."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._index(request))

    async def _index(self, request: Request) -> None:
        worker = BackgroundWorker("index")
        # What is wrong comes up again with the kernel, where the user can be told.
        with self._status.working("Indexing the workspace"), suppress(WarpwiseError):
            await worker.call(jobs.index_workspace, request, limit_s=_LIMIT_S)
        worker.stop()
        self._indexed_for.add(request.path)
        self._on_done()
