"""The value of an `#if` expression whose macros have been expanded."""

import operator
from collections.abc import Callable, Sequence

from warpwise.source.tokens import Token, after_group, text_at

_WORD = 2**64


def _divide(left: int, right: int) -> int:
    """Rounds towards zero. A zero divisor is legal on the side of `&&`, `||` or `?:` that does not count."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1) if right else 0


_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda left, right: bool(left or right), "or": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right), "and": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda left, right: left << right % 64, ">>": lambda left, right: left >> right % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda left, right: left - _divide(left, right) * right},
)
_BINARY = {symbol: (level, apply) for level, symbols in enumerate(_LEVELS) for symbol, apply in symbols.items()}
_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_, "not": operator.not_, "~": operator.invert, "-": operator.neg, "+": operator.pos,
}  # fmt: skip


def holds(tokens: Sequence[Token]) -> bool:
    """Raises ValueError if the tokens are no integer expression."""
    reader = _Reader(tokens)
    try:
        value = reader.conditional()
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    reader.expect("")
    return value != 0


class _Reader:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = tokens
        self._index = 0

    def expect(self, text: str) -> None:
        if self._peek() != text:
            raise ValueError(f"expected {text or 'the end'}")
        self._index += 1

    def conditional(self) -> int:
        value = self._binary(0)
        if self._peek() != "?":
            return value
        self.expect("?")
        chosen = self.conditional()
        self.expect(":")
        other = self.conditional()
        return chosen if value else other

    def _peek(self) -> str:
        return text_at(self._tokens, self._index)

    def _binary(self, lowest: int) -> int:
        value = self._operand()
        while self._peek() in _BINARY and _BINARY[self._peek()][0] >= lowest:
            level, apply = _BINARY[self._peek()]
            self._index += 1
            value = apply(value, self._binary(level + 1))
            if abs(value) >= _WORD:
                value %= _WORD
        return value

    def _operand(self) -> int:
        if not self._peek():
            raise ValueError("expected a value")
        token = self._tokens[self._index]
        self._index += 1
        if token.text in _UNARY:
            return _UNARY[token.text](self._operand())
        if token.text == "(":
            value = self.conditional()
            self.expect(")")
            return value
        if token.kind == "name":
            if self._peek() == "(":  # A compiler's own test, such as `__has_feature(x)`.
                self._index = after_group(self._tokens, self._index)
            return token.text == "true"
        if token.kind == "literal" and len(token.text) == len("'c'"):
            return ord(token.text[1])
        digits = token.text.replace("'", "").rstrip("uUlL")
        return int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0)
