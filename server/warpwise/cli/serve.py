"""`warpwise serve`."""

import threading
from argparse import Namespace
from contextlib import suppress

from warpwise.cli.output import DONE
from warpwise.domain.errors import WarpwiseError
from warpwise.engine import jobs
from warpwise.engine.requests import DEFAULT_DEVICE
from warpwise.gpu.catalogue import device_named
from warpwise.workers.child import claim_stdout
from warpwise.workers.worker import Worker


def serve(_arguments: Namespace) -> int:
    replies = claim_stdout()
    with Worker("analysis") as worker:
        threading.Thread(target=_warm_up, args=(worker,), daemon=True).start()
        # pygls is slow to import, so the worker is loading the compiler meanwhile.
        from warpwise.lsp import server

        server.serve(replies, worker)
    return DONE


def _warm_up(worker: Worker) -> None:
    # Whatever is wrong comes up again with the first kernel, where the user can be told.
    with suppress(WarpwiseError):
        worker.call(jobs.warm_up, device_named(DEFAULT_DEVICE))
