"""From a kernel in its files to its `Nest`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from warpwise.domain.launch import Buffer, Launch, Scalar
from warpwise.ir import nest as ir
from warpwise.ir.effects import Effects
from warpwise.ir.nodes import BLOCK_SIZE, GRID_SIZE, Cast, Declare, Expr, Function, Name, as_expr
from warpwise.ir.normalising import normalised
from warpwise.ir.scope import Scope
from warpwise.ir.style import style_of
from warpwise.ir.tree import names, walk
from warpwise.ir.types import DOUBLE, FLOAT, Type, read_type
from warpwise.rewrites.editing import indent_step
from warpwise.rewrites.launches import callers_of, editable_sites, stem_of
from warpwise.rewrites.leftovers import is_header
from warpwise.rewrites.outline import Definition, Span
from warpwise.rewrites.phrases import split_arguments, words
from warpwise.rewrites.placement import launch_bounds
from warpwise.rewrites.rewrite import Subject
from warpwise.rewrites.site_formulas import EXTENTS, SiteFormulas
from warpwise.rewrites.variables import Code, code_of
from warpwise.rewrites.vocabulary import Vocabulary
from warpwise.source.kernels import Kernel
from warpwise.source.syntax import enclosing
from warpwise.source.tokens import spell, text_at, tokenize

FIXED_BOUNDS = (Name("$bounds"),)
"""For launch bounds that a macro or a prototype gives, and for a limit on registers, which rules them out."""
_FIXING_THE_SHAPE = frozenset({"__cluster_dims__", "__block_size__"})
_BRANCH_ENDS = ("else", "elif", "endif")


@dataclass(frozen=True)
class Lifted:
    subject: Subject
    nest: ir.Nest
    home: Code
    """The file that defines the kernel."""
    sites: Sequence[SiteFormulas]


@lru_cache(maxsize=8)
def lift(subject: Subject) -> Lifted:
    """Raises UnsupportedError for a kernel that cannot be read."""
    kernel = subject.kernel
    home = code_of(next(each for each in (subject.source, *subject.source.headers) if each.path == kernel.path))
    vocabulary = Vocabulary([each.name for each in kernel.template_parameters if each.is_type])
    reached = home.reach(home.tokens_in(kernel.span))
    vocabulary.learn(home, reached)
    helpers = tuple(vocabulary.helpers)
    function = vocabulary.function(home, kernel.node)
    bounds = _bounds(home, kernel, vocabulary)
    has_fixed_shape = any(each & _FIXING_THE_SHAPE for each in _heads(home, kernel))
    sites = [] if has_fixed_shape else _sites(subject, vocabulary)
    launches = [launch for _, launch in subject.launches()]
    instances = _instances(kernel, launches)
    whole = {name: types[0] for name, types in instances.items() if len(types) == 1 and types[0].is_integer}
    private = home.private_to(kernel.span)
    macros = frozenset(home.source.macros_at(kernel.span[1]))
    context = ir.Context(
        style=style_of(home.tokens_in(kernel.span), home.tokens, indent_step(home, kernel.body)),
        constants=vocabulary.constants | _agreed_arguments(sites),
        tunable=frozenset(name for name in vocabulary.constants if _is_tunable(name, home, kernel, private, sites)),
        formulas=vocabulary.formulas,
        aliases=vocabulary.aliases | whole,
        instances=instances,
        globals=vocabulary.globals,
        reached=_words_reached(home, reached),
        taken=frozenset({*home.defined_names, *macros, *(each.name for each in kernel.template_parameters)}),
        words=frozenset(token.text for code in (home, *(each.code for each in sites)) for token in code.tokens),
        sites=tuple(each.meanings for each in sites),
        samples=tuple(_sample(kernel, each) for each in launches),
        editable=frozenset(each.name for each in private if each.kind == "function" and _is_private_helper(each, home)),
        is_template=bool(kernel.template_parameters),
        prefix=stem_of(kernel) if is_header(home) else "",
        stem=stem_of(kernel),
        macros=macros,
        spellings=_spellings(function, vocabulary),
        unseen=frozenset(name for name in vocabulary.constants if not _is_seen(name, home, kernel)),
        written={each.name: each.text for each in _device_definitions_before(home, kernel)},
    )
    bare = ir.Nest(function, helpers, context=context, bounds=bounds)

    def plain(each: Function) -> Function:
        return normalised(each, Effects(each, bare.functions, context.globals))

    nest = replace(bare, kernel=plain(function), helpers=tuple(map(plain, helpers)), launch=_launch(sites, bare))
    return Lifted(subject, nest, home, sites)


def value_span(name: str, home: Code, at: int) -> Span | None:
    """Where the kernel's file gives a macro or a constant a plain number."""
    macro, variable = home.source.macros_at(at).get(name), home.variable(name, at)
    span = home.initialiser(variable) if variable and variable.is_global else None
    if macro:
        is_own = macro.name.path == home.source.path and macro.body
        span = (macro.body[0].start, macro.body[-1].end) if is_own else None
    return span if span and home.text(span).isdigit() else None


