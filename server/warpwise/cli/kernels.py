"""What the commands on kernels share: the request, the worker, and going through a file's kernels."""

from argparse import Namespace
from collections.abc import Callable
from functools import cache
from pathlib import Path

from warpwise.cli.output import report_error, worst
from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine import jobs
from warpwise.engine.reports import KernelOutline
from warpwise.engine.requests import DEFAULT_DEVICE, Request
from warpwise.gpu.catalogue import device_named
from warpwise.gpu.local import GpuChoice, local_device
from warpwise.source.text import decode, read_bytes
from warpwise.workers.worker import Worker

LIMIT_S = 120.0
"""For one kernel's forecast or verdict, so that nothing can hang a command."""
_local_device = cache(local_device)


def gpu_choice(arguments: Namespace) -> GpuChoice:
    return GpuChoice(arguments.driver, arguments.gpu)


def target_device(arguments: Namespace) -> Device:
    if arguments.device:
        return device_named(arguments.device)
    return _local_device(gpu_choice(arguments)) or device_named(DEFAULT_DEVICE)


def gpu_for(device: Device, arguments: Namespace) -> GpuChoice | None:
    """None unless the device is this machine's."""
    local = _local_device(gpu_choice(arguments))
    return gpu_choice(arguments) if local and local.key == device.key else None


def request_for(path: Path, device: Device, arguments: Namespace) -> Request:
    return request_with_text(path, decode(read_bytes(path)), device, arguments)


def request_with_text(path: Path, text: str, device: Device, arguments: Namespace) -> Request:
    return Request(
        path=str(path),
        text=text,
        device=device,
        defines=tuple(arguments.defines),
        include_dirs=tuple(arguments.include_dirs),
        spec_path=arguments.spec and str(arguments.spec),
        settings=dict(arguments.set),
        workspace=str(Path.cwd()),
    )


def for_each_kernel(worker: Worker, request: Request, arguments: Namespace, run: Callable[[KernelOutline], int]) -> int:
    """One kernel's failure does not stop the others. Returns the worst exit status."""
    outline = worker.call(jobs.outline, request, arguments.kernel, limit_s=LIMIT_S)
    if not outline.kernels:
        remedy = "; one under an `#if` may need -D" * ("__global__" in request.text and "#if" in request.text)
        raise outline.error or InputError(
            f"it has no kernel: no `__global__` function is defined{remedy}", request.path
        )
    statuses = [report_error(outline.error, arguments.json)] if outline.error else []
    for kernel in outline.kernels:
        try:
            statuses.append(run(kernel))
        except WarpwiseError as error:
            statuses.append(report_error(error, arguments.json, kernel.name))
    return worst(*statuses)
