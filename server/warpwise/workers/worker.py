"""The parent's side of a worker."""

import math
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import RawIOBase
from typing import IO, Any, Self, TypeVar, cast

from warpwise.domain.errors import WorkerError
from warpwise.workers.codec import name_of, pack, unpacker

Result = TypeVar("Result")
_EXIT_S = 2.0
# On Windows, Ctrl-C does not end a wait, and a child of an editor's process would open a console window.
_WAIT_S = 0.25
_CREATION_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)


class Worker:
    """A child process that runs module-level functions, one call at a time, and keeps their modules' state.

    It starts on the first call, and again on the call after it was stopped or crashed.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._child: _Child | None = None
        self._turn = threading.Lock()
        self._lifecycle = threading.Lock()
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, function: Callable[..., Result], *arguments: object, limit_s: float | None = None) -> Result:
        """Run `function` in the child and wait for it. An argument that is callable is called back here.

        A `WarpwiseError` in the child is raised here. A crash, `stop` or the time limit raises `WorkerError`.
        """
        with self._turn:
            child = self._running_child()
            try:
                kind, value = self._exchange(child, function, arguments, limit_s)
            except BaseException:
                child.kill()
                raise
        if kind == "error":
            raise value
        return cast(Result, value)

    def stop(self) -> None:
        """Kill the child, from any thread."""
        with self._lifecycle:
            if self._child is not None:
                self._child.kill()
                self._child = None

    def close(self) -> None:
        """Stop for good, so that a call which another thread is about to make starts no new child."""
        self._is_closed = True
        self.stop()

    def _running_child(self) -> "_Child":
        with self._lifecycle:
            if self._is_closed:
                raise WorkerError(f"the {self._name} worker was closed")
            if self._child is None or self._child.process.poll() is not None:
                self._child = _Child()
            return self._child

    def _exchange(
        self, child: "_Child", function: object, arguments: tuple[Any, ...], limit_s: float | None
    ) -> tuple[str, Any]:
        deadline = math.inf if limit_s is None else time.monotonic() + limit_s
        callbacks = [position for position, argument in enumerate(arguments) if callable(argument)]
        child.send([name_of(function), [None if callable(item) else item for item in arguments], callbacks])
        while True:
            try:
                kind, *rest = child.replies.get(timeout=max(0, min(_WAIT_S, deadline - time.monotonic())))
            except queue.Empty:
                if time.monotonic() < deadline:
                    continue
                raise WorkerError(f"the {self._name} worker was stopped after {limit_s:.0f} s") from None
            if kind == "closed":
                raise WorkerError(f"the {self._name} worker ended with exit status {child.exit_status()}")
            if kind != "callback":
                return kind, rest[0]
            arguments[rest[0]](*rest[1:])


class _Child:
    def __init__(self) -> None:
        # -P keeps the working directory, which may be an untrusted workspace, off the import path.
        command = [sys.executable, "-P", "-m", "warpwise.workers.child"]
        # Our arrays are too small for BLAS threads, which only slow the start.
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, creationflags=_CREATION_FLAGS
        )
        self.replies: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self._requests = cast(IO[bytes], self.process.stdin)
        threading.Thread(target=self._read_replies, daemon=True).start()

    def send(self, request: list[object]) -> None:
        packed = pack(request)
        # A child that died is reported by the reader, with its exit status.
        with suppress(OSError, ValueError):
            self._requests.write(packed)
            self._requests.flush()

    def exit_status(self) -> int:
        """A child that still runs has sent what cannot be read, as when warpwise was upgraded under it."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_S)
        self.kill()
        return self.process.returncode

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self._requests.close()

    def _read_replies(self) -> None:
        with cast(Any, self.process.stdout) as stream:
            try:
                for reply in unpacker(cast(RawIOBase, stream.raw)):
                    self.replies.put(reply)
            finally:
                self.replies.put(["closed"])
