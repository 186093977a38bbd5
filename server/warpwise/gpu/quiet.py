"""Keeps language models and timings apart, across all of this machine's processes.

Each side takes its own lock first and then looks at the other's, so they never both go ahead. A model gives way.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_MODELS_AT_ONCE = 4
_POLL_S = 0.05


def timing_lock(place: str) -> FileLock:
    """Held for as long as the GPU at this place on the bus is in use. The system drops it if its holder is killed."""
    return _lock(f"warpwise-gpu-{place}.lock")


def wait_for_models(limit_s: float) -> bool:
    """With a timing lock held. False if one of them does not pause in time."""
    for lock in _model_locks():
        try:
            lock.acquire(timeout=limit_s)
        except Timeout:
            return False
        lock.release()
    return True


@contextmanager
def between_timings() -> Iterator[None]:
    """Around one short piece of a model's work."""
    while True:
        for lock in _model_locks():
            if _try(lock):
                try:
                    if not _is_timing():
                        yield
                        return
                finally:
                    lock.release()
        time.sleep(_POLL_S)


def _is_timing() -> bool:
    for path in Path(tempfile.gettempdir()).glob("warpwise-gpu-*.lock"):
        if not _try(lock := _lock(path.name)):
            return True
        lock.release()
    return False


def _try(lock: FileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(blocking=False)
    return lock.is_locked


def _model_locks() -> Iterator[FileLock]:
    return (_lock(f"warpwise-model-{number}.lock") for number in range(_MODELS_AT_ONCE))


def _lock(name: str) -> FileLock:
    return FileLock(Path(tempfile.gettempdir(), name), mode=0o666)
