"""How likely the model finds each next step, read from its logits."""

from collections.abc import Sequence
from math import exp, isfinite

from warpwise.model.answer import AnswerError
from warpwise.model.protocol import LanguageModel, Message
from warpwise.model.requests import Task

LABELS = "ABCDEFGH"
_GUIDE = "You are an expert in CUDA performance. Answer with the letter of one option and nothing else."


def technique_odds(model: LanguageModel, task: Task, techniques: Sequence[str], limit_s: float) -> list[float]:
    options = [name.replace("_", " ") for name in techniques]
    return odds(model, f"{task}Which technique will speed this kernel up the most?", options, limit_s)


def parameter_odds(model: LanguageModel, task: Task, changes: Sequence[str], limit_s: float) -> list[float]:
    """`changes` tell what one technique does with each choice of its parameters."""
    return odds(model, f"{task}Which of these changes gives the fastest kernel?", changes, limit_s)


def odds(model: LanguageModel, question: str, options: Sequence[str], limit_s: float) -> list[float]:
    """One for each option, of which there are at most eight."""
    labels = LABELS[: len(options)]
    lines = (f"{label}. {option}" for label, option in zip(labels, options, strict=True))
    messages = [Message("system", _GUIDE), Message("user", "\n".join((question, *lines)))]
    return softmax(model.logits(messages, labels, limit_s))


def softmax(logits: Sequence[float], temperature: float = 1.0) -> list[float]:
    if not all(map(isfinite, logits)):
        raise AnswerError("the model's logits are not numbers")
    weights = [exp((each - max(logits)) / temperature) for each in logits]
    return [each / sum(weights) for each in weights]
