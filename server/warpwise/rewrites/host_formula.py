"""Turns a model's launch formula into host code. No compiler checks that code, so only sure forms pass."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.rewrites.outline import Definition
from warpwise.rewrites.phrases import free_names, is_free_name, operand, precedence, split_arguments, substituted, words
from warpwise.rewrites.variables import Code, Variable, has_loads
from warpwise.source.syntax import ancestors, node_text, parse_expression
from warpwise.source.text import decode, encode
from warpwise.source.tokens import Token, after_group, spell, text_at, tokenize
from warpwise.workload.c_types import SCALARS, VECTORS

_ARGUMENT = "$argument"
_ALWAYS_DECLARED = frozenset({
    "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "size_t", "const", "true", "false",
    "sizeof", "static_cast", "return", "if", "else",
    *(f"{name}{suffix}" for name in ("ceil", "floor", "round", "sqrt", "log2") for suffix in ("", "f")),
    *(name for name, (element, _) in VECTORS.items() if name[:-1] == element and "half" not in name),
})  # fmt: skip
_ON_DEVICE = frozenset({
    "__device__", "__global__", "__constant__", "__shared__", "__managed__", "__CUDA_ARCH__",
    "threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize",
})  # fmt: skip
_COMPARISONS = {"min": "<", "max": ">"}
_LONGEST = 500


@dataclass(frozen=True)
class Host:
    """A launch, in the file that already holds the model's kernel and definitions."""

    code: Code
    at: int
    added: Collection[str]
    """The names that the model defined."""

    def expression(self, text: str, arguments: Mapping[str, str]) -> str:
        """With the arguments in place of their parameters. Raises InputError unless the host can evaluate it."""
        parse_expression(text)
        text = self._without_min_max(text)
        qualified = {name: self._qualified(name) for name in free_names(text)}
        bare = substituted(text, qualified | dict.fromkeys(arguments, _ARGUMENT))
        tokens = tokenize(self.code.source.expand(bare, self.at))
        self._check_names(tokens, self.at, frozenset({_ARGUMENT}))
        for definition in self.code.reach(tokens):
            if definition.node and definition.name in self.added:
                self._check_added(definition)
        calls_member = any(each.text == "." and text_at(tokens, i + 2) in ("(", "<") for i, each in enumerate(tokens))
        is_indirect = has_loads(tokens) or calls_member or any(each.text == "->" for each in tokens)
        if is_indirect or self.code.has_effects(bare, self.at):
            raise InputError(f"the answer's launch is not a plain expression: {text}")
        return substituted(text, qualified | dict(arguments))

    def _without_min_max(self, text: str) -> str:
        """Their overloads refuse mixed types, and those of `std` need a header."""
        if len(text) > _LONGEST:
            raise InputError(f"an extent of the answer's launch is longer than {_LONGEST} characters")
        tokens, data = tokenize(text), encode(text)
        for index, token in reversed(list(enumerate(tokens))):
            if token.text not in _COMPARISONS or text_at(tokens, index + 1) != "(" or not is_free_name(tokens, index):
                continue
            is_standard = text_at(tokens, index - 1) == "::" and text_at(tokens, index - 2) == "std"
            first, after = index - 2 * is_standard, after_group(tokens, index + 1)
            operands = [spell(each) for each in split_arguments(tokens[index + 2 : after - 1])]
            is_own = not is_standard and self.code.definitions(token.text)
            if is_own or len(operands) != 2 or text_at(tokens, first - 1) == "::":
                continue
            choice = substituted(f"$a {_COMPARISONS[token.text]} $b ? $a : $b", {"$a": operands[0], "$b": operands[1]})
            choice = operand(choice, text_at(tokens, first - 1), text_at(tokens, after))
            head, tail = decode(data[: tokens[first].start]), decode(data[tokens[after - 1].end :])
            return self._without_min_max(head + choice + tail)
        return text

    def _qualified(self, name: str) -> str:
        """With its namespace, if the launch stands outside that."""
        homes = {_namespace(each.node) for each in self.code.definitions(name) if each.node}
        home = homes.pop() if len(homes) == 1 else ()
        return name if _namespace(self.code.node_at(self.at))[: len(home)] == home else "::".join((*home, name))

    def _check_names(self, tokens: Sequence[Token], at: int, own: frozenset[str]) -> None:
        for index, token in enumerate(tokens):
            if not is_free_name(tokens, index) or text_at(tokens, index + 1) == "::":
                continue
            qualifier: tuple[str, ...] = ()
            while text_at(tokens, index - 2 * len(qualifier) - 1) == "::":
                qualifier = (text_at(tokens, index - 2 * len(qualifier) - 2), *qualifier)
            if qualifier or token.text not in own:
                self._check_name(qualifier, token.text, at)

    def _check_name(self, qualifier: tuple[str, ...], name: str, at: int) -> None:
        if not self._is_visible(qualifier, name, at):
            raise InputError(f"the answer's launch uses '{'::'.join((*qualifier, name))}', which the launch cannot see")
        for definition in (each for each in self.code.definitions(name) if each.node):
            if any(map(_is_device_only, (definition, *self.code.reach(definition.tokens)))):
                raise InputError(f"the answer's launch uses '{name}', which only the device can evaluate")
            if definition.kind == "variable" and _words_of(definition).isdisjoint(("const", "constexpr")):
                raise InputError(f"the answer's launch uses '{name}', which is not a constant")

    def _is_visible(self, qualifier: tuple[str, ...], name: str, at: int) -> bool:
        code, variable = self.code, self.code.variable(name, at)
        if variable and not variable.is_global and not qualifier:
            return False
        definitions = [each for each in code.definitions(name) if each.node]
        if not definitions:
            is_type_in_use = (name in SCALARS or name in VECTORS) and any(
                code.tokens[index].start < at for index in code.mentions(name)
            )
            return not qualifier and (name in _ALWAYS_DECLARED or is_type_in_use)
        here = _namespace(code.node_at(at))
        searched = {(*here[:depth], *qualifier) for depth in range(len(here) + 1)}
        includes = [line[0].start for line in code.lines if [each.text for each in line[:2]] == ["#", "include"]]
        ends = [each.span[1] if each.home is code else max(includes, default=0) for each in definitions]
        return min(ends) <= at and all(each.node and _namespace(each.node) in searched for each in definitions)

    def _check_added(self, definition: Definition) -> None:
        """What only the launch uses is never compiled, so it keeps to the same forms."""
        start, end = definition.span
        inner = (each for group in self.code.variables.values() for each in group if start <= each.start < end)
        specifiers = ("constexpr", "static", "inline", "__forceinline__", "__host__", "__device__", "enum")
        siblings = (each.name for each in self.code.own_definitions if each.span == definition.span)
        own = frozenset({*(each.name for each in inner), *siblings, *specifiers})
        self._check_names(tokenize(self.code.source.expand(definition.text, start)), start, own)


