"""A model behind an OpenAI-compatible server, such as llama-server, Ollama or vLLM."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.model import chat_api
from warpwise.model.hosting import ModelWorker
from warpwise.model.protocol import Message

GREETING_LIMIT_S = 15.0


@dataclass(frozen=True)
class Endpoint:
    url: str
    """Up to and with `/v1`."""
    name: str
    """Empty for the only model that the server has."""


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def endpoint_at(text: str) -> Endpoint:
    """`http://HOST:PORT/v1#NAME`. The path and the name may be left out."""
    try:
        parts = urlsplit(text)
        is_plain = parts.hostname and parts.port != 0 and not (parts.query or "@" in parts.netloc)
    except ValueError:
        is_plain = False
    if not is_plain or not all("!" <= each <= "~" for each in text.partition("#")[0]):
        remedy = f"a key goes in {chat_api.KEY_VARIABLE}"
        raise InputError(f"an endpoint is written as http://HOST:PORT/v1#MODEL, with no password or query; {remedy}")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return Endpoint(f"{parts.scheme}://{parts.netloc}{path}", parts.fragment)


class EndpointModel(ModelWorker):
    """A `LanguageModel`. Nothing is sent before the first request."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._where = (endpoint.url, endpoint.name)
        super().__init__(endpoint.url, "the request broke down ({})")

    @cached_property
    def identity(self) -> str:
        """Another model may be served at the same address tomorrow."""
        place = f"{self._where[0]}#{self.served_name(GREETING_LIMIT_S)}"
        return hashlib.sha256(place.encode(errors="replace")).hexdigest()[:16]

    def served_name(self, limit_s: float) -> str:
        """Raises unless the server answers, and has the model."""
        return self._ask(chat_api.served_name, *self._where, limit_s=limit_s)

    def complete(self, messages: Sequence[Message], grammar: str, max_tokens: int, seed: int, limit_s: float) -> str:
        return self._ask(chat_api.complete, *self._where, tuple(messages), grammar, max_tokens, seed, limit_s=limit_s)

    def logits(
        self, messages: Sequence[Message], labels: Sequence[str], limit_s: float, adapter: str | None = None
    ) -> Sequence[float]:
        if adapter:
            raise UnsupportedError("an endpoint cannot load an adapter", self._where[0])
        return self._ask(chat_api.logits, *self._where, tuple(messages), tuple(labels), limit_s=limit_s)
