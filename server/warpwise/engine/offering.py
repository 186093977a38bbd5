"""A verified variant as the user is offered it, or the reason why there is none."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from warpwise.domain.forecast import LIMIT_NAMES, Ratio
from warpwise.domain.launch import describe_size
from warpwise.domain.verdict import Verdict
from warpwise.engine.editions import built
from warpwise.engine.lineage import Step, Variant
from warpwise.engine.loading import points_of
from warpwise.engine.offers import FileEdit, Offer, RewriteStep
from warpwise.engine.other_launches import files_that_may_launch
from warpwise.engine.variants import files_of, request_with
from warpwise.rewrites.aliasing import overlap_conditions
from warpwise.rewrites.launches import callers_of, editable_sites
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.rewrite import Subject
from warpwise.search.shortlist import SURE_GAIN
from warpwise.verify.assumptions import NO_OVERLAP

_NEAR_THE_PEAK = 0.7


class Offering:
    def __init__(self, original: Variant) -> None:
        self._original = original
        self._request = original.edition.request
        self._built = built(original.edition)
        self._sizes = tuple(point.size for point in points_of(self._built.workloads))

    def offer(self, variant: Variant, verdict: Verdict, measured: Ratio | None = None) -> Offer:
        texts, files = dict(variant.edition.texts), files_of(self._built.workloads)
        others = [path for path in texts if Path(path).resolve() != Path(self._request.path).resolve()]
        is_sure = variant.longest_forecast.confident and self._original.longest_forecast.confident
        return Offer(
            text=request_with(self._request, texts).text,
            steps=tuple(_told(each.step, each.gain) for each in variant.line if each.step),
            speedup=measured or variant.ratio,
            evidence="measured" if measured else "forecast",
            sizes=self._sizes,
            verification=verdict.reason,
            numerics=verdict.numerics,
            conditions=tuple(self._conditions(variant.steps, verdict)),
            is_unsure=not measured and not is_sure,
            other_files=tuple(FileEdit(at, files[at].text, texts[at]) for at in others if texts[at] != files[at].text),
        )

    def fixed_shape(self) -> str | None:
        """Why the techniques that need another launch could not be tried."""
        subject = self._built.subject
        if subject.has_unseen_launches:
            return f"The launch keeps its shape, since the kernel's uses in {self._other_files} cannot be edited."
        callers = callers_of(subject)
        if callers is None or not all(editable_sites(*each) for each in callers):
            return "The launch keeps its shape, since not every use of the kernel is a plain <<<...>>> launch."
        return None

    def nearness(self) -> str | None:
        """How near the device's limit the original is, if that is why there is little to gain."""
        forecast = self._original.longest_forecast
        share = forecast.floor_us / forecast.time_us
        if share >= _NEAR_THE_PEAK:
            return f"Already near the limit: it is forecast to run at {share:.0%} of the device's peak."
        if self._original.is_near_limit:
            return f"Already near the limit: it is forecast to take {forecast.time_us:.1f} µs, mostly for the launch."
        return None

    def shortfall(self, variants: Sequence[Variant], candidates: int) -> str:
        """What is wrong with the best that was found."""
        best = max(variants, key=lambda each: each.speedup, default=None)
        if best and best.slower_at and best.ratio.low > SURE_GAIN:
            where = describe_size(self._sizes[best.slower_at[0]]) or "one of its launches"
            return f"The best rewrite is forecast to be {best.speedup:.1f}× as fast on the whole, but slower at {where}"
        if candidates == 1:
            return f"The only candidate is not surely {SURE_GAIN}× as fast"
        return f"None of the {candidates} candidates is surely {SURE_GAIN}× as fast"

    def _conditions(self, steps: Sequence[Step], verdict: Verdict) -> Iterator[str]:
        yield from (f"it assumes that {each}" for each in _assumptions(self._built.subject, steps, verdict))
        # What was proved or checked at this file's launches says nothing of another file's.
        is_local = any(each.move.by_model or not TECHNIQUES[each.move.technique].suits_any_launch for each in steps)
        if is_local and (others := self._other_files):
            if any(each.rewrite.changes_launch for each in steps):
                yield f"it changes the launch shape, and launches in {others} are not changed with it"
            else:
                yield f"launches in {others} were not checked; they need this shape, and buffers that do not overlap"

    @cached_property
    def _other_files(self) -> str | None:
        return files_that_may_launch(self._built.subject, self._request.workspace)


def _told(step: Step, gain: float) -> RewriteStep:
    """Where the rewrite gives no reason, the forecast of the kernel that it began from does."""
    forecast = step.parent.longest_forecast
    finding = next((each.message for each in forecast.findings if each.technique == step.move.technique), None)
    why = f"It was limited by {LIMIT_NAMES[forecast.limit]}{f': {finding}' if finding else ''}."
    return RewriteStep(step.move.technique, step.rewrite.summary, step.rewrite.why or why, gain)


def _assumptions(original: Subject, steps: Sequence[Step], verdict: Verdict) -> list[str]:
    """What the rewrites state and the verifier found, with nothing said twice."""
    limits = [each for step in steps for each in step.rewrite.limits]
    stated = [each for step in steps for each in step.rewrite.assumes if each not in limits]
    is_told = bool(stated) and not any(step.move.by_model for step in steps)
    if NO_OVERLAP in verdict.assumes and not is_told and not _has_separate_buffers(original):
        stated = [NO_OVERLAP]
    found = [each for each in verdict.assumes if each != NO_OVERLAP]
    # A later step may move an earlier one's size limit. The verifier has seen where it ends up.
    return list(dict.fromkeys((*stated, *(found or limits))))


def _has_separate_buffers(subject: Subject) -> bool:
    """The launches prove that no buffer which may be written overlaps another."""
    workload, launch = next(subject.launches())
    types = zip(subject.kernel.parameters, workload.compiled(launch).parameters, strict=False)
    pointers = {each.name: type for each, type in types if type.is_pointer}
    written = [name for name, type in pointers.items() if not type.is_read_only]
    # The others are members of structs, or variables, of which nothing is proved.
    is_all = len(pointers) == len(launch.buffers)
    return is_all and all(overlap_conditions(subject, name, pointers) == () for name in written)
