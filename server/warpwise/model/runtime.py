"""llama-cpp-python, which is an extra, and is loaded only in a worker."""

import os
import sys
from importlib import invalidate_caches
from importlib.util import find_spec
from typing import Any

from warpwise.domain.errors import UnavailableError

INSTALL_REMEDY = 'run `pip install ".[model]"` in a clone of warpwise'
_MOST_THREADS = 16


def has_llama_cpp() -> bool:
    # It may have been installed since this process started.
    invalidate_caches()
    return find_spec("llama_cpp") is not None


def require_llama_cpp() -> None:
    if not has_llama_cpp():
        raise UnavailableError(f"the local model needs llama-cpp-python; {INSTALL_REMEDY}")


def library() -> Any:
    try:
        import llama_cpp
    except (ImportError, OSError, RuntimeError) as error:
        raise UnavailableError(f"llama-cpp-python cannot be loaded ({error}); {INSTALL_REMEDY}") from None
    return llama_cpp


def thread_count() -> int:
    """Half the processors: the threads of llama.cpp and of torch spin for each other, so a shared core stalls all."""
    processors = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(processors // 2, _MOST_THREADS))
