"""From a changed `Nest` to the new text of each file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.ir.cleaning import unused, without_unused
from warpwise.ir.mapping_notes import outdated_notes
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Cast, Declare, Function
from warpwise.ir.nodes import Node as IrNode
from warpwise.ir.printing import Printer
from warpwise.ir.tree import declared, mapped, names, names_in_text, with_comments_of
from warpwise.rewrites.editing import (
    Edit,
    applied,
    fresh_name,
    indentation,
    insertion,
    newline,
    start_with_comments,
    start_with_specifiers,
)
from warpwise.rewrites.leftovers import without_leftovers
from warpwise.rewrites.lifting import FIXED_BOUNDS, Lifted, value_span
from warpwise.rewrites.outline import Span
from warpwise.rewrites.phrases import words
from warpwise.rewrites.placement import after_includes, launch_bounds, reindented
from warpwise.rewrites.relaunching import Relaunch, relaunched
from warpwise.rewrites.variables import Code, code_of
from warpwise.rewrites.wrapping import with_short_lines
from warpwise.source.syntax import ancestors, code_children, descendants, enclosing


def emit(lifted: Lifted, nest: Nest, launches: Sequence[Relaunch] = ()) -> dict[str, str]:
    """The files that change, by path. Raises InputError for a nest that cannot be written there.

    `launches` are edits to use in place of those that the nest's own launch would give.
    """
    if any(name.startswith("$") for name in names(nest.kernel)):
        raise InputError("the kernel would need a size that it is not given")
    needed = names((nest.kernel, *nest.bounds, *nest.constants)) - declared(nest.kernel) - names(lifted.nest.kernel)
    if unseen := needed & nest.context.unseen:
        raise InputError(f"the kernel would need {min(unseen)}, which it cannot see")
    files = {each.code.source.path: each for each in launches or relaunched(lifted, nest)}
    home = files.setdefault(lifted.home.source.path, Relaunch(lifted.home))
    home.edits += _KernelFile(lifted, nest).edits()
    texts = {path: _finished(each) for path, each in files.items() if each.edits}
    return {path: text for path, text in texts.items() if text != files[path].code.source.text}


def _finished(file: Relaunch) -> str:
    text = without_leftovers(file.code, applied(file.code, file.edits))
    named = _with_names(code_of(file.code.source.with_text(text)), file.wishes) if file.wishes else text
    return with_short_lines(file.code, named)


def _with_names(code: Code, wishes: Mapping[str, Sequence[str]]) -> str:
    """Each stand-in becomes the first of its wishes that means nothing in its block."""
    edits: list[Edit] = []
    given: list[tuple[Span, str]] = []
    for stand_in, own in wishes.items():
        tokens = [code.tokens[index] for index in code.mentions(stand_in)]
        if not tokens:
            continue
        blocks = [enclosing(code.node_at(each.start), "compound_statement") or code.source.root for each in tokens]
        start, end = min(each.start_byte for each in blocks), max(each.end_byte for each in blocks)
        taken = {name for (first, last), name in given if first < end and start < last}
        taken |= {name for name in code.variables if code.variable(name, start)}
        name = fresh_name(code, own, (start, end), taken)
        given.append(((start, end), name))
        edits += [Edit((each.start, each.end), name) for each in tokens]
    return applied(code, edits)


class _KernelFile:
    def __init__(self, lifted: Lifted, nest: Nest) -> None:
        self._old, self._nest, self._code, self._kernel = lifted.nest, nest, lifted.home, lifted.subject.kernel
        self._printer = Printer(nest.style)
        self._ending = newline(self._code, self._kernel.span[0])

    def edits(self) -> Iterator[Edit]:
        yield from self._includes()
        yield from self._tuned_constants()
        yield self._additions()
        yield from self._head()
        for old, new in zip(
            (self._old.kernel, *self._old.helpers), (self._nest.kernel, *self._nest.helpers), strict=True
        ):
            if new is old:
                continue
            if old is not self._old.kernel and old.name not in self._nest.context.editable:
                raise InputError(f"{old.name} has other users")
            tidy = without_unused(self._nest, new, {each.name for each in unused(old.body)})
            yield from self._function(old, mapped(tidy, self._in_aliases) if old is self._old.kernel else tidy)

    def _in_aliases(self, node: IrNode) -> IrNode | None:
        if isinstance(node, Declare | Cast) and (base := self._nest.in_aliases(node.type.base)) != node.type.base:
            return replace(node, type=replace(node.type, base=base))
        return None

    def _function(self, old: Function, new: Function) -> Iterator[Edit]:
        code = self._code
        body = code.node_at(old.origin[1]).parent
        definition = enclosing(body, "function_definition") if body else None
        assert body and definition
        if new.result != old.result and (result := definition.child_by_field_name("type")):
            yield Edit(result.byte_range, new.result.base)
        parameters = code_children(
            next(descendants(definition.child_by_field_name("declarator") or definition, "parameter_list"))
        )
        for node, before, after in zip(parameters, old.parameters, new.parameters, strict=False):
            if before != after:
                yield Edit((node.start_byte, _before_default(node)), self._printer.declaration(after))
        margin = indentation(code, definition.start_byte)
        old_lines, new_lines = (
            list(self._printer.lines(each, margin + self._nest.style.indent))
            for each in (old.body, with_comments_of(old.body, new.body))
        )
        if new_lines != old_lines:
            outdated = outdated_notes(self._old, self._nest)
            lines = (line for line in new_lines if line.strip() not in outdated)
            yield Edit(body.byte_range, self._ending.join(("{", *lines, f"{margin}}}")))

    def _head(self) -> Iterator[Edit]:
        nest, code, kernel = self._nest, self._code, self._kernel
        if nest.template:
            has_prototype = any(each.kind == "prototype" for each in code.definitions(kernel.name))
            start = start_with_specifiers(code, kernel.span[0])
            specifiers = code.source.expand(code.text((start, kernel.name_node.start_byte)), start)
            is_for_c = '"C"' in specifiers or enclosing(kernel.node, "linkage_specification")
            if nest.context.is_template or has_prototype or is_for_c or start != kernel.span[0]:
                raise InputError(f"{kernel.name} cannot be given template parameters")
            head = f"template <{', '.join(f'int {name}' for name in nest.template)}>"
            yield insertion(kernel.span[0], head + self._ending + indentation(code, kernel.span[0]))
        if nest.bounds != self._old.bounds:
            span = launch_bounds(code, kernel)
            if self._old.bounds == FIXED_BOUNDS:
                raise InputError("the launch bounds cannot be edited in the kernel's own head")
            arguments = ", ".join(map(self._printer.expression, nest.bounds))
            text = f"__launch_bounds__({arguments})" if arguments else ""
            yield Edit(span, text) if span else insertion(kernel.name_node.start_byte, f"{text} ")

    def _includes(self) -> Iterator[Edit]:
        directives = (line for line in self._code.lines if line[0].text == "#")
        included = {"".join(token.text for token in line[2:]).strip('<>"') for line in directives}
        for name in dict.fromkeys(self._nest.includes):
            if name not in included:
                yield insertion(after_includes(self._code, self._kernel), f"#include <{name}>{self._ending}")

    def _tuned_constants(self) -> Iterator[Edit]:
        for each in self._nest.constants:
            span = value_span(each.name, self._code, self._kernel.span[0])
            if each.name in self._nest.context.tunable and each.value and span:
                yield Edit(span, self._printer.expression(each.value))

    def _additions(self) -> Edit:
        """New constants, functions and types go before the first function that needs them."""
        nest, code = self._nest, self._code
        changed = [old for old, new in zip(self._old.helpers, nest.helpers, strict=True) if old is not new]
        spans = [each.span for helper in changed for each in code.definitions(helper.name)]
        at = min((self._kernel.span, *spans))[0]
        margin, used = indentation(code, at), _names_used(nest)
        added = [replace(each) for each in nest.constants if each.name in used - nest.context.tunable]
        groups = [list(self._printer.lines(added, margin))] if added else []
        for name, text in nest.definitions:
            if name in nest.context.written:
                continue
            lines = text.strip("\n").split("\n")
            if "template" in words(text) and _has_c_linkage(code.node_at(at)):
                lines = ['extern "C++" {', *lines, "}"]
            groups.append([margin + reindented(line, "    ", nest.style.indent) if line else "" for line in lines])
        text = "".join(self._ending.join((*lines, "", "")) for lines in groups)
        return insertion(start_with_comments(code, start_with_specifiers(code, at)), text)


def _names_used(nest: Nest) -> set[str]:
    launch = nest.launch
    cases = [part for each in launch.cases for part in (*each.arguments, each.condition) if part]
    on_host = (*launch.grid, *launch.block, launch.shared_bytes, *launch.locals, *cases)
    used = names((nest.kernel, *nest.helpers, *nest.bounds, *nest.constants, *on_host))
    return used | {word for _, text in nest.definitions for word in names_in_text(text)}


def _has_c_linkage(node: Node) -> bool:
    """Inside `extern "C" { }`, where no template may stand."""
    blocks = (each.parent for each in ancestors(node) if each.type == "declaration_list")
    return any(each and each.type == "linkage_specification" for each in blocks)


def _before_default(parameter: Node) -> int:
    declarator = parameter.child_by_field_name("declarator")
    return declarator.end_byte if declarator else parameter.end_byte
