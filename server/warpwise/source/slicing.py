"""Cuts out the code that one kernel reaches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import lru_cache

from warpwise.domain.kernel import BuildFlags, DeviceCode
from warpwise.source.declarations import Declaration, host_members
from warpwise.source.defines import define_tokens, predefined
from warpwise.source.dialect import needs_cpp20, obstacle_in, with_constexpr, without_compound_literals
from warpwise.source.layout import lay_out
from warpwise.source.libraries import LIBRARY_SWITCHES, needed_headers, spellings_of
from warpwise.source.macros import Expander
from warpwise.source.tokens import Token, spell, text_at, tokenize
from warpwise.source.unit import Unit

_MEMORY_SPACES = frozenset({"__device__", "__constant__", "__managed__"})
_LIBRARY_NAMESPACES = {"cooperative_groups": "cooperative_groups.h", "nvcuda": "mma.h", "cub": "cub/cub.cuh"}
_ANY_CODE = ""


def slice_kernel(unit: Unit, kernel: Declaration, roots: str) -> DeviceCode:
    """`roots` is more C++ text whose names must resolve after the slice."""
    declarations, flags = unit.declarations, unit.flags
    reach = _Reach(unit)
    for declaration in declarations:
        if declaration is kernel or _belongs_with(unit, declaration, kernel):
            reach.keep(declaration)
    reach.mention(roots)
    reach.close()
    directives = [each for each in declarations if each.head.kind == "using namespace"]
    headers = needed_headers(unit.unread_includes, reach.names, {each.head.names[0].text for each in directives})
    for directive in directives:
        if _is_known_namespace(unit, directive, reach, headers):
            reach.keep(directive)
    for assertion in _checkable_assertions(unit, declarations, reach.kept):
        reach.keep(assertion)
    reach.close()
    path = kernel.head.names[0].path
    tokens = without_compound_literals(with_constexpr(unit, reach.kept, reach.tokens()))
    return DeviceCode(
        path=path,
        text=lay_out(tokens, path),
        defines=_defines(unit, flags, reach.macros),
        headers=headers,
        variables=_variables(reach.kept),
        missing_headers=tuple(sorted(unit.missing_includes)),
        options=tuple(dict.fromkeys((*flags.options, *["--std=c++20"] * needs_cpp20(tokens)))),
        obstacle=obstacle_in(unit, tokens, reach.names),
    )


class _Reach:
    """Follows names. It ignores overloads and most scopes, and so may keep more than is needed, but never less."""

    def __init__(self, unit: Unit) -> None:
        self.names: set[str] = set()
        self.macros: set[str] = set()
        self.kept: set[Declaration] = set()
        self._unit = unit
        self._written: set[int] = set()
        self._pending = [_ANY_CODE]
        self._by_name = _by_name(unit)
        directives = (each for each in unit.declarations if each.head.kind == "using namespace")
        self._open_namespaces = {token.text for each in directives for token in unit.expanded[each.start : each.end]}
        self._out_of_sight: list[Declaration] = []

    def keep(self, declaration: Declaration) -> None:
        if declaration in self.kept:
            return
        if declaration.problem:
            raise declaration.problem
        self.kept.add(declaration)
        self._open_namespaces.update(declaration.namespace)
        start = declaration.start
        if declaration.head.class_body is not None:
            for member in host_members(self._unit.expanded[start : declaration.end], declaration.head.class_body):
                self._take(start, declaration.start + member.start)
                start = declaration.start + member.stop
        self._take(start, declaration.end)
        for scope in declaration.scopes:
            self._take(scope.start, scope.body)
            if scope.closing is not None:
                self._take(scope.closing, scope.closing + 1)

    def mention(self, text: str) -> None:
        tokens = tokenize(text)
        self._note_names(tokens)
        for invocation in Expander(self._unit.macros).invocations(tokens):
            self.macros |= invocation.macros
            self._note_names(invocation.tokens)

    def close(self) -> None:
        while self._pending:
            while self._pending:
                name = self._pending.pop()
                if name not in self.names:
                    self.names.add(name)
                    self._out_of_sight += self._by_name.get(name, ())
            waiting, self._out_of_sight = self._out_of_sight, []
            for declaration in waiting:
                if self._is_in_sight(declaration):
                    self.keep(declaration)
                else:
                    self._out_of_sight.append(declaration)

    def _is_in_sight(self, declaration: Declaration) -> bool:
        """A library's namespace that the code never names is not where the code's own names lead."""
        tokens = self._unit.expanded
        names = [name for scope in declaration.scopes if tokens[scope.start].text != "inline" for name in scope.names]
        return not names or names[-1] in self.names or names[-1] in self._open_namespaces

    def tokens(self) -> list[Token]:
        definitions = {index for name in self.macros for index in self._unit.macro_lines.get(name, ())}
        indices = sorted({*self._written, *definitions, *self._unit.packing_lines})
        tokens = [self._unit.written[index] for index in indices]
        unclosed = {scope for declaration in self.kept for scope in declaration.scopes if scope.closing is None}
        return tokens + [tokens[-1]._replace(kind="symbol", text="}", line=tokens[-1].line + 1)] * len(unclosed)

    def _take(self, start: int, end: int) -> None:
        """Keeps a range of expanded tokens, as they were written."""
        unit = self._unit
        self._note_names(unit.expanded[start:end])
        has_begun = False
        for index in range(*unit.written_range(start, end)):
            token = unit.written[index]
            if token.kind != "directive":
                has_begun = True
                self._written.add(index)
            elif has_begun and token.text.lstrip("# ").startswith("pragma"):
                self._written.add(index)
                self.mention(token.text)
            if index in unit.invocations:
                self.macros |= unit.invocations[index].macros
                # A macro that declares several things is kept whole.
                self._note_names(unit.invocations[index].tokens)

    def _note_names(self, tokens: Sequence[Token]) -> None:
        for index, token in enumerate(tokens):
            if token.kind == "name" and text_at(tokens, index - 1) not in (".", "->"):
                self._pending += [token.text, *spellings_of(tokens, index)]


@lru_cache(maxsize=2)
def _by_name(unit: Unit) -> Mapping[str, list[Declaration]]:
    declarations = defaultdict(list)
    for declaration in unit.declarations:
        for name in _wanted_by(unit, declaration):
            declarations[name].append(declaration)
    return declarations


def _wanted_by(unit: Unit, declaration: Declaration) -> list[str]:
    """The names whose use calls for this declaration. There are none for host code."""
    head = declaration.head
    names = [name.text for name in head.names]
    if head.kind == "function":
        if head.words.isdisjoint({"__device__", "constexpr"}):
            return []
        if names == ["operator"] and not head.qualifiers:
            return _operand_types(unit, declaration) or [_ANY_CODE]
        return [name for name in names if name != "operator"] + head.qualifiers[-1:]
    if head.kind == "variable":
        is_usable = head.is_constant or head.words & {*_MEMORY_SPACES, "__shared__"}
        return names if is_usable or head.class_body is not None or "enum" in head.words else []
    return names if head.kind in ("type", "using") else []


def _operand_types(unit: Unit, operator: Declaration) -> list[str]:
    parameters = operator.head.parameters
    if unit.expanded[operator.start].text == "template":
        return []
    return [
        token.text
        for index, token in enumerate(parameters)
        if token.kind == "name"
        and token.text not in ("const", "volatile", "unsigned", "int", "uint", "float", "double")
        and (text_at(parameters, index + 1) not in (",", "") or text_at(parameters, index - 1) in (",", ""))
    ]


def _belongs_with(unit: Unit, other: Declaration, kernel: Declaration) -> bool:
    """Whether `other` is a prototype, specialisation or primary template of the kernel, and not an overload."""
    if not other.is_kernel or other.problem or other.head.names[0].text != kernel.head.names[0].text:
        return False
    if (*other.namespace, *other.head.qualifiers) != (*kernel.namespace, *kernel.head.qualifiers):
        return False
    are_templates = "template" in other.head.words and "template" in kernel.head.words
    if unit.expanded[other.end - 1].text == ";":
        return are_templates or bool(kernel.head.qualifiers)
    return are_templates and (other.head.is_specialisation or kernel.head.is_specialisation)


def _checkable_assertions(unit: Unit, declarations: Sequence[Declaration], kept: Set[Declaration]) -> list[Declaration]:
    """A `static_assert` on what the kernel reaches may be all that forbids another tile size."""
    known = {"static_assert", "sizeof", "int", "float", "double"}
    known |= {name.text for each in kept for name in each.head.names}
    return [
        each
        for each in declarations
        if unit.expanded[each.start].text == "static_assert"
        and not each.problem
        and all(token.text in known for token in unit.expanded[each.start : each.end] if token.kind == "name")
    ]


def _is_known_namespace(unit: Unit, directive: Declaration, reach: _Reach, headers: Sequence[str]) -> bool:
    path = [token.text for token in unit.expanded[directive.start + 2 : directive.end] if token.kind == "name"]
    if not path:
        return False
    if path[-1] in ("wmma", *_LIBRARY_NAMESPACES):
        return _LIBRARY_NAMESPACES.get(path[-1], "mma.h") in headers
    if path[0] == "cuda":
        return any(header.startswith("cuda/") for header in headers)
    return path == ["std"] or any(path[-1] in each.namespace and each.start < directive.start for each in reach.kept)


def _defines(unit: Unit, flags: BuildFlags, used: Set[str]) -> tuple[str, ...]:
    """The `-D` values, the predefined macros that the code uses, and the file's switches for library headers."""
    standing = [define for define in predefined(flags.architecture) if define_tokens(define)[0].text in used]
    switches = [
        f"{name}={spell(macro.body)}"
        for name, macro in unit.macros.items()
        if name.startswith(LIBRARY_SWITCHES) and macro.name.path
    ]
    return (*(define for define in standing if not define.startswith("__")), *flags.defines, *switches)


def _variables(kept: Iterable[Declaration]) -> tuple[str, ...]:
    return tuple(
        "::".join((*declaration.namespace, name))
        for declaration in sorted(kept, key=lambda declaration: declaration.start)
        if declaration.head.kind == "variable"
        and declaration.head.words & _MEMORY_SPACES
        and declaration.head.words.isdisjoint({"extern", "template", "__shared__"})
        for name in declaration.head.uninitialised
    )
