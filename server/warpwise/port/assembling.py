"""Puts a port into a file: the function's own if that is CUDA, and else a new one beside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from warpwise.ir.printing import text_of
from warpwise.ir.tree import names, names_in_text
from warpwise.port.declining import DeclinedError
from warpwise.port.lowering import Lowered
from warpwise.port.wrapping import Wrapper
from warpwise.port.writing import braced, listed
from warpwise.rewrites.editing import newline, start_with_comments
from warpwise.rewrites.outline import Definition
from warpwise.source.syntax import ancestors, node_text
from warpwise.source.text import decode
from warpwise.source.tokens import BOM, spell, tokenize

CUDA_SUFFIXES = (".cu", ".cuh")
_HEADERS = {
    "algorithm": {"max", "min"}, "cfloat": {"FLT_MAX", "FLT_MIN", "FLT_EPSILON", "DBL_MAX", "DBL_MIN", "DBL_EPSILON"},
    "climits": {"INT_MAX", "INT_MIN", "UINT_MAX", "LLONG_MAX", "LLONG_MIN", "ULLONG_MAX", "LONG_MAX", "LONG_MIN"},
    "cmath": {"INFINITY", "NAN", "M_PI", "HUGE_VAL"}, "cstdio": {"fprintf"},
    "cstdlib": {"abort"}, "cassert": {"assert"},
    "cstdint": {f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}  # fmt: skip


@dataclass(frozen=True)
class Frame:
    """A file with a gap where the kernels and the launcher go."""

    before: str
    after: str
    newline: str = "\n"

    def around(self, device_side: str) -> str:
        return self.before + device_side.replace("\n", self.newline) + self.after


def is_in_place(path: str) -> bool:
    return Path(path).suffix in CUDA_SUFFIXES or not Path(path).suffix


def text_before(lowered: Lowered) -> str:
    """What the port's file has above it already."""
    located = lowered.located
    return decode(lowered.reader.source.data[: located.head[0].start]) if is_in_place(located.path) else ""


def frame_of(lowered: Lowered, wrapper: Wrapper, device_side: str) -> Frame:
    words = names_in_text("\n".join((device_side, *wrapper.helpers, *wrapper.lines)))
    return (_in_place if is_in_place(lowered.located.path) else _new_file)(lowered, wrapper, words)


def _includes(words: set[str], present: str) -> list[str]:
    wanted = [name for name, own in _HEADERS.items() if own & words]
    return [
        f"#include <{name}>"
        for name in sorted(wanted)
        if f"<{name}>" not in present and f"<{name[1:]}.h>" not in present
    ]


def _indented(wrapper: Wrapper, indent: str) -> Iterator[str]:
    return (indent + each if each else "" for each in wrapper.lines)


def _in_place(lowered: Lowered, wrapper: Wrapper, words: set[str]) -> Frame:
    located, code = lowered.located, lowered.reader.code
    data, ending = code.source.data, newline(code, located.head[0].start)
    start = start_with_comments(code, located.head[0].start)
    linkage = next(
        (each for each in located.declaration.scopes if code.source.unit.expanded[each.start].text == "extern"), None
    )
    is_c_block = linkage is not None
    mark = len(BOM) if data.startswith(BOM) else 0
    start = max(start, mark)
    added = _includes(words, decode(data[:start]))
    top = _after_includes(lowered, start) or mark
    gap = [""] if added and top == mark else []
    before = decode(data[:top]) + "".join(each + ending for each in (*added, *gap)) + decode(data[top:start])
    helpers = ['extern "C++" {', *wrapper.helpers, "}"] if is_c_block and wrapper.helpers else wrapper.helpers
    body = "\n".join(("{", *_indented(wrapper, lowered.serial.context.style.indent), "}"))
    rest = "".join(f"\n\n{each}" for each in (*helpers, "")).replace("\n", ending)
    rest += (
        decode(data[start : located.body[0].start]) + body.replace("\n", ending) + decode(data[located.body[-1].end :])
    )
    return Frame(before, rest, ending)


def _after_includes(lowered: Lowered, limit: int) -> int | None:
    """The start of the line after the last `#include` that opens the file, outside any `#if`."""
    code, end = lowered.reader.code, None
    for line in code.lines:
        if line[0].start >= limit or [each.text for each in line[:2]] not in (["#", "include"], ["#", "pragma"]):
            break
        end = code.source.data.index(b"\n", line[-1].end) + 1
    return end


def _new_file(lowered: Lowered, wrapper: Wrapper, words: set[str]) -> Frame:
    located, style = lowered.located, lowered.serial.context.style
    head = _head(lowered)
    words = words | names_in_text(head)
    surroundings = list(_surroundings(lowered, words))
    namespace = "::".join(located.declaration.namespace)
    includes = ["#include <cuda_runtime.h>", *_includes(words, "\n".join(surroundings))]
    opening = f"// {located.name} from {Path(located.path).name}, on the GPU. Build it with nvcc, in that one's place."
    top = (opening, "\n".join(includes), *surroundings, *[f"namespace {namespace} {{"] * bool(namespace), "")
    rest = ("", *wrapper.helpers, braced(head, _indented(wrapper, style.indent), style), *["}"] * bool(namespace))
    ending = newline(lowered.reader.code, located.head[0].start)
    before, after = ("\n\n".join(top), "\n\n".join(rest) + "\n")
    return Frame(before.replace("\r\n", "\n").replace("\n", ending), after.replace("\n", ending), ending)


