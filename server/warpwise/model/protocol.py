"""What warpwise asks of a language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, Self


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


class LanguageModel(Protocol):
    @property
    def identity(self) -> str:
        """A file name that is the same for the same model, under which what is learned about it is kept."""

    def complete(self, messages: Sequence[Message], grammar: str, max_tokens: int, seed: int, limit_s: float) -> str:
        """A whole answer that the GBNF `grammar` allows, where the model can be held to one.

        Raises `AnswerError` if the prompt is too long, or the answer is not done within `max_tokens` and `limit_s`.
        """

    def logits(
        self, messages: Sequence[Message], labels: Sequence[str], limit_s: float, adapter: str | None = None
    ) -> Sequence[float]:
        """Of each label as the answer's first token, from one pass. `adapter` is the path of a LoRA adapter."""

    def stop(self) -> None:
        """Frees the model's memory. The next request loads it again."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...
