"""A kernel and its launch as a language model's forecast reads them."""

from warpwise.domain.errors import WarpwiseError
from warpwise.domain.launch import Launch
from warpwise.engine.loading import Point
from warpwise.engine.variants import subject_of
from warpwise.model.speedups import Version
from warpwise.rewrites.splice import kernel_text
from warpwise.source.text import encode
from warpwise.source.tokens import spell, tokenize, tokenize_lines
from warpwise.workload.workload import Workload


def compact_code(workload: Workload) -> str:
    """With the build's macros that it uses. Empty if it cannot be read."""
    try:
        code = compacted(kernel_text(subject_of([workload])))
    except WarpwiseError:
        return ""
    names = {token.text for token in tokenize(code)}
    defines = (each.partition("=") for each in workload.source.flags.defines)
    return "".join(f"#define {name} {value or 1}\n" for name, _, value in defines if name in names) + code


def compacted(code: str) -> str:
    """Comments would tell the model what the author hoped for, and indentation only costs tokens."""
    return "\n".join(map(spell, tokenize_lines(encode(code), "")[0]))


def version_of(code: str, launch: Launch) -> Version:
    grid, block = map(_shape, (launch.grid, launch.block))
    shared = f", {launch.shared_bytes} shared bytes" if launch.shared_bytes else ""
    return Version(code, f"{launch.kernel}: grid {grid}, block {block}{shared}")


def version_at(point: Point) -> Version:
    return version_of(compact_code(point.workload), point.launch)


def _shape(extents: tuple[int, int, int]) -> str:
    return "x".join(map(str, extents)).removesuffix("x1").removesuffix("x1")
