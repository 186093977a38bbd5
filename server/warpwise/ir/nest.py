"""A kernel, the functions that it calls and its launch, with what the file around them says."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from typing import TypeAlias

from warpwise.ir.nodes import ONE, ZERO, Body, Call, Cast, Declare, Expr, Function, Name, as_expr
from warpwise.ir.style import Style
from warpwise.ir.tree import declared, find, names
from warpwise.ir.types import Type
from warpwise.source.tokens import text_at, tokenize

Extents: TypeAlias = tuple[Expr, Expr, Expr]


@dataclass(frozen=True)
class Case:
    """One branch of a launch that picks its template arguments by size."""

    condition: Expr | None
    """None for the last."""
    arguments: tuple[Expr, ...]
    """For `Nest.template`."""


@dataclass(frozen=True)
class Launch:
    """Over the kernel's parameters, the file's constants, `locals`, and in the grid `blockDim`.

    An extent that these do not decide is a name such as `$grid.x`, which stands for what each launch has there now.
    """

    grid: Extents = (ONE, ONE, ONE)
    block: Extents = (ONE, ONE, ONE)
    shared_bytes: Expr = ZERO
    locals: tuple[Declare, ...] = ()
    """What the host is to work out just before the launch."""
    cases: tuple[Case, ...] = ()


@dataclass(frozen=True)
class Formula:
    """A macro or a function that is one expression."""

    parameters: tuple[str, ...]
    value: Expr
    is_for_host: bool


@dataclass(frozen=True)
class Sample:
    """One launch at one of the workload's sizes. It may guide a choice, and never proves one legal."""

    values: Mapping[str, int | float]
    """Of the scalar parameters and the integer template parameters, and of `blockDim.x`, `gridDim.x` and their like."""
    counts: Mapping[str, int]
    """The elements of each buffer, where that is known."""


