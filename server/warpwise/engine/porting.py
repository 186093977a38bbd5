"""Port one function: draft it, verify it against itself, optimise it, and say what it gains."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from statistics import geometric_mean
from time import monotonic

from warpwise.domain.errors import CompileError, WarpwiseError
from warpwise.domain.verdict import Verdict
from warpwise.engine.loading import source_of
from warpwise.engine.model_session import opened_model
from warpwise.engine.offers import SearchOptions
from warpwise.engine.port_checks import Version, target_path, target_request
from warpwise.engine.port_search import Searched, search_kernels
from warpwise.engine.port_writer import PortWriter
from warpwise.engine.ports import Port, PortedKernel, PortProgress
from warpwise.engine.requests import Request
from warpwise.gpu.local import GpuChoice
from warpwise.model.protocol import LanguageModel
from warpwise.port.assembling import is_in_place
from warpwise.port.caveats import conditions_of, notes_of
from warpwise.port.declining import BeyondAnalysisError, DeclinedError
from warpwise.port.drafting import Draft, Drafting
from warpwise.port.locating import function_named
from warpwise.port.lowering import lower
from warpwise.port.specs import workload_of
from warpwise.verify.assumptions import NO_OVERLAP
from warpwise.workload.comment import comment_above
from warpwise.workload.spec import Spec, load_spec, project_spec

# A search may run on past its budget for a verdict that is under way.
_SLACK_S = 8.0
# These are lines of texts that the user has not seen.
_GENERATED_LINE = re.compile(r"line \d+: | (that starts )?on line \d+")
_MODEL_SHARE = 0.8


def port(
    request: Request,
    function: str,
    line: int | None,
    options: SearchOptions,
    gpu: GpuChoice | None,
    on_progress: Callable[[PortProgress], None],
) -> Port:
    """The budget is for all of it. Raises DeclinedError, with the line and the reason, if there is no verified port."""
    with ExitStack() as stack:
        return Porting(
            request, function, line, options, gpu, on_progress, lambda: stack.enter_context(opened_model(options))
        ).run()


class Porting:
    def __init__(
        self,
        request: Request,
        function: str,
        line: int | None,
        options: SearchOptions,
        gpu: GpuChoice | None,
        on_progress: Callable[[PortProgress], None],
        open_model: Callable[[], tuple[LanguageModel | None, list[str]]],
    ) -> None:
        self._began = monotonic()
        self._request, self._options, self._gpu = request, options, gpu
        self._on_progress, self._open_model = on_progress, open_model
        self._source = source_of(request)
        self._located = function_named(self._source, function, line)
        self._model_calls = 0
        self._verified: Port | None = None

    def run(self) -> Port:
        try:
            self._report("Analysing its loops")
            draft, first, verdict = self._first_port(Drafting(lower(self._source, self._located)))
        except DeclinedError as error:
            place = error.path or self._source.path, error.line or self._located.line
            raise DeclinedError(f"{self._located.name} is not ported: {error.message}", *place) from None
        self._report("Forecasting")
        self._verified = port = self._as_port(draft, first, verdict)
        checking_s = monotonic() - self._began
        deadline = self._began + self._options.budget_s - checking_s - _SLACK_S
        self._report("Optimising")
        model, notes = self._model if self._options.max_candidates != 0 else (None, [])
        searched = search_kernels(
            first, draft.device_side.kernels, model, self._options, self._gpu, deadline, self._report
        )
        port = replace(
            port,
            candidates=searched.candidates,
            model_calls=port.model_calls + searched.model_calls,
            notes=(*port.notes, *searched.notes, *notes),
        )
        return self._optimised(port, first, searched) if searched.offers else port

    @cached_property
    def _model(self) -> tuple[LanguageModel | None, list[str]]:
        return self._open_model()

    def _first_port(self, drafting: Drafting) -> tuple[Draft, Version, Verdict]:
        try:
            return self._by_analysis(drafting)
        except BeyondAnalysisError as obstacle:
            model, _ = self._model
            if model is None:
                raise
            self._report("The model is writing")
            writer = PortWriter(model, self._options.seed, self._began + _MODEL_SHARE * self._options.budget_s)
            written = writer.write(drafting, obstacle.message, lambda each: self._version_of(drafting, each))
            self._model_calls = writer.calls
            if written is None:
                reason = f"{obstacle.message}. The model found no port either: {writer.problem}"
                raise DeclinedError(reason, obstacle.path, obstacle.line) from None
            return written

    def _by_analysis(self, drafting: Drafting) -> tuple[Draft, Version, Verdict]:
        """Some algorithms magnify rounding, so a port that differs is tried again with its sums in order."""
        draft, version, verdict = self._checked(drafting, drafting.by_analysis())
        if verdict.outcome == "different" and any(
            each.kind in ("reduction", "prefix_sum") for each in draft.device_side.kernels
        ):
            with suppress(BeyondAnalysisError):
                draft, version, verdict = self._checked(drafting, drafting.by_analysis(keeps_order=True))
        reason = _GENERATED_LINE.sub("", verdict.reason)
        if verdict.outcome == "different":
            raise BeyondAnalysisError(f"the parallel version did not give its results: {reason}")
        if verdict.outcome == "undecided":
            advice = "If it needs certain sizes or data, give them with --set or in a spec"
            raise DeclinedError(f"the port could not be checked: {reason.rstrip('.')}. {advice}")
        return draft, version, verdict

    def _checked(self, drafting: Drafting, draft: Draft) -> tuple[Draft, Version, Verdict]:
        version = self._version_of(drafting, draft)
        self._report("Verifying against the serial function")
        try:
            return draft, version, version.against(version.with_text(draft.reference))
        except CompileError as error:
            raise DeclinedError(f"it does not compile as device code: {error.message}") from None

    def _version_of(self, drafting: Drafting, draft: Draft) -> Version:
        request, located = self._request, self._located
        given = (
            load_spec(request.spec_path)
            if request.spec_path
            else project_spec(request.path, located.declaration.qualified_name)
        )
        given = given if given and (request.spec_path or given.kernel) else Spec()
        stated = comment_above(self._source, located.head[0].start, located.line).values
        try:
            workload = workload_of(drafting.extents, draft.serial.parameters, given, {**stated, **request.settings})
        except WarpwiseError as error:
            raise type(error)(error.message, error.path or request.path, error.line or located.line) from None
        return Version(replace(target_request(request, located.name), text=draft.text), drafting, workload)

    def _as_port(self, draft: Draft, version: Version, verdict: Verdict) -> Port:
        request = self._request
        return Port(
            function=self._located.name,
            launcher=version.drafting.launcher,
            path=target_path(request, self._located.name),
            before=request.text if is_in_place(request.path) else None,
            text=draft.text,
            kernels=tuple(PortedKernel(each.name, each.kind, each.line) for each in draft.device_side.kernels),
            times=version.times(self._gpu),
            assumed=version.workload.assumed,
            verification=verdict.reason,
            numerics=verdict.numerics,
            conditions=(*conditions_of(version.drafting), *_assumptions(verdict)),
            notes=tuple(notes_of(version.drafting)),
            model_calls=self._model_calls,
        )

    def _optimised(self, port: Port, first: Version, searched: Searched) -> Port:
        self._report("Verifying the optimised port against the first")
        try:
            verdict = searched.version.against(first, self._options.allow_lower_precision)
            times = searched.version.times(self._gpu) if verdict.outcome == "equivalent" else ()
        except WarpwiseError as error:
            verdict, times = Verdict("undecided", error.message), ()
        if not times:
            return replace(port, notes=(*port.notes, f"The search's rewrites were left out: {verdict.reason}"))
        speedup = geometric_mean(old.kernel_us / new.kernel_us for old, new in zip(port.times, times, strict=True))
        if speedup <= 1:
            return port
        order = ("exact", "reordered", "lower_precision")
        return replace(
            port,
            text=searched.version.request.text,
            kernels=tuple(
                replace(each, steps=searched.offers[each.name].steps) if each.name in searched.offers else each
                for each in port.kernels
            ),
            times=times,
            speedup=speedup,
            numerics=max(port.numerics, verdict.numerics, key=order.index),
            conditions=tuple(dict.fromkeys((*port.conditions, *searched.conditions, *_assumptions(verdict)))),
        )

    def _report(self, activity: str) -> None:
        fraction = min((monotonic() - self._began) / self._options.budget_s, 1.0)
        self._on_progress(PortProgress(activity, fraction, self._verified))


def _assumptions(verdict: Verdict) -> Iterator[str]:
    """That buffers do not overlap is said of every port, by name."""
    return (f"it assumes that {each}" for each in verdict.assumes if each != NO_OVERLAP)
