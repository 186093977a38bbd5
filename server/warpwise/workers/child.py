"""The worker's side: run each function that the parent names, and answer on standard output."""

import gc
import os
import queue
import signal
import sys
import threading
import traceback
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any, BinaryIO

from warpwise.domain.errors import WarpwiseError, WorkerError
from warpwise.workers.codec import pack, resolve, unpacker


def claim_stdout() -> BinaryIO:
    """Take standard output for a protocol, and send whatever else writes to descriptor 1 to standard error."""
    private = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return private


def _claim_stdin() -> FileIO:
    """On Windows, a library that is being loaded waits for any thread that is reading descriptor 0."""
    private = FileIO(os.dup(0))
    with FileIO(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return private


def _read_requests(stream: FileIO, requests: queue.SimpleQueue[Any]) -> None:
    for request in unpacker(stream):
        requests.put(request)
    # The parent is gone, so nobody waits for the call in progress.
    os._exit(0)


def _serve() -> None:
    replies = claim_stdout()
    # Ctrl-C reaches the whole process group, and it is the parent that decides what stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Parsing and emulating make many small objects and few cycles, so frequent collections only cost time.
    gc.set_threshold(50_000)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(_claim_stdin(), requests), daemon=True).start()

    def send(*message: object) -> None:
        replies.write(pack(list(message)))
        replies.flush()

    while True:
        function, arguments, callbacks = requests.get()
        for position in callbacks:
            arguments[position] = partial(send, "callback", position)
        try:
            send("result", resolve(function)(*arguments))
        except WarpwiseError as error:
            send("error", error)
        except Exception as error:
            if sys.flags.dev_mode:
                traceback.print_exc()
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            send("error", WorkerError(f"internal error in {place}: {type(error).__name__}: {error}"))


if __name__ == "__main__":
    _serve()
