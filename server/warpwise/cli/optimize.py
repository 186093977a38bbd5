"""`warpwise optimize`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from warpwise.cli.arguments import search_options
from warpwise.cli.diffs import print_diff, unified_diff
from warpwise.cli.kernels import LIMIT_S, for_each_kernel, gpu_for, request_for, target_device
from warpwise.cli.output import DONE, from_here, print_json, remark, report_error
from warpwise.cli.progress import progress_bar
from warpwise.cli.saving import check_writable, save
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine import jobs, offer_wording, wording
from warpwise.engine.best_so_far import BestSoFar
from warpwise.engine.edits import edits_of, request_after
from warpwise.engine.offers import FileEdit, Optimization, SearchProgress
from warpwise.engine.reports import KernelOutline
from warpwise.engine.requests import Request
from warpwise.source.text import identity
from warpwise.workers.worker import Worker


def optimize(arguments: Namespace) -> int:
    """Kernels are taken in turn, each in the texts that the ones before it left."""
    original = request_for(arguments.file, target_device(arguments), arguments)
    if target := (arguments.file if arguments.write else arguments.output):
        check_writable(target)
    with Worker("search") as worker:
        run = _Run(arguments, original, worker)
        try:
            return for_each_kernel(worker, original, arguments, run.improve)
        finally:
            run.show_changes()


class _Run:
    def __init__(self, arguments: Namespace, request: Request, worker: Worker) -> None:
        self._arguments, self._request, self._worker = arguments, request, worker
        self._seen: Counter[str] = Counter()
        self._changes: dict[str, FileEdit] = {}
        self._options = search_options(arguments)

    def improve(self, kernel: KernelOutline) -> int:
        so_far, kernel = BestSoFar(), self._as_it_is_now(kernel)
        try:
            result = self._search(kernel, so_far)
        except KeyboardInterrupt:
            try:
                self._take(kernel, so_far.result())
            except WarpwiseError as error:
                report_error(error, self._arguments.json, kernel.name)
            raise
        self._take(kernel, result)
        return DONE

    def _as_it_is_now(self, kernel: KernelOutline) -> KernelOutline:
        """An earlier rewrite may have put a new kernel before it."""
        overload = self._seen[kernel.name]
        self._seen[kernel.name] += 1
        if not self._changes:
            return kernel
        kernels = self._worker.call(jobs.outline, self._request, self._arguments.kernel, limit_s=LIMIT_S).kernels
        return next(islice((each for each in kernels if each.name == kernel.name), overload, None), kernel)

    def _search(self, kernel: KernelOutline, so_far: BestSoFar) -> Optimization:
        with progress_bar(kernel.name, self._arguments.progress) as report:

            def on_progress(progress: SearchProgress) -> None:
                so_far.note(progress)
                report(wording.search_progress(progress), progress.fraction)

            gpu = gpu_for(self._request.device, self._arguments)
            given = (self._request, kernel.position, self._options, gpu, on_progress)
            return self._worker.call(jobs.optimize, *given, limit_s=self._options.limit_s)

    def _take(self, kernel: KernelOutline, result: Optimization) -> None:
        """Saves after each kernel, so that whatever ends the next one loses nothing."""
        print_result = _print_line if self._arguments.json else _print_summary
        print_result(kernel, result, self._request)
        if result.offer is None:
            return
        edits = edits_of(result.offer, self._request)
        if self._arguments.write:
            save([(Path(edit.path), edit.after, edit.before) for edit in edits])
        elif self._arguments.output:
            self._refuse_other_files(edits)
            save([(self._arguments.output, result.offer.text, None)])
        self._request = request_after(self._request, edits)
        for edit in edits:
            first = self._changes.get(identity(edit.path), edit)
            self._changes[identity(edit.path)] = replace(first, after=edit.after)

    def _refuse_other_files(self, edits: Sequence[FileEdit]) -> None:
        if [edit.path for edit in edits] != [self._request.path]:
            changed = " and ".join(_name(edit, self._request) for edit in edits)
            raise InputError(
                f"the rewrite changes {changed}, but --output holds only {self._request.path}, so it was left out; "
                "use --write, or give neither and apply the diff"
            )

    def show_changes(self) -> None:
        edits, output = list(self._changes.values()), self._arguments.output
        if not edits or self._arguments.json:
            return
        if output or self._arguments.write:
            remark(f"Wrote {output or ', '.join(_name(edit, self._request) for edit in edits)}")
        else:
            print_diff(_diff(edits, self._request))


def _name(edit: FileEdit, request: Request) -> str:
    return edit.path if edit.path == request.path else from_here(edit.path)


def _diff(edits: Sequence[FileEdit], request: Request) -> str:
    return "".join(unified_diff(edit.before, edit.after, _name(edit, request)) for edit in edits)


def _print_line(kernel: KernelOutline, result: Optimization, request: Request) -> None:
    offer = result.offer
    edits = edits_of(offer, request) if offer else []
    print_json(
        kernel=kernel.name,
        techniques=[step.technique for step in offer.steps] if offer else [],
        speedup=round(offer.speedup.value, 3) if offer else 1.0,
        evidence=offer.evidence if offer else "forecast",
        candidates=result.candidates,
        model_calls=result.model_calls,
        device=request.device.key,
        numerics=offer and offer.numerics,
        conditions=offer.conditions if offer else [],
        notes=result.notes,
        steps=[wording.step_fields(step) for step in offer.steps] if offer else [],
        files=[_name(edit, request) for edit in edits],
        diff=offer and _diff(edits, request),
    )


def _print_summary(kernel: KernelOutline, result: Optimization, request: Request) -> None:
    offer = result.offer
    lines = [f"{kernel.name}: {offer_wording.offer_headline(offer, request) if offer else 'unchanged'}"]
    if offer:
        lines += [f"{number}. {step.technique}: {wording.step(step)}" for number, step in enumerate(offer.steps, 1)]
        lines.append(f"Verified. {offer.verification} {offer_wording.offer_numerics(offer)}")
        lines += [f"Before you accept: {condition}." for condition in offer.conditions]
    remark("\n  ".join((*lines, *result.notes)))
