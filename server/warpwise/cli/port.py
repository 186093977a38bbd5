"""`warpwise port`."""

from argparse import Namespace
from pathlib import Path

from warpwise.cli.arguments import search_options
from warpwise.cli.diffs import new_file_diff, print_diff, unified_diff
from warpwise.cli.kernels import gpu_for, request_for, target_device
from warpwise.cli.output import DONE, print_json, remark, report_error
from warpwise.cli.progress import progress_bar
from warpwise.cli.saving import check_writable, save
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine import jobs, port_wording, wording
from warpwise.engine.ports import Port, PortProgress, PortTime
from warpwise.engine.requests import Request
from warpwise.source.text import create_file, identity
from warpwise.workers.worker import Worker


def port(arguments: Namespace) -> int:
    request = request_for(arguments.file, target_device(arguments), arguments)
    _check_target(arguments)
    options, verified = search_options(arguments), list[Port]()
    try:
        with Worker("port") as worker, progress_bar(arguments.function, arguments.progress) as report:

            def on_progress(progress: PortProgress) -> None:
                verified[:] = filter(None, [progress.verified])
                report(progress.activity, progress.fraction)

            given = (request, arguments.function, arguments.line, options, gpu_for(request.device, arguments))
            result = worker.call(jobs.port, *given, on_progress, limit_s=options.limit_s)
    except WarpwiseError as error:
        return report_error(error, arguments.json, arguments.function, line=error.line)
    except KeyboardInterrupt:
        for each in verified:
            _take(each, request, arguments)
        raise
    _take(result, request, arguments)
    return DONE


def _check_target(arguments: Namespace) -> None:
    if arguments.kernel:
        raise InputError("port takes --function, and not --kernel")
    is_cuda = arguments.file.suffix in (".cu", ".cuh")
    if arguments.output and not is_cuda and identity(str(arguments.output)) == identity(str(arguments.file)):
        raise InputError(
            "the port holds only the one function, so it cannot take this file's place", str(arguments.file)
        )
    if arguments.output or (arguments.write and is_cuda):
        check_writable(arguments.output or arguments.file)


def _take(result: Port, request: Request, arguments: Namespace) -> None:
    diff = (
        new_file_diff(result.text, result.path)
        if result.before is None
        else unified_diff(result.before, result.text, result.path)
    )
    if arguments.output:
        save([(arguments.output, result.text, None)])
    elif arguments.write and result.before is None:
        create_file(Path(result.path), result.text)
    elif arguments.write:
        save([(Path(result.path), result.text, result.before)])
    written = str(arguments.output or result.path)
    if arguments.json:
        _print_line(result, request, written, diff)
        return
    lines = (
        f"{result.function}: {port_wording.headline(result, request)}",
        *map(port_wording.kernel, result.kernels),
        *port_wording.details(result),
    )
    remark("\n  ".join(lines))
    if arguments.output or arguments.write:
        remark(f"Wrote {written}")
    else:
        print_diff(diff)


def _print_line(result: Port, request: Request, path: str, diff: str) -> None:
    steps = [step for kernel in result.kernels for step in kernel.steps]
    print_json(
        kernel=result.function,
        techniques=[step.technique for step in steps],
        speedup=round(result.speedup, 3),
        evidence=result.times[-1].evidence,
        candidates=result.candidates,
        model_calls=result.model_calls,
        device=request.device.key,
        numerics=result.numerics,
        conditions=result.conditions,
        notes=(port_wording.gain(result), *result.notes),
        steps=[wording.step_fields(step) for step in steps],
        files=[path],
        diff=diff,
        launcher=result.launcher,
        kernels=[{"name": each.name, "kind": each.kind, "line": each.line} for each in result.kernels],
        times=[_time_fields(each) for each in result.times],
        assumed=result.assumed,
        verification=result.verification,
    )


def _time_fields(time: PortTime) -> dict[str, object]:
    return {
        "size": time.size,
        "kernel_us": round(time.kernel_us, 2),
        "with_transfers_us": round(time.total_us, 2),
        "confident": not time.is_unsure,
        "launches": time.launches,
        "bytes_in": time.bytes_in,
        "bytes_out": time.bytes_out,
        "uncounted": time.uncounted,
        "copies_cost_more": time.copies_cost_more,
    }
