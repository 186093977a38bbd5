"""A host function that queues several operations: verified, forecast and timed as a whole."""

from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.domain.launch import Size, describe_size
from warpwise.domain.measurement import Measurement
from warpwise.domain.verdict import Verdict
from warpwise.engine.analysis import forecast_sequence_point
from warpwise.engine.loading import SequencePoint, source_of
from warpwise.engine.measuring import compare_on_gpu, measure_point
from warpwise.engine.offers import Confirmation
from warpwise.engine.requests import Request
from warpwise.engine.sequence_forecast import SequenceForecast
from warpwise.gpu.local import GpuChoice
from warpwise.store.database import Store
from warpwise.verify.sizes import launch_at, launch_problem
from warpwise.verify.verifier import verify_sequence
from warpwise.workload.launcher import Launcher
from warpwise.workload.spec import Spec, load_spec


def launcher_of(request: Request, name: str, spec: Spec | None = None) -> Launcher:
    """With no `spec`, the request's own is used."""
    spec = spec or (load_spec(request.spec_path) if request.spec_path else Spec())
    return Launcher(source_of(request), name, request.device, spec)


def verify_launchers(original: Launcher, candidate: Launcher, allow_lower_precision: bool = False) -> Verdict:
    """Raises InputError for code that does not compile, and for a spec that does not fit."""
    try:
        for size in original.sizes:
            _point(original, size)
            launch_at(candidate, size)
        return verify_sequence(original, candidate, allow_lower_precision)
    except UnsupportedError as error:
        return Verdict("undecided", str(error))


def forecast_launcher(launcher: Launcher, size: Size) -> SequenceForecast:
    with Store() as store:
        return forecast_sequence_point(_point(launcher, size), launcher.device, store)


def measure_launcher(launcher: Launcher, size: Size, choice: GpuChoice) -> Measurement:
    """The device's time, without that of the allocations."""
    with Store() as store:
        return measure_point(_point(launcher, size), launcher.device, choice, store)


def compare_launchers(original: Launcher, candidate: Launcher, choice: GpuChoice) -> Confirmation:
    pairs = [(_point(original, size), _point(candidate, size)) for size in original.sizes]
    return compare_on_gpu(pairs, original.device, choice)


def _point(launcher: Launcher, size: Size) -> SequencePoint:
    where, place = f" at {describe_size(size)}" if size else "", (launcher.source.path, launcher.line)
    if not launcher.allows(size):
        raise InputError(f"the spec's `requires` does not hold{where}", *place)
    sequence = launcher.sampled(size)
    assert sequence is not None
    if problem := launch_problem(launcher, sequence):
        raise InputError(f"a launch fails{where}: {problem}", *place)
    return SequencePoint(launcher, size, sequence)
