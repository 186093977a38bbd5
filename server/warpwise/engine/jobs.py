"""The engine's entry points, for `Worker.call`.

Each imports its work when it runs. So a front end that only names them loads neither NumPy nor the compiler.
"""

from collections.abc import Callable

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError
from warpwise.domain.verdict import Fault, Verdict
from warpwise.engine.offers import Confirmation, FileEdit, Optimization, SearchOptions, SearchProgress
from warpwise.engine.ports import Port, PortProgress, SerialFunction
from warpwise.engine.reports import (
    Benchmark,
    CalibrationReport,
    Checkup,
    KernelReport,
    LaunchReport,
    Listings,
    Outline,
    TrainingSummary,
)
from warpwise.engine.requests import Request
from warpwise.gpu.local import GpuChoice


def warm_up(device: Device) -> None:
    from warpwise.engine import analysis

    analysis.warm_up(device)


def outline(request: Request, kernel_name: str | None = None) -> Outline:
    from warpwise.engine import loading

    return loading.outline(request, kernel_name)


def fingerprinted_outline(request: Request) -> Outline:
    from warpwise.engine import fingerprints

    return fingerprints.fingerprinted_outline(request)


def index_workspace(request: Request) -> int:
    from warpwise.engine import loading

    return loading.index_workspace(request)


def analyse(request: Request, position: int, every_size: bool) -> KernelReport:
    from warpwise.engine import analysis

    return analysis.analyse(request, position, every_size)


def sweep(request: Request, position: int, ordinal: int) -> tuple[LaunchReport, ...]:
    from warpwise.engine import sweeps

    return sweeps.sweep(request, position, ordinal)


def listings(request: Request, position: int, ordinal: int) -> Listings:
    from warpwise.engine import listings

    return listings.listings(request, position, ordinal)


def technique_titles(allow_lower_precision: bool) -> dict[str, str]:
    from warpwise.engine import assists

    return assists.technique_titles(allow_lower_precision)


def technique_applies(request: Request, position: int, technique: str) -> bool:
    from warpwise.engine import assists

    return assists.technique_applies(request, position, technique)


def state_workload(request: Request, position: int, ordinal: int) -> tuple[FileEdit, int]:
    from warpwise.engine import assists

    return assists.state_workload(request, position, ordinal)


def spec_problems(path: str, text: str) -> tuple[InputError, ...]:
    from warpwise.workload import spec

    return spec.spec_problems(path, text)


def find_faults(request: Request, position: int) -> tuple[Fault, ...]:
    from warpwise.engine import checks

    return checks.find_faults(request, position)


def verify(request: Request, position: int, candidate: Request, allow_lower_precision: bool) -> Verdict:
    from warpwise.engine import checks

    return checks.verify_kernel(request, position, candidate, allow_lower_precision)


def optimize(
    request: Request,
    position: int,
    options: SearchOptions,
    gpu: GpuChoice | None,
    on_progress: Callable[[SearchProgress], None],
) -> Optimization:
    from warpwise.engine import optimization

    return optimization.optimize(request, position, options, gpu, on_progress)


def serial_functions(request: Request) -> tuple[SerialFunction, ...]:
    from warpwise.engine import port_listing

    return port_listing.serial_functions(request)


def port(
    request: Request,
    function: str,
    line: int | None,
    options: SearchOptions,
    gpu: GpuChoice | None,
    on_progress: Callable[[PortProgress], None],
) -> Port:
    from warpwise.engine import porting

    return porting.port(request, function, line, options, gpu, on_progress)


def bench(request: Request, position: int, gpu: GpuChoice, every_size: bool, only_new: bool) -> tuple[Benchmark, ...]:
    from warpwise.engine import measuring

    return measuring.bench(request, position, gpu, every_size, only_new)


def confirm(original: Request, position: int, rewritten: Request, gpu: GpuChoice) -> Confirmation:
    from warpwise.engine import measuring

    return measuring.confirm(original, position, rewritten, gpu)


def calibrate(gpu: GpuChoice, on_progress: Callable[[str, float], None]) -> CalibrationReport:
    from warpwise.engine import learning

    return learning.calibrate(gpu, on_progress)


def train(on_progress: Callable[[str, float], None]) -> TrainingSummary:
    from warpwise.engine import learning

    return learning.train(on_progress)


def check_up(gpu: GpuChoice) -> tuple[Checkup, ...]:
    from warpwise.engine import doctor

    return tuple(doctor.check_up(gpu))
