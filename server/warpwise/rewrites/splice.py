"""Shows a kernel and its launch to the model, and puts the model's answer into the file."""

from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from warpwise.domain.errors import InputError
from warpwise.ir.library import MATH_FUNCTIONS
from warpwise.model.answer import LaunchFormula, ModelRewrite
from warpwise.rewrites.aliasing import RESTRICT, overlap_conditions
from warpwise.rewrites.answers import Answer, read_answer
from warpwise.rewrites.dimensions import AXES, read_dimensions
from warpwise.rewrites.editing import Edit, applied, insertion
from warpwise.rewrites.host_formula import Host, as_parameter
from warpwise.rewrites.launches import Shape, Site, callers_of, editable_sites, read_site, reshaped
from warpwise.rewrites.leftovers import without_leftovers
from warpwise.rewrites.phrases import CASTS, free_names, substituted, words
from warpwise.rewrites.placement import placed
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.rewrites.variables import Code, code_of
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import node_text, parse_expression, walk
from warpwise.source.tokens import spell, tokenize
from warpwise.workload.c_types import SCALARS, VECTORS

_LANGUAGE = frozenset({
    *SCALARS, *VECTORS, *CASTS, *MATH_FUNCTIONS, "ceilf", "sizeof", "min", "max", "std", "const", "true", "false",
})  # fmt: skip


def launch_formula(subject: Subject) -> LaunchFormula | None:
    """Of the first launch. An extent that the kernel's parameters do not decide is the first size's number."""
    workload, launch = next(subject.launches(), (None, None))
    if workload is None or launch is None:
        return None
    code = code_of(subject.source)
    site = read_site(code, workload.site) if workload.site else None
    said = _said(code, subject.kernel, site) if site else [None] * 7
    numbers = (*launch.grid, *launch.block, launch.shared_bytes)
    gx, gy, gz, bx, by, bz, shared = (text or str(number) for text, number in zip(said, numbers, strict=True))
    return LaunchFormula((gx, gy, gz), (bx, by, bz), shared)


def kernel_text(subject: Subject) -> str:
    """The kernel, after the macros, constants and helpers of its file that it or its launch formula uses."""
    kernel, formula = subject.kernel, launch_formula(subject)
    code = code_of(next(each for each in (subject.source, *subject.source.headers) if each.path == kernel.path))
    tokens = [token for token in code.tokens_in(kernel.span) if not _is_local(code, token.text, token.start)]
    parameters = {each.name for each in kernel.parameters}
    tokens += [t for text in (_texts(formula) if formula else ()) for t in tokenize(text) if t.text not in parameters]
    macros = code.source.macros_at(len(code.source.data))
    spans = set()
    for each in code.reach(tokens):
        macro = macros.get(each.name) if each.kind == "macro" else None
        is_in_force = macro is None or (macro.name.path, macro.name.start) == (kernel.path, each.tokens[2].start)
        if each.home is code and is_in_force and not kernel.span[0] <= each.span[0] < kernel.span[1]:
            spans.add(each.span)
    return "\n".join(code.text(span) for span in (*sorted(spans), kernel.span)).replace("\r\n", "\n")


def require_replaceable(subject: Subject) -> None:
    """Raises InputError if no answer at all could take the kernel's place."""
    kernel = subject.kernel
    if kernel.path != subject.source.path:
        raise InputError(f"{kernel.name} is defined in another file", kernel.path, kernel.line)
    callers = callers_of(subject)
    if callers is None or any(code.source.path != kernel.path for code, _ in callers):
        raise InputError(f"{kernel.name} may be launched in ways that cannot be checked", kernel.path, kernel.line)


