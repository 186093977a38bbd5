"""C++ types as declarations write them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.domain.launch import FLOAT_TYPES, TYPE_BYTES, ValueType
from warpwise.source.tokens import Token, after_angles, after_group, spell, text_at, tokenize
from warpwise.workload.c_types import SCALARS, VECTORS

_QUALIFIERS = frozenset({
    "const", "volatile", "static", "extern", "constexpr", "register", "typename", "inline", "__shared__", "__device__",
    "__host__", "__constant__", "__forceinline__", "__noinline__", "__restrict__", "__restrict", "__grid_constant__",
})  # fmt: skip
_ALIGNMENTS = ("__align__", "alignas", "__attribute__")


@dataclass(frozen=True)
class Type:
    base: str
    """As written: `unsigned int`, `real`, `cub::Sum`."""
    pointers: int = 0
    qualifiers: tuple[str, ...] = ()
    """Those before any star: `const`, `__shared__`, `__align__(16)`."""
    pointer_qualifiers: tuple[str, ...] = ()
    is_reference: bool = False

    @property
    def scalar(self) -> ValueType | None:
        """None for an alias too, until `Scope.resolved` has seen through it."""
        return None if self.pointers else SCALARS.get(self.base.removeprefix("std::"))

    @property
    def is_float(self) -> bool:
        return self.scalar in FLOAT_TYPES

    @property
    def is_integer(self) -> bool:
        return self.scalar is not None and not self.is_float

    @property
    def size_bytes(self) -> int | None:
        if self.pointers:
            return 8
        element, lanes = VECTORS.get(self.base, (self.base.removeprefix("std::"), 1))
        return TYPE_BYTES[SCALARS[element]] * lanes if element in SCALARS else None

    @property
    def is_const(self) -> bool:
        """Of a pointer: that what it points at is."""
        return "const" in self.qualifiers or "constexpr" in self.qualifiers

    @property
    def is_shared(self) -> bool:
        return "__shared__" in self.qualifiers

    @property
    def is_restricted(self) -> bool:
        return any(each.startswith("__restrict") for each in self.pointer_qualifiers)

    @property
    def plain(self) -> "Type":
        """The type of a copy."""
        return Type(self.base, self.pointers, ("const",) if self.pointers and self.is_const else ())

    @property
    def element(self) -> "Type":
        return Type(self.base, max(self.pointers - 1, 0), self.qualifiers)

    def qualified(self, *words: str) -> "Type":
        return replace(self, qualifiers=tuple(dict.fromkeys((*words, *self.qualifiers))))

    def __str__(self) -> str:
        marks = "*" * self.pointers + "".join(f" {each}" for each in self.pointer_qualifiers) + "&" * self.is_reference
        return " ".join((*self.qualifiers, self.base)) + marks


UNKNOWN = Type("auto")
BOOL, INT, UNSIGNED, LONG, SIZE = Type("bool"), Type("int"), Type("unsigned"), Type("long long"), Type("size_t")
FLOAT, DOUBLE = Type("float"), Type("double")
_RANKS = ("int", "unsigned", "int64", "uint64", "half", "bfloat16", "float", "double")


def read_type(text: str) -> Type:
    tokens = tokenize(text)
    base: list[Token] = []
    before: list[str] = []
    after: list[str] = []
    pointers = index = 0
    while index < len(tokens):
        word, end = tokens[index].text, _end_of_word(tokens, index)
        if word in _QUALIFIERS or word in _ALIGNMENTS:
            (after if pointers else before).append(spell(tokens[index:end]))
        elif word == "*":
            pointers += 1
        elif word not in ("&", "&&"):
            base += tokens[index:end]
        index = end
    return Type(spell(base), pointers, tuple(before), tuple(after), text.rstrip().endswith("&"))


def _end_of_word(tokens: Sequence[Token], index: int) -> int:
    following = text_at(tokens, index + 1)
    if following == "(":
        return after_group(tokens, index + 1)
    return after_angles(tokens, index + 1) if following == "<" else index + 1


def common_type(left: Type, right: Type) -> Type:
    """Of arithmetic on the two, by the usual conversions."""
    if left.scalar is None or right.scalar is None:
        return left.plain if left.plain == right.plain else UNKNOWN
    promoted = [each.plain if each.scalar in _RANKS else INT for each in (left, right)]
    return max(promoted, key=lambda each: _RANKS.index(each.scalar or "int"))


def literal_type(text: str) -> Type:
    digits = text.lower()
    if digits in ("true", "false"):
        return BOOL
    if not (digits[0].isdigit() or digits[0] == "."):
        return INT if digits[0] == "'" else UNKNOWN
    if "p" in digits if digits.startswith("0x") else ("." in digits or "e" in digits):
        return FLOAT if digits.endswith("f") else DOUBLE
    suffix = digits[len(digits.rstrip("ul")) :]
    if "l" in suffix:
        return Type("unsigned long long") if "u" in suffix else LONG
    return UNSIGNED if suffix else INT
