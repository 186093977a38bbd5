"""The worker that a model's requests run in. Killing it is what ends a generation."""

from collections.abc import Callable
from threading import TIMEOUT_MAX, Lock, Timer
from time import monotonic

from warpwise.domain.errors import WorkerError
from warpwise.model.answer import AnswerError
from warpwise.workers.worker import Result, Worker

IDLE_S = 120.0


class ModelWorker(Worker):
    """It stops by itself when it has had no request for a while."""

    def __init__(self, place: str, crash: str) -> None:
        """`crash` is what to say if the worker dies. `{}` stands for how."""
        super().__init__("model")
        self._place, self._crash = place, crash
        self._asking = Lock()
        self._idle: Timer | None = None

    def _ask(self, function: Callable[..., Result], *arguments: object, limit_s: float) -> Result:
        deadline = monotonic() + limit_s
        with self._asking:
            if self._idle:
                self._idle.cancel()
            try:
                return self.call(function, *arguments, limit_s=min(limit_s, TIMEOUT_MAX))
            except WorkerError as error:
                if monotonic() >= deadline:
                    raise AnswerError(f"the model did not finish its answer in {limit_s:.0f} s") from None
                raise WorkerError(self._crash.format(error.message), self._place) from None
            finally:
                self._idle = Timer(IDLE_S, self._rest)
                self._idle.daemon = True
                self._idle.start()

    def _rest(self) -> None:
        if self._asking.acquire(blocking=False):
            self.stop()
            self._asking.release()