def apply_model_rewrite(subject: Subject, answer: ModelRewrite) -> Rewrite:
    """Raises InputError for an answer that cannot take the kernel's place."""
    code, kernel = code_of(subject.source), subject.kernel
    require_replaceable(subject)
    read = read_answer(code, kernel, answer.definition)
    new = [substituted(text, read.renamed) for text in _texts(answer)]
    old = launch_formula(subject)
    is_kept = [old is not None and words(text) == words(_texts(old)[index]) for index, text in enumerate(new)]
    edits = placed(code, kernel, read)
    if not all(is_kept):
        edits += _launch_edits(code, kernel, read, new, is_kept)
    text = _with_freed_names(subject, without_leftovers(code, applied(code, edits)), read.renamed)
    summary = f"Rewrote {kernel.name}" + ("." if all(is_kept) else " and its launch.")
    return Rewrite(text, summary, tuple(_restrict_conditions(subject, read.kernel)), changes_launch=not all(is_kept))


def _texts(formula: LaunchFormula | ModelRewrite) -> tuple[str, ...]:
    return (*formula.grid, *formula.block, formula.shared_bytes)


def _is_local(code: Code, name: str, at: int) -> bool:
    variable = code.variable(name, at)
    return variable is not None and not variable.is_global


def _written(code: Code, site: Site) -> tuple[str, ...]:
    shared = site.launch.shared_bytes
    return (*site.shape.plain_grid, *site.shape.block, code.text(shared.byte_range) if shared else "0")


def _passed(code: Code, kernel: Kernel, site: Site) -> dict[str, str]:
    given = zip(kernel.template_parameters, site.launch.template_arguments, strict=False)
    arguments = zip(kernel.parameters, site.launch.arguments, strict=False)
    return {each.name: text for each, text in given} | {each.name: code.text(n.byte_range) for each, n in arguments}


def _said(code: Code, kernel: Kernel, site: Site) -> list[str | None]:
    passed = _passed(code, kernel, site)
    names = {" ".join(words(text)): name for name, text in reversed(passed.items()) if name and free_names(text)}
    return [_over_parameters(code, site, names, text, site.at) for text in _written(code, site)]


def _over_parameters(code: Code, site: Site, names: Mapping[str, str], text: str, at: int) -> str | None:
    """With parameters in place of the launch's arguments, and the host's other locals spelled out."""
    text = spell(tokenize(text))
    if not code.is_stable(text, at, site.at):
        return None
    root = parse_expression(text)
    values: dict[str, str] = {}
    pieces, position = [], root.start_byte
    for node in walk(root):
        if node.start_byte < position:
            continue
        value = names.get(" ".join(words(node_text(node))))
        base = node.children[0] if node.type == "field_expression" else node
        if value is None and base.type == "identifier" and not _is_shared_name(code, node_text(base), at, names):
            value = _spelled_out(code, site, names, node, at)
            if value is None:
                return None
        if value is not None:
            values[f"${len(values)}"] = value
            pieces += [node_text(root)[position - root.start_byte : node.start_byte - root.start_byte]]
            pieces += [f"${len(values) - 1}"]
            position = node.end_byte
    return substituted("".join(pieces) + node_text(root)[position - root.start_byte :], values)


def _is_shared_name(code: Code, name: str, at: int, names: Mapping[str, str]) -> bool:
    """Whether it means the same to the kernel as to the launch."""
    variable = code.variable(name, at)
    if variable and not (variable.is_global and variable.qualifiers & {"const", "constexpr"}):
        return False
    is_known = name in _LANGUAGE or bool(code.definitions(name)) or name in code.source.macros_at(at)
    return is_known and name not in names.values()


def _spelled_out(code: Code, site: Site, names: Mapping[str, str], node: Node, at: int) -> str | None:
    name, _, member = node_text(node).replace(" ", "").partition(".")
    variable = code.variable(name, at)
    if variable is None or variable.is_global:
        return None
    if member:
        dimensions = read_dimensions(code, variable, at)
        if dimensions is None or member not in AXES:
            return None
        span = dimensions.spans[AXES.index(member)]
        return _over_parameters(code, site, names, code.text(span), span[0]) if span else "1"
    definition = code.definition(variable, at)
    if definition is None or code.has_effects(code.text(definition[0]), at) or variable.type in ("float", "double"):
        return None
    return _over_parameters(code, site, names, code.text(definition[0]), definition[1])


