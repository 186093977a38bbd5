"""The host functions that a file defines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from warpwise.domain.errors import InputError
from warpwise.source.declarations import Declaration
from warpwise.source.file import SourceFile
from warpwise.source.heads import outer_tokens
from warpwise.source.tokens import Token

_LOOPS = frozenset({"for", "while", "do"})
_CUDA_WORDS = frozenset({"__global__", "__device__", "<<<"})


@dataclass(frozen=True, eq=False)
class Located:
    """A function's definition, as it is written."""

    declaration: Declaration
    head: Sequence[Token]
    body: Sequence[Token]
    """With its braces, and without directives or the code that they switch off."""
    words: frozenset[str]
    """After macros are expanded."""

    @property
    def name(self) -> str:
        return self.declaration.head.names[0].text

    @property
    def path(self) -> str:
        return self.body[0].path

    @property
    def line(self) -> int:
        return self.declaration.head.names[0].line

    @property
    def lines(self) -> tuple[int, int]:
        return self.head[0].line, self.body[-1].line

    @property
    def is_c(self) -> bool:
        return Path(self.path).suffix == ".c"

    @property
    def is_serial(self) -> bool:
        """Whether it is host code with no launch."""
        return self.words.isdisjoint(_CUDA_WORDS) and self.name != "main"

    @property
    def has_loop(self) -> bool:
        return not self.words.isdisjoint(_LOOPS)


def functions_of(source: SourceFile) -> list[Located]:
    """Those of its headers too."""
    unit, found = source.unit, []
    for declaration in unit.declarations:
        if declaration.head.kind != "function" or declaration.problem:
            continue
        written = unit.written[slice(*unit.written_range(declaration.start, declaration.end))]
        tokens = [each for each in written if each.kind != "directive"]
        opening = next((at for at in outer_tokens(tokens) if tokens[at].text == "{"), None)
        if opening and tokens[-1].text == "}" and tokens[0].path == tokens[-1].path:
            words = frozenset(each.text for each in unit.expanded[declaration.start : declaration.end])
            found.append(Located(declaration, tokens[:opening], tokens[opening:], words))
    return found


def candidates_in(source: SourceFile) -> list[Located]:
    """The file's own serial functions with a loop, their own or a helper's."""
    functions = [each for each in functions_of(source) if each.is_serial]
    looping = {each.name for each in functions if each.has_loop}
    return [each for each in functions if each.path == source.path and (each.has_loop or each.words & looping)]


def function_named(source: SourceFile, name: str, line: int | None = None) -> Located:
    """`line` tells overloads apart."""
    own = [each for each in functions_of(source) if each.path == source.path]
    matches = [each for each in own if f"::{each.declaration.qualified_name}".endswith(f"::{name}")]
    if not matches:
        problems = (each.problem for each in source.unit.declarations if each.problem)
        names = ", ".join(dict.fromkeys(each.name for each in candidates_in(source)))
        known = f"those with loops are: {names}" if names else "it has no serial function with a loop"
        missing = InputError(f"no function named '{name}' is defined here; {known}", source.path)
        raise next(iter((*source.unit.problems, *problems)), missing)
    if len(matches) > 1 and line is None:
        lines = ", ".join(str(each.line) for each in matches)
        raise InputError(f"'{name}' is defined on lines {lines}; choose one with --line", source.path)
    if source.unit.problems:
        raise source.unit.problems[0]
    return min(matches, key=lambda each: max(each.lines[0] - (line or 0), (line or 0) - each.lines[1], 0))
