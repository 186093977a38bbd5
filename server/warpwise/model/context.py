"""A loaded model, and the prompts that it has already read."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from warpwise.domain.errors import InputError, UnavailableError
from warpwise.gpu.quiet import between_timings
from warpwise.model.decoding import Sampler, guess
from warpwise.model.runtime import library, thread_count
from warpwise.model.vocabulary import DAMAGED, Vocabulary

_CONTEXT_TOKENS = 16384
# A timing waits for the batch that is under way.
_BATCH_TOKENS = 256
_EVERY_LAYER = -1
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
        """After `read`."""
        return [float(each) for each in self._logits_at(-1)[list(tokens)]]

    def answer(self, grammar: str, seed: int) -> Iterator[int]:
        """After `read`. A guess changes only the speed: each token is still sampled from the model's own logits."""
        model = self._model
        can_go_back = not (model._is_recurrent or model._is_hybrid)
        with closing(Sampler(model._model.vocab, grammar, seed)) as sampler:
            token = sampler.choose(self._logits_at(-1))
            yield token
            while True:
                known = [*model.input_ids[: model.n_tokens].tolist(), token]
                guessed = guess(known)[: self.length - len(known)] if can_go_back else []
                self._decode([token, *guessed])
                for at, expected in enumerate((*guessed, None)):
                    model.n_tokens += 1
                    token = sampler.choose(self._logits_at(at))
                    yield token
                    if token != expected:
                        break

    def _decode(self, tokens: Sequence[int]) -> None:
        """With logits for each. They do not count as read yet, and whatever does not is dropped first."""
        model = self._model
        model._ctx.kv_cache_seq_rm(-1, model.n_tokens, -1)
        model._batch.set_batch(tokens, model.n_tokens, logits_all=True)
        model.input_ids[model.n_tokens : model.n_tokens + len(tokens)] = tokens
        with between_timings():
            model._ctx.decode(model._batch)
            library().llama_synchronize(model.ctx)

    def _logits_at(self, position: int) -> NDArray[np.float32]:
        """The binding's own `scores` stay zero unless it keeps the logits of every position."""
        every = library().llama_get_logits_ith(self._model.ctx, position)
        return np.ctypeslib.as_array(every, (self._model.n_vocab(),))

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