@dataclass(frozen=True, eq=False)
class Context:
    """What no technique changes."""

    style: Style = Style()  # noqa: RUF009
    constants: Mapping[str, Expr] = field(default_factory=dict)
    """Macros, constant variables, enumerators, and the template parameters on which all launches agree."""
    tunable: frozenset[str] = frozenset()
    """The constants that only this kernel and the shape of its launches use."""
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    aliases: Mapping[str, Type] = field(default_factory=dict)
    """Also each struct's members, as `Struct.member`."""
    instances: Mapping[str, tuple[Type, ...]] = field(default_factory=dict)
    """The types that each of the kernel's type parameters is given."""
    globals: Mapping[str, Declare] = field(default_factory=dict)
    """Variables at file scope."""
    reached: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each of the file's definitions that the kernel reaches, all the words that it reaches in turn."""
    taken: frozenset[str] = frozenset()
    """The names that mean something at file scope."""
    words: frozenset[str] = frozenset()
    """Every name in the file."""
    sites: tuple[Mapping[str, Expr], ...] = ()
    """For each launch, the parameters and the likes of `$grid.x` over the host's own variables.

    Empty if the launch cannot be changed, as when one is out of sight.
    """
    samples: tuple[Sample, ...] = ()
    editable: frozenset[str] = frozenset()
    """The helpers that nothing but this kernel uses."""
    is_template: bool = False
    prefix: str = ""
    """Words to begin new names at file scope with, where files out of sight may see them."""
    stem: str = ""
    """Words to begin a new name at file scope with if the plain one is taken."""
    macros: frozenset[str] = frozenset()
    """Those in force at the kernel."""
    unseen: frozenset[str] = frozenset()
    """The `constants` that only a launch can see."""
    written: Mapping[str, str] = field(default_factory=dict)
    """The text of each device function and type before the kernel that it can use too."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """For `float` or `double`, the alias that the kernel always names it by."""


@dataclass(frozen=True, eq=False)
class Nest:
    kernel: Function
    helpers: tuple[Function, ...] = ()
    """The functions that it reaches. Those in `context.editable` may be changed."""
    launch: Launch = Launch()
    context: Context = field(default_factory=Context)
    bounds: tuple[Expr, ...] = ()
    """The arguments of `__launch_bounds__`."""
    template: tuple[str, ...] = ()
    """New `int` template parameters, for a kernel that has none. `launch.cases` gives their values."""
    constants: tuple[Declare, ...] = ()
    """New ones, and new values for those in `context.tunable`."""
    definitions: tuple[tuple[str, str], ...] = ()
    """New functions and types to go before the kernel: each one's name and text, indented by four spaces a level."""
    includes: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    """Conditions on the sizes that the new launch needs and the old did not."""

    @property
    def body(self) -> Body:
        return self.kernel.body

    @property
    def style(self) -> Style:
        return self.context.style

    @cached_property
    def functions(self) -> Mapping[str, tuple[Function, ...]]:
        """The helpers by name, with their overloads."""
        return {each.name: tuple(other for other in self.helpers if other.name == each.name) for each in self.helpers}

    def with_body(self, body: Body) -> "Nest":
        return self.with_function(replace(self.kernel, body=body))

    def with_function(self, function: Function) -> "Nest":
        """In place of the kernel or the helper that it was made from."""
        if function.origin == self.kernel.origin:
            return replace(self, kernel=function)
        return replace(
            self, helpers=tuple(function if each.origin == function.origin else each for each in self.helpers)
        )

    def with_constant(self, words: str, value: Expr | int, comment: str = "") -> tuple["Nest", Name]:
        """A new `constexpr int`, named in the file's style. One that the file already has is used again."""
        wishes, value = self._wishes(self.style.constant, words), as_expr(value)
        own = {each.name: each.value for each in self.constants}
        out_of_reach = self.context.unseen | (self.context.tunable - {*own})
        for wish in wishes:
            if own.get(wish, self.context.constants.get(wish)) == value and wish not in out_of_reach:
                return self, Name(wish)
        name = self._file_name(wishes)
        return self.with_constant_value(name, value, comment), Name(name)

    def with_constant_value(self, name: str, value: Expr | int, comment: str = "") -> "Nest":
        declare = Declare(Type("int", qualifiers=("constexpr",)), name, as_expr(value))
        declare = replace(declare, layout=replace(declare.layout, beside=f"  // {comment}" if comment else ""))
        return replace(self, constants=(*(each for each in self.constants if each.name != name), declare))

    def with_definition(self, words: str, text: str) -> tuple["Nest", Name]:
        """A function or type, new unless the file has the same. `$name` in the text stands for its name."""
        text = self.in_aliases(_clear_of(self.context.macros, text))
        known = {**self.context.written, **dict(self.definitions)}
        same = (name for name, each in known.items() if _spelled(each) == _spelled(text.replace("$name", name)))
        name = next(same, None) or self._file_name(self._wishes(self.style.variable, words))
        definitions = {**dict(self.definitions), name: text.replace("$name", name)}
        return replace(self, definitions=tuple(definitions.items())), Name(name)

    def fresh(self, *wishes: str, avoiding: Collection[str] = ()) -> str:
        """A name for a new local. A wish may be several words; the last is numbered if all are taken."""
        taken = {*self.context.taken, *self._used, *avoiding}
        spelled = [self.style.variable(each) for each in wishes]
        return next((each for each in spelled if each not in taken), None) or _first_free(spelled[-1], taken)

    def local(self, type: Type, name: str, value: Expr) -> Declare:
        """The declaration of a value that does not change, with `const` if the author writes that."""
        is_const = self.style.const_locals and not type.pointers
        return Declare(type.plain.qualified("const") if is_const else type.plain, name, value)

    def spelled(self, type: Type) -> Type:
        """By the alias that the kernel uses for it, if it never uses the type's own name."""
        bases = [each.type.base for each in find(self.kernel, Declare)]
        aliases = (each for each in bases if self.context.aliases.get(each) == Type(type.base))
        return type if type.base in bases else replace(type, base=next(aliases, type.base))

    def in_aliases(self, text: str) -> str:
        """So that new code follows a type such as `real` when that is changed."""
        return re.sub(r"\w+", lambda word: self.context.spellings.get(word[0], word[0]), text)

    def cast(self, type: Type, operand: Expr) -> Expr:
        return Cast(type.plain, operand, "static_cast" if self.style.static_casts else "c")

    def rounded_up(self, count: Expr, group: Expr) -> Expr:
        """How many groups hold `count`, with the file's own macro for that if it has one."""
        for name, formula in self.context.formulas.items():
            a, b = map(Name, formula.parameters) if len(formula.parameters) == 2 else (Name("a"), Name("b"))
            if name.isupper() and formula.is_for_host and formula.value == (a + b - 1) // b and group.whole != 1:
                return Call(Name(name), (count, group))
        return count if group.whole == 1 else (count + group - 1) // group

    def _wishes(self, spell: Callable[[str], str], words: str) -> list[str]:
        return [spell(f"{first} {words}") for first in (self.context.prefix, self.context.stem)]

    def _file_name(self, wishes: Sequence[str]) -> str:
        taken = {*self.context.words, *self.context.taken, *self._used}
        return next((each for each in wishes if each not in taken), None) or _first_free(wishes[-1], taken)

    @cached_property
    def _used(self) -> set[str]:
        own = (self.kernel, *self.constants, *self.launch.locals)
        return {*names(own), *declared(own), *dict(self.definitions), *self.template}


def _spelled(text: str) -> list[str]:
    return [token.text for token in tokenize(text)]


def _clear_of(macros: Collection[str], text: str) -> str:
    """With other names for the parameters and locals that macros would replace, as `#define N 1024` does."""
    tokens = tokenize(text)
    for at, token in enumerate(tokens):
        is_pointer = text_at(tokens, at - 1) == "*" and not tokens[at - 1].spaced
        type = text_at(tokens, at - 2 if is_pointer else at - 1)
        is_declared = type.isidentifier() and type not in ("const", "return") and text_at(tokens, at + 1) in ",)=>;["
        if token.text in macros and is_declared:
            text = re.sub(rf"\b{token.text}\b", _first_free(token.text, {*macros, *_spelled(text)}), text)
    return text


def _first_free(wish: str, taken: Collection[str]) -> str:
    return next(name for name in chain([wish], (f"{wish}{number}" for number in count(2))) if name not in taken)
