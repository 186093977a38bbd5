"""From a changed `Nest` to the new text of each file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.ir.cleaning import unused, without_unused
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import Function
from warpwise.ir.printing import Printer
from warpwise.ir.tree import names, names_in_text, with_comments_of
from warpwise.rewrites.editing import Edit, applied, indentation, insertion, newline, start_with_comments
from warpwise.rewrites.leftovers import without_leftovers
from warpwise.rewrites.lifting import Lifted, value_span
from warpwise.rewrites.placement import after_includes, launch_bounds, reindented
from warpwise.rewrites.relaunching import Relaunch, relaunched
from warpwise.rewrites.variables import Code, code_of
from warpwise.source.syntax import code_children, descendants, enclosing


def emit(lifted: Lifted, nest: Nest) -> dict[str, str]:
    """The files that change, by path. Raises InputError for a nest that cannot be written there."""
    if any(name.startswith("$") for name in names(nest.kernel)):
        raise InputError("the kernel would need a size that it is not given")
    files = {each.code.source.path: each for each in relaunched(lifted, nest)}
    home = files.setdefault(lifted.home.source.path, Relaunch(lifted.home))
    home.edits += _KernelFile(lifted, nest).edits()
    texts = {path: _finished(each) for path, each in files.items() if each.edits}
    return {path: text for path, text in texts.items() if text != files[path].code.source.text}


def _finished(file: Relaunch) -> str:
    text = without_leftovers(file.code, applied(file.code, file.edits))
    wishes = {name: wish for name, wish in file.wishes.items() if name != wish}
    return _with_wishes(code_of(file.code.source.with_text(text)), wishes) if wishes else text


def _with_wishes(code: Code, wishes: Mapping[str, str]) -> str:
    edits = []
    for function in (each for each in code.own_definitions if each.kind == "function" and not each.is_kernel):
        tokens = function.tokens
        taken = code.words_reached(tokens) | set(code.defined_names) | code.source.macros_at(function.span[1]).keys()
        for name, wish in wishes.items():
            own = [token for token in tokens if token.text == name]
            if own and wish not in taken:
                taken.add(wish)
                edits += [Edit((token.start, token.end), wish) for token in own]
    return applied(code, edits)


class _KernelFile:
    def __init__(self, lifted: Lifted, nest: Nest) -> None:
        self._old, self._nest, self._code, self._kernel = lifted.nest, nest, lifted.home, lifted.subject.kernel
        self._printer = Printer(nest.style)
        self._ending = newline(self._code, self._kernel.span[0])

    def edits(self) -> Iterator[Edit]:
        yield from self._additions()
        yield from self._head()
        for old, new in zip(
            (self._old.kernel, *self._old.helpers), (self._nest.kernel, *self._nest.helpers), strict=True
        ):
            if new is old:
                continue
            if old is not self._old.kernel and old.name not in self._nest.context.editable:
                raise InputError(f"{old.name} has other users")
            yield from self._function(old, without_unused(self._nest, new, {each.name for each in unused(old.body)}))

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
            yield Edit(body.byte_range, self._ending.join(("{", *new_lines, f"{margin}}}")))

    def _head(self) -> Iterator[Edit]:
        nest, code, kernel = self._nest, self._code, self._kernel
        if nest.template:
            has_prototype = any(each.kind == "prototype" for each in code.definitions(kernel.name))
            is_for_c = '"C"' in code.text((kernel.span[0], kernel.name_node.start_byte)) or enclosing(
                kernel.node, "linkage_specification"
            )
            if nest.context.is_template or has_prototype or is_for_c:
                raise InputError(f"{kernel.name} cannot be given template parameters")
            head = f"template <{', '.join(f'int {name}' for name in nest.template)}>"
            yield insertion(kernel.span[0], head + self._ending + indentation(code, kernel.span[0]))
        if nest.bounds != self._old.bounds:
            span = launch_bounds(code, kernel)
            if self._old.bounds and not span:
                raise InputError("the launch bounds come from a macro")
            text = f"__launch_bounds__({', '.join(map(self._printer.expression, nest.bounds))})" * bool(nest.bounds)
            yield Edit(span, text) if span else insertion(kernel.name_node.start_byte, f"{text} ")

    def _additions(self) -> Iterator[Edit]:
        nest, code, kernel = self._nest, self._code, self._kernel
        included = {
            "".join(token.text for token in line[2:]).strip('<>"') for line in code.lines if line[0].text == "#"
        }
        if missing := [name for name in dict.fromkeys(nest.includes) if name not in included]:
            yield insertion(
                after_includes(code, kernel), "".join(f"#include <{name}>{self._ending}" for name in missing)
            )
        for each in nest.constants:
            if (
                each.name in nest.context.tunable
                and each.value
                and (span := value_span(each.name, code, kernel.span[0]))
            ):
                yield Edit(span, self._printer.expression(each.value))
        launch = nest.launch
        cases = [part for each in launch.cases for part in (*each.arguments, each.condition) if part]
        used = names(
            (
                nest.kernel,
                *nest.helpers,
                *nest.bounds,
                *nest.constants,
                *launch.grid,
                *launch.block,
                launch.shared_bytes,
                *launch.locals,
                *cases,
            )
        )
        used |= {word for _, text in nest.definitions for word in names_in_text(text)}
        added = [each for each in nest.constants if each.name not in nest.context.tunable and each.name in used]
        changed = [old for old, new in zip(self._old.helpers, nest.helpers, strict=True) if old is not new]
        spans = [each.span for helper in changed for each in code.definitions(helper.name)]
        at = min((kernel.span, *spans))[0]
        margin = indentation(code, at)
        groups = [list(self._printer.lines([replace(each) for each in added], margin))] if added else []
        for _, text in nest.definitions:
            groups.append(
                [
                    margin + reindented(line, "    ", nest.style.indent) if line else ""
                    for line in text.strip("\n").split("\n")
                ]
            )
        yield insertion(start_with_comments(code, at), "".join(self._ending.join((*lines, "", "")) for lines in groups))


def _before_default(parameter: Node) -> int:
    declarator = parameter.child_by_field_name("declarator")
    return declarator.end_byte if declarator else parameter.end_byte
