"""The model worker's side. llama.cpp is imported only when a function here runs, which is only in that worker."""

import os
import sys
from dataclasses import asdict
from functools import cache
from types import ModuleType
from typing import Any

from warpwise.domain.errors import InputError, UnavailableError
from warpwise.model.answer import AnswerError
from warpwise.model.protocol import Message

INSTALL_REMEDY = 'run `pip install ".[model]"` in a clone of warpwise'

_CONTEXT_TOKENS = 16384
_MOST_THREADS = 16
# Low enough to copy code faithfully, high enough for another seed to give another try.
_TEMPERATURE = 0.3
# llama.cpp takes the largest 32-bit seed to mean "pick one at random".
_SEEDS = 2**32 - 1


def complete(path: str, messages: tuple[Message, ...], grammar: str, max_tokens: int, seed: int) -> str:
    model = _load(path)
    prompt = _prompt_tokens(model, messages, path)
    trained = int(model.metadata[f"{model.metadata['general.architecture']}.context_length"])
    context = min(_CONTEXT_TOKENS, trained)
    if len(prompt) + max_tokens > context:
        raise AnswerError(
            f"the kernel is too long for the model: the prompt takes {len(prompt)} tokens "
            f"and the answer may take {max_tokens}, but the context holds {context}"
        )
    answer = model.create_completion(
        prompt,
        max_tokens=max_tokens,
        temperature=_TEMPERATURE,
        seed=seed % _SEEDS,
        grammar=_library().LlamaGrammar.from_string(grammar, verbose=False),
    )["choices"][0]
    if answer["finish_reason"] != "stop":
        raise AnswerError(f"the model's answer was not finished after {max_tokens} tokens")
    return str(answer["text"])


def _library() -> ModuleType:
    try:
        import llama_cpp
    except (ImportError, OSError, RuntimeError) as error:
        raise UnavailableError(f"llama-cpp-python cannot be loaded ({error}); {INSTALL_REMEDY}") from None
    library: ModuleType = llama_cpp
    return library


@cache
def _load(path: str) -> Any:
    threads = _thread_count()
    try:
        return _library().Llama(path, n_ctx=_CONTEXT_TOKENS, n_threads=threads, n_threads_batch=threads, verbose=False)
    except ValueError:
        message = "llama.cpp cannot load this model: the file is damaged, of an unknown kind, or too large for memory"
        raise InputError(message, path) from None


def _thread_count() -> int:
    """Half the processors: llama.cpp's threads spin for each other, so one that has to share a core stalls them all."""
    processors = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(processors // 2, _MOST_THREADS))


def _prompt_tokens(model: Any, messages: tuple[Message, ...], path: str) -> list[int]:
    """The chat is rendered here, because `create_chat_completion` hides its length and cuts the answer to fit."""
    template = model.metadata.get("tokenizer.chat_template")
    if template is None:
        raise InputError("this model has no chat template; use an instruction-tuned one", path)
    eos, bos = (
        model.detokenize([token], special=True).decode() if token >= 0 else ""
        for token in (model.token_eos(), model.token_bos())
    )
    try:
        formatter = _library().llama_chat_format.Jinja2ChatFormatter(template, eos_token=eos, bos_token=bos)
        prompt = formatter(messages=[asdict(message) for message in messages]).prompt
    except ValueError as error:
        raise InputError(f"this model's chat template refuses the prompt: {error}", path) from None
    tokens: list[int] = model.tokenize(prompt.encode(errors="replace"), add_bos=False, special=True)
    return tokens
