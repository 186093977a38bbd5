"""The graph's own name for a technique that someone spells another way."""

import re
from collections.abc import Collection

TECHNIQUE_NAME = re.compile("[a-z0-9_]{1,64}")
_ENDINGS = re.compile("(?<=...)(i[sz]ation|i[sz]ing|i[sz]ed?|tion|ing|ed|e?s|e)$")
_NEGATIONS = frozenset({"no", "not", "non", "without", "remove", "avoid", "drop", "undo", "disable", "less", "fewer"})
_FILLERS = frozenset({"a", "the", "to", "in", "of", "for", "with", "use", "using", "memory"})


def known_name(name: str, techniques: Collection[str]) -> str | None:
    """The technique whose words are all in the name, in any order and form, with at most one word more."""
    if not _NEGATIONS.isdisjoint(name.split("_")):
        return name if name in techniques else None
    words = _stems(name)
    fitting = {each: len(words - own) for each in techniques if (own := _stems(each)) <= words}
    if name in fitting:
        return name
    nearest = [each for each, extra in fitting.items() if extra == min(fitting.values()) and extra <= 1]
    return nearest[0] if len(nearest) == 1 else None


def _stems(name: str) -> set[str]:
    stems = (_ENDINGS.sub("", word) for word in name.split("_") if word not in _FILLERS)
    # So that `padding` is `pad`, and `accesses` is `access`.
    return {re.sub(r"(.)\1$", r"\1", stem) for stem in stems}
