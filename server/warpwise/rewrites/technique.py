"""A way to make a kernel faster, and what it proposes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.ir.analysis import analyse
from warpwise.ir.nest import Nest
from warpwise.ir.sampling import sampled
from warpwise.ir.scope import Scope
from warpwise.rewrites.aliasing import overlap_conditions
from warpwise.rewrites.emitting import emit
from warpwise.rewrites.lifting import Lifted, lift
from warpwise.rewrites.other_builds import build_conditions
from warpwise.rewrites.phrases import listed
from warpwise.rewrites.rewrite import Rewrite, Subject
from warpwise.workload.limits import MAX_GRID


@dataclass(frozen=True)
class Proposal:
    nest: Nest
    summary: str
    """One sentence: what was done."""
    why: str
    """One sentence: what held the kernel back."""
    needs_separate_buffers: bool = False
    """It moves an access past a write, so the buffers that are written must not overlap the others."""
    emit: Callable[[Lifted], dict[str, str]] | None = None
    """Writes the files, where the host has more to do than launch the nest."""


@dataclass(frozen=True)
class Technique:
    name: str
    title: str
    """Imperative, for a code action."""
    proposals: Callable[[Nest], Iterator[Proposal]]
    """Lazily, the likeliest first."""
    suits_any_launch: bool = False
    """It takes nothing from the launches in sight: neither their shape, nor that their buffers are apart."""
    lowers_precision: bool = False
    """It is tried only where the user allows that."""

    def propose(self, subject: Subject) -> Iterator[Rewrite]:
        """Code that cannot be read gets no proposals."""
        seen: list[dict[str, str]] = [{}]
        try:
            lifted = lift(subject)
            for proposal in filter(_can_be_launched, self.proposals(lifted.nest)):
                texts, assumes = _written(lifted, proposal)
                if texts not in seen:
                    seen.append(texts)
                    yield _rewrite(lifted, proposal, texts, assumes)
        except (InputError, UnsupportedError, RecursionError):
            return


def _can_be_launched(proposal: Proposal) -> bool:
    """At the workload's sizes, as far as that is quick to tell."""
    scope = Scope(proposal.nest)
    return all(each <= MAX_GRID[1] for blocks in proposal.nest.launch.grid[1:] for each in sampled(scope, blocks))


def _separations(lifted: Lifted) -> tuple[str, ...] | None:
    """What is left to assume for the buffers that are written to be apart from all others. None if they are not."""
    analysis = analyse(lifted.nest)
    pointers = {each.name for each in lifted.nest.kernel.parameters if analysis.start.resolved(each.type).pointers}
    conditions = {
        name: overlap_conditions(lifted.subject, name, pointers) for name in sorted(pointers & analysis.stored)
    }
    doubted = [name for name, each in conditions.items() if each]
    if None in conditions.values():
        return None
    if len(doubted) > 1:
        return (f"{listed(doubted)} overlap no other buffer",)
    return conditions[doubted[0]] if doubted else ()


def _written(lifted: Lifted, proposal: Proposal) -> tuple[dict[str, str], tuple[str, ...]]:
    """No texts if it cannot be written, or if a launch passes one buffer twice."""
    assumes = _separations(lifted) if proposal.needs_separate_buffers else ()
    try:
        if assumes is None:
            return {}, ()
        return proposal.emit(lifted) if proposal.emit else emit(lifted, proposal.nest), assumes
    except InputError:
        return {}, ()


def _rewrite(lifted: Lifted, proposal: Proposal, texts: dict[str, str], assumes: tuple[str, ...]) -> Rewrite:
    nest, source = proposal.nest, lifted.subject.source
    is_retuned = any(each.name in nest.context.tunable for each in nest.constants)
    return Rewrite(
        text=texts.get(source.path, source.text),
        summary=proposal.summary,
        assumes=(*assumes, *dict.fromkeys(nest.limits), *build_conditions(lifted)),
        changes_launch=is_retuned or nest.launch != lifted.nest.launch or proposal.emit is not None,
        limits=tuple(dict.fromkeys(nest.limits)),
        why=proposal.why,
        other_texts={path: text for path, text in texts.items() if path != source.path},
    )
