"""`warpwise optimize`."""

from argparse import Namespace
from dataclasses import replace

from warpwise.cli.diffs import print_diff, unified_diff
from warpwise.cli.kernels import for_each_kernel, gpu_choice, request_for
from warpwise.cli.output import DONE, print_json, remark
from warpwise.cli.progress import progress_bar
from warpwise.cli.saving import check_writable, save
from warpwise.engine import jobs, offer_wording
from warpwise.engine.offers import Optimization, SearchOptions, SearchProgress
from warpwise.engine.reports import KernelOutline
from warpwise.engine.requests import DEFAULT_DEVICE, Request
from warpwise.gpu.catalogue import device_named
from warpwise.gpu.local import local_device
from warpwise.workers.worker import Worker


def optimize(arguments: Namespace) -> int:
    """Kernels are taken in turn, each in the text that the ones before it left."""
    local = local_device(gpu_choice(arguments))
    device = device_named(arguments.device) if arguments.device else local or device_named(DEFAULT_DEVICE)
    gpu = gpu_choice(arguments) if local and local.key == device.key else None
    original = request = request_for(arguments.file, device, arguments)
    target = arguments.file if arguments.write else arguments.output
    if target:
        check_writable(target)
    options = SearchOptions(
        budget_s=arguments.budget,
        max_candidates=arguments.max_candidates,
        seed=arguments.seed,
        use_model=not arguments.no_model,
        model_path=arguments.model and str(arguments.model),
        allow_lower_precision=arguments.allow_lower_precision,
    )

    def improve(kernel: KernelOutline) -> int:
        nonlocal request
        with progress_bar(kernel.name) as report:

            def on_progress(progress: SearchProgress) -> None:
                report(offer_wording.search_progress(progress), progress.fraction)

            given = (request, kernel.position, options, gpu, on_progress)
            result = worker.call(jobs.optimize, *given, limit_s=options.limit_s)
        (_print_line if arguments.json else _print_summary)(kernel, result, request)
        if result.offer:
            before, request = request, replace(request, text=result.offer.text)
            if target:
                # Saved after each kernel, so that Ctrl-C during the next loses nothing.
                save(target, request.text, before.text if arguments.write else None)
        return DONE

    with Worker("search") as worker:
        status = for_each_kernel(worker, original, arguments, improve)
    if request is not original and not arguments.json:
        if target:
            remark(f"Wrote {target}")
        else:
            print_diff(unified_diff(original.text, request.text, original.path))
    return status


def _print_line(kernel: KernelOutline, result: Optimization, request: Request) -> None:
    offer = result.offer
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
        diff=offer and unified_diff(request.text, offer.text, request.path),
    )


def _print_summary(kernel: KernelOutline, result: Optimization, request: Request) -> None:
    offer = result.offer
    lines = [f"{kernel.name}: {offer_wording.offer_headline(offer, request) if offer else 'unchanged'}"]
    if offer:
        lines += [f"{number}. {step.technique}: {step.description}" for number, step in enumerate(offer.steps, 1)]
        lines.append(f"Verified. {offer.verification} {offer_wording.offer_numerics(offer)}")
        lines += [f"Before you accept: {condition}." for condition in offer.conditions]
    remark("\n  ".join((*lines, *result.notes)))
