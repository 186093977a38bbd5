"""A loaded model, and the prompts that it has already read."""

import ctypes
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import psutil

from warpwise.domain.errors import InputError, UnavailableError
from warpwise.gpu.quiet import between_timings
from warpwise.model.runtime import library, thread_count
from warpwise.model.vocabulary import DAMAGED, Vocabulary

_CONTEXT_TOKENS = 16384
# A timing waits for the batch that is under way.
_BATCH_TOKENS = 256
_EVERY_LAYER = -1
# Low enough to copy code faithfully, high enough for another seed to give another try.
_TEMPERATURE = 0.3
# llama.cpp takes the largest 32-bit seed to mean "pick one at random".
_SEEDS = 2**32 - 1
_TOPICS_KEPT = 3
_BYTES_PER_KEY_AND_VALUE = 4

Topic = tuple[str, str | None]
"""A first message and an adapter. Prompts of one topic tend to begin alike."""


class Context:
    def __init__(self, path: str) -> None:
        self.vocabulary = Vocabulary(path)
        self.length = min(_CONTEXT_TOKENS, self.vocabulary.setting("context_length", _CONTEXT_TOKENS))
        self.tokens_read = 0
        """Of all prompts, less what was reused."""
        self._model = self._load(path)
        self._adapters: dict[str, Any] = {}
        self._topic: Topic = ("", None)
        self._set_aside: dict[Topic, tuple[list[int], Any]] = {}

    def read(self, prompt: Sequence[int], topic: Topic) -> None:
        """Only what differs from the topic's last prompt and answer is computed."""
        self._turn_to(topic)
        model = self._model
        # The last token is always computed, for its logits.
        pairs = zip(model.input_ids[: model.n_tokens].tolist(), prompt[:-1], strict=False)
        model.n_tokens = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if not library().llama_memory_seq_rm(library().llama_get_memory(model.ctx), 0, model.n_tokens, -1):
            # A recurrent model cannot go back.
            model.reset()
        self.tokens_read += len(prompt) - model.n_tokens
        for start in range(model.n_tokens, len(prompt), _BATCH_TOKENS):
            with between_timings():
                model.eval(prompt[start : start + _BATCH_TOKENS])
                library().llama_synchronize(model.ctx)

    def logits(self, tokens: Sequence[int]) -> list[float]:
        """After `read`. The binding's own `scores` stay zero unless it keeps the logits of every position."""
        every = library().llama_get_logits_ith(self._model.ctx, -1)
        return [float(every[token]) for token in tokens]

    def answer(self, grammar: str, seed: int) -> Iterator[int]:
        """After `read`."""
        self._model.set_seed(seed % _SEEDS)
        held = library().LlamaGrammar.from_string(grammar, verbose=False)
        tokens = self._model.generate([], temp=_TEMPERATURE, grammar=held, reset=False)
        while True:
            with between_timings():
                token = next(tokens)
            yield token

    def _turn_to(self, topic: Topic) -> None:
        """The guide, the writer and the forecaster take turns, and each would wipe out the others' prompts."""
        if topic == self._topic:
            return
        llama, model = library(), self._model
        self._adapt(topic[1])
        tokens, state = self._set_aside.pop(topic, ([], None))
        if model.n_tokens:
            saved = (ctypes.c_uint8 * llama.llama_state_seq_get_size(model.ctx, 0))()
            llama.llama_state_seq_get_data(model.ctx, saved, len(saved), 0)
            self._set_aside[self._topic] = model.input_ids[: model.n_tokens].tolist(), saved
            self._set_aside = dict(list(self._set_aside.items())[-_TOPICS_KEPT:])
        llama.llama_memory_clear(llama.llama_get_memory(model.ctx), False)
        is_restored = state is not None and llama.llama_state_seq_set_data(model.ctx, state, len(state), 0)
        model.n_tokens = len(tokens) if is_restored else 0
        model.input_ids[: model.n_tokens] = tokens[: model.n_tokens]
        self._topic = topic

    def _adapt(self, path: str | None) -> None:
        llama = library()
        if path and path not in self._adapters:
            adapter = llama.llama_adapter_lora_init(self._model.model, bytes(Path(path)))
            if not adapter:
                raise InputError("llama.cpp cannot load this adapter; delete it, and train again", path)
            self._adapters[path] = adapter
        chosen = [self._adapters[path]] if path else []
        adapters, scales = (llama.llama_adapter_lora_p_ctypes * 1)(*chosen), (ctypes.c_float * 1)(1.0)
        llama.llama_set_adapters_lora(self._model.ctx, adapters, len(chosen), scales)

    def _load(self, path: str) -> Any:
        """On the GPU if the build allows it and the model fits there."""
        threads = thread_count()
        for layers in (_EVERY_LAYER, 0) if library().llama_supports_gpu_offload() else (0,):
            if layers == 0:
                self._require_memory(path)
            try:
                with between_timings():
                    options = {"n_threads": threads, "n_threads_batch": threads, "n_batch": _BATCH_TOKENS}
                    return library().Llama(path, n_ctx=self.length, n_gpu_layers=layers, verbose=False, **options)
            except ValueError:
                continue
        raise InputError(DAMAGED, path)

    def _require_memory(self, path: str) -> None:
        setting = self.vocabulary.setting
        heads = setting("attention.head_count", 1) or 1
        width = setting("embedding_length") // heads * setting("attention.head_count_kv", heads)
        needed = Path(path).stat().st_size + self.length * setting("block_count") * width * _BYTES_PER_KEY_AND_VALUE
        if needed > (free := psutil.virtual_memory().available):
            sizes = f"this model needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free"
            raise UnavailableError(f"{sizes}; `warpwise model list` shows smaller ones", path)
