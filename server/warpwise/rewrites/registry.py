"""The techniques that can be carried out without a model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.rewrites import accumulate_in_register, coalesce_access, single_precision, tune_block
from warpwise.rewrites.rewrite import Rewrite, Subject


@dataclass(frozen=True)
class Technique:
    name: str
    title: str
    """Imperative, for a code action."""
    _proposals: Callable[[Subject], Iterator[Rewrite]]
    suits_any_launch: bool = False
    """It takes nothing from the launches in the file: neither their shape, nor that their buffers are apart."""
    lowers_precision: bool = False
    """It is tried only where the user allows that."""

    def propose(self, subject: Subject) -> Iterator[Rewrite]:
        """Lazily, the likeliest first. Code that cannot be read gets no proposals."""
        if subject.kernel.path != subject.source.path or subject.kernel.node.has_error:
            return
        seen = {subject.source.text}
        try:
            for rewrite in self._proposals(subject):
                if rewrite.text not in seen:
                    seen.add(rewrite.text)
                    yield rewrite
        except (InputError, UnsupportedError, RecursionError):
            return


TECHNIQUES: Mapping[str, Technique] = {
    technique.name: technique
    for technique in (
        Technique("coalesce_access", "Swap thread axes to coalesce memory accesses", coalesce_access.propose),
        Technique("tune_block", "Tune the block shape", tune_block.propose),
        Technique("accumulate_in_register", "Accumulate in a register", accumulate_in_register.propose),
        Technique("single_precision", "Compute in single precision", single_precision.propose, suits_any_launch=True),
    )
}


def techniques_doc() -> Path:
    """The page that describes each technique under a heading that is its name."""
    return Path(__file__).with_name("techniques.md")
