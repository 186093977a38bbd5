"""The preprocessor: a file and its local headers as one sequence of tokens."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from warpwise.domain.errors import InputError
from warpwise.domain.kernel import BuildFlags
from warpwise.source.conditions import holds
from warpwise.source.declarations import Declaration, split_declarations
from warpwise.source.defines import initial_macros
from warpwise.source.includes import HeaderFinder, Includes
from warpwise.source.libraries import is_foreign_header
from warpwise.source.macros import Expander, Invocation, Macro, parse_macro
from warpwise.source.tokens import Token, after_group, spell, text_at, tokenize_lines

MAX_INCLUDE_DEPTH = 50
MAX_UNIT_BYTES = 8 * 2**20
MAX_KERNELS = 2000
_OPENING = ("if", "ifdef", "ifndef")
_CONTINUING = ("elif", "elifdef", "elifndef", "else")
_tokenize_header = lru_cache(maxsize=256)(tokenize_lines)


@dataclass
class FileRecord:
    """What the first inclusion of a file showed."""

    data: bytes
    comments: list[Token]
    clock: list[tuple[int, int]]
    """From each byte offset on, how many macro changes had been made."""
    inactive: list[tuple[int, int]] = field(default_factory=list)
    """The byte spans of conditional directives and of the lines that they exclude."""
    directives: list[tuple[Token, str]] = field(default_factory=list)
    """The other directives, each with the code token before it."""


@dataclass
class _Conditional:
    opening: Token
    is_active: bool
    is_decided: bool


class Unit:
    def __init__(
        self, path: str, texts: Mapping[str, str], flags: BuildFlags, finder: HeaderFinder | None = None
    ) -> None:
        """The `texts`, by path, win over the disk. The `finder` is asked for the headers that no flag leads to."""
        self.includes = Includes(texts, flags.include_dirs, finder)
        self.path = self.includes.path_of(path)
        self.texts = texts
        self.flags = flags
        self.files: dict[str, FileRecord] = {}
        self.written: list[Token] = []
        """The active code before expansion, with its `#define`, `#undef` and `#pragma` lines."""
        self.expanded: list[Token] = []
        """The code after expansion. What a macro produced has the position of the macro's name."""
        self.written_end: list[int] = []
        """For each expanded token, the index in `written` after what it came from."""
        self.invocations: dict[int, Invocation] = {}
        """By their start in `written`."""
        self.macro_lines: dict[str, list[int]] = {}
        """Where in `written` each macro is defined or undefined."""
        self.packing_lines: list[int] = []
        """Where in `written` there is a `#pragma pack`."""
        self.unread_includes: set[str] = set()
        self.missing_includes: set[str] = set()
        """Those of the unread ones that may be the project's own, or a library's that device code can use."""
        self.problems: list[InputError] = []
        self._initial = initial_macros(flags)
        self.macros = dict(self._initial)
        self._changes: list[tuple[str, Macro | None]] = []
        self._expander = Expander(self.macros)
        self._once: set[str] = set()
        self._bytes_read = 0
        for name in flags.forced_includes:
            self._include(f'"{name}"', Token("directive", "", self.path, 0, 0, 1, 0, False), 0)
        self._read(self.path, self.includes.content(self.path), 0)

    @cached_property
    def declarations(self) -> list[Declaration]:
        declarations = split_declarations(self.expanded)
        kernels = [each.head.names[0] for each in declarations if each.is_kernel]
        if len(kernels) > MAX_KERNELS:
            first_over = kernels[MAX_KERNELS]
            raise InputError(
                f"there are more kernels than the limit of {MAX_KERNELS:,}", first_over.path, first_over.line
            )
        return declarations

    def written_range(self, start: int, end: int) -> tuple[int, int]:
        """Where in `written` a range of expanded tokens came from, with the directives just before it."""
        first = self.written_end[start - 1] if start else 0
        if start < end and self.written_end[start] == first:  # It begins inside a macro's expansion.
            first = next(index for index in reversed(range(first)) if index in self.invocations)
        return first, self.written_end[end - 1]

    def macros_at(self, path: str, at_byte: int) -> dict[str, Macro]:
        clock = self.files[path].clock
        _, count = clock[max(bisect_right(clock, at_byte, key=lambda tick: tick[0]) - 1, 0)]
        latest = {**self._initial, **dict(self._changes[:count])}
        return {name: macro for name, macro in latest.items() if macro}

    def _read(self, path: str, data: bytes, depth: int) -> None:
        lines, comments = (_tokenize_header if depth else tokenize_lines)(data, path)
        record = FileRecord(data, comments, [(0, len(self._changes))])
        self.files.setdefault(path, record)
        conditionals: list[_Conditional] = []
        code: list[Token] = []
        for line in lines:
            is_active = not conditionals or conditionals[-1].is_active
            if is_active and line[0].text != "#":
                code += line
                continue
            self._add_code(code)
            code = []
            if line[0].text == "#" and text_at(line, 1) in (*_OPENING, *_CONTINUING, "endif"):
                self._branch(line, conditionals)
            elif is_active:
                self._obey(line, record, depth)
                continue
            record.inactive.append((line[0].start, line[-1].end))
        self._add_code(code)
        for conditional in conditionals:
            self._complain("this #if has no #endif", conditional.opening)
        if comments and comments[-1].text.startswith("/*") and not comments[-1].text.endswith("*/"):
            self._complain("this comment is never closed", comments[-1])

    def _add_code(self, code: list[Token]) -> None:
        base = len(self.written)
        self.written += code
        position = 0
        for call in self._expander.invocations(code):
            self.expanded += code[position : call.start]
            self.written_end += range(base + position + 1, base + call.start + 1)
            place = code[call.start][2:]
            self.expanded += [Token(token.kind, token.text, *place) for token in call.tokens]
            self.written_end += [base + call.end] * len(call.tokens)
            self.invocations[base + call.start] = call
            position = call.end
        self.expanded += code[position:]
        self.written_end += range(base + position + 1, base + len(code) + 1)

    def _branch(self, line: list[Token], conditionals: list[_Conditional]) -> None:
        word = line[1].text
        if word in _OPENING:
            is_excluded = bool(conditionals) and not conditionals[-1].is_active
            conditionals.append(_Conditional(line[0], is_active=False, is_decided=is_excluded))
        if not conditionals:
            self._complain(f"this #{word} has no #if", line[0])
        elif word == "endif":
            conditionals.pop()
        else:
            current = conditionals[-1]
            current.is_active = not current.is_decided and self._is_taken(line)
            current.is_decided |= current.is_active

    def _is_taken(self, line: list[Token]) -> bool:
        word = line[1].text
        if word == "else":
            return True
        if word.endswith("def"):
            return (text_at(line, 2) in self.macros) != word.endswith("ndef")
        try:
            return holds(self._answer_tests(self._expander.expand(self._answer_tests(line[2:]))))
        except ValueError:
            self._complain(f"the condition of this #{word} is not an integer expression", line[0])
            return False

    def _answer_tests(self, tokens: Sequence[Token]) -> list[Token]:
        """Replaces `defined` and `__has_include` with their answers."""
        result = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            index += 1
            if token.text in ("defined", "__has_include"):
                has_parentheses = text_at(tokens, index) == "("
                end = after_group(tokens, index) if has_parentheses else index + 1
                operand = spell(tokens[index + has_parentheses : end - has_parentheses])
                if token.text == "defined":
                    answer = operand in self.macros
                else:  # We cannot see the system's headers, and take them to be there.
                    answer = operand.startswith("<") or self.includes.find(operand, token.path) is not None
                token = token._replace(kind="number", text=str(int(answer)))
                index = end
            result.append(token)
        return result

    def _obey(self, line: list[Token], record: FileRecord, depth: int) -> None:
        word, name = text_at(line, 1), text_at(line, 2)
        directive = line[0]._replace(kind="directive", text=spell(line), end=line[-1].end)
        record.directives.append((directive, text_at(self.expanded, len(self.expanded) - 1)))
        if word == "include":
            operand = spell(line[2:] if name == "<" else self._expander.expand(line[2:]))
            self._include(operand, line[0], depth)
        elif word == "error":
            self._complain(directive.text, directive)
        elif word == "pragma" and name == "once":
            self._once.add(directive.path)
        elif word == "pragma":
            self.packing_lines += [len(self.written)] * (name == "pack")
            self.written.append(directive)
        elif word in ("define", "undef") and name and line[2].kind == "name":
            self._change(name, parse_macro(line[2:]) if word == "define" else None)
            self.macro_lines.setdefault(name, []).append(len(self.written))
            self.written.append(directive)
        record.clock.append((directive.end, len(self._changes)))

    def _change(self, name: str, macro: Macro | None) -> None:
        self._changes.append((name, macro))
        if macro:
            self.macros[name] = macro
        else:
            self.macros.pop(name, None)

    def _include(self, operand: str, place: Token, depth: int) -> None:
        path = self.includes.find(operand, place.path)
        if path is None:
            self.unread_includes.add(operand[1:-1])
            if not is_foreign_header(operand[1:-1]):
                self.missing_includes.add(operand[1:-1])
            return
        if path in self._once:
            return
        if depth >= MAX_INCLUDE_DEPTH:
            raise InputError(f"includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}", place.path, place.line)
        try:
            data = self.includes.content(path)
        except InputError as error:  # Such as a table of data, or Visual Studio's resource.h. Few kernels need them.
            self.unread_includes.add(operand[1:-1])
            self.missing_includes.add(f"{operand[1:-1]} ({error.message})")
            return
        self._bytes_read += len(data) + 1024
        if self._bytes_read > MAX_UNIT_BYTES:
            message = f"the included files pass the limit of {MAX_UNIT_BYTES // 2**20} MiB in all"
            raise InputError(message, place.path, place.line)
        self._read(path, data, depth + 1)

    def _complain(self, message: str, place: Token) -> None:
        self.problems.append(InputError(message, place.path, place.line))