def _launch_edits(code: Code, kernel: Kernel, read: Answer, new: Sequence[str], is_kept: Sequence[bool]) -> list[Edit]:
    sites = editable_sites(code, kernel)
    if not sites:
        raise InputError(f"the answer changes the launch, and not every launch of {kernel.name} can be edited")
    shapes, edits = {}, []
    for site, host in zip(sites, _hosts(code, kernel, read), strict=True):
        said, written = _said(code, kernel, site), _written(code, site)
        parameters = {each.name for each in kernel.parameters}
        texts = []
        for index, text in enumerate(new):
            is_same = words(said[index] or "") == words(text) or (is_kept[index] and said[index] is None)
            if not is_same and said[index] is None and index < len(AXES) and parameters.isdisjoint(free_names(text)):
                raise InputError("the answer fixes a grid that the host works out at run time")
            texts.append(written[index] if is_same else host.expression(text, _arguments(code, kernel, site, text)))
        shapes[site] = site.shape if texts[:6] == list(written[:6]) else Shape(tuple(texts[:3]), tuple(texts[3:6]))
        if texts[6] != written[6]:
            shared, block = site.launch.shared_bytes, site.launch.block
            edits.append(Edit(shared.byte_range, texts[6]) if shared else insertion(block.end_byte, f", {texts[6]}"))
    return [*reshaped(code, kernel, shapes), *edits]


def _hosts(code: Code, kernel: Kernel, read: Answer) -> list[Host]:
    """One for each launch."""
    source = code.source.with_text(applied(code, placed(code, kernel, read)))
    index = code.source.kernels.index(kernel)
    launches = source.written_launches_of(source.kernels[index]) if index < len(source.kernels) else ()
    if len(launches) != len(code.source.written_launches_of(kernel)):
        raise InputError(f"the answer's definitions hide a launch of {kernel.name}")
    return [Host(code_of(source), launch.node.start_byte, read.added) for launch in launches]


def _arguments(code: Code, kernel: Kernel, site: Site, text: str) -> dict[str, str]:
    """What the call passes for the parameters that the text names."""
    arguments = {}
    for name, argument in _passed(code, kernel, site).items():
        if name not in free_names(text):
            continue
        if code.has_effects(argument, site.at):
            raise InputError(f"the launch's argument '{argument}' cannot be evaluated twice", code.source.path)
        parameter = code.variable(name, kernel.body.start_byte)
        arguments[name] = as_parameter(code, parameter, argument, site.at) if parameter else argument
    return arguments


def _with_freed_names(subject: Subject, text: str, renamed: Mapping[str, str]) -> str:
    """A definition that was renamed to spare the old one takes its own name back if the old one has gone."""
    code = code_of(subject.source.with_text(text))
    present = {token.text for home in (code, *code.headers) for token in home.tokens}
    present |= set(subject.source.macros_at(0))
    freed = {new: old for old, new in renamed.items() if old not in present}
    return applied(code, (Edit((t.start, t.end), freed[t.text]) for t in code.tokens if t.text in freed))


def _restrict_conditions(subject: Subject, new: Kernel) -> Iterator[str]:
    """`__restrict__` promises that nothing written is reached through two pointers."""
    pointers = {each.name: set(words(each.type_text)) for each in new.parameters if "*" in each.type_text}
    restricted = {name for name, marks in pointers.items() if marks & RESTRICT}
    for name in (name for name, marks in pointers.items() if "const" not in marks):
        conditions = overlap_conditions(subject, name, pointers if name in restricted else restricted)
        if conditions is None:
            raise InputError(f"the answer adds __restrict__, but a launch passes {name} twice")
        yield from conditions
