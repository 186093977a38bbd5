"""How alike two kernels are, by the shape of their code and not by the names that their authors chose."""

import re
from collections import Counter
from functools import lru_cache
from math import log, sqrt

from warpwise.source.tokens import Token, tokenize

_KEPT_NAMES = re.compile(
    r"for|while|do|if|else|return|float\d?|double|half|const|(thread|block)Idx|(block|grid)Dim|__\w+|atomic\w+"
)
_RUN = 3


def likeness(first: str, second: str) -> float:
    """From 0 to 1: the cosine between their counts of runs of tokens."""
    one, other = _runs(first), _runs(second)
    return sum(weight * other.get(run, 0.0) for run, weight in one.items())


@lru_cache(maxsize=512)
def _runs(code: str) -> dict[tuple[str, ...], float]:
    shapes = [_shape(token) for token in tokenize(code)]
    counts = Counter(tuple(shapes[at : at + _RUN]) for at in range(len(shapes) - _RUN + 1))
    weights = {run: 1 + log(count) for run, count in counts.items()}
    length = sqrt(sum(each**2 for each in weights.values()))
    return {run: weight / length for run, weight in weights.items()}


def _shape(token: Token) -> str:
    return token.text if token.kind == "symbol" or _KEPT_NAMES.fullmatch(token.text) else token.kind
