"""A kernel's text as a language model's forecast reads it."""

from warpwise.domain.errors import WarpwiseError
from warpwise.engine.variants import subject_of
from warpwise.rewrites.splice import kernel_text
from warpwise.source.text import encode
from warpwise.source.tokens import spell, tokenize_lines
from warpwise.workload.workload import Workload


def compact_code(workload: Workload) -> str:
    """Empty if it cannot be read."""
    try:
        return compacted(kernel_text(subject_of([workload])))
    except WarpwiseError:
        return ""


def compacted(code: str) -> str:
    """Comments would tell the model what the author hoped for, and indentation only costs tokens."""
    return "\n".join(map(spell, tokenize_lines(encode(code), "")[0]))
