"""A GGUF model run by llama.cpp in a worker."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from threading import TIMEOUT_MAX
from time import monotonic

from warpwise.domain.errors import InputError, UnavailableError, WorkerError
from warpwise.model import llama
from warpwise.model.answer import AnswerError
from warpwise.model.protocol import Message
from warpwise.workers.worker import Worker


def require_llama_cpp() -> None:
    if find_spec("llama_cpp") is None:
        raise UnavailableError(f"the local model needs llama-cpp-python; {llama.INSTALL_REMEDY}")


class LocalModel(Worker):
    """A `LanguageModel`. The weights are loaded by the first request, and stay until `stop`."""

    def __init__(self, path: Path) -> None:
        _require_gguf(path)
        require_llama_cpp()
        self._path = str(path.absolute())
        super().__init__("model")

    def complete(self, messages: Sequence[Message], grammar: str, max_tokens: int, seed: int, limit_s: float) -> str:
        deadline = monotonic() + limit_s
        request = (self._path, tuple(messages), grammar, max_tokens, seed)
        try:
            return self.call(llama.complete, *request, limit_s=min(limit_s, TIMEOUT_MAX))
        except WorkerError as error:
            if monotonic() >= deadline:
                raise AnswerError(f"the model did not finish its answer in {limit_s:.0f} s") from None
            raise WorkerError(f"llama.cpp stopped while running this model: {error.message}", self._path) from None


def _require_gguf(path: Path) -> None:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise InputError(f"cannot read the model: {error.strerror}", str(path)) from None
    if magic != b"GGUF":
        raise InputError("this is not a GGUF model", str(path))
