"""One literal such as `0.5`, or a call such as `pow(x, 2)`, drags a whole float expression into double precision.
Most GPUs run that at a small fraction of the speed, and the result is rounded to float anyway.

This gives such literals an `f`, casts named constants or mends their definitions, and uses the float forms of the
math functions, in the kernel and in the helpers that only it reaches. Small whole powers become products. A second,
bolder proposal also makes `double` locals `float`; long sums then gather more rounding error. Results change in the
last bits. It leaves alone kernels on double buffers, arithmetic that ends in an integer, and constants that a float
cannot hold.

Before:

```cuda
__global__ void falloff(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = exp(-0.5 * pow(x[i], 2));
}

void launch(const float* x, float* y, int n) {
    falloff<<<(n + 255) / 256, 256>>>(x, y, n);
}
```

After:

```cuda
__global__ void falloff(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = expf(-0.5f * (x[i] * x[i]));
}

void launch(const float* x, float* y, int n) {
    falloff<<<(n + 255) / 256, 256>>>(x, y, n);
}
```
"""

from collections.abc import Iterator, Sequence

from tree_sitter import Node

from warpwise.rewrites.editing import Edit, applied, insertion
from warpwise.rewrites.launches import has_other_uses
from warpwise.rewrites.leftovers import is_header
from warpwise.rewrites.narrowing import fits_float, formulas, narrowed
from warpwise.rewrites.phrases import free_names, words
from warpwise.rewrites.precision import ALIASES, Precision, literal_kind
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.rewrites.threads import kernel_words
from warpwise.rewrites.variables import Code, code_of
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import descendants, enclosing, node_text
from warpwise.source.tokens import text_at

_NARROW_DATA = ("float", "half", "bfloat16")


def propose(subject: Subject) -> Iterator[Rewrite]:
    code, kernel = code_of(subject.source), subject.kernel
    precision = Precision(code, _float_types(subject))
    if not _has_float_data(subject, precision):
        return
    if edits := _constants_and_calls(precision, kernel):
        yield Rewrite(applied(code, edits), "Used float constants and functions in float arithmetic.")
    if edits := _declarations(precision, kernel):
        source = subject.source.with_text(applied(code, edits))
        precision = Precision(code_of(source), precision.float_types)
        edits = _constants_and_calls(precision, source.kernels[subject.source.kernels.index(kernel)])
        yield Rewrite(applied(precision.code, edits), "Made the double locals, constants and functions float.")


def _float_types(subject: Subject) -> frozenset[str]:
    """The type parameters that are `float` in every instance. None are if there may be instances that we miss."""
    code, kernel = code_of(subject.source), subject.kernel
    if not kernel.template_parameters or is_header(code) or has_other_uses(code, kernel):
        return frozenset()
    launches = [launch for workload, launch in subject.launches() if workload.site]
    instances = [launch.kernel.partition("<")[2].removesuffix(">").split(", ") for launch in launches]
    return frozenset(
        parameter.name
        for position, parameter in enumerate(kernel.template_parameters)
        if instances and all(each[position : position + 1] == ["float"] for each in instances)
    )


def _has_float_data(subject: Subject, precision: Precision) -> bool:
    code, kernel = precision.code, subject.kernel
    pointers = [each.type_text for each in kernel.parameters if {"*", "["} & set(words(each.type_text))]
    types = {buffer.type for _, launch in subject.launches() for buffer in launch.buffers.values()}
    names = {name for text in pointers for name in free_names(text)}
    kinds = {precision.of_type(name, kernel.span[0]) for name in names}
    if "double" in {*types, *kinds} or any(_may_be_double(code, name) for name in names):
        return False
    return "float" in kernel_words(code, kernel) | kinds or not types.isdisjoint(_NARROW_DATA)


def _may_be_double(code: Code, type: str) -> bool:
    """Whether another build defines it so."""
    lines = ({token.text for token in line} for home in (code, *code.headers) for line in home.lines)
    is_named = bool(code.definitions(type))
    return is_named and any({"double", type} <= line and line & {"typedef", "using", "define"} for line in lines)