def _sites(subject: Subject, vocabulary: Vocabulary) -> list[SiteFormulas]:
    """Empty unless all can be edited."""
    found = [(code, kernel, editable_sites(code, kernel)) for code, kernel in callers_of(subject) or ()]
    if not all(sites for _, _, sites in found):
        return []
    return [SiteFormulas(code, kernel, site, vocabulary) for code, kernel, sites in found for site in sites]


def _launch(sites: Sequence[SiteFormulas], bare: ir.Nest) -> ir.Launch:
    def agreed(at: int) -> Expr:
        said = [each.over_parameters(each.extents[at], bare) for each in sites]
        return said[0] if len(set(said)) == 1 and said[0] else Name(EXTENTS[at])

    def for_kernel(extent: Expr) -> Expr:
        """A block's extent may go into the kernel, which cannot name what is defined after it."""
        value = Scope(bare).constant(extent) if names(extent) & bare.context.unseen else None
        return extent if value is None else as_expr(value)

    gx, gy, gz, bx, by, bz, shared_bytes = map(agreed, range(len(EXTENTS)))
    bx, by, bz = map(for_kernel, (bx, by, bz))
    return ir.Launch((gx, gy, gz), (bx, by, bz), shared_bytes)


def _spellings(kernel: Function, vocabulary: Vocabulary) -> dict[str, str]:
    bases = {each.type.base for each in walk(kernel) if isinstance(each, Declare | Cast)}
    found = {}
    for type in (FLOAT, DOUBLE):
        used = [each for each in bases if vocabulary.aliases.get(each, Type(each)) == type]
        if len(used) == 1 and used != [type.base]:
            found[type.base] = used[0]
    return found


def _is_seen(name: str, home: Code, kernel: Kernel) -> bool:
    at = kernel.span[0]
    definitions = (each for each in home.definitions(name) if each.kind != "macro")
    return name in home.source.macros_at(at) or any(each.home is not home or each.span[1] <= at for each in definitions)


def _device_definitions_before(home: Code, kernel: Kernel) -> Iterator[Definition]:
    """Those in the kernel's own namespace, that no build leaves out while it keeps the kernel."""
    branch_ends = (line[0].start for line in home.lines if line[0].text == "#" and text_at(line, 1) in _BRANCH_ENDS)
    first = max((at for at in branch_ends if at < kernel.span[0]), default=0)
    namespace = enclosing(kernel.node, "namespace_definition")
    for each in home.own_definitions:
        is_before = first <= each.span[0] and each.span[1] <= kernel.span[0]
        is_for_device = each.kind == "type" or (each.kind == "function" and "__device__" in each.text)
        if is_before and is_for_device and each.node and enclosing(each.node, "namespace_definition") == namespace:
            yield each


