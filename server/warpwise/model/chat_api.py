"""The chat completions protocol, as the model's worker speaks it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

from warpwise.domain.errors import UnavailableError
from warpwise.model.answer import AnswerError
from warpwise.model.protocol import Message

KEY_VARIABLE = "WARPWISE_API_KEY"
_TEMPERATURE = 0.3
_SEEDS = 2**31 - 1
# The most that the servers give by default.
_TOP_TOKENS = 20
_LONGEST_REPLY_BYTES = 8 << 20
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_BAD_REQUEST = 400


def complete(url: str, name: str, messages: tuple[Message, ...], grammar: str, max_tokens: int, seed: int) -> str:
    # llama-server reads the first key and vLLM the second. Ollama takes no grammar.
    held = {"grammar": grammar, "structured_outputs": {"grammar": grammar}}
    ask = partial(_chat, url, name, messages, max_tokens=max_tokens, seed=seed % _SEEDS, temperature=_TEMPERATURE)
    with _understood(url):
        try:
            choice = ask(**held)
        except AnswerError:
            # A strict server refuses keys that it does not know.
            choice = ask()
        if choice["finish_reason"] == "length":
            raise AnswerError(f"the model's answer was not finished after {max_tokens} tokens")
        return str(choice["message"]["content"] or "")


def logits(url: str, name: str, messages: tuple[Message, ...], labels: tuple[str, ...]) -> list[float]:
    """A label that is not among the likeliest tokens is taken to be as likely as the last of them."""
    with _understood(url):
        choice = _chat(url, name, messages, max_tokens=1, logprobs=True, top_logprobs=_TOP_TOKENS)
        if not (tokens := (choice.get("logprobs") or {}).get("content")):
            raise AnswerError("the endpoint gives no log probabilities")
        likeliest = [(each["token"].strip(), float(each["logprob"])) for each in tokens[0]["top_logprobs"]]
        least = min(value for _, value in likeliest)
        return [max((value for token, value in likeliest if token == label), default=least) for label in labels]


@cache
def served_name(url: str, name: str) -> str:
    with _understood(url):
        names = [str(each["id"]) for each in _exchange(url, "models", None)["data"] or ()]
    if name in names or f"{name}:latest" in names:
        return name
    if not name and len(names) == 1:
        return names[0]
    problem = f"it has no model named '{name}'" if name else "name its model after a # in the address"
    raise UnavailableError(f"{problem}; it has: {', '.join(names) or 'none'}", url)


def _chat(url: str, name: str, messages: tuple[Message, ...], **options: object) -> Any:
    from warpwise.gpu.quiet import between_timings

    turns = [asdict(each) | {"content": each.content.encode(errors="replace").decode()} for each in messages]
    request = {"model": served_name(url, name), "messages": turns, **options}
    with between_timings() if urlsplit(url).hostname in _THIS_MACHINE else nullcontext():
        return _exchange(url, "chat/completions", request)["choices"][0]


def _exchange(url: str, path: str, request: object) -> Any:
    """`http.client` follows no redirect and uses no proxy, so the source goes to this address alone."""
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    parts, key = urlsplit(url), os.environ.get(KEY_VARIABLE, "").strip()
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    connection = (HTTPSConnection if parts.scheme == "https" else HTTPConnection)(parts.netloc)
    try:
        body = None if request is None else json.dumps(request)
        connection.request("POST" if body else "GET", f"{parts.path}/{path}", body, headers)
        response = connection.getresponse()
        reply = response.read(_LONGEST_REPLY_BYTES)
    except (OSError, HTTPException) as error:
        raise UnavailableError(f"the endpoint does not answer: {error}", url) from None
    finally:
        connection.close()
    if response.status == 200:
        return json.loads(reply)
    refusal = f"the endpoint refused with status {response.status}: {reply[:300].decode(errors='replace').strip()}"
    # A prompt that is too long is a bad request, and the next one may do.
    raise (AnswerError if response.status == _BAD_REQUEST else UnavailableError)(refusal, url)


@contextmanager
def _understood(url: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UnavailableError("the answer is not that of an OpenAI-compatible server", url) from None
