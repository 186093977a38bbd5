"""Choosing an answer's tokens under a grammar, and guessing the next few from what was read."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpwise.domain.errors import WarpwiseError
from warpwise.model.answer import AnswerError
from warpwise.model.runtime import library

# Low enough to copy code faithfully, high enough for another seed to give another try.
_TEMPERATURE = 0.3
_TOP_TOKENS = 40
_LEAST_SHARE_OF_TOP = 0.05
_OFFER = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
_SHORTEST_MATCH = 4
_LONGEST_GUESS = 12


class Sampler:
    def __init__(self, vocabulary: Any, grammar: str, seed: int) -> None:
        self._random = np.random.default_rng(seed % 2**64)
        self._grammar = library().llama_sampler_init_grammar(vocabulary, grammar.encode(errors="replace"), b"root")
        if not self._grammar:
            raise WarpwiseError("llama.cpp cannot read the grammar")

    def close(self) -> None:
        library().llama_sampler_free(self._grammar)

    def choose(self, logits: NDArray[np.float32]) -> int:
        """The grammar sees the whole vocabulary only if it allows none of the likeliest tokens, since that is slow."""
        allowed = self._allowed(np.argpartition(logits, -_TOP_TOKENS)[-_TOP_TOKENS:], logits)
        if not len(allowed):
            allowed = self._allowed(np.arange(len(logits)), logits)
        if not len(allowed):
            raise AnswerError("the model's logits are not numbers")
        shares = np.exp(logits[allowed].astype(float) - logits[allowed].max())
        weights = np.where(shares >= _LEAST_SHARE_OF_TOP, shares, 0) ** (1 / _TEMPERATURE)
        token = int(self._random.choice(allowed, p=weights / weights.sum()))
        library().llama_sampler_accept(self._grammar, token)
        return token

    def _allowed(self, tokens: NDArray[np.intp], logits: NDArray[np.float32]) -> NDArray[np.intp]:
        llama, offers = library(), np.zeros(len(tokens), _OFFER)
        offers["id"], offers["logit"] = tokens, logits[tokens]
        offered = llama.llama_token_data_array(offers.ctypes.data_as(llama.llama_token_data_p), len(offers), -1, False)
        llama.llama_sampler_apply(self._grammar, ctypes.byref(offered))
        return np.sort(tokens[np.isfinite(offers["logit"])])


def guess(tokens: Sequence[int]) -> list[int]:
    """What followed the longest earlier match of the last tokens. A rewrite copies most of its kernel.

    Several tokens cost little more to check than one does to generate. The longer the match, the more are risked.
    """
    text = np.array(tokens)
    ends, length = np.arange(len(text) - 1), 0
    while length < 2 * _LONGEST_GUESS:
        longer = ends[ends >= length]
        longer = longer[text[longer - length] == text[-1 - length]] if len(longer) else longer
        if not len(longer):
            break
        ends, length = longer, length + 1
    return list(tokens[ends[-1] + 1 :][: length // 2]) if length >= _SHORTEST_MATCH else []
