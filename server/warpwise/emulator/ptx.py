"""The PTX parser."""

import re
from collections import ChainMap
from dataclasses import replace
from math import prod
from pathlib import PurePath

from warpwise.domain.errors import UnsupportedError
from warpwise.domain.kernel import source_files
from warpwise.emulator.instruction import Function, Instruction, Label, Module, Negated, Operand, Symbol, Variable
from warpwise.emulator.operands import parse_operands
from warpwise.emulator.variables import parse_variable

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STATEMENT = re.compile(
    r"""\s*(?:
        (?P<location>\.loc\b[^\n]*)
      | (?P<ignored>\.(?:file|version|target|address_size)\b[^\n]*|\.section[^{]*\{[^}]*\}|;)
      | (?P<open>\{) | (?P<close>\})
      | (?P<label>[\w$%]+)\s*:(?!:)
      | (?P<heading>(?:\.\w+\s+)*\.(?:entry|func)\b[^{;]*)
      | (?P<directive>\.[^;]*);
      | (?P<instruction>[^;\s][^;]*);
    )""",
    re.VERBOSE,
)
_HEADING = re.compile(r"\.(?:entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?")
_INSTRUCTION = re.compile(r"(?:@(!?)([\w$%]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_POSITION = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)\s+(\d+)")
# The shared memory that CUDA keeps for itself, through which a tile of several warps talks.
_RESERVED_REGISTER = "%reserved_smem_offset_1"
_RESERVED_SHARED = Variable("cooperative_groups", "shared", 1024)


def parse_module(ptx: str, source_path: str) -> Module:
    """`source_path` names the file whose lines the instructions carry."""
    text = _COMMENT.sub(r"\1", ptx)
    name = PurePath(source_path).name
    own_files = {number for number, path in source_files(text).items() if PurePath(path).name == name}
    parser = _Parser(own_files)
    if _RESERVED_REGISTER in text:
        parser.module.variables.append(_RESERVED_SHARED)
    position = 0
    while found := _STATEMENT.match(text, position):
        kind = str(found.lastgroup)
        try:
            parser.read(kind, found[kind])
        except (ValueError, LookupError, OverflowError, TypeError, RecursionError) as error:
            raise UnsupportedError(f"cannot read the PTX `{found[kind][:80]}`", source_path, parser.line) from error
        position = found.end()
    if text[position:].strip() or parser.is_in_function:
        raise UnsupportedError("the PTX is cut short", source_path)
    return parser.module


class _Parser:
    def __init__(self, own_files: set[str]) -> None:
        self.module = Module()
        self.line: int | None = None
        self._own_files = own_files
        self._lines: dict[tuple[str, ...], int | None] = {}
        self._function = Function("", [], [], None)
        # Inline assembly and calls declare names in nested braces, which get a suffix to make them unique.
        self._names: ChainMap[str, Operand] = ChainMap({_RESERVED_REGISTER: Symbol(_RESERVED_SHARED.name)})
        self._scopes: list[tuple[int, dict[str, str]]] = []

    @property
    def is_in_function(self) -> bool:
        return bool(self._scopes)

    def read(self, kind: str, text: str) -> None:
        match kind:
            case "instruction":
                self._function.body.append(self._instruction(text))
            case "location":
                self._locate(text)
            case "heading":
                self._begin_function(text)
            case "open":
                self._open_scope()
            case "close":
                self._close_scope()
            case "label":
                self._scopes[-1][1][text] = self._unique(text)
                self._function.body.append(Label(self._unique(text)))
            case "directive":
                self._directive(text)

    def _locate(self, text: str) -> None:
        here, *callers = _POSITION.findall(text)
        if here[0] in self._own_files:
            self.line = int(here[1]) or self.line
        elif callers:
            self.line = int(callers[0][1]) if callers[0][0] in self._own_files else self._lines.get(callers[0])
        self._lines[here] = self.line

    def _begin_function(self, text: str) -> None:
        results, name, parameters = _HEADING.findall(text)[0]
        bounds = re.search(r"\.maxntid\s+([\d,\s]+)", text)
        max_threads = prod(map(int, bounds[1].split(","))) if bounds else None
        self._function = Function(name, _variable_list(parameters), _variable_list(results), max_threads)
        self.line = None

    def _open_scope(self) -> None:
        if not self._scopes:
            self.module.functions[self._function.name] = self._function
        self._scopes.append((len(self._function.body), {}))
        self._names = self._names.new_child()

    def _close_scope(self) -> None:
        start, labels = self._scopes.pop()
        self._names = self._names.parents
        if not (self._scopes and labels):
            return
        # A branch may come before its label, so a nested label's uses are renamed once its scope is known.
        body = self._function.body
        for index, item in enumerate(body[start:], start):
            if (
                isinstance(item, Instruction)
                and item.opcode in ("bra", "brx")
                and isinstance(item.operands[-1], Symbol)
            ):
                target = item.operands[-1].name
                body[index] = replace(item, operands=(*item.operands[:-1], Symbol(labels.get(target, target))))
        for table in self._function.branch_tables.values():
            table[:] = [labels.get(target, target) for target in table]

    def _unique(self, name: str) -> str:
        return name if len(self._scopes) <= 1 else f"{name}#{len(self._scopes)}.{self._scopes[-1][0]}"

    def _directive(self, text: str) -> None:
        words = re.findall(r"\.\w+", text)
        if words[0] == ".reg":
            self._declare_registers(words[-1][1:], text.rpartition(words[-1])[2])
        elif words[0] == ".branchtargets":
            table = self._function.body.pop()
            self._function.branch_tables[table.name] = re.findall(r"[\w$]+", text)[1:]
        elif words[0] not in (".pragma", ".callprototype", ".calltargets", ".alias"):
            variable = parse_variable(text)
            if self._scopes:
                self._names[variable.name] = Symbol(self._unique(variable.name))
                self._function.variables.append(replace(variable, name=self._unique(variable.name)))
            else:
                self.module.variables.append(variable)

    def _declare_registers(self, ptx_type: str, names: str) -> None:
        for stem, count in re.findall(r"([\w$%]+)\s*(?:<(\d{1,6})>)?", names):
            for name in [f"{stem}{number}" for number in range(int(count))] if count else [stem]:
                self._function.register_types[self._unique(name)] = ptx_type
                self._names[name] = self._unique(name)

    def _instruction(self, text: str) -> Instruction:
        negated, predicate, name, operands = _INSTRUCTION.findall(text)[0]
        opcode, *modifiers = name.split(".")
        guard: str | Negated | None = None
        if predicate:
            register = str(self._names[predicate])
            guard = Negated(register) if negated else register
        return Instruction(opcode, tuple(modifiers), parse_operands(operands, self._names), self.line, guard)


def _variable_list(text: str) -> list[Variable]:
    return [parse_variable(item) for item in text.split(",") if item.strip()]
