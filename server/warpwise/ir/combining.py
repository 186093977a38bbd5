"""The code that combines a reduction's partial results over a group of threads, so that each gets the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.ir.building import code, expr
from warpwise.ir.nest import Nest
from warpwise.ir.nodes import BLOCK_SIZE, WARP, Assign, Body, Call, Do, Expr, Index, Literal, Name, Stmt, Unary
from warpwise.ir.printing import text_of
from warpwise.ir.reductions import Reduction
from warpwise.ir.scope import Scope
from warpwise.ir.types import Type
from warpwise.ir.updates import Operator, joined

FULL_MASK = "0xffffffffu"
INLINE = "__device__ __forceinline__"
WORDS = {"+": "sum", "*": "product", "&": "and", "|": "or", "^": "xor", "&&": "all", "||": "any"}

_RANGES = {
    "float": ("-INFINITY", "INFINITY"), "double": ("-INFINITY", "INFINITY"), "int": ("INT_MIN", "INT_MAX"),
    "unsigned": ("0u", "UINT_MAX"), "int64": ("LLONG_MIN", "LLONG_MAX"), "uint64": ("0ull", "ULLONG_MAX"),
}  # fmt: skip
_MASK_OF_ROW = """
// The lanes of this warp that share a row.
__device__ __forceinline__ unsigned $name() {
    return blockDim.x >= 32 ? 0xffffffffu : ((1u << blockDim.x) - 1) << (threadIdx.y * blockDim.x % 32);
}
"""


@dataclass(frozen=True)
class Group:
    """The threads that combine their values. All of them must get there, and their warps must be full."""

    is_row: bool = False
    """Those with one `threadIdx.y`, where `blockDim.x` is a power of two. Otherwise whole warps."""
    spans_warps: bool = False
    """The whole block, which has one dimension. A row is the whole block only where it is wider than a warp."""
    diverges: bool = False
    """Other rows of the warp may be elsewhere. Those that have left the kernel do not count."""


WHOLE_WARP, WHOLE_BLOCK = Group(), Group(spans_warps=True)


def identity(nest: Nest, operator: Operator, type: Type) -> tuple[Nest, Expr] | None:
    """With the header that it needs. None for a minimum or maximum of a type whose range has no name here."""
    scalar = Scope(nest).resolved(type).scalar
    if operator in ("min", "max"):
        if scalar not in _RANGES or type.scalar is None:
            return None
        header = "cmath" if type.is_float else "climits"
        return replace(nest, includes=(*nest.includes, header)), expr(_RANGES[scalar][operator == "min"])
    if type.base == "bool":
        return nest, Literal("true" if operator in ("&&", "&") else "false")
    digit = Literal(str(int(operator == "*")) + {"float": ".0f", "double": ".0"}.get(type.scalar or "", ""))
    return nest, Unary("~", nest.cast(type, digit)) if operator == "&" else digit


def is_identity(operator: Operator, value: Expr | None) -> bool:
    """Of a sum, a product or an exclusive or."""
    if not isinstance(value, Literal):
        return False
    whole, _, fraction = value.text.lower().rstrip("ful").partition(".")
    return whole.lstrip("0") == "1" * (operator == "*") and not fraction.strip("0")


def accumulated(operator: Operator, type: Type, target: Expr, term: Expr) -> Stmt:
    """`target += term` and its like."""
    if operator in ("min", "max") and type.is_float:
        return Do(Assign("=", target, Call(Name(f"f{operator}{'f' * (type.scalar == 'float')}"), (target, term))))
    if operator in ("min", "max"):
        return Do(Assign("=", target, joined(operator, target, term)))
    # `&&` would skip a term that is a shuffle.
    return Do(Assign(f"{operator[0]}=", target, term))


def combined(nest: Nest, reduction: Reduction, group: Group) -> tuple[Nest, Body]:
    """Statements after which the target, and any companions, hold the group's result in each of its threads."""
    if reduction.companions:
        nest, helper = _arg_helper(nest, reduction, group)
        return nest, (Do(Call(helper, (reduction.target, *(name for name, _ in reduction.companions)))),)
    nest, helper = combiner(nest, reduction.operator, reduction.type, group)
    if reduction.extent is None:
        return nest, (Do(Assign("=", reduction.target, Call(helper, (reduction.target,)))),)
    slot = nest.fresh("slot")
    text = f"for (int {slot} = 0; {slot} < $extent; ++{slot}) $item = $helper($item);"
    return nest, code(text, extent=reduction.extent, item=Index(reduction.target, Name(slot)), helper=helper)


