"""The corpus's steps at their check sizes, on the inputs that a GPU was given."""

import numpy as np

from tests.corpus import FAMILIES, family_file, manifest
from warpwise.emulator.checking.execution import execute
from warpwise.emulator.program import program_for
from warpwise.emulator.values import PTX_DTYPES, PTX_TYPES, to_numbers
from warpwise.gpu.catalogue import device_named
from warpwise.source.file import SourceFile, read_source
from warpwise.workload.spec import load_spec
from warpwise.workload.workload import WorkloadOptions, workloads_of

STEPS = [(family, step["file"]) for family in FAMILIES for step in manifest(family)["steps"]]


def run_step(family, name):
    """The launch, what came of it, and the arrays of `check.npz`."""
    path, spec = family_file(family, name), load_spec(family_file(family, "family.toml"))
    source = SourceFile(str(path), read_source(path))
    workload = workloads_of(source, source.kernels[0], device_named("h200"), WorkloadOptions(spec))[0]
    launch = workload.launch(spec.check)
    with np.load(family_file(family, "check.npz")) as file:
        recorded = dict(file)
    contents = {name: recorded[f"before.{name}"] for name in launch.buffers}
    return launch, execute(program_for(workload.compiled(launch)), launch, contents, 1e7), recorded


def mismatches(family):
    """The outputs of the first step that are not the GPU's: integers exactly, floats within the tolerance."""
    launch, execution, recorded = run_step(family, "0.cu")
    if execution.fault:
        return [str(execution.fault)]
    wrong = []
    for name in [key.removeprefix("after.") for key in recorded if key.startswith("after.")]:
        value_type = launch.buffers[name].type
        before, after = (
            recorded[f"{when}.{name}"].view(PTX_DTYPES[PTX_TYPES[value_type]]) for when in ("before", "after")
        )
        ours = np.where(execution.unwritten.get(name, False), before, execution.buffers[name])
        actual, expected = to_numbers(ours, value_type), to_numbers(after, value_type)
        if expected.dtype.kind == "f":
            bound = manifest(family).get("tolerance", 1e-4) * float(np.abs(expected[np.isfinite(expected)]).max())
            agrees = np.allclose(actual, expected, 0, bound, equal_nan=True)
        else:
            agrees = np.array_equal(actual, expected)
        wrong += [] if agrees else [name]
    return wrong