def _agreed_arguments(sites: Sequence[SiteFormulas]) -> dict[str, Expr]:
    first = sites[0].template_arguments if sites else {}
    same = {name: value for name, value in first.items() if all(s.template_arguments.get(name) == value for s in sites)}
    return {name: value for name, value in same.items() if not any(n == name or "$" in n for n in names(value))}


def _heads(home: Code, kernel: Kernel) -> list[set[str]]:
    """The words before the kernel's body, and then those of each prototype."""
    prototypes = (each for each in home.definitions(kernel.name) if each.kind == "prototype")
    places = [(home, (kernel.span[0], kernel.body.start_byte)), *((each.home, each.span) for each in prototypes)]
    return [set(words(code.source.expand(code.text(span), span[0]))) for code, span in places]


def _bounds(home: Code, kernel: Kernel, vocabulary: Vocabulary) -> tuple[Expr, ...]:
    own, *others = _heads(home, kernel)
    span = launch_bounds(home, kernel)
    if span and not any("__launch_bounds__" in each for each in others):
        reader = vocabulary.reader(home, span[0])
        return tuple(reader.read(spell(each)) for each in split_arguments(home.tokens_in(span)[2:-1]))
    return FIXED_BOUNDS if own.union(*others) & {"__launch_bounds__", "__maxnreg__"} else ()


def _template_texts(kernel: Kernel, launch: Launch) -> Iterator[tuple[str, bool, str]]:
    given = split_arguments(tokenize(launch.kernel.partition("<")[2][:-1]))
    return (
        (each.name, each.is_type, spell(text)) for each, text in zip(kernel.template_parameters, given, strict=False)
    )


def _instances(kernel: Kernel, launches: Sequence[Launch]) -> dict[str, tuple[Type, ...]]:
    found: dict[str, dict[Type, None]] = {}
    for name, is_type, text in (each for launch in launches for each in _template_texts(kernel, launch)):
        if is_type:
            found.setdefault(name, {})[read_type(text)] = None
    return {name: tuple(types) for name, types in found.items()}


def _sample(kernel: Kernel, launch: Launch) -> ir.Sample:
    passed = [(each.name, given) for each, given in zip(kernel.parameters, launch.arguments, strict=False)]
    values = {name: given.value for name, given in passed if isinstance(given, Scalar)}
    values |= {name: int(text) for name, _, text in _template_texts(kernel, launch) if text.isdigit()}
    values |= {
        name.text: each for name, each in zip((*GRID_SIZE, *BLOCK_SIZE), (*launch.grid, *launch.block), strict=True)
    }
    return ir.Sample(values, {name: given.count for name, given in passed if isinstance(given, Buffer) and given.count})


def _words_reached(home: Code, reached: Sequence[Definition]) -> dict[str, frozenset[str]]:
    return {
        name: frozenset(home.words_reached([token for each in home.definitions(name) for token in each.tokens]))
        for name in {each.name for each in reached}
    }


def _is_private_helper(definition: Definition, home: Code) -> bool:
    """A function that the host can call too may have callers in other files."""
    words = home.source.expand(definition.text, definition.span[0]).split()
    return not is_header(home) and len(home.definitions(definition.name)) == 1 and "__device__" in words


def _is_tunable(
    name: str, home: Code, kernel: Kernel, private: Sequence[Definition], sites: Sequence[SiteFormulas]
) -> bool:
    if not sites or is_header(home) or value_span(name, home, kernel.span[0]) is None:
        return False
    if any(each.code.source.path != kernel.path for each in sites) or len(home.definitions(name)) != 1:
        return False
    shapes = [span for each in sites for span in each.shape_spans]
    spans = [
        kernel.span,
        home.definitions(name)[0].span,
        *shapes,
        *(each.span for each in private if each.kind == "function"),
    ]
    variables = [variable for each in sites for variable in each.shape_variables]
    is_shared = any(not any(start <= at < end for start, end in shapes) for each in variables for at in home.uses(each))
    return not (is_shared or home.is_used_outside(name, spans))
