"""The types and constants that another build of the file may define otherwise. Only this build is verified."""

from collections.abc import Iterable, Iterator

from warpwise.rewrites.lifting import Lifted
from warpwise.rewrites.outline import Definition
from warpwise.rewrites.phrases import listed
from warpwise.source.tokens import text_at


def build_conditions(lifted: Lifted) -> tuple[str, ...]:
    context, home = lifted.nest.context, lifted.home
    reached = home.reach(home.tokens_in(lifted.subject.kernel.span))
    for site in lifted.sites:
        reached += site.code.reach([token for span in site.shape_spans for token in site.code.tokens_in(span)])
    types = [each for each in reached if each.name in context.aliases]
    constants = [each for each in reached if each.name in context.constants]
    names = sorted({*_with_alternatives([*types, *constants]), *(each.name for each in types if _is_default(each))})
    verb = "are" if len(names) > 1 else "is"
    return (f"{listed(names)} {verb} defined as in this build; no other was checked",) if names else ()


def _with_alternatives(definitions: Iterable[Definition]) -> Iterator[str]:
    """The names of those inside an `#if` of which another branch has the name too."""
    for each in definitions:
        places = [each.home.tokens[index].start for index in each.home.mentions(each.name)]
        for starts in _branches(each):
            own = sum(start < each.span[0] for start in starts)
            inside = (at for at in places if starts[0] < at < starts[-1])
            if any(sum(start < at for start in starts) != own for at in inside):
                yield each.name


def _branches(definition: Definition) -> Iterator[list[int]]:
    """For each `#if` around it, the offsets of its directives up to the `#endif`."""
    open_groups: list[list[int]] = []
    for line in definition.home.lines:
        word = text_at(line, 1) if line[0].text == "#" else ""
        if word.startswith("if"):
            open_groups.append([line[0].start])
        elif word.startswith(("el", "endif")) and open_groups:
            open_groups[-1].append(line[0].start)
            if word == "endif":
                starts = open_groups.pop()
                if starts[0] < definition.span[0] < starts[-1]:
                    yield starts


def _is_default(definition: Definition) -> bool:
    """Under `#ifndef` of its own name, for a flag to override."""
    return any(map(definition.home.is_default_guard, definition.home.mentions(definition.name)))
