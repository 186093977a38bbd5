"""Checks the code that a model wrote, and sorts out what the file does not have yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warpwise.domain.errors import InputError
from warpwise.rewrites.aliasing import RESTRICT
from warpwise.rewrites.editing import Edit, applied, fresh_name, start_with_comments
from warpwise.rewrites.outline import Definition, Span
from warpwise.rewrites.phrases import is_free_name, words
from warpwise.rewrites.variables import Code
from warpwise.rewrites.vocabulary import Vocabulary
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import code_children, descendants
from warpwise.source.text import encode
from warpwise.source.tokens import Token, text_at, tokenize, tokenize_lines

_PATH = "<answer>"
_HEADERS = frozenset({
    "cuda.h", "cuda_runtime.h", "cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h", "cuda_pipeline.h", "mma.h", "cuComplex.h",
    "cuda_pipeline_primitives.h", "device_launch_parameters.h", "math_constants.h", "cooperative_groups.h",
    "cooperative_groups/reduce.h", "cooperative_groups/scan.h", "cooperative_groups/memcpy_async.h", "cub/cub.cuh",
    "limits", "type_traits", "utility", "algorithm",
    *(spelling for stem in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib")
      for spelling in (f"c{stem}", f"{stem}.h")),
})  # fmt: skip
_IMPORTS = ("using_declaration", "namespace_alias_definition")


@dataclass(frozen=True)
class Answer:
    code: Code
    kernel: Kernel
    includes: Sequence[str]
    """The headers that the file lacks."""
    additions: Sequence[Span]
    """The definitions that the file lacks, with their comments."""
    added: Mapping[str, str]
    """The kind of each name that those define."""
    renamed: Mapping[str, str]
    """The names that the file uses for something else, and what they have become."""


def read_answer(file: Code, kernel: Kernel, text: str) -> Answer:
    code = Code(SourceFile(_PATH, "".join(f"{line}\n" for line in _without_includes(text))))
    _check_kernel(code, kernel)
    _check_contents(code)
    renamed: dict[str, str] = {}
    while clash := next((each for each in _outer(code) if _is_new(file, kernel, code, each) is None), None):
        whole = (0, len(file.source.data))
        wishes = [f"{kernel.name.upper() if clash.name.isupper() else kernel.name}_{clash.name}"]
        name = renamed[clash.name] = fresh_name(file, wishes, whole, [token.text for token in code.tokens])
        uses = [token for index, token in enumerate(code.tokens) if is_free_name(code.tokens, index)]
        edits = [Edit((token.start, token.end), name) for token in uses if token.text == clash.name]
        code = Code(SourceFile(_PATH, applied(code, edits)))
    new = [each for each in _outer(code) if _is_new(file, kernel, code, each)]
    spans = {(start_with_comments(code, each.span[0]), each.span[1]) for each in new}
    present = " ".join(token.text for token in file.tokens_in((0, kernel.span[0])))
    imports = [each.byte_range for each in code_children(code.source.root) if each.type in _IMPORTS]
    spans |= {span for span in imports if " ".join(words(code.text(span))) not in present}
    known = {_included(line) for line in file.lines if line[0].start < kernel.span[0]}
    includes = [each for each in _includes(text) if each not in known and each != "cuda_runtime.h"]
    return Answer(code, code.source.kernels[0], includes, sorted(spans), {d.name: d.kind for d in new}, renamed)


def _included(line: Sequence[Token]) -> str | None:
    is_include = line[0].text == "#" and text_at(line, 1).startswith(("include", "import", "embed"))
    return "".join(token.text for token in line[2:]).strip('<>"') if is_include else None


def _includes(text: str) -> list[str]:
    names = [name for line in tokenize_lines(encode(text), _PATH)[0] if (name := _included(line)) is not None]
    for name in names:
        if name not in _HEADERS:
            raise InputError(f"the answer includes '{name}', which is not a standard CUDA or C header")
    return list(dict.fromkeys(names))


def _without_includes(text: str) -> list[str]:
    """So that reading the answer opens no file."""
    _includes(text)
    lines = tokenize_lines(encode(text), _PATH)[0]
    dropped = {number for line in lines if _included(line) for number in range(line[0].line, line[-1].line + 1)}
    return [line.removesuffix("\r") for number, line in enumerate(text.split("\n"), 1) if number not in dropped]


def _check_kernel(code: Code, old: Kernel) -> None:
    kernels = code.source.kernels
    if len(kernels) > 1 or len(code.mentions("__global__")) > 1:
        raise InputError("the answer holds more than one kernel")
    if not kernels or code.source.root.has_error or code.source.syntax_error():
        raise InputError("the answer does not hold a well-formed kernel")
    new = kernels[0]
    if new.name != old.name:
        raise InputError(f"the answer renames {old.name} to {new.name}")
    if _signature(new) != _signature(old):
        raise InputError(f"the answer changes the parameters of {old.name}")


def _signature(kernel: Kernel) -> object:
    types = [(each.name, [w for w in words(each.type_text) if w not in RESTRICT]) for each in kernel.parameters]
    return types, [(each.name, each.is_type) for each in kernel.template_parameters]


def _check_contents(code: Code) -> None:
    """All that it adds must be device code or constants, with no effect on the rest of the file."""
    body = code.source.kernels[0].body
    spans = [each.span for each in code.own_definitions]
    spans += [each.byte_range for each in code_children(code.source.root) if each.type in _IMPORTS]
    for line in code.lines:
        directive = text_at(line, 1) if line[0].text == "#" else None
        is_inside = body.start_byte < line[0].start < body.end_byte
        is_allowed = directive in ("ifndef", "endif", "define") and not is_inside
        if directive is not None and not is_allowed and (directive, text_at(line, 2)) != ("pragma", "unroll"):
            raise InputError(f"the answer holds a #{directive} where none may stand")
        stray = [t for t in line if not any(start <= t.start < end for start, end in spans) and t.text != ";"]
        if directive is None and stray:
            raise InputError(f"the answer holds code that is no definition: '{stray[0].text}'")
    for each in _outer(code):
        if not _is_device_code(each):
            raise InputError(f"the answer holds host code: {each.name}")
    if any(token.text == "<<<" for token in code.tokens):
        raise InputError("the answer holds host code: a launch")


def _is_device_code(definition: Definition) -> bool:
    if definition.node is None:
        return True
    if definition.kind == "type":
        methods = descendants(definition.node, "function_definition")
        return all("__device__" in words(definition.home.text(each.byte_range)) for each in methods)
    head = {token.text for token in definition.tokens if token.start < definition.span[0] + _head_length(definition)}
    if head & {"__device__", "__constant__", "__shared__", "constexpr"}:
        return True
    return (
        definition.kind == "variable" and "const" in head and not any(descendants(definition.node, "call_expression"))
    )


def _head_length(definition: Definition) -> int:
    return next(token.start for token in definition.tokens if token.text == definition.name) - definition.span[0]


def _outer(code: Code) -> list[Definition]:
    return [each for each in code.own_definitions if not each.is_kernel]


def _is_new(file: Code, kernel: Kernel, code: Code, definition: Definition) -> bool | None:
    """False if the file has the same already. None if the file uses the name for something else."""
    name, at = definition.name, kernel.body.start_byte
    existing, macros = file.definitions(name), file.source.macros_at(at)
    is_visible = name in macros or any(e.kind != "macro" and (e.home is not file or e.span[0] < at) for e in existing)
    written = [token.text for token in definition.tokens]
    if is_visible and any([token.text for token in each.tokens] == written for each in existing):
        return False
    if is_visible and (value := _constant(code, name, len(code.source.data) - 1)) is not None:
        return False if value == _constant(file, name, at) else None
    is_used = file.is_used_outside(name, [kernel.body.byte_range]) or name in macros
    return None if existing or is_used else True


def _constant(code: Code, name: str, at: int) -> int | None:
    vocabulary = Vocabulary(())
    vocabulary.learn(code, code.reach(tokenize(name)))
    try:
        return vocabulary.scope().constant(vocabulary.reader(code, at).read(name))
    except InputError:
        return None