def as_parameter(code: Code, parameter: Variable, argument: str, at: int) -> str:
    """The argument with the parameter's type, in which the formula's arithmetic is meant."""
    is_address = "*" in parameter.marks or "[" in node_text(parameter.declarator)
    if not is_address and _has_type(code, argument, at, _plain_type(parameter)):
        # As with `#define N 1024 * 1024`.
        is_loose = precedence(code.source.expand(argument, at)) < precedence(argument)
        return f"({argument})" if is_loose else argument
    if is_address or parameter.type.removeprefix("std::") not in SCALARS:
        raise InputError(f"the answer's launch uses '{parameter.name}', which is not a plain number")
    return f"static_cast<{parameter.type}>({argument})"


def _has_type(code: Code, text: str, at: int, type: str) -> bool:
    """False where in doubt."""
    tokens = tokenize(code.source.expand(text, at))
    variables = [code.variable(each.text, at) for each in tokens if each.kind == "name"]
    if not all(each and "*" not in each.marks and _plain_type(each) == type for each in variables):
        return False
    others = [each.text for each in tokens if each.kind != "name"]
    if len(tokens) == 1 and variables:
        return True
    is_arithmetic = all(each in "+-*/%()" or (each.isdigit() and int(each) < 2**31) for each in others)
    return is_arithmetic and type in (("int", "unsigned", "int64", "uint64") if variables else ("int",))


def _plain_type(variable: Variable) -> str:
    return SCALARS.get(variable.type.removeprefix("std::"), variable.type)


def _namespace(node: Node) -> tuple[str, ...]:
    spaces = [each.child_by_field_name("name") for each in ancestors(node) if each.type == "namespace_definition"]
    return tuple(part for name in reversed(spaces) if name for part in free_names(node_text(name)))


def _words_of(definition: Definition) -> set[str]:
    """With the macros that stand before it, which its span leaves out."""
    home, (start, end) = definition.home, definition.span
    earlier = (token for line in reversed(home.lines) if line[0].text != "#" for token in reversed(line))
    leading = takewhile(lambda token: token.text not in (";", "{", "}"), (t for t in earlier if t.start < start))
    head = " ".join(reversed([token.text for token in leading]))
    return set(words(home.source.expand(f"{head} {home.text((start, end))}", start)))


def _is_device_only(definition: Definition) -> bool:
    if definition.kind == "macro":
        return False
    found = _words_of(definition)
    is_for_both = definition.kind in ("function", "prototype") and "__host__" in found
    return bool((found - {"__device__"} if is_for_both else found) & _ON_DEVICE)