def _functions(code: Code, kernel: Kernel) -> list[Node]:
    """The kernel, and the helpers that are its alone."""
    helpers = [] if is_header(code) else [each.node for each in code.private_to(kernel.span) if each.kind == "function"]
    return [kernel.node, *(each for each in helpers if each and not each.has_error)]


def _constants_and_calls(precision: Precision, kernel: Kernel) -> list[Edit]:
    edits: list[Edit] = []
    constants: list[Node] = []
    for function in _functions(precision.code, kernel):
        for formula in formulas(precision, function):
            if found := narrowed(precision, formula):
                edits += found[0]
                constants += found[1]
    for name in dict.fromkeys(map(node_text, constants)):
        edits += _constant_edits(precision.code, name, [each for each in constants if node_text(each) == name])
    replaced = [edit.span for edit in edits if edit.span[0] < edit.span[1]]
    return [edit for edit in edits if not any(start < edit.span[0] < end for start, end in replaced)]


def _constant_edits(code: Code, name: str, uses: Sequence[Node]) -> list[Edit]:
    definitions = code.definitions(name)
    if len(definitions) == 1 and definitions[0].home is code and not is_header(code):
        definition = definitions[0]
        value = [token for token in definition.tokens[3:] if token.text not in ("(", ")", "-")]
        is_private = not code.is_used_outside(name, [definition.span, *(each.byte_range for each in uses)])
        is_default = any(code.is_default_guard(index) for index in code.mentions(name))
        is_literal = definition.kind == "macro" and len(value) == 1 and value[0].kind == "number"
        if is_private and is_literal and not is_default and literal_kind(value[0].text) == "double":
            return [insertion(value[0].end, "f")]
    return [insertion(each.start_byte, "(float)") for each in uses]


def _declarations(precision: Precision, kernel: Kernel) -> list[Edit]:
    """Makes every `double` inside the functions a `float`, unless something depends on its size or its range."""
    code, functions = precision.code, _functions(precision.code, kernel)
    if any(_needs_doubles(precision, each) for each in functions) or _takes_doubles_apart(code, kernel):
        return []
    types = [
        node
        for function in (kernel.body, *functions[1:])
        for node in descendants(function, "primitive_type", "type_identifier")
        if precision.of_type(node_text(node), node.start_byte) == "double"
    ]
    if any(enclosing(each, "sizeof_expression") or _is_dynamic_shared(each) for each in types):
        return []
    edits = []
    for name in dict.fromkeys(map(node_text, types)):
        uses = [each.byte_range for each in types if node_text(each) == name]
        aliases = [each for each in code.definitions(name) if each.node and each.node.type in ALIASES]
        if len(aliases) == 1 and not is_header(code) and not code.is_used_outside(name, [aliases[0].span, *uses]):
            uses = [(token.start, token.end) for token in aliases[0].tokens if token.text == "double"] or uses
        edits += [Edit(span, "float") for span in uses]
    return edits


def _is_dynamic_shared(type: Node) -> bool:
    return "extern" in words(node_text(type.parent or type))


def _needs_doubles(precision: Precision, function: Node) -> bool:
    literals = descendants(function, "number_literal")
    return not all(fits_float(node_text(each)) for each in literals) or any(
        formula.target == "integer" and precision.of(operand, operand.start_byte) == "double"
        for formula in formulas(precision, function)
        if precision.of(formula.root, formula.root.start_byte) != "integer"
        for operand in formula.operands
    )


def _takes_doubles_apart(code: Code, kernel: Kernel) -> bool:
    """Through their bits, their limits, a vector type or an address."""
    tokens = code.tokens_in(kernel.span)
    for part in (tokens, *(each.tokens for each in code.reach(tokens))):
        for index, token in enumerate(part):
            is_special = token.kind == "name" and token.text != "double" and "double" in token.text
            is_pointer = token.text == "double" and text_at(part, index + 1) in ("*", "&")
            if is_special or is_pointer or token.text.startswith("DBL_") or token.text == "reinterpret_cast":
                return True
    return False
