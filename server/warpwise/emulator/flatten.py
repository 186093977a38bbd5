"""Turns a kernel and the functions it calls into one list of instructions in which only branches have guards."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from warpwise.domain.errors import UnsupportedError
from warpwise.emulator.instruction import (
    CARRY,
    SINK,
    Address,
    Function,
    Instruction,
    Label,
    Module,
    Negated,
    Operand,
    Symbol,
    Variable,
)
from warpwise.emulator.values import PTX_DTYPES

MAX_INSTRUCTIONS = 200_000
# The modifiers of the calls that cannot be inlined.
INDIRECT_CALL, DEEP_CALL = "$indirect", "$deep"
# Recursion is inlined to the greatest of these depths that keeps the kernel within this many instructions.
_RECURSION_DEPTHS = (1, 2, 4, 6, 8, 10, 12, 16, 24, 32)
_MAX_RECURSIVE_INSTRUCTIONS = 30_000
_MAX_CALL_DEPTH = 100
_CASE = "%case"


@dataclass
class FlatKernel:
    body: list[Instruction | Label]
    variables: list[Variable]
    register_types: dict[str, str]


def flatten(module: Module, kernel: Function) -> FlatKernel:
    depth = 0
    for deeper in _RECURSION_DEPTHS:
        if _inlined_size(module, kernel, deeper) > _MAX_RECURSIVE_INSTRUCTIONS:
            break
        depth = deeper
    inliner = _Inliner(module, depth)
    inliner.inline(_Frame(kernel, "", {}, None, None, (kernel.name,)))
    _promote_call_parameters(inliner.flat)
    _drop_unused_variables(inliner.flat)
    return inliner.flat


def _drop_unused_variables(flat: FlatKernel) -> None:
    """Library headers declare over a thousand, and each would be laid out again for every launch."""
    operands = (operand for item in flat.body if isinstance(item, Instruction) for operand in item.operands)
    bases = (operand.base if isinstance(operand, Address) else operand for operand in operands)
    used = {base.name for base in bases if isinstance(base, Symbol)}
    used |= {target.name for variable in flat.variables for _, target in variable.pointers}
    flat.variables = [variable for variable in flat.variables if variable.name in used]


def _inlined_size(module: Module, kernel: Function, recursion_depth: int) -> int:
    """Counts no further than just past `_MAX_RECURSIVE_INSTRUCTIONS`."""
    size, stack = 0, [[kernel.name]]
    while stack and size <= _MAX_RECURSIVE_INSTRUCTIONS:
        callers = stack.pop()
        body = module.functions[callers[-1]].body
        size += len(body)
        calls = (item for item in body if isinstance(item, Instruction) and item.opcode == "call")
        names = (operand.name for call in calls for operand in call.operands if isinstance(operand, Symbol))
        inlined = (name for name in names if name in module.functions and _may_inline(name, callers, recursion_depth))
        stack += [[*callers, name] for name in inlined]
    return size


def _may_inline(callee: str, callers: Sequence[str], recursion_depth: int) -> bool:
    return callers.count(callee) <= recursion_depth and len(callers) < _MAX_CALL_DEPTH


@dataclass
class _Frame:
    """One inlined copy of a function."""

    function: Function
    suffix: str
    symbols: dict[str, str]
    return_label: str | None
    call_line: int | None
    callers: tuple[str, ...]

    def rename(self, operand: Operand) -> Operand:
        if isinstance(operand, str):
            return operand + self.suffix if operand in self.function.register_types else operand
        if isinstance(operand, tuple):
            return tuple(map(self.rename, operand))
        if isinstance(operand, Symbol):
            return Symbol(self.symbols.get(operand.name, operand.name), operand.offset)
        if isinstance(operand, Negated):
            return Negated(operand.register + self.suffix)
        if isinstance(operand, Address) and isinstance(base := self.rename(operand.base), str | Symbol):
            return Address(base, operand.offset)
        return operand

    def adopt(self, instruction: Instruction) -> Instruction:
        if not self.suffix:
            return instruction
        guard = self.rename(instruction.guard) if instruction.guard else None
        return replace(
            instruction,
            operands=tuple(map(self.rename, instruction.operands)),
            line=instruction.line or self.call_line,
            guard=guard if isinstance(guard, str | Negated) else None,
        )


class _Inliner:
    def __init__(self, module: Module, recursion_depth: int) -> None:
        self.flat = FlatKernel([], list(module.variables), {CARRY: "pred", _CASE: "pred"})
        self._module = module
        self._recursion_depth = recursion_depth
        self._serial = count()

    def inline(self, frame: _Frame) -> None:
        function = frame.function
        self.flat.register_types |= {name + frame.suffix: kind for name, kind in function.register_types.items()}
        for variable in function.variables:
            # A function's shared variables are static: every call sees the same ones.
            frame.symbols[variable.name] = variable.name + ("" if variable.space == "shared" else frame.suffix)
            self.flat.variables.append(replace(variable, name=frame.symbols[variable.name]))
        frame.symbols |= {item.name: item.name + frame.suffix for item in function.body if isinstance(item, Label)}
        for item in function.body:
            if isinstance(item, Label):
                self.flat.body.append(Label(frame.symbols[item.name]))
            else:
                self._add(frame.adopt(item), frame)
        if len(self.flat.body) > MAX_INSTRUCTIONS:
            raise UnsupportedError(f"the kernel has over {MAX_INSTRUCTIONS:,} instructions with its calls inlined")

    def _add(self, instruction: Instruction, frame: _Frame) -> None:
        line = instruction.line
        if instruction.guard and instruction.opcode != "bra":
            skip = f"$skip{next(self._serial)}"
            guard = instruction.guard
            self._branch(skip, line, guard.register if isinstance(guard, Negated) else Negated(guard))
            self._add(replace(instruction, guard=None), frame)
            self.flat.body.append(Label(skip))
        elif instruction.opcode == "ret" and frame.return_label:
            self._branch(frame.return_label, line)
        elif instruction.opcode == "brx":
            self._branch_by_index(instruction, frame)
        elif instruction.opcode == "call":
            self._call(instruction, frame)
        else:
            self.flat.body.append(instruction)

    def _branch(self, label: str, line: int | None, guard: str | Negated | None = None) -> None:
        self.flat.body.append(Instruction("bra", (), (Symbol(label),), line, guard))

    def _branch_by_index(self, instruction: Instruction, frame: _Frame) -> None:
        index, table = instruction.operands
        for number, label in enumerate(frame.function.branch_tables[_name(table)]):
            self.flat.body.append(Instruction("setp", ("eq", "u32"), (_CASE, index, number), instruction.line))
            self._branch(frame.symbols[label], instruction.line, _CASE)

    def _call(self, call: Instruction, frame: _Frame) -> None:
        operands = call.operands if isinstance(call.operands[0], tuple) else ((), *call.operands)
        results, target, arguments, *_ = (*operands, ())
        if not (isinstance(target, Symbol) and isinstance(results, tuple) and isinstance(arguments, tuple)):
            self.flat.body.append(Instruction("call", (INDIRECT_CALL,), (), call.line))
        elif not _may_inline(target.name, frame.callers, self._recursion_depth):
            self.flat.body.append(Instruction("call", (DEEP_CALL,), (), call.line))
        elif callee := self._module.functions.get(target.name):
            pairs = zip(callee.results + callee.parameters, results + arguments, strict=True)
            serial = next(self._serial)
            symbols = {formal.name: _name(actual) for formal, actual in pairs}
            self.inline(
                _Frame(callee, f"@{serial}", symbols, f"$return{serial}", call.line, (*frame.callers, callee.name))
            )
            self.flat.body.append(Label(f"$return{serial}"))
        else:
            # The runtime's own functions take whole scalars, which end up in the register at offset 0.
            registers = tuple(_piece(_name(argument), 0) for argument in arguments)
            self.flat.body.append(Instruction("call", (target.name,), registers, call.line))


def _name(operand: Operand) -> str:
    if not isinstance(operand, Symbol):
        raise UnsupportedError("a call or a branch table is given by a register, not by a name")
    return operand.name


def _piece(parameter: str, offset: int) -> str:
    return f"{parameter}+{offset}"


def _promote_call_parameters(flat: FlatKernel) -> None:
    """Holds each call's parameters in registers, in pieces as wide as its narrowest access."""
    parameters = {variable.name for variable in flat.variables if variable.space == "param"}
    flat.variables = [variable for variable in flat.variables if variable.space != "param"]
    piece_bytes: dict[str, int] = defaultdict(lambda: 8)
    for item in flat.body:
        if isinstance(item, Instruction) and (place := _parameter_accessed(item, parameters)):
            piece_bytes[place.name] = min(piece_bytes[place.name], PTX_DTYPES[item.modifiers[-1]].itemsize)
    body: list[Instruction | Label] = []
    for item in flat.body:
        if isinstance(item, Instruction) and (place := _parameter_accessed(item, parameters)):
            body += _parameter_moves(item, place, piece_bytes[place.name], flat.register_types)
        else:
            body.append(item)
    flat.body = body


def _parameter_accessed(instruction: Instruction, parameters: set[str]) -> Symbol | None:
    if instruction.opcode in ("ld", "st") and instruction.modifiers[0].startswith("param"):
        match instruction.operands[instruction.opcode == "ld"]:
            case Address(Symbol(name), offset) if name in parameters:
                return Symbol(name, offset)
    return None


def _parameter_moves(access: Instruction, place: Symbol, piece_bytes: int, types: dict[str, str]) -> list[Instruction]:
    ptx_type = access.modifiers[-1]
    size = PTX_DTYPES[ptx_type].itemsize
    values = access.operands[access.opcode == "st"]
    moves = []
    for position, value in enumerate(values if isinstance(values, tuple) else (values,)):
        start = place.offset + position * size
        pieces = tuple(_piece(place.name, offset) for offset in range(start, start + size, piece_bytes))
        types |= dict.fromkeys(pieces, f"b{8 * piece_bytes}")
        held: Operand = pieces if len(pieces) > 1 else pieces[0]
        if value != SINK:
            operands = (value, held) if access.opcode == "ld" else (held, value)
            moves.append(Instruction("mov", (ptx_type,), operands, access.line))
    return moves
