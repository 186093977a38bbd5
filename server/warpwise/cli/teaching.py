"""`warpwise graph teach`, `export` and `import`."""

from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from warpwise.cli.kernels import LIMIT_S, gpu_for, request_for, target_device
from warpwise.cli.output import DONE, FAILED, done, from_here, print_json, remark, report_error, say, worst
from warpwise.cli.progress import progress_bar
from warpwise.domain.errors import InputError, UnavailableError, WarpwiseError
from warpwise.engine import jobs, model_jobs
from warpwise.engine.model_reports import Teaching
from warpwise.engine.offers import SearchOptions
from warpwise.engine.ranking import files_with_kernels
from warpwise.engine.reports import KernelOutline
from warpwise.engine.requests import Request
from warpwise.model.choice import open_model, required_model
from warpwise.project.listing import absolute
from warpwise.search.sharing import export_lessons, import_lessons
from warpwise.source.text import identity
from warpwise.workers.worker import Worker


def teach(arguments: Namespace) -> int:
    """A kernel that cannot be taught on is no failure, unless none can. A teacher that breaks down ends the run."""
    options = SearchOptions(
        budget_s=arguments.budget,
        max_candidates=arguments.steps,
        seed=arguments.seed,
        model_path=required_model(arguments.model),
        allow_lower_precision=arguments.allow_lower_precision,
    )
    # It loads nothing, but a mistake in the name shows at once.
    open_model(options.model_path or "")
    kept, failures = 0, []
    with Worker("teaching") as worker:
        kernels = _kernels(worker, arguments)
        for request, kernel in kernels:
            try:
                with progress_bar(kernel.name, arguments.progress) as report:
                    given = (request, kernel.position, options, gpu_for(request.device, arguments), report)
                    result = worker.call(model_jobs.teach, *given, limit_s=options.limit_s)
            except WarpwiseError as error:
                failures.append(report_error(error, arguments.json, kernel.name, path=from_here(request.path)))
                continue
            _show(kernel, result, arguments.json)
            kept += len(result.steps)
            if result.breakdown:
                report_error(UnavailableError(f"the teacher broke down: {result.breakdown}"), arguments.json)
                return FAILED
    remark(f"Kernels: {len(kernels)}. Verified steps added to your graph: {kept}.")
    return worst(*failures) if len(failures) == len(kernels) else DONE


def export_graph(arguments: Namespace) -> int:
    count = export_lessons(arguments.file)
    message = f"Wrote {count} steps to {arguments.file}. A teacher's steps hold the source of the kernels."
    return done(arguments.json, message, steps=count)


def import_graph(arguments: Namespace) -> int:
    count = import_lessons(arguments.file)
    return done(arguments.json, f"Added {count} steps to your graph.", steps=count)


def _kernels(worker: Worker, arguments: Namespace) -> list[tuple[Request, KernelOutline]]:
    target, device, found = arguments.file, target_device(arguments), []
    if not target.is_dir():
        request = request_for(target, device, arguments)
        found = _own_kernels(worker, request, arguments.kernel)
    elif arguments.spec:
        raise InputError("--spec is for one file; a project keeps its specs in warpwise.toml", str(target))
    for path in sorted(files_with_kernels(target)) if target.is_dir() else ():
        try:
            request = request_for(Path(path), device, arguments)
            if not Path(path).is_relative_to(Path.cwd()):
                request = replace(request, workspace=absolute(str(target)))
            found += _own_kernels(worker, request, arguments.kernel)
        except WarpwiseError as error:
            if not arguments.kernel:
                report_error(error, arguments.json, path=from_here(path))
    if not found:
        named = f" named '{arguments.kernel}'" if arguments.kernel else ""
        raise InputError(f"it defines no kernel{named}", str(target))
    return found


def _own_kernels(worker: Worker, request: Request, name: str | None) -> list[tuple[Request, KernelOutline]]:
    outline = worker.call(jobs.outline, request, name, limit_s=LIMIT_S)
    return [(request, each) for each in outline.kernels if identity(each.path) == identity(request.path)]


def _show(kernel: KernelOutline, result: Teaching, as_json: bool) -> None:
    path = from_here(kernel.path)
    if as_json:
        print_json(kernel=kernel.name, path=path, **{k: v for k, v in asdict(result).items() if k != "breakdown"})
        return
    say(f"{kernel.name} in {path}")
    for step in result.steps:
        gain = f"measured {step.gain:.2f}×" if step.is_measured else f"forecast ≈ {step.gain:.2f}×"
        say(f"  {step.technique}{' (new)' * step.is_new}: {gain}. The teacher's reason: “{step.why}”")
    for reason in result.refusals:
        say(f"  Not kept: {reason}")
    for note in result.notes:
        say(f"  {note}")
