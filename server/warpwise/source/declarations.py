"""Splits preprocessed code into its top-level declarations, so that a mistake in one leaves the others whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from warpwise.domain.errors import InputError
from warpwise.source.heads import Head, opens_parameters, outer_tokens, read_head
from warpwise.source.tokens import Token, after_group, text_at

_MAX_HEAD_TOKENS = 2000
_KERNEL_SPECIFIERS = frozenset({"static", "inline", "extern", '"C"', "void", "__forceinline__", "__noinline__"})


@dataclass(eq=False)
class Scope:
    """A namespace or an `extern "C"` block."""

    names: tuple[str, ...]
    start: int
    body: int
    closing: int | None = None


@dataclass(eq=False)
class Declaration:
    start: int
    end: int
    head: Head
    scopes: tuple[Scope, ...]
    problem: InputError | None = None

    @property
    def namespace(self) -> tuple[str, ...]:
        return tuple(name for scope in self.scopes for name in scope.names)

    @property
    def qualified_name(self) -> str:
        """Of a function."""
        return "::".join((*self.namespace, *self.head.qualifiers, self.head.names[0].text))

    @property
    def is_kernel(self) -> bool:
        return self.head.kind == "function" and "__global__" in self.head.words


def split_declarations(tokens: Sequence[Token]) -> list[Declaration]:
    declarations: list[Declaration] = []
    scopes: list[Scope] = []
    barriers = [*_kernel_starts(tokens), len(tokens)][::-1]
    index = 0
    while index < len(tokens):
        while barriers[-1] <= index:
            barriers.pop()
        if scope := _scope_at(tokens, index):
            scopes.append(scope)
            index = scope.body
        elif tokens[index].text == "}":
            if scopes:
                scopes.pop().closing = index
            else:
                _blame_extra_brace(tokens, declarations, tokens[index])
            index += 1
        else:
            declarations.append(_declaration_at(tokens, index, barriers[-1], tuple(scopes)))
            index = declarations[-1].end
    return declarations


def host_members(tokens: Sequence[Token], class_body: int) -> list[range]:
    """The member functions of a class that device code cannot call and that do not shape its layout."""
    found = []
    index = class_body + 1
    while text_at(tokens, index) not in ("}", ""):
        if tokens[index].text in ("public", "protected", "private"):
            index += 2
            continue
        end = _declaration_end(tokens, index) or len(tokens)
        head = read_head(tokens[index:end])
        is_kept = head.words & {"__device__", "constexpr", "virtual"} or tokens[end - 2].text in ("default", "delete")
        if head.kind == "function" and not is_kept:
            found.append(range(index, end))
        index = end
    return found


def _kernel_starts(tokens: Sequence[Token]) -> list[int]:
    """No declaration holds a kernel, so whatever is still open at one of these was never closed."""
    starts = []
    for index in [index for index, token in enumerate(tokens) if token.text == "__global__"]:
        start = index
        while start > 0 and tokens[start - 1].text not in (";", "{", "}", "__global__"):
            start -= 1
        words = [token.text for token in tokens[start:index]]
        start += words.index("template") if "template" in words else _leftovers(tokens[start : index + 1])
        if "friend" not in words and text_at(tokens, index + 1) != "friend":
            starts.append(start)
    return starts


def _leftovers(tokens: Sequence[Token]) -> int:
    """How many of the tokens that end with `__global__` are the remains of something unfinished above it."""
    strays = [
        index
        for index in outer_tokens(tokens)
        if tokens[index].line != tokens[-1].line and tokens[index].text not in _KERNEL_SPECIFIERS
    ]
    return next(index for index, token in enumerate(tokens) if token.line == tokens[-1].line) if strays else 0


def _scope_at(tokens: Sequence[Token], start: int) -> Scope | None:
    if tokens[start].text == "extern" and text_at(tokens, start + 2) == "{":
        return Scope((), start, start + 3)
    first = start + (tokens[start].text == "inline") + 1
    if text_at(tokens, first - 1) != "namespace":
        return None
    index = first
    while index < len(tokens) and (tokens[index].kind == "name" or tokens[index].text == "::"):
        index += 1
    names = tuple(token.text for token in tokens[first:index] if token.kind == "name")
    return Scope(names, start, index + 1) if text_at(tokens, index) == "{" else None


def _declaration_at(tokens: Sequence[Token], start: int, barrier: int, scopes: tuple[Scope, ...]) -> Declaration:
    # Trying a short window first keeps the work linear in a file of many small declarations.
    for limit in (min(start + _MAX_HEAD_TOKENS, barrier), barrier):
        window = tokens[start:limit]
        length = _declaration_end(window, 0)
        if length is not None and (length < len(window) or limit == barrier):
            return Declaration(start, start + length, read_head(window[:length]), scopes)
    length = _indented_length(window)
    opening = _unclosed(window[:length])
    message = f"this '{opening.text}' is never closed" if opening else "this declaration never ends; is a ';' missing?"
    place = opening or window[0]
    problem = InputError(message, place.path, place.line)
    return Declaration(start, start + length, read_head(window[:length]), scopes, problem)


def _declaration_end(tokens: Sequence[Token], start: int) -> int | None:
    is_function = has_initialiser = in_member_initialisers = False
    for index in outer_tokens(tokens, start):
        text = tokens[index].text
        if text == ";":
            return index + 1
        if text == "}":
            return None
        has_initialiser |= text == "="
        is_function |= not has_initialiser and opens_parameters(tokens, index)
        in_member_initialisers |= is_function and text == ":"
        if text == "{" and is_function and not (in_member_initialisers and tokens[index - 1].text not in (")", "}")):
            end = after_group(tokens, index)
            return end if end < len(tokens) or _is_balanced(tokens[index:]) else None
    return None


def _is_balanced(tokens: Sequence[Token]) -> bool:
    return sum((token.text == "{") - (token.text == "}") for token in tokens) == 0


def _indented_length(tokens: Sequence[Token]) -> int:
    """Where brackets fail, the layout says how far a declaration was meant to go."""
    has_begun = False
    for index, token in enumerate(tokens):
        if has_begun and token.line != tokens[index - 1].line and token.column <= tokens[0].column:
            return index + (token.text == "}")
        has_begun |= token.text in ("{", ";")
    return len(tokens)


def _unclosed(tokens: Sequence[Token]) -> Token | None:
    """The bracket that lacks its partner, going by indentation where several could."""
    opened: list[tuple[Token, int]] = []
    indent = 0
    for index, token in enumerate(tokens):
        starts_line = index == 0 or token.line != tokens[index - 1].line
        indent = token.column if starts_line else indent
        if token.text in ("(", "[", "{"):
            opened.append((token, indent))
        elif token.text in (")", "]", "}") and opened:
            opening, opening_indent = opened.pop()
            is_outdented = token.text == "}" and starts_line and indent < opening_indent
            if opening.text + token.text not in ("()", "[]", "{}") or is_outdented:
                return opening
    return opened[-1][0] if opened else None


def _blame_extra_brace(tokens: Sequence[Token], declarations: list[Declaration], brace: Token) -> None:
    """A brace too many ends a function early, and what is left of it must not pass for the whole."""
    functions = [each for each in declarations if tokens[each.end - 1].text == "}"]
    for function in reversed(functions):
        first, last = tokens[function.start], tokens[function.end - 1]
        is_cut_short = last.line != first.line and last.column > first.column
        if is_cut_short and function.problem is None:
            break
    else:
        if not functions:
            return
        function = functions[-1]
    function.problem = InputError("this '}' closes nothing", brace.path, brace.line)