def combiner(nest: Nest, operator: Operator, type: Type, group: Group) -> tuple[Nest, Name]:
    """A helper that takes a thread's value and returns the group's."""
    template, (kind,) = helper_types([type])
    word = WORDS.get(operator, operator)
    nest, mask = mask_of(nest, group)
    step = step_text(operator, type, "value", f"__shfl_xor_sync({mask}, value, offset)")
    nest, in_warp = nest.with_definition(
        _name("warp", word, type),
        f"// Every lane gets the {word} over {_lanes_in_words(group)}.\n{template}"
        f"{INLINE} {kind} $name({kind} value) {{\n"
        f"    {_halving(group)} {{\n        {step}\n    }}\n    return value;\n}}",
    )
    if not group.spans_warps:
        return nest, in_warp
    neutral = identity(nest, operator, Type(kind)) if operator in ("+", "*", "^") else None
    return nest.with_definition(
        _name("block", word, type),
        f"// Every thread gets the {word} over {_threads_in_words(group)}.\n{template}"
        f"{INLINE} {kind} $name({kind} value) {{\n"
        f"    __shared__ {kind} partial[{WARP}];\n"
        f"    value = {in_warp.text}(value);\n"
        + f"    if (blockDim.x <= {WARP}) return value;\n"
        * group.is_row
        + f"    const unsigned lane = threadIdx.x % {WARP};\n"
        f"    if (lane == 0) partial[threadIdx.x / {WARP}] = value;\n"
        "    __syncthreads();\n"
        f"    value = lane < blockDim.x / {WARP} ? partial[lane] : {text_of(neutral[1]) if neutral else 'value'};\n"
        "    __syncthreads();  // The next call writes partial again.\n"
        f"    return {in_warp.text}(value);\n}}",
    )


def mask_of(nest: Nest, group: Group) -> tuple[Nest, str]:
    """The text of the mask for the group's shuffles."""
    if not group.diverges:
        return nest, FULL_MASK
    nest, helper = nest.with_definition("row mask", _MASK_OF_ROW)
    return nest, f"{helper.text}()"


def helper_types(types: Sequence[Type]) -> tuple[str, list[str]]:
    """A helper's `template` line, and its name for each type. Aliases and type parameters are left to deduction."""
    kinds = [each.base if each.scalar else f"T{at or ''}" for at, each in enumerate(types)]
    generic = [f"typename {kind}" for kind, each in zip(kinds, types, strict=True) if not each.scalar]
    return f"template <{', '.join(generic)}>\n" * bool(generic), kinds


def step_text(operator: Operator, type: Type, target: str, term: str) -> str:
    statement = accumulated(operator, type, Name(target), Name(term))
    assert isinstance(statement, Do)
    return f"{text_of(statement.expr)};"


def width_in_warp(group: Group) -> str:
    if not group.is_row:
        return str(WARP)
    return f"min({BLOCK_SIZE[0].text}, {WARP}u)" if group.spans_warps else BLOCK_SIZE[0].text


def _arg_helper(nest: Nest, reduction: Reduction, group: Group) -> tuple[Nest, Name]:
    template, kinds = helper_types([reduction.type, *(type for _, type in reduction.companions)])
    parts = ["value", "index", *(f"extra{at}" for at in range(1, len(reduction.companions)))]
    others = [nest.style.variable(f"other {each}") for each in parts]
    typed = list(zip(kinds, parts, others, strict=True))
    head = f"{template}{INLINE} void $name({', '.join(f'{kind}& {part}' for kind, part, _ in typed)}) {{\n"
    better, earlier = "<>"[reduction.operator == "max"], "<>"[reduction.keeps_last]
    what = f"the {'last' if reduction.keeps_last else 'first'} {reduction.operator}imum"
    nest, mask = mask_of(nest, group)
    nest, in_warp = nest.with_definition(
        f"warp arg{reduction.operator}",
        f"// Every lane gets {what} over {_lanes_in_words(group)}, and its index.\n{head}    {_halving(group)} {{\n"
        + "".join(f"        const {k} {other} = __shfl_xor_sync({mask}, {part}, offset);\n" for k, part, other in typed)
        + f"        if ({others[0]} {better} value || ({others[0]} == value && {others[1]} {earlier} index)) {{\n"
        + "".join(f"            {part} = {other};\n" for _, part, other in typed)
        + "        }\n    }\n}",
    )
    if not group.spans_warps:
        return nest, in_warp
    call = f"    {in_warp.text}({', '.join(parts)});\n"
    arrays = [(kind, part, nest.style.variable(f"warp {part}")) for kind, part, _ in typed]
    return nest.with_definition(
        f"block arg{reduction.operator}",
        f"// Every thread gets {what} and its index over {_threads_in_words(group)}.\n{head}"
        + "".join(f"    __shared__ {kind} {array}[{WARP}];\n" for kind, _, array in arrays)
        + call
        + f"    if (blockDim.x <= {WARP}) return;\n" * group.is_row
        + f"    const unsigned lane = threadIdx.x % {WARP};\n    if (lane == 0) {{\n"
        + "".join(f"        {array}[threadIdx.x / {WARP}] = {part};\n" for _, part, array in arrays)
        + f"    }}\n    __syncthreads();\n    if (lane < blockDim.x / {WARP}) {{\n"
        + "".join(f"        {part} = {array}[lane];\n" for _, part, array in arrays)
        + f"    }}\n    __syncthreads();  // The next call writes the arrays again.\n{call}}}",
    )


def _halving(group: Group) -> str:
    first = f"{width_in_warp(group)} / 2" if group.is_row else WARP // 2
    return f"for (int offset = {first}; offset > 0; offset /= 2)"


def _name(reach: str, word: str, type: Type) -> str:
    return f"{reach} {word}" if type.scalar in ("float", None) else f"{reach} {word} {type.scalar}"


def _lanes_in_words(group: Group) -> str:
    return "the lanes of its warp that share its row" if group.is_row else "its warp"


def _threads_in_words(group: Group) -> str:
    return "its row. A row that is wider than a warp has the block to itself" if group.is_row else "the block"
