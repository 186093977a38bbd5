"""A GGUF model run by llama.cpp in a worker."""

import hashlib
from collections.abc import Sequence
from math import inf
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.model import llama
from warpwise.model.hosting import ModelWorker
from warpwise.model.protocol import Message
from warpwise.model.runtime import require_llama_cpp

_SAMPLES, _SAMPLE_BYTES = 64, 4096
_CRASH = "llama.cpp stopped while running this model ({}); it may be damaged, or too large for the memory"


class LocalModel(ModelWorker):
    """A `LanguageModel`. The weights are loaded by the first request."""

    def __init__(self, path: Path) -> None:
        self.identity = gguf_identity(path)
        require_llama_cpp()
        self.path = str(path.absolute())
        super().__init__(self.path, _CRASH)

    def complete(self, messages: Sequence[Message], grammar: str, max_tokens: int, seed: int, limit_s: float) -> str:
        return self._ask(llama.complete, self.path, tuple(messages), grammar, max_tokens, seed, limit_s=limit_s)

    def logits(
        self, messages: Sequence[Message], labels: Sequence[str], limit_s: float, adapter: str | None = None
    ) -> Sequence[float]:
        return self._ask(llama.logits, self.path, tuple(messages), tuple(labels), adapter, limit_s=limit_s)

    def tokenized(self, chats: Sequence[Sequence[Message]], labels: Sequence[str]) -> tuple[list[list[int]], list[int]]:
        """The tokens that `logits` would read, and those that it would score."""
        return self._ask(llama.tokenized, self.path, tuple(map(tuple, chats)), tuple(labels), limit_s=inf)


def gguf_identity(path: Path) -> str:
    """From pieces all along the file, since hashing the whole takes many seconds. Raises InputError for no GGUF."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError("this is not a GGUF model", str(path))
            digest = hashlib.sha256(str(size).encode())
            for number in range(_SAMPLES):
                file.seek(size * number // _SAMPLES)
                digest.update(file.read(_SAMPLE_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the model: {error.strerror}", str(path)) from None
    return digest.hexdigest()[:16]
