"""The model worker's side. llama.cpp is imported only when a function here runs, which is only in that worker."""

from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

from warpwise.model.answer import AnswerError
from warpwise.model.protocol import Message

if TYPE_CHECKING:
    from warpwise.model.context import Context


def complete(path: str, messages: tuple[Message, ...], grammar: str, max_tokens: int, seed: int) -> str:
    context = _after_reading(path, messages, max_tokens, None)
    tokens: list[int] = []
    for token in islice(context.answer(grammar, seed), max_tokens):
        if context.vocabulary.ends_answer(token):
            return context.vocabulary.text(tokens)
        tokens.append(token)
    raise AnswerError(f"the model's answer was not finished after {max_tokens} tokens")


def logits(path: str, messages: tuple[Message, ...], labels: tuple[str, ...], adapter: str | None) -> list[float]:
    context = _after_reading(path, messages, 1, adapter)
    return context.logits([context.vocabulary.label(each) for each in labels])


def tokenized(
    path: str, chats: tuple[tuple[Message, ...], ...], labels: tuple[str, ...]
) -> tuple[list[list[int]], list[int]]:
    vocabulary = _context(path).vocabulary
    return list(map(vocabulary.prompt, chats)), list(map(vocabulary.label, labels))


def tokens_read(path: str) -> int:
    return _context(path).tokens_read


@cache
def _context(path: str) -> "Context":
    from warpwise.model.context import Context

    return Context(path)


def _after_reading(path: str, messages: tuple[Message, ...], max_tokens: int, adapter: str | None) -> "Context":
    context = _context(path)
    prompt = context.vocabulary.prompt(messages)
    if len(prompt) + max_tokens > context.length:
        raise AnswerError(
            f"the kernel is too long for the model: the prompt takes {len(prompt)} tokens "
            f"and the answer may take {max_tokens}, but the context holds {context.length}"
        )
    context.read(prompt, (messages[0].content, adapter))
    return context