def _head(lowered: Lowered) -> str:
    """C's arrays of a variable size are plain pointers to C++, and the same to the linker."""
    located, serial = lowered.located, lowered.serial
    signature, function = lowered.reader.signature(located), lowered.function
    own = {each.name for each in function.parameters}
    parameters = []
    for tokens, declare in zip(signature.parameters, function.parameters, strict=True):
        text = spell(each._replace(text="__restrict__") if each.text == "restrict" else each for each in tokens)
        if declare.extents and located.is_c:
            extents = "".join(f"[{text_of(each)}]" for each in declare.extents)
            text = (
                f"{declare.type}* {declare.name}"
                if names(declare.extents) & own
                else f"{declare.type} {declare.name}{extents}"
            )
        parameters.append(text.replace("_Bool", "bool"))
    is_c = (
        located.is_c
        or '"C"' in located.words
        or any(
            not each.names and lowered.reader.source.unit.expanded[each.start].text == "extern"
            for each in located.declaration.scopes
        )
    )
    start = 'extern "C" ' * is_c + f"{spell(signature.result)} {located.name}"
    return listed(start, parameters, f" {spell(signature.trailer)}".rstrip(), "", serial.context.style.indent)


def _surroundings(lowered: Lowered, words: set[str]) -> Iterator[str]:
    """The includes, macros, types and constants that the port needs, in the file's order."""
    code, located = lowered.reader.code, lowered.located
    source, at = code.source, located.head[0].start
    needed = _needed(lowered, words)
    macros = source.macros_at(at)
    directives = [each for each, _ in source.unit.files[source.path].directives if each.start < at]
    includes = [each for each in directives if each.text.lstrip("# ").startswith("include")]
    if located.is_c:
        # A header of C may not be C++, so only those are taken that may be needed.
        is_wanted = any(each.home is not code for each in needed)
        includes = [
            each
            for each in includes
            if is_wanted and source.unit.includes.find(spell(tokenize(each.text)[2:]), source.path)
        ]
    last = max((each.start for each in includes), default=0)
    parts = [(each.start, f'extern "C" {{\n{each.text}\n}}' if located.is_c else each.text) for each in includes]
    for name, macro in macros.items():
        is_own = macro.name.path == source.path
        if (
            (is_own and macro.name.start < last)
            or (not macro.name.path and name in {each.partition("=")[0] for each in source.flags.defines})
            or (is_own and any(each.name == name for each in needed))
        ):
            line = next(
                (each.text for each in directives if each.start <= macro.name.start < each.end and is_own),
                f"#define {name} {spell(macro.body)}",
            )
            parts.append((macro.name.start if is_own else 0, f"#ifndef {name}\n{line}\n#endif"))
    parts += {
        (each.span[0], _declaration(each, lowered)) for each in needed if each.home is code and each.kind != "macro"
    }
    parts += [
        (source.unit.expanded[each.start].start, "using namespace std;")
        for each in source.unit.declarations
        if each.head.kind == "using namespace" and each.head.names[0].text == "std"
    ][:1]
    yield from ["\n".join(text for _, text in sorted(parts))] if parts else []


def _needed(lowered: Lowered, words: set[str]) -> list[Definition]:
    code, found, pending = lowered.reader.code, list[Definition](), list(words)
    own = {each.name for each in lowered.serial.parameters} - set(lowered.globals)
    seen = set(words)
    while pending:
        name = pending.pop()
        for each in code.definitions(name) if name not in own else ():
            if each.kind in ("macro", "type") or (
                each.kind == "variable" and (name in lowered.globals or name in lowered.serial.context.constants)
            ):
                found.append(each)
                more = {token.text for token in each.tokens if token.kind == "name"} - seen
                seen |= more
                pending += more
    return found


def _declaration(definition: Definition, lowered: Lowered) -> str:
    declare = lowered.reader.vocabulary.globals.get(definition.name)
    if definition.name in lowered.globals and declare and not declare.type.is_const:
        if "static" in declare.type.qualifiers:
            line = definition.tokens[0].line
            raise DeclinedError(
                f"`{declare.name}` is static, so a new file cannot reach it; pass it as an argument",
                lowered.located.path,
                line,
            )
        extents = "".join(f"[{text_of(each)}]" for each in declare.extents)
        linkage = 'extern "C"' if lowered.located.is_c else "extern"
        return _in_namespace(f"{linkage} {declare.type.plain} {declare.name}{extents};", definition)
    text = definition.text if definition.text.rstrip().endswith(";") else f"{definition.text};"
    return _in_namespace(text, definition)


def _in_namespace(text: str, definition: Definition) -> str:
    for scope in ancestors(definition.node) if definition.node else ():
        if scope.type == "namespace_definition" and (name := scope.child_by_field_name("name")):
            text = f"namespace {node_text(name)} {{ {text} }}"
    return text
