"""One launch's shape as expressions: over the host's variables, and where it can be, the kernel's parameters."""

from collections.abc import Iterator
from functools import cached_property

from warpwise.domain.errors import InputError
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import ONE, Call, Cast, Expr, Index, Literal, Member, Name, Node, RawExpr
from warpwise.ir.printing import text_of
from warpwise.ir.scope import Scope
from warpwise.ir.tree import find, names, rewritten
from warpwise.ir.types import read_type
from warpwise.rewrites.dimensions import AXES, read_dimensions
from warpwise.rewrites.launches import Site
from warpwise.rewrites.outline import Span
from warpwise.rewrites.phrases import free_names
from warpwise.rewrites.variables import Code, Variable
from warpwise.rewrites.vocabulary import Vocabulary
from warpwise.source.kernels import Kernel
from warpwise.source.tokens import tokenize

EXTENTS = (*(f"${part}.{axis}" for part in ("grid", "block") for axis in AXES), "$shared_bytes")
_HOST = "$host."
_DEEPEST = 24


class SiteFormulas:
    def __init__(self, code: Code, kernel: Kernel, site: Site, vocabulary: Vocabulary) -> None:
        self.code, self.kernel, self.site = code, kernel, site
        self._vocabulary = vocabulary
        launch = site.launch
        self.written = (
            *site.shape.plain_grid,
            *site.shape.block,
            code.text(launch.shared_bytes.byte_range) if launch.shared_bytes else "0",
        )
        """The host's text for each of `EXTENTS`."""
        self.passed = {
            each.name: code.text(node.byte_range)
            for each, node in zip(kernel.parameters, launch.arguments, strict=False)
        }
        self._spans: list[Span] = [
            (launch.node.start_byte, launch.arguments[0].start_byte if launch.arguments else launch.node.end_byte)
        ]
        self.variables: dict[Variable, Expr] = {}
        """The host's variables that the shape is worked out from, and their values."""
        self._sizes = {name for text in self.passed.values() for name in free_names(text)}
        self.arguments = {name: self._formula(text, site.at) for name, text in self.passed.items() if name}
        del self._spans[1:]
        self.variables.clear()
        self.extents = tuple(self._formula(text, site.at) for text in self.written)
        given = zip(kernel.template_parameters, launch.template_arguments, strict=False)
        texts = {each.name: each.default for each in kernel.template_parameters if each.default and not each.is_type}
        self.template_texts = texts | {each.name: text for each, text in given if not each.is_type}
        self.template_arguments = {name: self._formula(text, site.at) for name, text in self.template_texts.items()}

    @cached_property
    def meanings(self) -> dict[str, Expr]:
        return {**self.arguments, **self.template_arguments, **dict(zip(EXTENTS, self.extents, strict=True))}

    @property
    def shape_variables(self) -> list[Variable]:
        return [*self.variables, *filter(None, (self.site.grid.variable, self.site.block.variable))]

    @property
    def shape_spans(self) -> list[Span]:
        """Of all the text that the shape is worked out in."""
        built = [each.dimensions for each in (self.site.grid, self.site.block) if each.dimensions]
        writes = [(at, at + 1) for each in built for at in each.writes]
        return [*self._spans, *writes, *(span for each in built for span in each.spans if span)]

    def over_parameters(self, formula: Expr, bare: Nest) -> Expr | None:
        """`bare` knows the file's constants. None if some of the host's variables are not passed."""
        scope = Scope(bare)
        whole = {each.name for each in bare.kernel.parameters if scope.resolved(each.type).is_integer}
        passed = {name: value for name, value in reversed(self.arguments.items()) if name in whole}
        by_value = {scope.value(value): name for name, value in passed.items() if scope.constant(value) is None}
        by_spelling = {value: name for name, value in passed.items() if names(value)}

        def change(node: Node) -> Expr | None:
            name = (by_spelling.get(node) or by_value.get(scope.value(node))) if isinstance(node, Expr) else None
            return Name(name) if name else None

        result = rewritten(formula, change)
        hidden = (names(formula) & {each.name for each in bare.kernel.parameters}) - set(by_spelling.values())
        return None if hidden or any(name.startswith(_HOST) for name in names(result)) else result

    def named_values(self, bare: Nest) -> Iterator[tuple[Expr, str]]:
        """The host's integers that still hold at the launch, by their values over the parameters."""
        shape = (self.site.grid.variable, self.site.block.variable)
        for variable, value in self.variables.items():
            is_visible = self.code.variable(variable.name, self.site.at) == variable and variable not in shape
            is_fixed = is_visible and not self.code.writes(variable.name, self.site.at) and variable.type != "dim3"
            known = self.over_parameters(value, bare) if is_fixed else None
            if known and not isinstance(known, Name) and Scope(bare).constant(known) is None:
                yield known, variable.name

    def _formula(self, text: str, at: int, depth: int = 0) -> Expr:
        """What cannot be seen through, or may have changed by the time of the launch, becomes a name of its own."""
        unknown = Name(f"{_HOST}{text}@{at}")
        self._vocabulary.learn(self.code, self.code.reach(tokenize(text)))
        try:
            expr = self._vocabulary.reader(self.code, at).read(text)
        except InputError:
            return unknown
        is_raw = any(not each.text.startswith("sizeof") for each in find(expr, RawExpr))
        if is_raw or depth > _DEEPEST or self.code.has_effects(text, at):
            return unknown
        return rewritten(expr, lambda node: self._host_value(node, at, depth))

    def _host_value(self, node: Node, at: int, depth: int) -> Expr | None:
        match node:
            case Name(text):
                variable = self.code.variable(text, at)
                if variable and not (variable.is_global and text in self._vocabulary.constants):
                    return self._local(text, at, depth)
                return None if self._is_same_everywhere(text, at) else self._unknown(text, at)
            case Member(Name(text), "x" | "y" | "z" as axis) if variable := self.code.variable(text, at):
                if dimensions := read_dimensions(self.code, variable, at):
                    span = dimensions.spans[AXES.index(axis)]
                    return self._defined(variable, span, span[0], depth) if span else ONE
            case Index() if at != self.site.at:
                return Name(f"{_HOST}{text_of(node)}@{at}")
            case Call(Member()) if at != self.site.at:
                if not self.code.is_stable(" ".join(sorted(names(node))), at, self.site.at):
                    return Name(f"{_HOST}{text_of(node)}@{at}")
        return None

    def _is_same_everywhere(self, name: str, at: int) -> bool:
        """True of constants and functions, and of a member that nothing writes on the way to the launch."""
        if name in self._vocabulary.constants:
            return True
        is_variable = any(each.kind == "variable" for each in self.code.definitions(name))
        return not is_variable and self.code.is_stable(name, at, self.site.at)

    def _local(self, name: str, at: int, depth: int) -> Expr:
        variable = self.code.variable(name, at)
        assert variable
        definition = self.code.definition(variable, at) if not variable.marks else None
        type = self._vocabulary.aliases.get(variable.type, read_type(variable.type))
        if definition is None or not (type.scalar or type.base == "auto"):
            return self._unknown(name, at)
        value = self._defined(variable, *definition, depth)
        # A size that is passed stays a name, even where it has a value today.
        if name in self._sizes and not names(value):
            return self._unknown(name, at)
        return Cast(type, value) if type.is_float or (type.size_bytes or 4) < 4 or _may_be_float(value) else value

    def _defined(self, variable: Variable, span: Span, at: int, depth: int) -> Expr:
        self._spans.append(span)
        self.variables[variable] = self._formula(self.code.text(span), at, depth + 1)
        return self.variables[variable]

    def _unknown(self, name: str, at: int) -> Name:
        return Name(f"{_HOST}{name}" if self.code.is_stable(name, at, self.site.at) else f"{_HOST}{name}@{at}")


def _may_be_float(value: Expr) -> bool:
    is_literal = any("." in each.text for each in find(value, Literal))
    return is_literal or any(each.type.is_float for each in find(value, Cast))
