"""What warpwise asks of a language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


class LanguageModel(Protocol):
    def complete(self, messages: Sequence[Message], grammar: str, max_tokens: int, seed: int, limit_s: float) -> str:
        """A whole answer that the GBNF `grammar` allows.

        Raises `AnswerError` if the prompt is too long, or the answer is not done within `max_tokens` and `limit_s`.
        """
