"""The form in which the model is shown a kernel with its launch, and writes one. `rewrite.gbnf` holds it to this."""

from dataclasses import dataclass

from warpwise.domain.errors import WarpwiseError

_OPENING, _CLOSING = "```cuda\n", "\n```\n"
_LAUNCH_LINES = ("grid:", "block:", "dynamic shared bytes:")


class AnswerError(WarpwiseError):
    """The model gave no usable answer to one request. It may still answer the next."""


@dataclass(frozen=True)
class LaunchFormula:
    """A launch's shape, as C expressions over the kernel's parameter names and the file's constants."""

    grid: tuple[str, str, str]
    block: tuple[str, str, str]
    shared_bytes: str


@dataclass(frozen=True)
class ModelRewrite:
    definition: str
    """The whole new kernel, after any constants and `__device__` helpers that it adds."""
    grid: tuple[str, str, str]
    block: tuple[str, str, str]
    shared_bytes: str


@dataclass(frozen=True)
class WorkedExample:
    """One use of a technique. Both texts are in the form of an answer."""

    why: str
    before: str
    after: str


def format_answer(code: str, launch: LaunchFormula) -> str:
    return (
        f"{_OPENING}{code.strip()}{_CLOSING}"
        f"grid: dim3({', '.join(launch.grid)})\n"
        f"block: dim3({', '.join(launch.block)})\n"
        f"dynamic shared bytes: {launch.shared_bytes}"
    )


def parse_answer(answer: str) -> ModelRewrite:
    """A model that no grammar holds may put prose around it, and name another language."""
    code, closing, shape = answer.partition("```")[2].partition("\n")[2].partition(_CLOSING)
    if not (closing and "__global__" in code):
        raise AnswerError("the model's answer holds no kernel")
    lines = [line.strip() for line in shape.split("\n") if line.strip().startswith(_LAUNCH_LINES)]
    if len(lines) != 3:
        raise AnswerError("the model's answer does not end with a grid, a block and a shared memory size")
    grid = _dimensions(_between(lines[0], "grid: dim3(", ")"))
    block = _dimensions(_between(lines[1], "block: dim3(", ")"))
    shared_bytes, *extra = _expressions(_between(lines[2], "dynamic shared bytes: ", ""))
    if extra:
        raise AnswerError("the model's answer gives more than one shared memory size")
    return ModelRewrite(code.strip(), grid, block, shared_bytes)


def _between(line: str, prefix: str, suffix: str) -> str:
    if not (line.startswith(prefix) and line.endswith(suffix)):
        raise AnswerError(f"the model's answer has '{line}' where '{prefix}...{suffix}' belongs")
    return line.removeprefix(prefix).removesuffix(suffix)


def _dimensions(text: str) -> tuple[str, str, str]:
    given = _expressions(text)
    if len(given) > 3:
        raise AnswerError(f"the model's launch has more than three dimensions: {text}")
    x, y, z, *_ = *given, "1", "1"
    return x, y, z


def _expressions(text: str) -> list[str]:
    """Split at the commas outside parentheses. The pieces go into host code, so they may hold no statement."""
    pieces, depth = [""], 0
    for character in text:
        depth += {"(": 1, ")": -1}.get(character, 0)
        if depth < 0:
            break
        if character == "," and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += character
    pieces = [piece.strip() for piece in pieces]
    if depth or not all(pieces) or any(mark in text for mark in (";", "{", "}", '"', "#", "//", "/*", "++", "--")):
        raise AnswerError(f"the model's launch is not made of plain expressions: {text}")
    return pieces
