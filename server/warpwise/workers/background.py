"""A worker for an event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from warpwise.workers.worker import Worker

Result = TypeVar("Result")


def in_thread(function: Callable[[], Result]) -> "asyncio.Future[Result]":
    """A daemon thread, unlike those of `asyncio.to_thread`, does not hold up the process's exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


class BackgroundWorker:
    """Calls wait their turn on the loop, so one that is cancelled before its turn never runs."""

    def __init__(self, name: str, idle_s: float | None = None, worker: Worker | None = None) -> None:
        """After `idle_s` without a call, the child is stopped to give its memory back."""
        self._name = name
        self._idle_s = idle_s
        self._worker = worker or Worker(name)
        self._turn = asyncio.Lock()
        self._idle_timer: asyncio.TimerHandle | None = None

    async def call(
        self, function: Callable[..., Result], *arguments: object, limit_s: float | None, kill_on_cancel: bool = False
    ) -> Result:
        """An argument that is callable is called back on the loop."""
        loop = asyncio.get_running_loop()
        sent = [partial(loop.call_soon_threadsafe, item) if callable(item) else item for item in arguments]
        await self._turn.acquire()
        if self._idle_timer:
            self._idle_timer.cancel()
        running = in_thread(partial(self._worker.call, function, *sent, limit_s=limit_s))
        running.add_done_callback(self._finished)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            if kill_on_cancel:
                self.stop()
            raise

    def stop(self) -> None:
        threading.Thread(target=self._worker.close, daemon=True).start()
        self._worker = Worker(self._name)

    def _finished(self, running: "asyncio.Future[Result]") -> None:
        # Marks the error as seen, for when the caller was cancelled and nobody awaits it.
        running.exception()
        self._turn.release()
        if self._idle_s is not None:
            self._idle_timer = running.get_loop().call_later(self._idle_s, self.stop)
