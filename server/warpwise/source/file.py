"""One CUDA file, as the rest of warpwise sees it."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import BuildFlags, DeviceCode
from warpwise.source.declarations import Declaration, split_declarations
from warpwise.source.kernels import Kernel, LaunchSite, read_kernel, read_launches
from warpwise.source.lookup import may_launch
from warpwise.source.macros import Expander, Macro
from warpwise.source.masking import blank, mask
from warpwise.source.slicing import slice_kernel
from warpwise.source.syntax import line_of, parse, walk
from warpwise.source.text import check_content, decode, encode, identity, read_bytes
from warpwise.source.tokens import spell, tokenize
from warpwise.source.unit import Unit

_NO_FLAGS = BuildFlags()


def read_source(path: Path) -> str:
    """Keeps the BOM, line endings and bytes that are not UTF-8, so that `encode` gives the file back."""
    return decode(read_bytes(path))


class SourceFile:
    """Immutable, and worked out on first use. Headers are read once, so make a new one to see them change."""

    def __init__(self, path: str, text: str, flags: BuildFlags = _NO_FLAGS, *, within: Unit | None = None) -> None:
        """A header is given the unit that it was read `within`, and so sees what its includer declares."""
        self.path = path
        self.text = text
        self.flags = flags
        self.data = encode(text)
        check_content(self.data, path)
        self._unit = within or Unit(path, {identity(path): self.data}, flags)

    @classmethod
    def among(cls, path: str, texts: Mapping[str, str], flags: BuildFlags = _NO_FLAGS) -> "SourceFile":
        """The file at `path`, where the `texts`, by path, win over the disk."""
        unit = Unit(path, {identity(name): encode(text) for name, text in texts.items()}, flags)
        return cls(path, decode(unit.files[path].data), flags, within=unit)

    def with_text(self, text: str) -> "SourceFile":
        return self.with_texts({self.path: text})

    def with_texts(self, texts: Mapping[str, str]) -> "SourceFile":
        """This file once the files at those paths, which may include itself, have the new texts."""
        changed = {identity(path): encode(text) for path, text in texts.items()}
        unit = Unit(self._unit.path, {**self._unit.buffers, **changed}, self.flags)
        return SourceFile(self.path, decode(changed.get(identity(self.path), self.data)), self.flags, within=unit)

    @cached_property
    def root(self) -> Node:
        data = mask(self._unit, self.path)
        for declaration in self._own_declarations:
            if declaration.problem:
                blank(data, *self._span(declaration))
        root = parse(bytes(data))
        if root.has_error and any(self._read(root, each) is None for each in self._definitions):
            # The parser's recovery has spread a mistake over a kernel. Hide the mistakes elsewhere.
            for declaration in self._own_declarations:
                start, end = self._span(declaration)
                alone = (
                    parse(b" " * start + data[start:end]) if declaration.is_kernel else parse(bytes(data[start:end]))
                )
                if alone.has_error and not (declaration.is_kernel and self._read(alone, declaration)):
                    blank(data, start, end)
            root = parse(bytes(data))
        return root

    def text_of(self, node: Node) -> str:
        return decode(self.data[node.start_byte : node.end_byte])

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(kernel for each in self._definitions if (kernel := self._read(self.root, each)))

    def kernel_named(self, name: str) -> Kernel:
        """By its plain or its qualified name."""
        matches = [kernel for kernel in self.kernels if kernel.qualified_name == name]
        matches = matches or [kernel for kernel in self.kernels if kernel.qualified_name.endswith(f"::{name}")]
        names = ", ".join(dict.fromkeys(kernel.qualified_name for kernel in matches or self.kernels))
        if len({kernel.qualified_name for kernel in matches}) > 1:
            raise InputError(f"'{name}' could be any of: {names}", self.path)
        if matches:
            return matches[0]
        if (not self.kernels or any(name == each.head.names[0].text for each in self._hidden)) and (
            error := self.syntax_error()
        ):
            raise error
        known = f"its kernels are: {names}" if names else "it has no kernels"
        raise InputError(f"the file has no kernel named '{name}'; {known}", self.path)

    def launches_of(self, kernel: Kernel) -> tuple[LaunchSite, ...]:
        """The launches in this file of one of its kernels, or of a header's."""
        namesakes = [each for each in self._declarations if each.is_kernel and each.head.names[0].text == kernel.name]
        return tuple(
            site
            for site, callee in self._launches
            if callee.rpartition("::")[2] == kernel.name and may_launch(site, callee, kernel, namesakes)
        )

    def device_code(self, kernel: Kernel, instance: str = "") -> DeviceCode:
        """The names in the kernel's launches' template arguments, and in `instance`, resolve in the result."""
        if self._unit.problems:
            raise self._unit.problems[0]
        arguments = [argument for site in self.launches_of(kernel) for argument in site.template_arguments]
        roots = ", ".join((instance.partition("<")[2], *arguments))
        return slice_kernel(self._unit, self._declarations, self._declaration_of(kernel), roots, self.flags)

    @cached_property
    def headers(self) -> tuple["SourceFile", ...]:
        return tuple(
            SourceFile(path, decode(record.data), self.flags, within=self._unit)
            for path, record in self._unit.files.items()
            if path not in (self.path, self._unit.path)
        )

    def macros_at(self, at_byte: int) -> dict[str, Macro]:
        return self._unit.macros_at(self.path, at_byte)

    def expand(self, text: str, at_byte: int) -> str:
        """The text on one line, without comments, and with the macros in force at that offset expanded."""
        return spell(Expander(self.macros_at(at_byte)).expand(tokenize(text)))

    def has_conditional_code(self, node: Node) -> bool:
        """Whether an `#if` lies inside the node. The tree lacks the branches that other builds take."""
        return any(node.start_byte <= start < node.end_byte for start, _ in self._unit.files[self.path].inactive)

    def syntax_error(self) -> InputError | None:
        """The mistake that hides a kernel or breaks the file's structure. The compiler finds the others."""
        for declaration in self._hidden:
            return declaration.problem or self._parse_error(declaration)
        problems = [*self._unit.problems, *(each.problem for each in self._own_declarations)]
        return next((problem for problem in problems if problem), None)

    @cached_property
    def _declarations(self) -> list[Declaration]:
        return split_declarations(self._unit.expanded)

    @cached_property
    def _own_declarations(self) -> list[Declaration]:
        tokens = self._unit.expanded
        return [
            each for each in self._declarations if tokens[each.start].path == tokens[each.end - 1].path == self.path
        ]

    @cached_property
    def _definitions(self) -> list[Declaration]:
        """The well-bracketed kernels whose bodies are written out in this file, and not inside a macro."""
        unit = self._unit
        definitions = {
            each.head.names[0].start: each
            for each in reversed(self._own_declarations)
            if each.is_kernel and not each.problem and unit.written[unit.written_end[each.end - 1] - 1].text == "}"
        }
        return [definitions[start] for start in sorted(definitions)]

    @cached_property
    def _hidden(self) -> list[Declaration]:
        return [
            each
            for each in self._own_declarations
            if each.is_kernel and (each.problem or (each in self._definitions and not self._read(self.root, each)))
        ]

    @cached_property
    def _launches(self) -> list[tuple[LaunchSite, str]]:
        sites = read_launches(self.root, self.data)
        return [(site, self.expand(site.callee, site.node.start_byte).replace(" ", "")) for site in sites]

    def _span(self, declaration: Declaration) -> tuple[int, int]:
        unit = self._unit
        return unit.expanded[declaration.start].start, unit.written[unit.written_end[declaration.end - 1] - 1].end

    def _read(self, root: Node, declaration: Declaration) -> Kernel | None:
        return read_kernel(root, self.data, declaration, self._span(declaration))

    def _declaration_of(self, kernel: Kernel) -> Declaration:
        for declaration in self._declarations:
            name = declaration.head.names[0] if declaration.is_kernel else None
            if name and (name.path, name.text, name.start) == (kernel.path, kernel.name, kernel.name_node.start_byte):
                return declaration
        raise ValueError(f"{kernel.name} is not a kernel of this text of {self.path}")

    def _parse_error(self, declaration: Declaration) -> InputError:
        name = declaration.head.names[0]
        start, end = self._span(declaration)
        data = mask(self._unit, self.path)[:end]
        blank(data, 0, start)
        errors = [node for node in walk(parse(bytes(data))) if node.is_error or node.is_missing]
        return InputError(
            f"syntax error in kernel {name.text}", self.path, line_of(errors[-1]) if errors else name.line
        )
