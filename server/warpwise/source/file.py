"""One CUDA file, as the rest of warpwise sees it."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import BuildFlags, DeviceCode
from warpwise.source.declarations import Declaration
from warpwise.source.includes import SHIMS
from warpwise.source.kernels import Kernel, LaunchSite, is_dispatched, read_kernel, read_launches
from warpwise.source.lookup import may_launch
from warpwise.source.macros import Expander, Macro
from warpwise.source.masking import blank, mask
from warpwise.source.slicing import slice_kernel
from warpwise.source.spelling import SpelledLaunches
from warpwise.source.syntax import line_of, node_text, parse, walk
from warpwise.source.text import decode, identity, read_bytes, stamp_of
from warpwise.source.tokens import spell, tokenize
from warpwise.source.unit import Unit

_NO_FLAGS = BuildFlags()


def read_source(path: Path) -> str:
    """Keeps the BOM, line endings and bytes that are not UTF-8, so that `encode` gives the file back."""
    return decode(read_bytes(path))


class Workspace(Protocol):
    """The files around one that no flag or directive leads to."""

    def find_header(self, name: str, includer: str) -> str | None: ...

    def callers_of(self, source: "SourceFile", function: str) -> tuple["SourceFile", ...]: ...


class SourceFile:
    """Immutable, and worked out on first use. Headers are read once, so make a new one to see them change."""

    def __init__(self, path: str, text: str, flags: BuildFlags = _NO_FLAGS) -> None:
        self._join(path, Unit(path, {path: text}, flags), {}, None)

    def _join(self, path: str, unit: Unit, family: dict[str, "SourceFile"], workspace: Workspace | None) -> None:
        self.path = path
        self.data = unit.files[path].data
        self.text = decode(self.data)
        self.flags = unit.flags
        self._unit = unit
        self._workspace = workspace
        self._linked: tuple[SourceFile, ...] = ()
        self._slices: dict[tuple[Declaration, str], DeviceCode] = {}
        self._family = family
        family[path] = self

    @classmethod
    def among(
        cls, path: str, texts: Mapping[str, str], flags: BuildFlags = _NO_FLAGS, workspace: Workspace | None = None
    ) -> "SourceFile":
        """The file at `path`, where the `texts`, by path, win over the disk."""
        unit = Unit(path, texts, flags, workspace.find_header if workspace else None)
        source = cls.__new__(cls)
        source._join(unit.path, unit, {}, workspace)
        return source

    def with_text(self, text: str) -> "SourceFile":
        return self.with_texts({self.path: text})

    def with_texts(self, texts: Mapping[str, str]) -> "SourceFile":
        """This file once the files at those paths, which may include itself, have the new texts."""
        known = {identity(path): path for path in (*self.texts, self.path)}
        merged = {**self.texts, **{known.get(identity(path), path): text for path, text in texts.items()}}
        outermost = SourceFile.among(self._unit.path, merged, self.flags, self._workspace)
        source = outermost.view_of(self.path) or SourceFile.among(self.path, merged, self.flags, self._workspace)
        return source.linked_to([each.with_texts(texts) for each in self._linked])

    def view_of(self, path: str) -> "SourceFile | None":
        """A file that is compiled together with this one, with all that is declared before it in force."""
        path = self._unit.includes.path_of(path)
        if path not in self._family and path in self._unit.files:
            SourceFile.__new__(SourceFile)._join(path, self._unit, self._family, self._workspace)
        return self._family.get(path)

    def owner_of(self, path: str) -> "SourceFile | None":
        """This file if it is compiled together with the one at the path, else a linked file that is."""
        return next((each for each in (self, *self._linked) if each.view_of(path)), None)

    def linked_to(self, others: Sequence["SourceFile"]) -> "SourceFile":
        """This file with others among its `headers`, which define what it only declares."""
        if not others:
            return self
        linked = copy(self)
        linked._linked = (*self._linked, *others)
        vars(linked).pop("headers", None)
        vars(linked).pop("readings", None)
        return linked

    def callers_of(self, function: str) -> tuple["SourceFile", ...]:
        """The other files of the workspace that may call a host function of this one. Each has it in its `headers`."""
        return self._workspace.callers_of(self, function) if self._workspace else ()

    @property
    def texts(self) -> Mapping[str, str]:
        """Those that win over the disk, by path."""
        return self._unit.texts

    @property
    def unit(self) -> Unit:
        """The preprocessed tokens, for code that the syntax tree of the written text cannot show."""
        return self._unit

    @property
    def context(self) -> str:
        """The path of the file that the compiler would be given: this one, or one that includes it."""
        return self._unit.path

    @property
    def found_headers(self) -> Mapping[str, str]:
        """The paths of the headers that were found in the workspace with no flag's help, by their names."""
        return self._unit.includes.found

    @property
    def is_stale(self) -> bool:
        """Whether a file that it was read with has changed on disk."""
        return any(stamp_of(path) != stamp for path, stamp in self._unit.includes.stamps.items())

    def declares_function(self, name: str) -> bool:
        """By a definition or a prototype, here or in a header."""
        return any(each.head.names[0].text == name for each in self._declarations if each.head.kind == "function")

    @cached_property
    def readings(self) -> dict[type, object]:
        """What higher packages have made of this file, and keep with it."""
        return {}

    @cached_property
    def external_kernels(self) -> frozenset[str]:
        """The names of those that it launches with only a prototype in sight."""
        kernels = [each for each in self._declarations if each.is_kernel]
        defined = {each.head.names[0].text for each in kernels if self._unit.expanded[each.end - 1].text != ";"}
        declared = frozenset(each.head.names[0].text for each in kernels) - defined
        return declared & {callee.rpartition("::")[2] for _, callee in self._launches} if declared else declared

    @cached_property
    def external_constants(self) -> frozenset[str]:
        """The names that are declared `extern const` and are given no value."""
        heads = [each.head for each in self._declarations if each.head.kind == "variable" and each.head.is_constant]
        valued = {name.text for head in heads for name in head.names if name.text not in head.uninitialised}
        return frozenset(name for head in heads if "extern" in head.words for name in head.uninitialised) - valued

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
        is_spelled = node.start_byte > len(self.data)
        return node_text(node) if is_spelled else decode(self.data[node.start_byte : node.end_byte])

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

    def written_launches_of(self, kernel: Kernel) -> tuple[LaunchSite, ...]:
        """As `launches_of`, but a launch that PyTorch's dispatch repeats is given once, as it is written."""
        return tuple(
            dict.fromkeys(
                self._dispatched.get(self._spelled.opening_of(each), each) for each in self.launches_of(kernel)
            )
        )

    def device_code(self, kernel: Kernel, instance: str = "") -> DeviceCode:
        """The names in the kernel's launches' template arguments, and in `instance`, resolve in the result."""
        if kernel.path not in self._unit.files and (owner := self.owner_of(kernel.path)):
            return owner.device_code(kernel, instance)
        if self._unit.problems:
            raise self._unit.problems[0]
        arguments = [argument for site in self.launches_of(kernel) for argument in site.template_arguments]
        roots = ", ".join((instance.partition("<")[2], *arguments))
        key = self._declaration_of(kernel), roots
        if key not in self._slices:
            self._slices[key] = replace(slice_kernel(self._unit, *key), specialisation=kernel.specialisation)
        return self._slices[key]

    @cached_property
    def headers(self) -> tuple["SourceFile", ...]:
        """All the other files that it is compiled with, and then those that it is linked to. Shims come last."""
        paths = sorted(self._unit.files, key=lambda path: Path(path).parent == SHIMS)
        files = [source for path in paths if path != self.path and (source := self.view_of(path))]
        linked = {each.path: each for other in self._linked for each in (other, *other.headers)}
        return (*files, *(each for each in linked.values() if self.view_of(each.path) is None))

    def macros_at(self, at_byte: int) -> dict[str, Macro]:
        is_spelled = at_byte > len(self.data) and self._spelled.sites
        return self._unit.macros_at(self.path, self._spelled.origin(at_byte).start if is_spelled else at_byte)

    def expand(self, text: str, at_byte: int) -> str:
        """The text on one line, without comments, and with the macros in force at that offset expanded."""
        return spell(Expander(self.macros_at(at_byte)).expand(tokenize(text)))

    def has_conditional_code(self, node: Node) -> bool:
        """Whether an `#if` lies inside the node. The tree lacks the branches that other builds take."""
        return any(node.start_byte <= start < node.end_byte for start, _ in self._unit.files[self.path].inactive)

    def is_switched_off(self, kernel_name: str) -> bool:
        """Whether a kernel of that name stands in a branch of an `#if` that this build does not take."""
        skipped = decode(b"\n".join(self.data[start:end] for start, end in self._unit.files[self.path].inactive))
        heads = re.findall(r"__global__([^;{]*)", skipped)
        return any(kernel_name.rpartition("::")[2] in re.findall(r"(\w+)\s*\(", head) for head in heads)

    def syntax_error(self) -> InputError | None:
        """The mistake that hides a kernel or breaks the file's structure. The compiler finds the others."""
        for declaration in self._hidden:
            return declaration.problem or self._parse_error(declaration)
        problems = [*self._unit.problems, *(each.problem for each in self._own_declarations)]
        return next((problem for problem in problems if problem), None)

    @property
    def _declarations(self) -> list[Declaration]:
        return self._unit.declarations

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
        written = [site for site in read_launches(self.root, self.data) if not self._spelled.replaces(site)]
        sites = sorted((*written, *self._spelled.sites), key=lambda site: site.line)
        return [(site, self.expand(site.callee, site.node.start_byte).replace(" ", "")) for site in sites]

    @cached_property
    def _dispatched(self) -> dict[int, LaunchSite]:
        sites = read_launches(self.root, self.data) if self._spelled.sites else ()
        return {self._spelled.opening_of(each): each for each in sites if is_dispatched(each.node)}

    @cached_property
    def _spelled(self) -> SpelledLaunches:
        return SpelledLaunches(self._unit, self.path)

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
